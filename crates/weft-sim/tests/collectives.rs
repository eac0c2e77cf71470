//! The shipped collectives under the model's clock: their results on made-up clusters.

use weft_settings::Value;
use weft_settings::collectives::Collectives;
use weft_sim::scale::timed::{Machine, run};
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

/// Enough hosts that a crew's reduction has three steps, on hosts whose last run and ring are short.
#[test]
fn short_allreduces_keep_their_order_among_many_operands() {
    let machines = [with_hosts_of(&[35; 34]), with_hosts_of(&[70, 73, 65, 67, 69])];
    for (machine, sizes) in machines.iter().zip([&[5, 3001][..], &[0, 5, 130, 300, 2001, 5001]]) {
        let without = Machine { has_arena: |_| false, ..machine.clone() };
        for &bytes in sizes {
            let with = |data| workload(Operation::Allreduce, machine, bytes, data);
            run(machine, with(Data::Maps));
            let results = run(machine, with(Data::Order)).results;
            assert!(results.iter().all(|it| *it == results[0]), "{bytes} bytes");
            assert!(run(&without, with(Data::Order)).results == results, "{bytes} bytes");
        }
    }
}

/// Several teams on a host, teams of more than one run, runs of one rank, and ranks in no team.
fn wide_machines() -> [Machine; 3] {
    [
        Machine { has_arena: |host| host != 2, ..with_hosts_of(&[17, 16, 25, 19, 15]) },
        Machine { has_arena: |host| host % 4 != 1, ..Machine::new(11, 12) },
        Machine::with_hosts((0..19 * 20).map(|it| it % 19)),
    ]
}

#[test]
fn wide_hosts_are_right_at_each_size() {
    for machine in wide_machines() {
        for operation in [Operation::Bcast, Operation::Allreduce, Operation::Allgather] {
            for (bytes, data) in
                [(0, Data::Sums), (3001, Data::Maps), (13_001, Data::Sums), (100_003, Data::Sums)]
            {
                run(&machine, Workload { calls: 2, ..workload(operation, &machine, bytes, data) });
            }
        }
    }
}

#[test]
fn calls_that_run_ahead_overwrite_nothing_unread() {
    for machine in [Machine::new(1, 18), Machine::new(2, 3), Machine::new(5, 9)] {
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
    let hosts: [&[usize]; 8] =
        [&[2], &[3], &[8], &[13], &[37], &[5, 4, 7, 4, 4], &[10, 17, 11, 41, 12], &[10; 10]];
    for machine in hosts.map(with_hosts_of) {
        let others = [
            Machine { has_arena: |_| false, ..machine.clone() },
            Machine { binding: |_| [u32::MAX; 3], ..machine.clone() },
            Machine { binding: |core| [core as u32 / 12, 0, core as u32 / 6], ..machine.clone() },
        ];
        for (operation, bytes) in
            REDUCTIONS.iter().flat_map(|&it| [40, 700, 3000, 17_000, 70_000].map(|n| (it, n)))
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
