//! Prints what the models give, as tables.

use std::time::Duration;

use weft_settings::Value;
use weft_settings::collectives::Collectives;
use weft_sim::dense::Dense;
use weft_sim::rdma::profile::MODELS;
use weft_sim::scale::timed::{self, Machine};
use weft_sim::scale::{self, Cost, Data, Operation, Workload};
use weft_sim::speed::{self, Buffers};

const SIZES: [usize; 6] = [4, 16, 64, 256, 1024, 4096];
const RANKS_PER_HOST: usize = 64;

/// The cost of small collectives against the number of ranks.
pub fn print_scale() {
    let row = |title: &str, cell: &dyn Fn(usize) -> String| {
        println!("| {title} | {} |", SIZES.map(cell).join(" | "));
    };
    row("Ranks", &|size| size.to_string());
    println!("|---|{}", "---:|".repeat(SIZES.len()));
    for operation in Operation::ALL {
        row(&format!("{operation:?}: steps (messages)"), &|size| {
            let Cost { steps, messages, .. } = scale::run(operation, size, 1);
            format!("{steps} ({messages})")
        });
    }
    let allreduce = |size, ranks_per_host| scale::run(Operation::Allreduce, size, ranks_per_host);
    row("Allreduce: peers", &|size| allreduce(size, 1).peers.to_string());
    row("Allreduce: engine's heap (KiB)", &|size| {
        allreduce(size, 1).bytes.div_ceil(1024).to_string()
    });
    row(
        &format!("Allreduce, {RANKS_PER_HOST} ranks a host: steps (messages between hosts)"),
        &|size| {
            let Cost { steps, messages_between_hosts, .. } = allreduce(size, RANKS_PER_HOST);
            format!("{steps} ({messages_between_hosts})")
        },
    );
}

#[derive(clap::Args)]
pub struct CollectiveOptions {
    /// Only the operations whose names contain one of these
    filters: Vec<String>,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(2..))]
    hosts: u16,
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    ranks_each: u16,
    /// The bytes in a rank's longest buffer
    #[arg(long, value_delimiter = ',', default_values_t = [3, 6, 9, 12, 13, 16, 18, 20, 22, 24, 26].map(|power| 1 << power))]
    bytes: Vec<usize>,
    /// Algorithms to force, as in WEFT_COLLECTIVES
    #[arg(long, default_value = "auto", value_parser = |text: &str| Collectives::parse(text).ok_or(Collectives::EXPECTED))]
    force: Collectives,
    /// Leave out the flat algorithms, which take the longest to model
    #[arg(long)]
    no_flat: bool,
}

/// The time of collectives against the bytes in a rank's longest buffer.
pub fn print_collectives(options: &CollectiveOptions) {
    use Operation::*;
    let &CollectiveOptions { ref filters, ref bytes, force, no_flat, .. } = options;
    let (hosts, ranks_each) = (options.hosts.into(), options.ranks_each.into());
    let machine = Machine { forced: force, ..Machine::new(hosts, ranks_each) };
    let flat = Machine { knows_hosts: false, ..Machine::new(hosts, ranks_each) };
    println!("| Operation | Bytes | Time (us) | Bound (us) | Time / bound | Flat (us) | Peers |");
    println!("|---|{}", "---:|".repeat(6));
    let is_wanted = |it: &Operation| {
        let name = format!("{it:?}").to_lowercase();
        *it != Scan && (filters.is_empty() || filters.iter().any(|filter| name.contains(filter)))
    };
    for operation in Operation::ALL.into_iter().filter(is_wanted) {
        let blocks =
            if matches!(operation, Bcast | Reduce | Allreduce) { 1 } else { machine.size() };
        let sizes = bytes.iter().map(|total| total / blocks).filter(|&bytes| bytes > 0);
        for bytes in if operation == Barrier { vec![0] } else { sizes.collect() } {
            let workload = Workload { operation, bytes, data: Data::Lengths, root: 0, calls: 1 };
            let timed::Outcome { microseconds: time, peers, .. } = timed::run(&machine, workload);
            let bound = timed::lower_bound(operation, hosts, ranks_each, bytes);
            let bound = bound.map_or(" | ".to_owned(), |it| format!("{it:.2} | {:.2}", time / it));
            let flat =
                (!no_flat).then(|| format!("{:.1}", timed::run(&flat, workload).microseconds));
            let (flat, total) = (flat.unwrap_or_default(), bytes * blocks);
            println!("| {operation:?} | {total} | {time:.2} | {bound} | {flat} | {peers} |");
        }
    }
}

/// A ping-pong's latency and share of the link against the size of its messages.
pub fn print_speed() {
    for (name, profile) in MODELS {
        let titles = Buffers::ALL.map(|buffers| format!("{buffers:?}"));
        println!("| {name}: bytes | {} |", titles.join(" | "));
        println!("|---:|{}", "---:|".repeat(titles.len()));
        for bytes in [3, 10, 13, 15, 17, 18, 20, 22, 24].map(|power| 1 << power) {
            let cell = |buffers| {
                let time = speed::latency(profile, buffers, bytes, 1);
                let percent = 100.0 * speed::share_of_link(profile, bytes, time);
                format!("{:.1} us, {percent:.0}%", time.as_secs_f64() * 1e6)
            };
            println!("| {bytes} | {} |", Buffers::ALL.map(cell).join(" | "));
        }
        println!();
    }
}

/// A dense exchange on hosts of 128 ranks, and then a job with more busy pairs than may connect.
pub fn print_dense(hosts: usize, bytes: usize) {
    let idle = |mut job: Dense| {
        job.pass(Duration::from_secs(20));
        let (packets, keepalives) = job.idle_packets(Duration::from_secs(5));
        println!("  {:?}", job.resources());
        println!("  when idle, a host sends {packets} packets, and {keepalives} keepalives");
        println!("  a rank's heap has {} KiB", job.into_heap_bytes() >> 10);
    };
    for (name, profile) in &MODELS[..2] {
        let mut job = Dense::new(*profile, hosts, 128);
        println!("{name}, {hosts} hosts: the first alltoallv takes {:.3?}", job.alltoallv(bytes));
        idle(job);

        // The budget does not depend on the number of hosts.
        let mut job = Dense::new(*profile, 4, 128);
        job.make_busy(300, Duration::from_secs(60));
        println!(
            "{name}, 4 hosts, 300 busy peers: an alltoallv takes {:.3?}",
            job.alltoallv(bytes)
        );
        idle(job);
    }
}
