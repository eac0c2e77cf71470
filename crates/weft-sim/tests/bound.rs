//! The collectives' modelled times against the lower bound and the flat algorithms.
//!
//! `weft-sim collectives` has the whole table. The sizes here lie between its rows.

use std::ops::Range;

use Operation::*;
use weft_settings::Value;
use weft_settings::collectives::Collectives;
use weft_sim::scale::timed::{Machine, Outcome, lower_bound, run};
use weft_sim::scale::{Data, Operation, Workload};

/// Times the bound.
const TARGET: f64 = 1.5;

/// The lengths at which an allreduce misses the target on full hosts. The docs say why.
const MISSED: Range<usize> = 1537..150 << 10;

const BOUNDED: [Operation; 5] = [Barrier, Bcast, Allreduce, Allgather, Alltoall];

/// One call, with about `bytes` in a rank's longest buffer.
#[derive(Clone, Copy, Debug)]
struct Case {
    hosts: usize,
    ranks_each: usize,
    operation: Operation,
    bytes: usize,
}

impl Case {
    fn machine(self) -> Machine {
        Machine::new(self.hosts, self.ranks_each)
    }

    fn workload(self) -> Workload {
        let Self { operation, bytes, .. } = self;
        let (ranks, has_blocks) =
            (self.hosts * self.ranks_each, matches!(operation, Allgather | Alltoall));
        let block = if has_blocks { bytes.div_ceil(ranks) } else { bytes };
        Workload { operation, bytes: block, data: Data::Lengths, root: bytes % ranks, calls: 1 }
    }

    /// With the time as a multiple of the bound, which it must not beat.
    fn run(self, machine: &Machine) -> (Outcome, f64) {
        let bound = lower_bound(self.operation, self.hosts, self.ranks_each, self.workload().bytes);
        let outcome = run(machine, self.workload());
        let ratio = outcome.microseconds / bound.unwrap();
        assert!(ratio >= 1.0, "{self:?} with {:?} takes {ratio} of the bound", machine.forced);
        (outcome, ratio)
    }
}

#[test]
fn no_algorithm_beats_the_bound() {
    for (name, algorithm) in Collectives::NAMES {
        let forced = Collectives::parse(&format!("{name}:{algorithm}")).unwrap();
        let is_named = |it: &Operation| format!("{it:?}").to_lowercase() == *name;
        let Some(operation) = BOUNDED.into_iter().find(is_named) else { continue };
        for (hosts, ranks_each) in [(2, 1), (2, 2), (33, 1), (3, 17), (9, 10), (20, 3), (2, 40)] {
            for bytes in [1, 300, 5000, 70_000, 900_000] {
                let case = Case { hosts, ranks_each, operation, bytes };
                case.run(&Machine { forced, ..case.machine() });
            }
        }
    }
}

#[test]
fn sixteen_hosts_near_the_bound_and_beat_the_flat_algorithms() {
    for operation in BOUNDED {
        let all = [8, 90, 500, 3000, 11_000, 45_000, 170_000, 900_000, 1_900_000, 7_000_000];
        for &bytes in if operation == Barrier { &all[..1] } else { &all } {
            let case = Case { hosts: 16, ranks_each: 32, operation, bytes };
            let (Outcome { microseconds: time, peers, .. }, ratio) = case.run(&case.machine());
            let flat = case.run(&Machine { knows_hosts: false, ..case.machine() }).0.microseconds;
            // With fewer ranks, each has longer pieces to copy, and an alltoall has too few bytes to
            // hide its rounds.
            let most = match operation {
                Allreduce if (256..MISSED.end).contains(&bytes) => 2.1,
                Alltoall if bytes < 8 << 10 => 6.0,
                Bcast | Allgather if (8 << 10..2 << 20).contains(&bytes) => 1.8,
                _ => TARGET,
            };
            assert!(ratio <= most, "{case:?} takes {ratio} times the bound");
            assert!(time <= flat, "{case:?} takes {time} us, and {flat} if flat");
            assert!(peers <= 32, "{case:?} has {peers} peers");
        }
    }
}

#[test]
fn sixty_four_full_hosts_near_the_bound() {
    let rows: [(_, &[_]); 4] = [
        (Barrier, &[0]),
        (Bcast, &[8, 500, 3000, 13_000, 41_000, 300_000]),
        (Allreduce, &[8, 50, 200, 450, 470, 800, 1500, 5000, 31_000, 90_000, 170_000]),
        (Allgather, &[8192, 24_576, 90_000]),
    ];
    for (operation, sizes) in rows {
        for &bytes in sizes {
            let case = Case { hosts: 64, ranks_each: 128, operation, bytes };
            let (Outcome { peers, .. }, ratio) = case.run(&case.machine());
            let misses = operation == Allreduce && MISSED.contains(&bytes);
            let most = if misses { 2.25 } else { TARGET };
            assert!(ratio <= most, "{case:?} takes {ratio} times the bound");
            assert!(peers <= 4, "{case:?} has {peers} peers");
        }
    }
}
