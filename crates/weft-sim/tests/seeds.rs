//! The seeds that CI runs, in two halves that can run side by side.

use std::ops::Range;
use std::panic::catch_unwind;

use weft_sim::scenario;

/// The faults have to bite: each kind of line must come up.
fn run(seeds: Range<u64>) {
    let mut lines = Vec::new();
    for seed in seeds {
        let outcome = catch_unwind(|| scenario::run(seed, false));
        lines.extend(outcome.unwrap_or_else(|_| panic!("seed {seed} failed")).lines);
    }
    let kinds = [
        "is down; its traffic moves",
        "it stopped answering; its traffic moves",
        "ibv_post_send",
        "use TCP, not RDMA",
        "in use again",
        "the device reported a fatal error",
        "is now in use",
        "that rank has ended",
        "no network between the hosts works",
    ];
    for kind in kinds {
        assert!(lines.iter().any(|line| line.contains(kind)), "no seed led to `{kind}`");
    }
}

#[test]
fn the_first_half_of_the_seeds_passes() {
    run(0..2000);
}

#[test]
fn the_second_half_of_the_seeds_passes() {
    run(2000..4000);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..50 {
        assert_eq!(scenario::run(seed, false), scenario::run(seed, false), "seed {seed}");
    }
}
