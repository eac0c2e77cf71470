//! Short data in few latencies: a host's ranks each talk to another host at the same time.
//!
//! The hosts are divided into as many even groups as a host has senders, those groups likewise, and
//! so on. In a round, rank `j` of each host deals with group `j`. So 64 hosts of 64 ranks or more
//! need one round, and a rank has one peer in it.

use std::ops::Range;

use smallvec::SmallVec;

use super::Boxed;
use crate::collective::algorithm::{allgather, allreduce, bcast, reduce_scatter};
use crate::collective::blocks::{Blocks, Partition, Shares};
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
        // The fewest senders that need no more rounds.
        let depth = (hosts.len() - 1).ilog(senders) + 1;
        let senders = (2..senders).find(|it| it.pow(depth) >= hosts.len()).unwrap_or(senders);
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
        allreduce::allreduce(&host, input, result, op).await?;
        for round in Round::all(hierarchy, me.host, input.len()).iter().rev() {
            let mut operand = result;
            if me.local < round.groups && me.local != round.own {
                let (ours, other) = (round.group(round.own), round.group(me.local));
                let (index, mut batch) = (me.host - ours.start, Batch::new());
                // A group that is one host larger has a host with no opposite, which shares one.
                for to in other.clone().skip(index).step_by(ours.len()) {
                    batch.push(comm.isend(result, hierarchy.rank_on(to, round.own)));
                }
                operand = theirs.buffer();
                let from = other.start + index % other.len();
                comm.recv(operand, hierarchy.rank_on(from, round.own)).await;
                comm.wait_all(&mut batch).await;
            }
            allreduce::of_first(&host, round.groups, operand, result, op).await?;
        }
        Ok(())
    })
}

/// Reduce-scatter and allgather between hosts, in one step each. Host `j` reduces share `j`, which
/// rank `j` of every other host sends it and gets back. Each host needs a rank for each host.
pub unsafe fn rabenseifner<'a>(
    comm: &'a Subcomm<'a>,
    input: Buffer<'a>,
    result: Buffer<'a>,
    op: &'a Op,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host) = (comm.levels(), comm.host());
        let (me, hosts) = (hierarchy.me, hierarchy.hosts());
        let even = Partition::even(input, hosts);
        let ends: Vec<_> = (1..=host.size).map(|next| even.start(next.min(hosts))).collect();
        let [input, result] =
            [input, result].map(|it| Partition::new(it, Shares::Ending(&ends), host.size));
        let (own, ours) = (result.share(me.local), result.share(me.host));
        let peer =
            (me.local < hosts && me.local != me.host).then(|| hierarchy.rank_on(me.local, me.host));
        reduce_scatter::reduce_scatter(&host, &input, own, op).await?;
        if let Some(peer) = peer {
            comm.sendrecv(own, peer, ours, peer).await;
        }
        allreduce::of_first(&host, hosts, ours, ours, op).await?;
        if let Some(peer) = peer {
            comm.sendrecv(ours, peer, own, peer).await;
        }
        allgather::allgather(&host, None, Blocks::Partition(&result)).await
    })
}

/// Hosts are numbered from the root's. The first host of a round has the data.
pub unsafe fn bcast<'a>(comm: &'a Subcomm<'a>, buffer: Buffer<'a>, root: usize) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host) = (comm.levels(), comm.host());
        let (me, root, hosts) = (hierarchy.me, hierarchy.location(root), hierarchy.hosts());
        let number = (me.host + hosts - root.host) % hosts;
        let rank_on = |number, local| hierarchy.rank_on((number + root.host) % hosts, local);
        if number == 0 {
            bcast::bcast(&host, buffer, root.local).await?;
        }
        for round in Round::all(hierarchy, number, buffer.len()) {
            if number == round.hosts.start {
                if (1..round.groups).contains(&me.local) {
                    comm.send(buffer, rank_on(round.group(me.local).start, me.local)).await;
                }
            } else if number == round.group(round.own).start {
                if me.local == round.own {
                    comm.recv(buffer, rank_on(round.hosts.start, me.local)).await;
                }
                bcast::bcast(&host, buffer, round.own).await?;
            }
        }
        Ok(())
    })
}
