//! A few busy ranks in a job of any size.

use weft_core::Peer;
use weft_core::engine::{CreditLimits, SendMode};
use weft_sim::messages::content;

use super::Job;

/// A sender's full share is half of it.
const LIMIT: usize = 64 << 10;
const JOB_SIZES: [usize; 4] = [2, 8, 64, 2_000_000];
const LEN: usize = 900;
/// As many of that length as a job of two sends eagerly.
const EAGER_SENDS: usize = 24;

fn job(seed: u64, ranks: usize, size: usize) -> Job {
    Job::with_credit(seed, ranks, CreditLimits::of_job(LIMIT, size))
}

impl Job {
    /// Each send ends before the next starts, with no receive posted.
    fn send_first(&mut self, pair: (usize, usize), count: usize) {
        for serial in 0..count {
            let send = self.send(pair, 0, content(serial, LEN), SendMode::Blocking);
            self.finish(&send).unwrap();
        }
    }

    fn receive_all(&mut self, pair: (usize, usize), count: usize) {
        for serial in 0..count {
            let receive = self.receive(pair, Some(0), LEN);
            self.finish(&receive).unwrap();
            assert_eq!(receive.bytes, content(serial, LEN));
        }
    }

    fn lent_to(&self, rank: u32) -> usize {
        self.engines[0].account_with(Peer(rank)).lent
    }
}

#[test]
fn ranks_that_send_first_finish_in_a_job_of_any_size() {
    for (seed, size) in (0..40).zip(JOB_SIZES.into_iter().cycle()) {
        let mut job = job(seed, 2, size);
        for pairs in [[(0, 1), (1, 0)], [(0, 0), (1, 1)]] {
            pairs.into_iter().for_each(|pair| job.send_first(pair, EAGER_SENDS));
            pairs.into_iter().for_each(|pair| job.receive_all(pair, EAGER_SENDS));
        }
        job.check_at_rest();
    }
}

#[test]
fn a_small_send_ends_behind_long_ones_in_a_job_of_any_size() {
    for (seed, size) in (0..20).zip(JOB_SIZES.into_iter().cycle()) {
        let mut job = job(seed, 2, size);
        let long = [(); 12].map(|()| job.send((1, 0), 1, content(0, 5000), SendMode::Nonblocking));
        job.send_first((1, 0), 8);
        job.receive_all((1, 0), 8);
        for send in &long {
            let receive = job.receive((1, 0), Some(1), 5000);
            assert!(job.finish(&receive).is_ok() && job.finish(send).is_ok());
        }
        job.check_at_rest();
    }
}

#[test]
fn the_credit_of_idle_peers_goes_to_a_busy_one() {
    for seed in 0..20 {
        let mut job = job(seed, 6, 64);
        for from in 1..6 {
            job.send_first((from, 0), EAGER_SENDS);
            assert!(job.lent_to(from as u32) > LIMIT / 4, "seed {seed}");
            job.receive_all((from, 0), EAGER_SENDS);
        }
        assert_eq!(job.lent_to(1), 0, "seed {seed}");
        job.check_at_rest();
    }
}

#[test]
fn a_send_that_found_the_pool_empty_ends_when_other_messages_are_received() {
    for seed in 0..20 {
        let mut job = job(seed, 4, 64);
        job.send_first((1, 0), EAGER_SENDS);
        let flood = |serial| job.send((2, 0), 0, content(serial, LEN), SendMode::Nonblocking);
        let flood: Vec<_> = (0..100).map(flood).collect();
        (0..2000).for_each(|_| job.turn());
        let late = job.send((3, 0), 0, content(0, LEN), SendMode::Blocking);
        (0..2000).for_each(|_| job.turn());
        assert_eq!(job.engines[3].test(late.request), None, "seed {seed}");
        assert!(job.engines[0].counters().unexpected_bytes > LIMIT / 3, "seed {seed}");

        job.receive_all((1, 0), EAGER_SENDS);
        job.finish(&late).unwrap();
        job.receive_all((3, 0), 1);
        job.receive_all((2, 0), flood.len());
        flood.iter().for_each(|send| assert!(job.finish(send).is_ok()));
        job.check_at_rest();
    }
}

#[test]
fn a_first_small_message_needs_nothing_of_its_receiver() {
    let mut job = job(0, 2, 2_000_000);
    let send = job.send((0, 1), 0, content(0, 256), SendMode::Blocking);
    let sender = &mut job.engines[0];
    assert!((0..100).any(|_| {
        sender.progress();
        sender.test(send.request).is_some()
    }));
}

#[test]
fn a_steady_sender_soon_costs_few_credit_frames() {
    let mut job = job(0, 2, 2_000_000);
    for _ in 0..10 {
        let (receive, send) =
            (job.receive((1, 0), None, 0), job.send((1, 0), 0, &[], SendMode::Blocking));
        assert!(job.finish(&send).is_ok() && job.finish(&receive).is_ok());
        (0..50).for_each(|_| job.turn());
    }
    assert!(job.lent_to(1) > 0);
    job.check_at_rest();
}
