//! Gives a turn only to a rank that has work and whose core is free, so that thousands can run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use weft_transport::ControlPath;
use weft_transport::net::Set;

use crate::cluster::Cluster;
use crate::rdma::costs::Resource;

/// The service thread's tick when no timer is short.
const IDLE_TICK: Duration = Duration::from_secs(1);

/// The network moves at most this often, so a packet may be seen this much later than it arrives.
const STEP: Duration = Duration::from_micros(1);

pub struct Turns {
    pub cluster: Cluster,
    queue: BinaryHeap<Reverse<(Duration, usize)>>,
    /// By rank. Its other entries in the queue are stale.
    due: Vec<Duration>,
    /// When the network moves next, at the earliest.
    next_step: Duration,
}

impl Turns {
    pub fn new(cluster: Cluster) -> Self {
        let size = cluster.ranks.len();
        let mut world = cluster.world();
        (world.rdma.woken, world.tcp.woken) = (Some(Vec::new()), Some(Vec::new()));
        drop(world);
        let (queue, next_step) = Default::default();
        let mut turns = Self { cluster, queue, due: vec![Duration::MAX; size], next_step };
        (0..size).for_each(|rank| turns.wake(rank));
        turns
    }

    pub fn wake(&mut self, rank: usize) {
        self.schedule(rank, self.cluster.now);
        self.next_step = self.next_step.min(self.cluster.now + STEP);
    }

    fn schedule(&mut self, rank: usize, time: Duration) {
        let time = time.max(self.cluster.world().rdma.clocks.free_at(Resource::Core(rank)));
        if time < self.due[rank] {
            self.due[rank] = time;
            self.queue.push(Reverse((time, rank)));
        }
    }

    /// Moves the clock to the next turn, takes it, and says whose it was. `None` at `end`.
    pub fn next(&mut self, end: Duration) -> Option<usize> {
        loop {
            let first = self.queue.peek().map_or(Duration::MAX, |turn| turn.0.0);
            if first >= self.next_step {
                if self.next_step >= end {
                    return None;
                }
                self.step(end);
            } else if let Some(Reverse((time, rank))) = self.queue.pop()
                && self.due[rank] == time
            {
                self.set_time(time);
                self.take_turn(rank);
                return Some(rank);
            }
        }
    }

    fn set_time(&mut self, time: Duration) {
        self.cluster.now = self.cluster.now.max(time);
        self.cluster.world().site.now = self.cluster.now;
    }

    /// Moves the network, and wakes the ranks that it reaches.
    fn step(&mut self, end: Duration) {
        self.set_time(self.next_step);
        let mut world = self.cluster.world();
        let arrival = world.run().unwrap_or(end).min(end);
        let mut woken = world.rdma.woken.replace(Vec::new()).unwrap_or_default();
        woken.extend(world.tcp.woken.iter_mut().flat_map(|ranks| ranks.drain(..)));
        woken.extend(&world.rdma.alerted);
        drop(world);
        woken.into_iter().for_each(|rank| self.schedule(rank, self.cluster.now));
        let first = self.queue.peek().map_or(end, |turn| turn.0.0 + STEP);
        self.next_step = arrival.min(first).max(self.cluster.now + STEP);
    }

    fn take_turn(&mut self, rank: usize) {
        self.due[rank] = Duration::MAX;
        let (now, is_called) = (self.cluster.now, self.cluster.is_called(rank));
        let happened = self.cluster.turn(rank, is_called);
        let world = self.cluster.world();
        let has_input = world.tcp.ready(now, rank, Set::Data).next().is_some();
        let timer = world.tcp.timers.get(&rank).copied().unwrap_or(Duration::MAX);
        drop(world);
        let next = if happened || has_input {
            now
        } else if self.cluster.net(rank).has_short_timers() {
            self.cluster.rank(rank).next_service
        } else {
            now + IDLE_TICK
        };
        self.schedule(rank, next.min(timer));
    }
}
