//! The algorithms that know the hosts. Each is made of one-level collectives, on a host or in a lane.
//!
//! They call the operations that call them, so each returns its future in a box. A host may or may
//! not have mapped memory, and nothing that passes between hosts depends on which.

pub mod allgather;
pub mod alltoall;
pub mod bcast;
mod collect;
pub mod crews;
pub mod multileader;
pub mod reduction;
pub mod rooted;
pub mod trees;

use std::ops::Range;
use std::pin::Pin;

use super::join;
use crate::Result;
use crate::collective::blocks::{Blocks, Partition, row};
use crate::collective::hierarchy::Hierarchy;
use crate::collective::subcomm::Subcomm;
use crate::datatype::Buffer;

pub type Boxed<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

/// Runs a stage between hosts beside one within the host. The two have no peer in common, so they
/// can share a tag. Both run to their ends, whatever fails.
async fn overlap(
    between: impl Future<Output = Result<()>>,
    within: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (mut first, mut second) = (Ok(()), Ok(()));
    join(async { first = between.await }, async { second = within.await }).await;
    first.and(second)
}

/// Gives all of a host's ranks the shares that its lanes hold.
async unsafe fn spread(host: &Subcomm<'_>, shares: &Partition<'_>) -> Result<()> {
    match shares.lanes {
        1 => super::bcast::bcast(host, shares.whole, 0).await,
        _ => super::allgather::allgather(host, None, Blocks::Partition(shares)).await,
    }
}

/// A program's equal blocks, one for each rank, seen in the order of positions.
#[derive(Clone, Copy)]
struct Rows<'a> {
    comm: &'a Subcomm<'a>,
    hierarchy: &'a Hierarchy,
    first: Buffer<'a>,
    /// The packed bytes of a block. A receive buffer's blocks may have room for more.
    block: usize,
}

impl<'a> Rows<'a> {
    fn new(comm: &'a Subcomm<'a>, first: Buffer<'a>, block: usize) -> Self {
        Self { comm, hierarchy: comm.levels(), first, block }
    }

    /// Whether the blocks of consecutive positions are one buffer.
    fn are_adjacent(self) -> bool {
        self.hierarchy.is_consecutive() && self.first.len() == self.block
    }

    /// Calls `visit` with each run of blocks at `positions`, which wrap around, and its part of `packed`.
    fn for_each_run(
        self,
        positions: Range<usize>,
        packed: Buffer<'_>,
        visit: impl Fn(Buffer<'_>, Buffer<'_>),
    ) {
        let mut next = positions.start;
        while next < positions.end {
            let position = next % self.comm.size;
            let run = match self.are_adjacent() {
                true => (positions.end - next).min(self.comm.size - position),
                false => 1,
            };
            let part =
                packed.elements(((next - positions.start) * self.block) as isize, run * self.block);
            visit(row(self.first, self.hierarchy.rank_at(position), run), part);
            next += run;
        }
    }

    unsafe fn pack(self, positions: Range<usize>, packed: Buffer<'_>) {
        self.for_each_run(positions, packed, |blocks, part| self.comm.copy(blocks, part));
    }

    unsafe fn unpack(self, positions: Range<usize>, packed: Buffer<'_>) {
        self.for_each_run(positions, packed, |blocks, part| self.comm.copy(part, blocks));
    }
}

/// Runs `first` and then `second` for each of `count` indices, each `second` beside the next `first`.
async fn pipeline<A, B>(
    count: usize,
    first: impl Fn(usize) -> A,
    second: impl Fn(usize) -> B,
) -> Result<()>
where
    A: Future<Output = Result<()>>,
    B: Future<Output = Result<()>>,
{
    for index in 0..=count {
        let ahead = async { if index < count { first(index).await } else { Ok(()) } };
        overlap(ahead, async { if index > 0 { second(index - 1).await } else { Ok(()) } }).await?;
    }
    Ok(())
}

/// A pipeline loses one segment's time to fill, and for each segment that of `overhead` bytes.
/// This many make the sum least.
fn segments_for(bytes: usize, overhead: usize) -> usize {
    (bytes / overhead).isqrt().max(1)
}

/// The least radix with which a tree reaches `hosts` in no more levels than with `widest`.
fn least_radix(hosts: usize, widest: usize) -> usize {
    let depth = (hosts.max(2) - 1).ilog(widest) + 1;
    (2..widest).find(|it| it.pow(depth) >= hosts).unwrap_or(widest)
}
