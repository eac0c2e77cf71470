//! All pairs of a large job, on the shipped engine and network under the cost model.
//!
//! Only the first host's traffic is run, since the others' is the same: in an exchange by distance,
//! what a rank of the first host sends to the host `h`, the host `-h` sends to the first. So that
//! host's ranks, adapter and link carry their full load, and each has thousands of real peers.

mod mirror;
mod turns;

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use weft_core::Peer;
use weft_core::collective::{Blocks, Exchange, Placement, Simulated};
use weft_core::datatype::Buffer;
use weft_core::engine::CreditLimits;
use weft_core::group::Group;
use weft_settings::Settings;
use weft_transport::ControlPath;
use weft_transport::net::BUSY_FRAMES;

use self::mirror::{Member, Mirror};
use crate::cluster::Cluster;
use crate::rdma::Profile;
use crate::world::World;

/// Longer than any exchange should take.
const MOST_TIME: Duration = Duration::from_secs(120);

pub struct Dense {
    mirror: Mirror,
    hosts: usize,
    size: usize,
}

/// What the job has used so far.
#[derive(Debug)]
pub struct Resources {
    /// The most on one card, and the most that one rank has pinned.
    pub queue_pairs: usize,
    pub pinned_bytes: u64,
    /// Of the first host's ranks.
    pub connections: usize,
    pub pairs_on_tcp: usize,
    /// Datagrams that found no receive buffer.
    pub overruns: u64,
    pub warnings: Vec<String>,
}

impl Dense {
    /// With the default settings. Ranks are dealt to the hosts in turn.
    pub fn new(profile: Profile, hosts: usize, ranks_per_host: usize) -> Self {
        // Each rank has two real epoll descriptors.
        weft_limits::raise_open_files(weft_limits::MANY_FILES);
        let (settings, size) = (Settings::default(), hosts * ranks_per_host);
        let credit = CreditLimits::of_job(settings.general.unexpected_limit.0, size);
        let world = World::new(0, vec![profile; hosts], 1);
        let mirror = Mirror::new(Cluster::with_allowance(world, size, &settings, credit), hosts);
        Self { mirror, hosts, size }
    }

    /// The time of an `MPI_Alltoallv` with `bytes` for each pair. Every message is checked.
    pub fn alltoallv(&mut self, bytes: usize) -> Duration {
        let (world, mut memory) = (Group::range(Peer(0), self.size), vec![0; 2 * bytes]);
        // The mirror takes only the lengths.
        let (send, into) = memory.split_at_mut(bytes);
        let [send, into] = [send, into].map(|it| vec![Buffer::from_bytes_mut(it); self.size]);
        let members: Vec<_> = self.first_host().map(|rank| Member(&self.mirror, rank)).collect();
        let simulated = |(index, rank): (usize, usize)| Simulated {
            backend: &members[index],
            rank,
            group: &world,
            placement: Placement::new(None, rank, Default::default()),
            arena: None,
            meter: None,
        };
        let simulated: Vec<_> = self.first_host().enumerate().map(simulated).collect();
        let call = |rank| -> Option<Pin<Box<dyn Future<Output = ()>>>> {
            let (send, into) = (Some(Blocks::Listed(&send)), Blocks::Listed(&into));
            Some(Box::pin(async move {
                // SAFETY: only a rank's own block is touched, by a copy between the two halves.
                unsafe { Exchange::simulated(rank).alltoall(send, into).await }.unwrap()
            }))
        };
        let mut calls: Vec<_> = simulated.iter().map(call).collect();
        let (start, mut running) = (self.mirror.now(), calls.len());
        self.first_host().for_each(|rank| self.mirror.wake(rank));
        while running > 0 || !self.mirror.is_done() {
            let rank = self.step_before(start + MOST_TIME);
            if rank.is_multiple_of(self.hosts) {
                let mut context = Context::from_waker(Waker::noop());
                let ended = calls[rank / self.hosts]
                    .take_if(|call| call.as_mut().poll(&mut context).is_ready());
                running -= usize::from(ended.is_some());
            }
        }
        self.mirror.now() - start
    }

    /// Makes each rank busy with so many peers, and then leaves them the time to connect.
    pub fn make_busy(&mut self, peers: usize, time: Duration) {
        let deadline = self.mirror.now() + MOST_TIME;
        for distance in (1..self.size).filter(|distance| distance % self.hosts != 0).take(peers) {
            for rank in self.first_host() {
                for _ in 0..BUSY_FRAMES {
                    self.mirror.exchange(rank, distance, 8);
                }
            }
            while !self.mirror.is_done() {
                self.step_before(deadline);
            }
        }
        self.pass(time);
    }

    /// The packets that the first host sends in this much idle time, and its sockets that would
    /// then still send keepalives.
    pub fn idle_packets(&mut self, time: Duration) -> (u64, usize) {
        let before = self.mirror.with(|cluster| cluster.world().packets_from(0));
        self.pass(time);
        self.mirror.with(|cluster| {
            let world = cluster.world();
            (world.packets_from(0) - before, world.tcp.keepalives_on(0))
        })
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.mirror.now() + time;
        while self.mirror.step(end).is_some() {}
    }

    pub fn resources(&mut self) -> Resources {
        self.mirror.with(|cluster| {
            assert!(cluster.faults.is_empty(), "{}", cluster.faults[0]);
            let (mut connections, mut pairs_on_tcp) = (0, 0);
            for rank in self.first_host() {
                let net = cluster.net(rank);
                connections += net.connected().len();
                pairs_on_tcp += net.paths().iter().filter(|path| path.transport == "tcp").count();
            }
            let wire = &cluster.world().rdma;
            Resources {
                queue_pairs: wire.peak_pair_count,
                pinned_bytes: wire.peak_pinned_bytes,
                connections,
                pairs_on_tcp,
                overruns: wire.overruns,
                warnings: cluster.warnings.clone(),
            }
        })
    }

    /// What a rank of the first host holds on the heap.
    pub fn into_heap_bytes(self) -> usize {
        let rank = self.mirror.with(|cluster| cluster.ranks[0].take());
        -allocation_counter::measure(|| drop(rank)).bytes_current as usize
    }

    fn step_before(&self, deadline: Duration) -> usize {
        self.mirror.step(deadline).unwrap_or_else(|| panic!("progress: {}", self.mirror.log()))
    }

    fn first_host(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.size).step_by(self.hosts)
    }
}
