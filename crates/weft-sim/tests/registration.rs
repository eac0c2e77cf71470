//! When buffers are registered under the default settings, where measured costs decide.

use std::time::Duration;

use weft_core::engine::SendMode;
use weft_settings::Settings;
use weft_sim::cluster::Cluster;
use weft_sim::messages;
use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{CONNECTX_6, with_memlock};
use weft_sim::scenario::Job;
use weft_sim::site::Cable;
use weft_sim::world::World;

/// Long enough to be read in pieces.
const LONG: usize = 4 << 20;

const UNMONITORED: Profile = Profile { has_monitor: false, ..CONNECTX_6 };

/// Two ranks, each with a buffer.
struct Pair {
    job: Job,
    buffers: [Vec<u8>; 2],
    /// Kept, so that no later buffer has their addresses.
    used: [Vec<u8>; 2],
    messages: u8,
}

impl Pair {
    /// They have connected and measured their costs, with other buffers.
    fn new(profiles: [Profile; 2]) -> Self {
        let cluster = Cluster::new(World::new(1, profiles.into(), 1), 2, &Settings::default());
        let mut job = Job::new(cluster);
        job.traffic.message((0, 1), 8, SendMode::Nonblocking);
        job.pass(Duration::from_secs(2));
        // The buffers below are not the scenario's, and may be cached too.
        job.cluster.world().rdma.program_buffers = None;
        let buffers = [(); 2].map(|()| vec![0; LONG]);
        let mut pair = Self { job, buffers, used: Default::default(), messages: 0 };
        (0..6).for_each(|turn| pair.send(turn % 2, |_, _| {}));
        pair.used = std::mem::replace(&mut pair.buffers, [(); 2].map(|()| vec![0; LONG]));
        pair
    }

    /// Sends one rank's buffer to the other's, and calls `meanwhile` with the number of each round.
    fn send(&mut self, from: usize, mut meanwhile: impl FnMut(&mut Job, usize)) {
        let (ends, cluster) = ((from, 1 - from), &mut self.job.cluster);
        let [mut source, target] = [ends.0, ends.1].map(|it| std::mem::take(&mut self.buffers[it]));
        self.messages += 1;
        for (number, chunk) in (self.messages..=u8::MAX).cycle().zip(source.chunks_mut(1001)) {
            chunk.fill(number);
        }
        let mode = SendMode::Nonblocking;
        let operations = [
            messages::send(&mut cluster.rank(ends.0).engine, ends, 0, source, mode),
            messages::receive(&mut cluster.rank(ends.1).engine, ends, None, target),
        ];
        let (mut pending, mut round) = (Vec::from_iter(&operations), 0);
        self.job.demand("the message arrives", Duration::from_secs(60), |job| {
            meanwhile(job, round);
            round += 1;
            pending.retain(|it| {
                job.cluster.rank(it.rank).engine.test(it.request).map(Result::unwrap).is_none()
            });
            pending.is_empty()
        });
        assert!(operations[0].bytes == operations[1].bytes, "data: message {}", self.messages);
        for operation in operations {
            self.buffers[operation.rank] = operation.bytes;
        }
        self.job.pass(Duration::from_millis(1));
    }

    fn registrations(&self) -> usize {
        self.job.cluster.world().rdma.registrations
    }

    fn slow_calls_under_lock(&self) -> usize {
        self.job.cluster.world().slow_calls_under_lock
    }

    /// The regions that hold any of the two buffers.
    fn regions(&self) -> usize {
        let world = self.job.cluster.world();
        let is_in = |start: u64, it: &Vec<u8>| it.as_ptr_range().contains(&(start as *const u8));
        let all = world.rdma.memory.values();
        all.filter(|region| self.buffers.iter().any(|it| is_in(region.start, it))).count()
    }
}

#[test]
fn a_buffer_that_is_sent_and_received_is_pinned_once_and_never_under_the_lock() {
    let mut pair = Pair::new([CONNECTX_6; 2]);
    let under_lock = pair.slow_calls_under_lock();
    pair.send(0, |_, _| {});
    assert_eq!(pair.regions(), 0, "a first use is not worth caching");
    let before = pair.registrations();
    (1..10).for_each(|turn| pair.send(turn % 2, |_, _| {}));
    assert_eq!((pair.registrations() - before, pair.regions()), (2, 2));
    assert_eq!(pair.slow_calls_under_lock(), under_lock);
}

#[test]
fn with_no_monitor_pieces_are_registered_for_one_message_and_never_under_the_lock() {
    let mut pair = Pair::new([UNMONITORED; 2]);
    let (under_lock, before) = (pair.slow_calls_under_lock(), pair.registrations());
    pair.send(0, |_, _| {});
    assert!(pair.registrations() - before >= 4, "each end registers several pieces");
    assert_eq!((pair.regions(), pair.slow_calls_under_lock()), (0, under_lock));
}

#[test]
fn ends_that_register_differently_exchange_whole_messages() {
    let two_cores = Profile { has_spare_core: true, ..UNMONITORED };
    for other in [
        UNMONITORED,
        two_cores,
        with_memlock(CONNECTX_6, 9 << 20),
        with_memlock(CONNECTX_6, 1 << 20),
    ] {
        let mut pair = Pair::new([CONNECTX_6, other]);
        [0, 0, 1, 1, 0, 1].into_iter().for_each(|from| pair.send(from, |_, _| {}));
    }
}

#[test]
fn a_message_in_pieces_survives_a_cut_at_any_point() {
    for cut_at in (0..24).step_by(2) {
        let mut pair = Pair::new([Profile { has_spare_core: cut_at % 3 == 0, ..UNMONITORED }; 2]);
        pair.send(0, |job, round| {
            if round == cut_at {
                job.cluster.world().set_cable(cut_at / 2 % 2, 0, Cable::Down);
            }
        });
        assert_eq!(pair.regions(), 0, "cut in round {cut_at}");
    }
}
