//! Prints what the models give, as tables.

use weft_sim::rdma::profile::MODELS;
use weft_sim::scale::{self, Cost, Operation};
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
