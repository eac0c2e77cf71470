//! `cargo xtask suite`: other people's test suites, run on Weft. docs/conformance.md has the counts.

mod exceptions;
mod imb;
mod mpi4py;
mod mpich;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::filter::Filter;
use crate::install::{Subject, Tree};
use crate::job::{Job, Outcome};
use crate::lab;
use crate::mpi::{Mpi, Peer};
use crate::route::Route;
use crate::tally::{Tally, Verdict};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    /// MPICH's test/mpi, from Debian's source package
    Mpich,
    /// mpi4py's own tests, with its wheel from PyPI
    Mpi4py,
    /// The Intel MPI Benchmarks, as binaries from PyPI
    Imb,
}

#[derive(clap::Args)]
pub struct Options {
    suite: Suite,
    #[command(flatten)]
    filter: Filter,
    /// What carries the messages: shm, two-copy, tcp, mixed, rxe or siw
    #[arg(long, value_name = "ROUTE", default_value = "shm")]
    on: Route,
    /// Build MPICH's tests with Weft's mpicc, for the standard ABI, instead of Debian's mpicc.mpich
    #[arg(long, conflicts_with = "against")]
    standard_abi: bool,
    /// The time limit of each case [default: the suite's own]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Run under another MPI instead, to compare
    #[arg(long, value_name = "MPI", conflicts_with = "on")]
    against: Option<Peer>,
    #[command(flatten)]
    subject: Subject,
}

/// One job of a suite, and how to tell that it passed.
struct Trial {
    name: String,
    job: Job,
    judge: fn(&Outcome) -> Result<()>,
}

/// What a suite needs to know in order to make its trials.
struct Plan<'a> {
    options: &'a Options,
    mpi: Mpi,
    /// Absent under another MPI.
    weft: Option<Tree>,
}

impl Plan<'_> {
    fn launch(&self, ranks: u32, limit_seconds: u64) -> Job {
        let mut job = self.mpi.launch_on(self.options.on, ranks);
        if self.options.on.lab_driver().is_none() {
            // The suites open ports, which would otherwise be offered on every interface.
            job = job.env("WEFT_TCP_INTERFACE", "lo");
        }
        job.limit(self.options.timeout.unwrap_or(limit_seconds))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let plan = match options.against {
        Some(peer) => Plan { options, mpi: peer.install()?, weft: None },
        None => {
            let tree = options.subject.tree()?;
            Plan { options, mpi: Mpi::weft(&tree), weft: Some(tree) }
        }
    };
    let abi = if options.standard_abi { "standard" } else { "mpich" };
    let (mut trials, exceptions) = match options.suite {
        Suite::Mpich => (mpich::trials(&plan)?, exceptions::read("mpich", abi)?),
        Suite::Mpi4py => (mpi4py::trials(&plan)?, Default::default()),
        Suite::Imb => (imb::trials(&plan)?, Default::default()),
    };
    trials.retain(|trial| options.filter.admits(&trial.name));
    ensure!(!trials.is_empty(), "no case matches");

    let mut tally = Tally::default();
    trials.retain(|trial| {
        let reason = exceptions.reason_for(&trial.name).filter(|_| plan.weft.is_some());
        if let Some(reason) = reason {
            tally.record(&trial.name, Verdict::Skipped(reason.to_owned()), Duration::ZERO);
        }
        reason.is_none()
    });

    let mut unit_tests = mpi4py::Counts::default();
    let mut record = |Trial { name, job, judge }: &Trial, outcome: &Outcome| {
        let result = judge(outcome).map_err(|error| anyhow!("{job}\n{error}; got {outcome}"));
        tally.record(name, result.into(), outcome.elapsed);
        unit_tests.add(outcome);
    };
    if let Some(driver) = options.on.lab_driver() {
        lab::prepare()?;
        let jobs: Vec<_> = trials.iter().map(|trial| trial.job.clone()).collect();
        lab::run(driver, &jobs, |index, ended| record(&trials[index], &ended.outcome))?;
    } else {
        for trial in &trials {
            record(trial, &trial.job.run()?);
        }
    }
    if matches!(options.suite, Suite::Mpi4py) {
        println!("\n{unit_tests}");
    }
    tally.finish()
}
