//! The shipped collectives under the model's clock: their results on made-up clusters, and their cost.

use weft_settings::Value;
use weft_settings::collectives::Collectives;
use weft_sim::scale::timed::{Machine, lower_bound, run};
use weft_sim::scale::{Data, Operation, Workload};

const REDUCTIONS: [Operation; 3] =
    [Operation::Reduce, Operation::Allreduce, Operation::ReduceScatter];

fn workload(operation: Operation, machine: &Machine, bytes: usize, data: Data) -> Workload {
    let has_blocks =
        !matches!(operation, Operation::Bcast | Operation::Reduce | Operation::Allreduce);
    let bytes = if has_blocks { bytes.div_ceil(machine.size()) } else { bytes };
    Workload { operation, bytes, data, root: bytes % machine.size(), calls: 1 }
}

fn with_hosts_of(sizes: &[usize]) -> Machine {
    Machine::with_hosts(sizes.iter().enumerate().flat_map(|(host, &size)| vec![host; size]))
}

/// One host, even hosts, uneven ones, a cyclic placement, and a host with one rank. On some, only
/// every other host has shared memory, and caches have three cores or are taken in turn.
fn machines() -> Vec<Machine> {
    vec![
        Machine { binding: |core| [0, 0, core as u32 / 3], ..Machine::new(1, 19) },
        Machine::new(7, 2),
        Machine { has_arena: |host| host % 2 == 0, ..with_hosts_of(&[4, 9, 5, 4, 4, 6]) },
        Machine {
            binding: |core| [core as u32 % 2; 3],
            ..Machine::with_hosts((0..23).map(|it| it % 2))
        },
        with_hosts_of(&[3, 1, 2]),
    ]
}

#[test]
fn every_algorithm_is_right_on_every_machine() {
    for (name, algorithm) in Collectives::NAMES {
        let forced = Collectives::parse(&format!("{name}:{algorithm}")).unwrap();
        let is_named = |it: &Operation| format!("{it:?}").to_lowercase() == name.replace('-', "");
        let operation = Operation::ALL.into_iter().find(is_named).unwrap();
        for machine in machines().into_iter().map(|it| Machine { forced, ..it }) {
            for (bytes, data) in
                [(1, Data::Maps), (700, Data::Sums), (9001, Data::Maps), (20_003, Data::Sums)]
            {
                println!("{name}:{algorithm} on {:?}", machine.layout.mapping());
                run(&machine, workload(operation, &machine, bytes, data));
            }
        }
    }
}

#[test]
fn long_data_goes_through_in_pieces() {
    for machine in
        [Machine::new(1, 3), with_hosts_of(&[3, 2]), Machine::with_hosts([0, 1, 2, 0, 1, 2])]
    {
        for operation in Operation::ALL {
            run(&machine, workload(operation, &machine, 800_001, Data::Sums));
        }
    }
}

#[test]
fn calls_that_run_ahead_overwrite_nothing_unread() {
    for machine in [Machine::new(1, 18), Machine::new(2, 3)] {
        for operation in Operation::ALL {
            for bytes in [5, 1500] {
                run(
                    &machine,
                    Workload { calls: 70, ..workload(operation, &machine, bytes, Data::Sums) },
                );
            }
        }
    }
}

#[test]
fn neither_shared_memory_nor_binding_changes_the_order_of_a_reduction() {
    let hosts: [&[usize]; 6] = [&[2], &[3], &[8], &[13], &[37], &[5, 4, 7, 4, 4]];
    for machine in hosts.map(with_hosts_of) {
        let others = [
            Machine { has_arena: |_| false, ..machine.clone() },
            Machine { binding: |_| [u32::MAX; 3], ..machine.clone() },
            Machine { binding: |core| [core as u32 / 12, 0, core as u32 / 6], ..machine.clone() },
        ];
        for (operation, bytes) in
            REDUCTIONS.iter().flat_map(|&it| [40, 3000, 17_000, 70_000].map(|n| (it, n)))
        {
            let workload = workload(operation, &machine, bytes, Data::Order);
            let results = run(&machine, workload).results;
            assert!(
                operation != Operation::Allreduce || results.iter().all(|it| *it == results[0])
            );
            for other in &others {
                assert!(
                    run(other, workload).results == results,
                    "{workload:?} on {} ranks",
                    machine.size()
                );
            }
        }
    }
}

/// `weft-sim collectives` has the whole table, for 64 hosts of 128.
#[test]
fn hosts_beat_the_flat_algorithms_and_long_data_nears_the_bound() {
    use Operation::*;
    let (hosts, ranks_each) = (16, 32);
    let machine = Machine::new(hosts, ranks_each);
    let flat = Machine { knows_hosts: false, ..machine.clone() };
    for operation in [Barrier, Bcast, Allreduce, Allgather, Alltoall] {
        let longest = if operation == Alltoall { 1 << 18 } else { 8 << 20 };
        for bytes in [8, 32 << 10, longest] {
            let workload = workload(operation, &machine, bytes, Data::Lengths);
            let (outcome, flat) = (run(&machine, workload), run(&flat, workload).microseconds);
            let bound = lower_bound(operation, hosts, ranks_each, workload.bytes).unwrap();
            let (time, peers) = (outcome.microseconds, outcome.peers);
            let is_near = bytes < longest || operation == Barrier || time <= 1.5 * bound;
            assert!(
                bound <= time && time <= flat && is_near,
                "{workload:?}: {time}, {flat} flat, {bound} at best"
            );
            assert!(peers <= 32, "{workload:?} has {peers} peers");
        }
    }
}
