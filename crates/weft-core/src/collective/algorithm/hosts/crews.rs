//! Exchanges in one step among as many hosts as each has ranks for.
//!
//! A *crew* is a run of a host's ranks, one for each host. Member `k` receives from host `k`, and
//! sends to the host `k` places before its own. Since the members send in about their order, no
//! port has a queue.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Boxed, collect};
use crate::Result;
use crate::collective::algorithm::shared::allgather::Board;
use crate::collective::algorithm::shared::slices;
use crate::collective::algorithm::{allgather, bcast, reduce};
use crate::collective::blocks::{Blocks, Partition, Ranges, Shares};
use crate::collective::hierarchy::Hierarchy;
use crate::collective::selection::{Allreduce, Select, Shape};
use crate::collective::shared::{LONGEST_ELEMENT, LONGEST_POST};
use crate::collective::subcomm::{Posted, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// With less, one more share costs the ranks that read it more than it saves those that reduce it.
const SHORTEST_SHARE: usize = 32;

/// From each of these lengths, one more segment hides more of the port's time than its steps take.
const MORE_SEGMENTS: [usize; 2] = [20 << 10, 96 << 10];

/// A segment is one post, and a share of it then fits a rank's blocks beside that, wherever it lies.
const LONGEST_SEGMENT: usize = LONGEST_POST - LONGEST_ELEMENT;

/// A send and a receive.
pub struct Exchange([Posted; 2]);

impl Exchange {
    const NOTHING: Self = Self([Posted::NOTHING, Posted::NOTHING]);

    async fn wait(self, comm: &Subcomm<'_>) {
        for posted in self.0 {
            comm.wait(posted).await;
        }
    }
}

/// The crews of every host. They hold one share of a vector for each member.
#[derive(Clone, Copy)]
pub struct Crews<'a> {
    comm: &'a Subcomm<'a>,
    hierarchy: &'a Hierarchy,
    /// The members of all crews, which are a host's first ranks.
    members: usize,
}

impl<'a> Crews<'a> {
    /// With as many crews up to `wanted` as every host has ranks for.
    pub fn new(comm: &'a Subcomm<'a>, wanted: usize) -> Self {
        let (hierarchy, hosts) = (comm.levels(), comm.levels().hosts());
        Self { comm, hierarchy, members: wanted.clamp(1, hierarchy.narrowest / hosts) * hosts }
    }

    /// That of the rank with index `local`, which is empty if it is in none.
    fn crew_of(self, local: usize) -> Range<usize> {
        let first = local - local % self.hierarchy.hosts();
        if local < self.members { first..first + self.hierarchy.hosts() } else { 0..0 }
    }

    /// The host that a member sends to.
    fn destination(self, local: usize) -> usize {
        let hosts = self.hierarchy.hosts();
        (self.hierarchy.me.host + hosts - local % hosts) % hosts
    }

    /// The rank that this member sends to, which has index `local(host)` on its host.
    fn to(self, local: impl Fn(usize) -> usize) -> usize {
        let host = self.destination(self.hierarchy.me.local);
        self.hierarchy.rank_on(host, local(host))
    }

    /// The rank that sends this host something for `member`.
    fn from(self, member: usize) -> usize {
        let (first, hosts) = (self.crew_of(member).start, self.hierarchy.hosts());
        let sender = (member + hosts - self.hierarchy.me.host) % hosts;
        self.hierarchy.rank_on(member - first, first + sender)
    }

    /// Starts an alltoall between hosts within each crew.
    unsafe fn start_alltoall(self, send: Buffer<'_>, into: Buffer<'_>) -> Exchange {
        let (me, crew) = (self.hierarchy.me, self.crew_of(self.hierarchy.me.local));
        if crew.is_empty() {
            return Exchange::NOTHING;
        }
        let to = self.to(|_| crew.start + me.host);
        Exchange([self.comm.isend(send, to), self.comm.irecv(into, self.from(me.local))])
    }

    /// In an allgather, the ranks that receive the shares are spread over their host. Each is the
    /// last of its stretch, since the first of a cache has their blocks to join.
    fn holder(self, host: usize, share: usize) -> usize {
        ((share + 1) * self.hierarchy.positions_of(host).len()).div_ceil(self.members) - 1
    }

    /// How many shares the ranks of this host before `local` hold.
    fn shares_before(self, local: usize) -> usize {
        local * self.members / self.hierarchy.neighbours
    }

    /// Where the share of each of this host's ranks ends, given where share `i` starts.
    pub fn ends(self, start: impl Fn(usize) -> usize) -> Vec<usize> {
        (1..=self.hierarchy.neighbours).map(|next| start(self.shares_before(next))).collect()
    }

    /// Starts an allgather between hosts, of shares with these [`Self::ends`]. All members of a crew
    /// on host `h` have its `h`th share, and with `all_have_own` so have the other ranks.
    pub unsafe fn start_allgather(self, shares: &Partition<'_>, all_have_own: bool) -> Exchange {
        let (me, hosts) = (self.hierarchy.me, self.hierarchy.hosts());
        let is_there = |share: usize| {
            let is_member = self.crew_of(share).contains(&self.holder(me.host, share));
            share % hosts == me.host && (all_have_own || is_member)
        };
        let (Exchange([mut send, mut receive]), crew) = (Exchange::NOTHING, self.crew_of(me.local));
        let own = crew.start + me.host;
        if !crew.is_empty() && (me.local != crew.start || !is_there(own)) {
            let to = self.to(|host| self.holder(host, own));
            send = self.comm.isend(shares.share(self.holder(me.host, own)), to);
        }
        let share = self.shares_before(me.local);
        if share < self.shares_before(me.local + 1) && !is_there(share) {
            receive = self.comm.irecv(shares.share(me.local), self.from(share));
        }
        Exchange([send, receive])
    }

    /// Gives all of the host's ranks all the shares. In shared memory they take each as it comes.
    pub async unsafe fn finish_allgather(
        self,
        Exchange([send, receive]): Exchange,
        shares: &Partition<'_>,
    ) -> Result<()> {
        let (host, blocks) = (self.comm.host(), Blocks::Partition(shares));
        let longest = shares.longest() * shares.whole.datatype().size();
        self.comm.wait(send).await;
        if !host.has_shared_memory() || longest > LONGEST_POST {
            self.comm.wait(receive).await;
            return allgather::allgather(&host, None, blocks).await;
        }
        let board = Board::new(host.shm(), blocks, 0..longest);
        let give = async {
            self.comm.wait(receive).await;
            board.give().await;
        };
        let here = self.hierarchy.me.host;
        board.take_beside(self.holder(here, here), give).await;
        board.release();
        Ok(())
    }

    /// Gives each member the reduction of its crew's operands, in the pairwise order.
    async unsafe fn reduce(self, operand: Buffer<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
        let (host, crew) = (self.comm.host(), self.crew_of(self.hierarchy.me.local));
        if Allreduce::Shared.is_possible(Shape::of_reduction(&host, operand, op)) {
            return slices::allreduce_in_crews(host.shm(), crew, operand, result, op).await;
        }
        if !crew.is_empty() {
            let crew = host.run_on_host(crew);
            reduce::binomial(&crew, operand, result, op, 0).await?;
            bcast::binomial(&crew, result, 0).await;
        }
        Ok(())
    }
}

/// Reduce-scatter and allgather between hosts, in one step each: each crew on host `h` reduces its
/// `h`th share. `input` may be `result` itself.
///
/// A host collects one segment, reduces its shares of the one before, and spreads the one before
/// that. Each stage so works while the messages of the other two are on their way.
pub unsafe fn allreduce<'a>(
    comm: &'a Subcomm<'a>,
    input: Buffer<'a>,
    result: Buffer<'a>,
    op: &'a Op,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, count) = (comm.levels(), comm.host(), input.count());
        let longest = (LONGEST_SEGMENT / input.datatype().size().max(1)).max(1);
        let least = 1 + MORE_SEGMENTS.partition_point(|&it| it <= input.len());
        let segments = count.div_ceil(longest).max(least);
        let crews = Crews::new(comm, input.len() / segments / SHORTEST_SHARE / hierarchy.hosts());
        let me = hierarchy.me;

        let segment = |vector, index| Partition::even(vector, segments).share(index);
        let elements = |index: usize, host: usize, local: usize| match crews.crew_of(local) {
            crew if crew.is_empty() => 0..0,
            crew => {
                Partition::even(segment(input, index), crews.members).elements_of(crew.start + host)
            }
        };
        // What this rank sends and receives for reduction, for two segments in turn.
        let room = Workspace::several(input.elements(0, elements(0, 0, 0).len()), 4)?;
        let [partial, operand] = [0, 2].map(|first| {
            let room = &room;
            move |index: usize, count| room.nth(first + index % 2).elements(0, count)
        });

        // A stage that fails does not end the call, since messages are in flight.
        let (mut scattering, mut gathering, mut outcome) =
            (VecDeque::new(), VecDeque::new(), Ok(()));
        for step in 0..segments + 2 {
            if step < segments {
                let range = |local| elements(step, crews.destination(local), local);
                let shares =
                    Ranges { whole: segment(input, step), ranks: host.size, range: &range };
                let send = partial(step, range(me.local).len());
                outcome = outcome.and(collect::shares(&host, &shares, send, op).await);
                let into = operand(step, elements(step, me.host, me.local).len());
                scattering.push_back((step, crews.start_alltoall(send, into)));
            }
            if step > 0
                && let Some((index, exchange)) = scattering.pop_front()
            {
                let (whole, own) = (segment(result, index), elements(index, me.host, me.local));
                exchange.wait(comm).await;
                let into = whole.elements(own.start as isize, own.len());
                outcome = outcome.and(crews.reduce(operand(index, own.len()), into, op).await);
                let even = Partition::even(whole, crews.members);
                let ends = crews.ends(|share| even.start(share));
                let shares = Partition::new(whole, Shares::Ending(&ends), host.size);
                let exchange = crews.start_allgather(&shares, false);
                gathering.push_back((whole, ends, exchange));
            }
            if step > 1
                && let Some((whole, ends, exchange)) = gathering.pop_front()
            {
                let shares = Partition::new(whole, Shares::Ending(&ends), host.size);
                outcome = outcome.and(crews.finish_allgather(exchange, &shares).await);
            }
        }
        outcome
    })
}
