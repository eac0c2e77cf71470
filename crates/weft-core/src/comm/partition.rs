//! Finds the members of each colour in a split of a large communicator.
//!
//! The ranks and keys of one colour are merged on their way to one rank, as runs, so a regular split
//! moves a few words in each step however large its parts are.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::collective::{Exchange, Key};
use crate::group::Run;
use crate::process::Context;
use crate::{Result, error};

/// Members whose ranks and keys are both evenly spaced. The two runs have one length.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Members {
    ranks: Run,
    /// Offset, so that they sort as the program's signed ones do.
    keys: Run,
}

impl Members {
    fn join(self, next: Self) -> Option<Self> {
        Some(Self { ranks: self.ranks.join(next.ranks)?, keys: self.keys.join(next.keys)? })
    }

    /// The same members by key, and then by rank.
    fn sorted(self) -> Self {
        match (self.keys.stride, self.ranks.stride) < (0, 0) {
            true => Self { ranks: self.ranks.reversed(), keys: self.keys.reversed() },
            false => self,
        }
    }
}

fn append(members: &mut Vec<Members>, more: Vec<Members>) {
    for next in more {
        match members.last_mut().and_then(|last| Some((last.join(next)?, last))) {
            Some((joined, last)) => *last = joined,
            None => members.push(next),
        }
    }
}

/// The ranks by key, and then by rank. They are listed one by one only if the runs interleave.
fn sort(mut members: Vec<Members>) -> Vec<Run> {
    let first = |it: &Members| (it.keys.first, it.ranks.first);
    members.iter_mut().for_each(|it| *it = it.sorted());
    members.sort_unstable_by_key(first);
    if members.windows(2).all(|it| (it[0].keys.last(), it[0].ranks.last()) < first(&it[1])) {
        return Run::compress(members.iter().flat_map(|it| it.ranks.iter()));
    }
    let mut all = Vec::from_iter(members.iter().flat_map(|it| it.keys.iter().zip(it.ranks.iter())));
    all.sort_unstable();
    Run::compress(all.into_iter().map(|(_, rank)| rank))
}

/// Collective. The context of this rank's new communicator, and the old ranks of its members in
/// their new order. `new_context` is called on any one rank for each colour.
pub async fn find_members(
    exchange: &Exchange<'_>,
    (colour, key): (Option<Key>, i32),
    new_context: impl Fn() -> Context,
) -> Result<Option<(Context, Vec<Run>)>> {
    let own = Members {
        ranks: Run::single(exchange.rank() as u32),
        keys: Run::single(key.abs_diff(i32::MIN)),
    };
    let finish =
        |members| -> Vec<u8> { [new_context().0.as_bytes(), sort(members).as_bytes()].concat() };
    let found = exchange.allreduce_by_key(colour.map(|it| (it, vec![own])), append, finish).await?;
    let Some(found) = found else { return Ok(None) };
    let size = exchange.size() as u32;
    let read_run =
        |bytes| Run::read_from_bytes(bytes).ok().filter(|it| it.first.max(it.last()) < size);
    let read = u64::read_from_prefix(&found).ok().and_then(|(context, runs)| {
        Some((
            Context(context),
            runs.chunks(size_of::<Run>()).map(read_run).collect::<Option<_>>()?,
        ))
    });
    read.map(Some).ok_or_else(|| error!(Intern, "a peer named members that comm does not have"))
}
