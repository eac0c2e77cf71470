//! Builds, installs, tests and measures Weft. Run as `cargo xtask`.

mod architecture;
mod bench;
mod bundle;
mod cuda;
mod demo;
mod filter;
mod install;
mod job;
mod lab;
mod libfabric;
mod mpi;
mod order;
mod package;
mod places;
mod provision;
mod route;
mod suite;
mod tally;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use install::{Profile, Subject};

/// Builds, installs, tests and measures Weft.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build Weft and lay out its programs, header and libraries under a folder
    Install {
        /// Where to install. The tree can be moved afterwards
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        #[command(flatten)]
        profile: Profile,
    },
    /// Remove what `install` has put under a folder, and nothing else
    Uninstall {
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
    /// Make a tarball, a .deb, an .rpm and a wheel
    Package(package::Options),
    /// Build Weft, compile an example with mpicc, and run it on two ranks
    Demo {
        /// Put the ranks on two emulated hosts that are joined by RDMA
        #[arg(long)]
        rdma: bool,
        #[command(flatten)]
        subject: Subject,
    },
    /// Measure Weft beside other MPIs
    Bench(bench::Options),
    /// Write a folder that tests and measures Weft on a host with no Rust and no network
    Bundle(bundle::Options),
    /// Record the code that a typical job runs, so that the next build links it into few pages
    Order(Subject),
    /// Run every test, installing the packages that they need
    Test(test::Options),
    /// Run someone else's test suite on Weft, or a long one of our own
    Suite(suite::Options),
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Install { prefix, profile } => {
            let tree = install::install(&prefix, profile)?;
            println!("Installed. Add {} to PATH.", tree.bin().display());
            Ok(())
        }
        Task::Uninstall { prefix } => {
            install::manifest::uninstall(&prefix).map(|()| println!("Uninstalled."))
        }
        Task::Package(options) => package::run(&options),
        Task::Demo { rdma, subject } => demo::run(rdma, &subject),
        Task::Bench(options) => bench::run(&options),
        Task::Bundle(options) => bundle::run(&options),
        Task::Order(subject) => order::run(&subject),
        Task::Suite(options) => suite::run(&options),
        Task::Test(options) => test::run(&options),
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<tally::Failures>() {
                eprintln!("error: {error:#}");
            }
            ExitCode::FAILURE
        }
    }
}
