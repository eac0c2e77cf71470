//! How many connections a rank may hold, and who waits for one. No I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::peer::Peer;

/// The connections of all of a host's ranks together. Each costs the kernel several KiB when idle.
const HOST_CONNECTIONS: usize = 1 << 17;

/// With fewer descriptors for sockets than this, a shortage of them is an error.
const LEAST_SOCKETS: usize = 4;

/// A connection with frames in flight is closed only after this long, so that it has done some good.
const TENURE: Duration = Duration::from_millis(200);

/// The same for one that is between frames. The peer may be about to send more.
const SHORT_TENURE: Duration = Duration::from_millis(20);

/// The same for one that has carried nothing.
const UNUSED_TENURE: Duration = Duration::from_secs(1);

pub struct Budget {
    /// The peers that may be connected or connecting. A pair that has no other way may exceed it
    /// for a while, since a connection must be accepted before it can be judged.
    pub connections: usize,
    /// The user has given that number, so no device lowers it.
    is_wanted: bool,
    /// What that excess may reach.
    pub sockets: usize,
    /// The peers that need a connection, in order.
    pub waiting: VecDeque<Peer>,
    /// Since when the first of them has found no room.
    pub stuck_since: Option<Instant>,
    /// The busy peers that would gain from a connection.
    pub busy: VecDeque<Peer>,
    /// When an idle peer was last asked to make room for them.
    pub asked_at: Option<Instant>,
    /// How often room has been looked for in vain, since it was last found.
    pub misses: u32,
}

impl Budget {
    /// `wanted` is the setting. `link_peers` is what the RDMA device allows, and `files` how
    /// many more descriptors the process may open.
    pub fn new(wanted: Option<u32>, link_peers: usize, local_ranks: u32, files: usize) -> Self {
        let share = link_peers.min(HOST_CONNECTIONS / local_ranks.max(1) as usize);
        let mut budget = Self {
            connections: wanted.map_or(share, |wanted| wanted as usize),
            is_wanted: wanted.is_some(),
            sockets: 0,
            waiting: VecDeque::new(),
            stuck_since: None,
            busy: VecDeque::new(),
            asked_at: None,
            misses: 0,
        };
        // The other half is the program's.
        budget.limit_sockets((files / 2).max(LEAST_SOCKETS));
        budget
    }

    /// A device shows its limits only once it is open, which may be for the first connection.
    pub fn limit_peers(&mut self, link_peers: usize) {
        if !self.is_wanted {
            self.connections = self.connections.min(link_peers.max(1));
        }
    }

    /// Makes do with the sockets that are open. False if they are too few.
    pub fn shrink_to(&mut self, open: usize) -> bool {
        let is_enough = open >= LEAST_SOCKETS;
        if is_enough {
            self.limit_sockets(open.min(self.sockets));
        }
        is_enough
    }

    fn limit_sockets(&mut self, sockets: usize) {
        self.sockets = sockets;
        self.connections = self.connections.clamp(1, sockets - sockets.div_ceil(4));
    }

    /// Our own connects stop here, so that ranks which all connect at once can still accept.
    pub fn most_connects(&self) -> usize {
        self.sockets - self.sockets.div_ceil(8)
    }
}

/// When a connection was used. It is sampled off the data path, from a count of what it has carried.
#[derive(Default)]
pub struct Usage {
    count: u32,
    used_at: Option<Instant>,
    /// When its route was chosen, and whether it has carried anything since.
    settled: Option<(Instant, bool)>,
}

impl Usage {
    /// Starts the tenure.
    pub fn settle(&mut self, now: Instant, count: u32) {
        *self = Self { count, used_at: Some(now), settled: Some((now, false)) };
    }

    pub fn unsettle(&mut self) {
        self.settled = None;
    }

    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    pub fn sample(&mut self, now: Instant, count: u32) {
        if std::mem::replace(&mut self.count, count) != count {
            self.touch(now);
        }
    }

    pub fn touch(&mut self, now: Instant) {
        self.used_at = Some(now);
        self.settled.iter_mut().for_each(|(_, has_carried)| *has_carried = true);
    }

    pub fn idle_time(&self, now: Instant) -> Duration {
        self.used_at.map_or(Duration::ZERO, |at| now - at)
    }

    /// Whether it has had its turn, so that it may be closed for a pair that has no other way.
    pub fn has_had_turn(&self, now: Instant, is_drained: bool) -> bool {
        self.settled.is_some_and(|(at, has_carried)| {
            let tenure = match (has_carried, is_drained) {
                (false, _) => UNUSED_TENURE,
                (true, false) => TENURE,
                (true, true) if self.used_at == Some(now) => SHORT_TENURE,
                (true, true) => Duration::ZERO,
            };
            now >= at + tenure
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_the_least_that_the_device_the_host_and_the_descriptors_allow() {
        let connections = |wanted, link, ranks, files| Budget::new(wanted, link, ranks, files);
        assert_eq!(connections(None, usize::MAX, 128, 1 << 20).connections, 1024);
        assert_eq!(connections(None, 31, 128, 1 << 20).connections, 31);
        assert_eq!(connections(Some(2), 31, 128, 1 << 20).connections, 2);
        let scarce = connections(Some(500), usize::MAX, 1, 80);
        assert_eq!((scarce.connections, scarce.most_connects(), scarce.sockets), (30, 35, 40));
    }
}
