//! Runs seeds of the simulator. docs/internals/simulator.md says how.

mod bugs;
mod curves;

use std::panic;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use weft_sim::scenario;

/// Runs Weft's protocols on a simulated network that fails.
#[derive(Parser)]
enum Task {
    /// Run many seeds, and stop at the first that fails
    Run {
        count: u64,
        #[arg(long, default_value_t = 0, value_name = "SEED")]
        first: u64,
    },
    /// Run one seed, and print its faults and what the user would have seen
    Replay { seed: u64 },
    /// Put bugs into a copy of the source, one at a time, and demand that a seed catches each
    Bugs {
        /// Only the bugs whose names contain one of these
        filters: Vec<String>,
    },
    /// Print what small collectives cost on up to 4,096 ranks
    Scale,
    /// Print the modelled time of collectives, beside the lower bound and the flat algorithms
    Collectives(curves::CollectiveOptions),
    /// Print what all pairs of a large job cost in time, queue pairs and pinned memory
    Dense {
        #[arg(long, default_value_t = 64)]
        hosts: usize,
        /// The bytes for each pair
        #[arg(long, default_value_t = 1024)]
        bytes: usize,
    },
    /// Print the modelled latency and share of the link, by adapter and message size
    Speed,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run { count, first } => {
            let (start, mut simulated, mut lines) = (Instant::now(), Duration::ZERO, 0);
            static SEED: AtomicU64 = AtomicU64::new(0);
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |failure| {
                report(failure);
                eprintln!("seed {} failed", SEED.load(Relaxed));
            }));
            for seed in first..first.saturating_add(count) {
                SEED.store(seed, Relaxed);
                let outcome = scenario::run(seed, false);
                (simulated, lines) = (simulated + outcome.duration, lines + outcome.lines.len());
            }
            println!(
                "{count} seeds passed in {:.1?}: {} simulated seconds, {lines} warnings and errors",
                start.elapsed(),
                simulated.as_secs()
            );
        }
        Task::Replay { seed } => {
            scenario::run(seed, true).lines.iter().for_each(|line| println!("{line}"))
        }
        Task::Bugs { filters } => bugs::run(&filters)?,
        Task::Scale => curves::print_scale(),
        Task::Collectives(options) => curves::print_collectives(&options),
        Task::Dense { hosts, bytes } => curves::print_dense(hosts, bytes),
        Task::Speed => curves::print_speed(),
    }
    Ok(())
}
