//! Short reductions in few latencies: a host's ranks each talk to another host at the same time.
//!
//! The hosts are divided into as many even groups as a host has senders, those groups likewise, and
//! so on. In a round, rank `j` of each host gets the value of group `j`. So 64 hosts of 64 ranks or
//! more need one round, and a rank has two peers in it.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Boxed, least_radix};
use crate::collective::algorithm::allreduce;
use crate::collective::algorithm::shared::slices::Party;
use crate::collective::hierarchy::Hierarchy;
use crate::collective::selection::MULTILEADER_STEP;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::collective::workspace::{Inline, Workspace};
use crate::datatype::Buffer;
use crate::op::Op;

/// One range of hosts and its division.
struct Round {
    hosts: Range<usize>,
    groups: usize,
    /// The group that this host is in.
    own: usize,
}

impl Round {
    fn group(&self, index: usize) -> Range<usize> {
        let start = |index| self.hosts.start + index * self.hosts.len() / self.groups;
        start(index)..start(index + 1)
    }

    /// Those that `host` takes part in, the widest first.
    fn all(hierarchy: &Hierarchy, host: usize, bytes: usize) -> SmallVec<[Round; 4]> {
        let senders = (MULTILEADER_STEP / bytes.max(1)).clamp(2, hierarchy.narrowest);
        let (mut rounds, mut hosts) = (SmallVec::new(), 0..hierarchy.hosts());
        let senders = least_radix(hosts.len(), senders);
        while hosts.len() > 1 {
            let groups = senders.min(hosts.len());
            let own = ((host - hosts.start + 1) * groups - 1) / hosts.len();
            let round = Round { hosts, groups, own };
            hosts = round.group(own);
            rounds.push(round);
        }
        rounds
    }
}

/// `input` may be `result` itself. After a round, a host has the reduction of that round's hosts.
pub unsafe fn allreduce<'a>(
    comm: &'a Subcomm<'a>,
    input: Buffer<'a>,
    result: Buffer<'a>,
    op: &'a Op,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, mut inline) = (comm.levels(), comm.host(), Inline::new());
        let (me, theirs) = (hierarchy.me, Workspace::like_or_inline(input, &mut inline)?);
        let reduce = |operands, input| {
            let party = Party { ranks: 0..host.size, operands };
            allreduce::in_parties(&host, party, input, result, result.count(), op)
        };
        reduce(host.size, input).await?;
        for round in Round::all(hierarchy, me.host, input.len()).iter().rev() {
            let (ours, groups) = (round.group(round.own), round.groups);
            let (index, mut operand, mut batch) = (me.host - ours.start, result, Batch::new());
            // Each host sends first to the group before its own, so that no port has a queue.
            if (1..groups).contains(&me.local) {
                // A group that is one host larger has a host with no opposite, which shares one.
                let other = round.group((round.own + groups - me.local) % groups);
                for to in other.skip(index).step_by(ours.len()) {
                    batch.push(comm.isend(result, hierarchy.rank_on(to, round.own)));
                }
            }
            if me.local < groups && me.local != round.own {
                let (other, sender) = (round.group(me.local), me.local + groups - round.own);
                operand = theirs.buffer();
                let from = other.start + index % other.len();
                comm.recv(operand, hierarchy.rank_on(from, sender % groups)).await;
            }
            comm.wait_all(&mut batch).await;
            reduce(round.groups, operand).await?;
        }
        Ok(())
    })
}
