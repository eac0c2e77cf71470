//! A cluster with work to do, and what is demanded of it at the end.

use std::time::Duration;

use weft_core::Peer;
use weft_core::window::LockKind;
use weft_transport::ControlPath;

use super::traffic::Traffic;
use super::window::Window;
use super::window::program::{Access, Call, Program, Shape};
use crate::cluster::{ALLOWANCE, Cluster};
use crate::messages;
use crate::site::Cable;

/// More rounds than any run needs. A job that is still busy after them is going round in circles.
const MOST_ROUNDS: usize = 300_000;

pub struct Job {
    /// Declared first, since its engines use the traffic's memory.
    pub cluster: Cluster,
    pub traffic: Traffic,
}

impl Job {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, traffic: Traffic::default() }
    }

    /// Appends one-sided calls to the ranks' programs.
    pub fn one_sided(&mut self, program: Program) {
        // SAFETY: the cluster is declared before the traffic, and so is dropped first.
        unsafe { self.traffic.one_sided(self.cluster.ranks.len(), program) };
    }

    /// An epoch with a large put and a large get.
    pub fn put_and_get(&mut self, (origin, target): (usize, usize)) {
        let shape = Shape::contiguous(36_000);
        let calls = [
            Call::Lock(target, LockKind::Exclusive),
            Call::Issue(target, Access::Put(shape)),
            Call::Flush(Some(target)),
            Call::Issue(target, Access::Get(shape)),
            Call::Unlock(target),
        ];
        self.one_sided(calls.map(|call| (origin, call)).into());
    }

    pub fn round(&mut self) {
        if self.traffic.advance(&mut self.cluster) {
            self.cluster.world().site.has_news = true;
        }
        self.cluster.round();
    }

    /// Runs until `is_done`, or for `limit`, or until a rank gives up. Says whether it is done.
    pub fn run(&mut self, limit: Duration, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.cluster.now + limit;
        for _ in 0..MOST_ROUNDS {
            let is_done = is_done(self);
            if is_done || self.cluster.now >= end || !self.cluster.faults.is_empty() {
                return is_done;
            }
            self.round();
        }
        panic!("progress: the ranks never come to rest\n{}", self.log());
    }

    /// Demands that `is_done` comes true within `limit`, with no rank giving up.
    #[track_caller]
    pub fn demand(&mut self, what: &str, limit: Duration, is_done: impl FnMut(&mut Self) -> bool) {
        let is_done = self.run(limit, is_done) && self.cluster.faults.is_empty();
        assert!(is_done, "progress: {what}, within {limit:?}\n{}", self.log());
    }

    #[track_caller]
    pub fn pass(&mut self, time: Duration) {
        let end = self.cluster.now + time;
        self.demand("no rank gives up", time, |job| job.cluster.now >= end);
    }

    #[track_caller]
    pub fn complete(&mut self, limit: Duration) {
        self.demand("all operations end", limit, |job| job.traffic.is_done());
    }

    /// Demands that the job ends within 30 s, and returns the first error.
    #[track_caller]
    pub fn fault(&mut self) -> String {
        let has_ended = self.run(Duration::from_secs(30), |job| !job.cluster.faults.is_empty());
        assert!(has_ended, "progress: the job ends within 30 s\n{}", self.log());
        self.cluster.faults[0].to_string()
    }

    /// Sets all of a host's cables.
    pub fn set_cables(&mut self, host: usize, cable: Cable) {
        let mut world = self.cluster.world();
        (0..=world.site.rails).for_each(|network| world.set_cable(host, network, cable));
    }

    pub fn log(&self) -> String {
        let faults = self.cluster.faults.iter().map(ToString::to_string);
        let calls = self.traffic.window.iter().flat_map(Window::unfinished);
        Vec::from_iter(self.cluster.warnings.iter().cloned().chain(faults).chain(calls)).join("\n")
    }

    /// Finalizes, and checks that nothing was lost, doubled or left behind.
    pub fn finish(mut self) -> Vec<String> {
        self.traffic.window.iter_mut().for_each(Window::free);
        // Only once: asking again in every round would keep the clock from reaching any timer.
        for rank in self.cluster.ranks.iter_mut().flatten() {
            rank.engine.transport().net.begin_drain();
        }
        self.demand("all frames are acknowledged", Duration::from_secs(60), |job| {
            let is_drained =
                job.cluster.ranks.iter_mut().flatten().all(|rank| {
                    rank.engine.transport().net.is_drained() && !rank.engine.has_backlog()
                });
            is_drained && job.traffic.is_done()
        });
        // A connection that has lost a completion may have lost credits with it.
        let is_balanced = |job: &mut Self| {
            job.traffic.pairs().into_iter().all(|pair| job.credits_balance(pair))
                || job.cluster.world().rdma.pairs.values().any(|pair| pair.has_lost)
        };
        let is_conserved = self.run(Duration::from_secs(30), is_balanced);
        assert!(is_conserved, "credits: a connection's are not conserved\n{}", self.log());
        // Time for late writes to land.
        self.pass(Duration::from_secs(1));
        self.traffic.window.iter_mut().for_each(Window::check_at_rest);
        let engines: Vec<_> =
            self.cluster.ranks.iter().flatten().map(|rank| &rank.engine).collect();
        messages::check_at_rest(&engines, ALLOWANCE);

        let warnings = self.cluster.warnings.clone();
        for rank in 0..self.cluster.ranks.len() {
            self.cluster.ranks[rank] = None;
            self.cluster.round();
        }
        assert!(self.cluster.faults.is_empty(), "finalizing is no fault: {}", self.log());
        warnings
    }

    fn credits_balance(&mut self, (a, b): (usize, usize)) -> bool {
        let [ours, theirs] = [(a, b), (b, a)].map(|(rank, peer)| {
            let link = self.cluster.rank(rank).engine.transport().net.link();
            link.map(|link| link.credits(Peer(peer as u32))).unwrap_or_default()
        });
        ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|(a, b)| a.balance_with(b) && b.balance_with(a))
    }
}
