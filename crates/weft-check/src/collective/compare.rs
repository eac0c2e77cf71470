//! Compares the plans of all ranks in one small allreduce.
//!
//! Each rank adds a hash of everything that it sends, with both ends, and subtracts one of everything
//! that it expects. If all agree, the sum is zero. If not, sums over halves of the ranks lead to a
//! pair that differs. The header goes round a ring in the same way.

use std::ops::Range;

use weft_core::Result;
use weft_core::collective::{Call, Exchange, Team};
use weft_core::datatype::{Buffer, Datatype, Predefined};
use weft_core::op::{Builtin, Op};

use super::plan::{Edge, Header, Plan};
use crate::finding::{Finding, Kind, Party};
use crate::signature::Digest;
use crate::site::SiteId;
use crate::{hash, me, process, report};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aspect {
    Header,
    Length,
    Type,
}

const ALL: Range<u32> = 0..u32::MAX;

impl Plan {
    /// This rank's term of the sum over the edges that lead from some ranks to some.
    fn balance(&self, aspect: Aspect, from: &Range<u32>, to: &Range<u32>) -> u64 {
        let (me, header) = (me(), hash(self.header));
        let term = |sender: u32, receiver: u32, value: u64| {
            if from.contains(&sender) && to.contains(&receiver) {
                hash((sender, receiver, value))
            } else {
                0
            }
        };
        let value = match aspect {
            Aspect::Header => {
                return term(me, self.ring.1, header).wrapping_sub(term(self.ring.0, me, header));
            }
            Aspect::Length => |digest: &Digest| digest.bytes,
            Aspect::Type => |digest: &Digest| digest.hash,
        };
        let sent = self.sends.iter().map(|(to, digest)| term(me, *to, value(digest)));
        let expected = self.receives.iter().map(|(from, digest)| term(*from, me, value(digest)));
        sent.chain(expected.map(u64::wrapping_neg)).fold(0, u64::wrapping_add)
    }

    /// The balances, and whether this rank has data that matches any type.
    fn summary(&self) -> [u64; 4] {
        let [header, length, types] =
            [Aspect::Header, Aspect::Length, Aspect::Type].map(|it| self.balance(it, &ALL, &ALL));
        let is_untyped = self
            .sends
            .iter()
            .chain(&self.receives)
            .any(|edge| edge.1.is_untyped() || edge.1.is_characters());
        [header, length, types, is_untyped.into()]
    }
}

fn difference(summary: [u64; 4]) -> Option<Aspect> {
    match summary.map(|word| word != 0) {
        [true, ..] => Some(Aspect::Header),
        [_, true, ..] => Some(Aspect::Length),
        [.., true, false] => Some(Aspect::Type),
        _ => None,
    }
}

/// Over an intracommunicator, with the algorithms that know the machine.
pub fn sum<const N: usize>(team: &Team, mut terms: [u64; N]) -> Result<[u64; N]> {
    // SAFETY: the buffer is `terms`, which outlives the call.
    unsafe {
        let buffer =
            Buffer::new(terms.as_mut_ptr().cast(), N, Datatype::predefined(Predefined::Uint64));
        Call::Blocking(team).allreduce(None, buffer, &Op::builtin(Builtin::Sum))?;
    }
    Ok(terms)
}

/// Over both groups, if there are two.
async fn total<const N: usize>(
    team: &Team,
    exchange: &Exchange<'_>,
    terms: [u64; N],
) -> Result<[u64; N]> {
    let add =
        |a: [u64; N], b: [u64; N]| std::array::from_fn(|index| a[index].wrapping_add(b[index]));
    let local = exchange.allreduce_value(terms, add).await?;
    match team.remote() {
        Some(_) => Ok(exchange.swap_vec(&[local]).await?.into_iter().fold(local, add)),
        None => Ok(local),
    }
}

/// Whether the call can go on. If not, some rank ends the job.
pub fn blocking(team: &Team, plan: &Plan) -> bool {
    let agree =
        team.remote().is_none() && sum(team, plan.summary()).ok().and_then(difference).is_none();
    agree || process().progress.block_on(compare(team, &team.begin(), plan))
}

/// The same for any call. If a message fails, the call itself will say so.
pub async fn compare(team: &Team, exchange: &Exchange<'_>, plan: &Plan) -> bool {
    let Some(aspect) = total(team, exchange, plan.summary()).await.ok().and_then(difference) else {
        return true;
    };
    match (explain(team, exchange, plan, aspect).await, aspect) {
        (Ok(Some(finding)), Aspect::Type) => report::queue(finding),
        (Ok(Some(finding)), _) => report::end_job(&finding),
        (Ok(None), _) => {}
        (Err(_), _) => return true,
    }
    aspect == Aspect::Type
}

/// One end of an edge.
struct End {
    site: SiteId,
    header: Header,
    /// `None` if this rank knows of no such edge.
    digest: Option<Digest>,
}

impl End {
    fn new(plan: &Plan, edges: &[Edge], other: u32) -> Self {
        let digest = edges.iter().find(|edge| edge.0 == other).map(|edge| edge.1);
        Self { site: plan.site, header: plan.header, digest }
    }

    fn to_words(&self) -> [u64; 8] {
        let (Header { call, root, op, .. }, Digest { bytes, types, .. }) =
            (self.header, self.digest.unwrap_or_default());
        [
            self.site.0,
            call,
            root,
            op,
            self.digest.is_some().into(),
            bytes,
            types as u64,
            (types >> 64) as u64,
        ]
    }

    fn from_words([site, call, root, op, has_edge, bytes, low, high]: [u64; 8]) -> Self {
        let digest = Digest { bytes, hash: 0, types: u128::from(high) << 64 | u128::from(low) };
        let header = Header { call, root, op, shares: 0 };
        Self { site: SiteId(site), header, digest: (has_edge != 0).then_some(digest) }
    }

    /// `words` go before and after the data, if the two ends do different things with it.
    fn detail(&self, kind: Kind, words: Option<(&str, String)>) -> String {
        let data = self.digest.map_or("nothing".to_owned(), |digest| digest.to_string());
        match (kind, words) {
            (Kind::CollectiveCall, _) => String::new(),
            (Kind::CollectiveRoot, _) => format!(" with root {}", self.header.root - 1),
            (Kind::CollectiveOperation, _) => {
                let builtin = Builtin::ALL.get(self.header.op as usize - 1);
                format!(" with {}", builtin.map_or("an operation of the program's", |op| op.name()))
            }
            (_, Some((verb, other))) => format!(" {verb} {data} {other}"),
            (_, None) => format!(" of {data}"),
        }
    }
}

/// Finds an edge whose ends differ. Only its receiver gets the finding.
async fn explain(
    team: &Team,
    exchange: &Exchange<'_>,
    plan: &Plan,
    aspect: Aspect,
) -> Result<Option<Finding>> {
    let job = 0..process().size() as u32;
    let mut ends = [job.clone(), job];
    for end in 0..ends.len() {
        while let Range { start, end: stop } = ends[end]
            && stop - start > 1
        {
            let middle = start.midpoint(stop);
            ends[end] = start..middle;
            if total(team, exchange, [plan.balance(aspect, &ends[0], &ends[1])]).await? == [0] {
                ends[end] = middle..stop;
            }
        }
    }
    let [from, to] = ends.map(|ranks| ranks.start);
    let words = if me() == from { End::new(plan, &plan.sends, to).to_words() } else { [0; _] };
    let sender = End::from_words(total(team, exchange, words).await?);
    if me() != to {
        return Ok(None);
    }
    let receiver = End::new(plan, &plan.receives, from);
    let (theirs, ours) = (sender.header, receiver.header);
    let kind = match aspect {
        Aspect::Header if theirs.call != ours.call => Kind::CollectiveCall,
        Aspect::Header if theirs.root != ours.root => Kind::CollectiveRoot,
        Aspect::Header if theirs.op != ours.op => Kind::CollectiveOperation,
        Aspect::Header | Aspect::Length => Kind::CollectiveLength,
        Aspect::Type => Kind::CollectiveType,
    };
    let words = |verb, other| (!plan.is_uniform).then_some((verb, other));
    let mut parties = [
        Party::new(from, sender.site, sender.detail(kind, words("sends", format!("to rank {to}")))),
        Party::new(
            to,
            receiver.site,
            receiver.detail(kind, words("expects", format!("from rank {from}"))),
        ),
    ];
    if aspect == Aspect::Header && kind == Kind::CollectiveLength {
        parties.iter_mut().for_each(|party| party.detail = ", with its own recvcounts".to_owned());
    }
    parties.sort_by_key(|party| party.rank);
    Ok(Some(Finding::new(kind, parties)))
}
