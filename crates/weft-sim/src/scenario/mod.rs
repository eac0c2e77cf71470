//! What a seed stands for: a cluster, bursts of work with faults in their midst, and an ending.
//!
//! Most runs heal everything, and then demand that all work ends and that RDMA is used again. The
//! rest take away the last path, and demand an error that says so in time.

mod buffers;
mod job;
mod traffic;
mod window;

use std::time::Duration;

use weft_core::engine::SendMode;
use weft_settings::{Bytes, Settings};
use weft_transport::net::BUSY_FRAMES;

pub use job::Job;
pub use window::program;

use crate::Dice;
use crate::cluster::Cluster;
use crate::rdma::DatagramFaults;
use crate::rdma::profile::{CLUSTERS, with_memlock};
use crate::site::Cable;
use crate::world::World;

/// Low, so that small and cheap messages are read and striped.
const EAGER_LIMIT: usize = 10_000;

const LENGTHS: [usize; 10] = [0, 8, 8, 200, 3000, 8416, 8417, EAGER_LIMIT, 13_000, 40_000];

const CUTS: [Cable; 3] = [Cable::Silent, Cable::Down, Cable::Pulled];

/// What the user would have seen of a run. Equal seeds give equal outcomes.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub duration: Duration,
    pub lines: Vec<String>,
}

struct Run {
    job: Job,
    dice: Dice,
    hosts: usize,
    rails: usize,
    /// Whether anything has been done that deserves a warning.
    is_damaged: bool,
    /// Whether adapters have fatal errors, beside the other faults.
    has_resets: bool,
    /// Prints each step.
    is_traced: bool,
}

pub fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.rdma.rdma_eager_limit = Some(Bytes(EAGER_LIMIT));
    settings.tcp.tcp_eager_limit.0 = EAGER_LIMIT;
    // A job with no path left then ends within 30 s.
    settings.launch.host_timeout = 5;
    settings
}

/// Panics if a check fails.
pub fn run(seed: u64, is_traced: bool) -> Outcome {
    let mut run = Run::new(seed, is_traced);
    // The other runs meet their faults while they are still connecting.
    if !run.dice.one_in(3) {
        run.burst();
        run.job.complete(Duration::from_secs(10));
        run.job.pass(Duration::from_millis(1600));
    }
    for _ in 0..=run.dice.roll(4) {
        run.burst();
        run.strike();
        if run.has_resets {
            run.reset_an_adapter();
        }
        let pause = run.dice.pick(&[0, 10, 300, 3000, 12_000, 25_000]);
        run.job.pass(run.dice.up_to(Duration::from_millis(pause)));
    }
    run.heal();
    if run.dice.one_in(16) { run.end_badly() } else { run.end_well() }
}

impl Run {
    fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice(!seed);
        let (hosts, rails) = (dice.pick(&[2, 2, 2, 3]), dice.pick(&[1, 2, 2, 3]));
        let size = hosts + dice.pick(&[0, 1, 2, 3]);
        // These give 8 and 2 credits in place of 32.
        let memlock = dice.pick(&[u64::MAX, u64::MAX, 3 << 20, 500 << 10]);
        let kinds = dice.pick(&CLUSTERS).map(|kind| with_memlock(kind, memlock));
        let mut world = World::new(seed, (0..hosts).map(|host| kinds[host % 2]).collect(), rails);
        world.site.most_delay = Duration::from_micros(dice.pick(&[0, 100, 2000, 50_000]));
        if is_traced {
            let delay = world.site.most_delay;
            println!("{size} ranks, {hosts} hosts, {rails} rails, delays to {delay:?}\n{kinds:?}");
        }
        let (starts_down, has_resets) = (seed % 8 == 6, seed % 8 == 7);
        if starts_down {
            let host = dice.roll(hosts);
            (0..rails).for_each(|rail| world.set_cable(host, rail, Cable::Down));
            if is_traced {
                println!("all rails of node{host} are down at the start");
            }
        }
        let mut settings = settings();
        settings.general.datagrams = !dice.one_in(4);
        settings.general.connections = dice.pick(&[None, None, Some(1), Some(1), Some(2)]);
        let [lost, doubled, reordered] = [(); 3].map(|()| dice.pick(&[0, 0, 10, 100]));
        let faults = DatagramFaults { lost, doubled, reordered, failed: dice.pick(&[0, 0, 0, 5]) };
        world.rdma.datagram_faults = faults;
        if is_traced {
            let (datagrams, connections) =
                (settings.general.datagrams, settings.general.connections);
            println!("datagrams: {datagrams}, {faults:?}; connections: {connections:?}");
        }
        let mut cluster = Cluster::new(world, size, &settings);
        cluster.tick = Duration::from_millis(400);
        let (job, is_damaged) = (Job::new(cluster), starts_down || has_resets);
        Self { job, dice, hosts, rails, is_damaged, has_resets, is_traced }
    }

    fn trace(&self, step: std::fmt::Arguments) {
        if self.is_traced {
            let (now, warnings) = (self.job.cluster.now, self.job.cluster.warnings.len());
            println!("{now:>14.6?}  after {warnings} warnings: {step}");
        }
    }

    /// Two ranks on different hosts, and mostly two that have talked before.
    fn pair(&mut self) -> (usize, usize) {
        let known = self.job.traffic.pairs();
        if known.len() > 1 && !self.dice.one_in(4) {
            return self.dice.pick(&known);
        }
        loop {
            let [from, to] = [(); 2].map(|()| self.dice.roll(self.job.cluster.ranks.len()));
            if from % self.hosts != to % self.hosts {
                return (from, to);
            }
        }
    }

    /// Starts some work, and lets it get part of the way.
    fn burst(&mut self) {
        let pairs: Vec<_> = (0..=self.dice.roll(3)).map(|_| self.pair()).collect();
        for &pair in &pairs {
            for _ in 0..=self.dice.roll(6) {
                let is_synchronous = self.dice.one_in(5);
                let mode =
                    if is_synchronous { SendMode::Synchronous } else { SendMode::Nonblocking };
                self.job.traffic.message(pair, self.dice.pick(&LENGTHS), mode);
            }
            // Enough to make the pair busy.
            for _ in 0..BUSY_FRAMES * self.dice.pick(&[0, 0, 1, 2]) {
                self.job.traffic.message(pair, 8, SendMode::Nonblocking);
            }
        }
        if !self.dice.one_in(4) {
            let program = program::random(&mut self.dice, self.job.cluster.ranks.len(), &pairs);
            self.trace(format_args!("one-sided calls are added: {program:?}"));
            self.job.one_sided(program);
        }
        let most_rounds = self.dice.pick(&[4, 12, 40, 150]);
        for _ in 0..self.dice.roll(most_rounds) {
            if self.job.traffic.is_done() {
                break;
            }
            self.job.round();
        }
    }

    /// One fault or one repair. The network that carries only TCP is left alone.
    fn strike(&mut self) {
        let (host, rail) = (self.dice.roll(self.hosts), self.dice.roll(self.rails));
        let kind = self.dice.roll(12);
        self.is_damaged |= kind < 9;
        match kind {
            0..4 => {
                let cable = self.dice.pick(&CUTS);
                self.trace(format_args!("rail {rail} of node{host} is {cable:?}"));
                self.job.cluster.world().set_cable(host, rail, cable);
            }
            4 => {
                let cable = self.dice.pick(&CUTS);
                self.trace(format_args!("all rails of node{host} are {cable:?}"));
                let mut world = self.job.cluster.world();
                (0..self.rails).for_each(|rail| world.set_cable(host, rail, cable));
            }
            5 => {
                self.trace(format_args!("posts are refused"));
                self.job.cluster.world().rdma.refusals = 1 + self.dice.roll(3) as u32;
            }
            6 | 7 => {
                let count = self.dice.pick(&[1, 1, 3, u32::MAX / 2]);
                self.trace(format_args!("a queue pair loses {count} completions"));
                let pairs = &mut self.job.cluster.world().rdma.pairs;
                let chosen = self.dice.roll(pairs.len().max(1));
                pairs.values_mut().skip(chosen).take(1).for_each(|pair| pair.to_lose = count);
            }
            8 => {
                self.trace(format_args!("a TCP connection is reset"));
                self.job.cluster.world().reset_a_connection();
            }
            9 | 10 => {
                let rank = self.dice.roll(self.job.cluster.ranks.len());
                let until = self.job.cluster.now + self.dice.up_to(Duration::from_secs(45));
                self.trace(format_args!("rank {rank} is stopped until {until:?}"));
                self.job.cluster.rank(rank).stopped_until = until;
            }
            _ => {
                self.trace(format_args!("the cables of node{host} are repaired"));
                self.job.set_cables(host, Cable::Whole);
            }
        }
    }

    fn reset_an_adapter(&mut self) {
        let (host, rail) = (self.dice.roll(self.hosts), self.dice.roll(self.rails));
        let time = self.dice.up_to(Duration::from_secs(8));
        self.trace(format_args!("adapter {rail} of node{host} is reset, for {time:?}"));
        self.job.cluster.world().reset_adapter(host, rail, time);
    }

    fn heal(&mut self) {
        self.trace(format_args!("everything is repaired"));
        (0..self.hosts).for_each(|host| self.job.set_cables(host, Cable::Whole));
        for rank in self.job.cluster.ranks.iter_mut().flatten() {
            rank.stopped_until = Duration::ZERO;
        }
        self.burst();
        self.job.complete(Duration::from_secs(90));
        let mut world = self.job.cluster.world();
        world.rdma.refusals = 0;
        world.rdma.pairs.values_mut().for_each(|pair| pair.to_lose = 0);
    }

    fn end_well(mut self) -> Outcome {
        let (pairs, mut next_message) = (self.job.traffic.pairs(), Duration::ZERO);
        self.job.demand("RDMA is used again", Duration::from_secs(400), |job| {
            let mut on_tcp = pairs.clone();
            on_tcp.retain(|&(from, to)| job.cluster.path(from, to).starts_with("tcp"));
            // A pair that has given up its connection looks for a path only when it has to.
            if job.cluster.now >= next_message {
                next_message = job.cluster.now + Duration::from_secs(20);
                for &pair in on_tcp.iter().filter(|&&pair| !job.cluster.is_connected(pair)) {
                    job.traffic.message(pair, 8, SendMode::Nonblocking);
                }
            }
            on_tcp.is_empty()
        });
        self.burst();
        self.job.complete(Duration::from_secs(60));
        let (duration, lines) = (self.job.cluster.now, self.job.finish());
        let is_stop_only = |line: &String| line.contains("that rank is stopped");
        assert!(self.is_damaged || lines.iter().all(is_stop_only), "a needless warning: {lines:?}");
        Outcome { duration, lines }
    }

    fn end_badly(mut self) -> Outcome {
        self.job.cluster.tick = Duration::from_millis(50);
        self.job.pass(Duration::from_millis(400));
        let (survivor, victim) = self.pair();
        let (host, is_killed) = (victim % self.hosts, self.dice.one_in(2));
        if is_killed {
            self.trace(format_args!("rank {victim} is killed"));
            self.job.cluster.kill(victim);
        } else {
            let cable = self.dice.pick(&CUTS);
            self.trace(format_args!("all cables of node{host} are {cable:?}"));
            self.job.set_cables(host, cable);
        }
        self.job.traffic.message(
            (survivor, victim),
            self.dice.pick(&LENGTHS),
            SendMode::Nonblocking,
        );
        let fault = self.job.fault();
        let headline = fault.lines().next().unwrap_or_default();
        let names_both =
            headline.matches(" on node").count() == 2 && headline.contains(&format!("node{host}"));
        assert!(names_both, "the error does not name both ends: {fault}");
        assert_eq!(fault.contains("that rank has ended"), is_killed, "a wrong cause: {fault}");
        let lines = [&self.job.cluster.warnings[..], &[fault]].concat();
        Outcome { duration: self.job.cluster.now, lines }
    }
}
