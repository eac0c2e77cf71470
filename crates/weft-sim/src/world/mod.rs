//! All that lies outside the ranks' processes: time, cables, adapters and kernels.

mod os;
mod runtime;
mod verbs;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};
use weft_verbs::Job;

use crate::Dice;
use crate::rdma::{Profile, Wire};
use crate::site::{Cable, Site};
use crate::tcp::Sockets;

pub struct World {
    pub site: Site,
    pub rdma: Wire,
    pub tcp: Sockets,
    /// Counts the registrations, deregistrations, watches and queue pairs made or destroyed that
    /// were not deferred.
    pub slow_calls_under_lock: usize,
    /// By rank.
    jobs: BTreeMap<usize, VecDeque<Job>>,
    is_in_job: bool,
}

/// One process's way into the world.
#[derive(Clone)]
pub struct Seat {
    world: Arc<Mutex<World>>,
    pub host: usize,
    pub rank: usize,
}

impl World {
    /// One host for each profile, with no delays and no faults.
    pub fn new(seed: u64, profiles: Vec<Profile>, rails: usize) -> Self {
        let cables = vec![vec![Cable::Whole; rails + 1]; profiles.len()];
        let (now, most_delay) = Default::default();
        let site = Site { now, dice: Dice(seed), most_delay, rails, has_news: false, cables };
        let (tcp, slow_calls_under_lock, jobs, is_in_job) = Default::default();
        Self { site, rdma: Wire::new(profiles), tcp, slow_calls_under_lock, jobs, is_in_job }
    }

    pub fn set_cable(&mut self, host: usize, network: usize, cable: Cable) {
        let was_up = self.site.is_port_up(host, network);
        self.site.cables[host][network] = cable;
        if was_up != self.site.is_port_up(host, network) {
            self.rdma.report_port(host, network, !was_up);
        }
    }

    /// Gives an adapter a fatal error. It can be opened again after `time`.
    pub fn reset_adapter(&mut self, host: usize, rail: usize, time: Duration) {
        self.rdma.reset(&mut self.site, (host, rail), time);
    }

    /// Moves all that is due. Returns when more is, unless that waits for a process or a repair.
    pub fn run(&mut self) -> Option<Duration> {
        [self.rdma.run(&mut self.site), self.tcp.run(&mut self.site)].into_iter().flatten().min()
    }

    /// Resets a TCP connection, as a firewall that has lost its state would.
    pub fn reset_a_connection(&mut self) {
        self.tcp.reset_one(&mut self.site.dice);
    }

    pub fn sockets_made(&self) -> usize {
        self.tcp.count()
    }

    /// All that a host has sent, keepalives apart.
    pub fn packets_from(&self, host: usize) -> u64 {
        self.rdma.sent[host].packets + self.tcp.segments_from(host)
    }

    pub fn close_sockets(&mut self, rank: usize) {
        self.tcp.close_all(&mut self.site, rank);
    }

    /// Gives a seat to each rank, from the list of their hosts.
    pub fn seat(self, hosts: impl IntoIterator<Item = usize>) -> Vec<Seat> {
        let world = Arc::new(Mutex::new(self));
        let seat = |(rank, host)| Seat { world: world.clone(), host, rank };
        hosts.into_iter().enumerate().map(seat).collect()
    }
}

impl Seat {
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Nothing sleeps here, but the transport wants a descriptor for each device to wait on.
fn never_readable(number: usize) -> BorrowedFd<'static> {
    static ALL: LazyLock<[OwnedFd; 16]> =
        LazyLock::new(|| std::array::from_fn(|_| eventfd(0, EventfdFlags::CLOEXEC).unwrap()));
    ALL[number].as_fd()
}
