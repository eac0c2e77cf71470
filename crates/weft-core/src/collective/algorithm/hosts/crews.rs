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
use crate::collective::algorithm::shared::slices::Party;
use crate::collective::algorithm::{allgather, allreduce};
use crate::collective::blocks::{Blocks, Partition, Ranges, Shares};
use crate::collective::hierarchy::Hierarchy;
use crate::collective::shared::{LONGEST_ELEMENT, LONGEST_POST};
use crate::collective::subcomm::{Posted, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// With less, one more share costs the ranks that read it more than it saves those that reduce it.
const SHORTEST_SHARE: usize = 32;

/// From here, a second segment hides more of the port's time than its steps take.
const SHORTEST_IN_SEGMENTS: usize = 18 << 10;

/// The last segment's length, as a part of the others'. Collecting it takes about as long as the
/// messages of the one before. With more, those would wait to be reduced.
const LAST_SEGMENT: f64 = 0.4;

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
}

/// The first segment is the longest. Where they can, all but the last have `shares` equal shares, so
/// that the members keep their order.
fn segment_ends(vector: Buffer<'_>, shares: usize) -> Vec<usize> {
    let count = vector.count();
    if vector.len() < SHORTEST_IN_SEGMENTS {
        return vec![count];
    }
    let longest = (LONGEST_SEGMENT / vector.datatype().size()).max(1);
    let unit = if shares <= longest.min(count / 8) { shares } else { 1 };
    let longest = longest - longest % unit;
    let full = (count as f64 / longest as f64 - LAST_SEGMENT).ceil().max(1.0);
    let each = ((count as f64 / (full + LAST_SEGMENT)).ceil() as usize)
        .next_multiple_of(unit)
        .min(longest);
    (each..count).step_by(each).chain([count]).collect()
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
        let (hierarchy, host) = (comm.levels(), comm.host());
        let wanted = input.len() / SHORTEST_SHARE / hierarchy.hosts();
        let (me, crews) = (hierarchy.me, Crews::new(comm, wanted));
        let seams = segment_ends(input, crews.members);
        let segments = seams.len();

        let segment =
            |vector, index| Partition::new(vector, Shares::Ending(&seams), segments).share(index);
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
                let (crew, even) = (crews.crew_of(me.local), Partition::even(whole, crews.members));
                let (party, operand) =
                    (Party { operands: crew.len(), ranks: crew }, operand(index, own.len()));
                let reduced =
                    allreduce::in_parties(&host, party, operand, into, even.longest(), op);
                outcome = outcome.and(reduced.await);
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
