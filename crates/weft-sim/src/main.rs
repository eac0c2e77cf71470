//! Runs seeds of the simulator. docs/internals/simulator.md says how.

mod bugs;
mod curves;

use std::panic;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use weft_sim::recovery::{self, Plan};
use weft_sim::scenario;

/// Runs Weft's protocols on a simulated network that fails.
#[derive(Parser)]
enum Task {
    /// Run many seeds, and stop at the first that fails
    Run(Seeds),
    /// The same for seeds in which ranks die. A single one prints its plan
    Deaths(Seeds),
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

#[derive(clap::Args)]
struct Seeds {
    count: u64,
    #[arg(long, default_value_t = 0, value_name = "SEED")]
    first: u64,
}

impl Seeds {
    /// Names the seed that panics, or says that all have passed.
    fn run(&self, mut run: impl FnMut(u64)) -> String {
        static SEED: AtomicU64 = AtomicU64::new(0);
        let (start, report) = (Instant::now(), panic::take_hook());
        panic::set_hook(Box::new(move |failure| {
            report(failure);
            eprintln!("seed {} failed", SEED.load(Relaxed));
        }));
        for seed in self.first..self.first.saturating_add(self.count) {
            SEED.store(seed, Relaxed);
            run(seed);
        }
        format!("{} seeds passed in {:.1?}", self.count, start.elapsed())
    }
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run(seeds) => {
            let (mut simulated, mut lines) = (Duration::ZERO, 0);
            let passed = seeds.run(|seed| {
                let outcome = scenario::run(seed, false);
                (simulated, lines) = (simulated + outcome.duration, lines + outcome.lines.len());
            });
            let seconds = simulated.as_secs();
            println!("{passed}: {seconds} simulated seconds, {lines} warnings and errors");
        }
        Task::Deaths(seeds) => {
            let mut deaths = 0;
            let passed = seeds.run(|seed| {
                let plan = Plan::of_seed(seed);
                if seeds.count == 1 {
                    println!("{plan:?}");
                }
                deaths += recovery::run(&plan).deaths;
            });
            println!("{passed}: {deaths} ranks died");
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
