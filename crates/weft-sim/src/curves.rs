//! Prints the cost of small collectives against the number of ranks.

use weft_sim::scale::{self, Cost, Operation};

const SIZES: [usize; 6] = [4, 16, 64, 256, 1024, 4096];
const RANKS_PER_HOST: usize = 64;

pub fn print() {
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
