//! `cargo xtask suite`: other people's test suites, and our own long ones.
//! docs/internals/suites.md says how to run them.

mod aarch64;
pub mod exceptions;
mod imb;
mod kills;
mod memory;
pub mod mpi4py;
mod mpich;
mod results;
mod runner;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;

use self::exceptions::Exceptions;
use self::results::Results;
use crate::architecture::Architecture;
use crate::filter::Filter;
use crate::install::{Subject, Tree};
use crate::job::{Job, Outcome};
use crate::lab::Driver;
use crate::mpi::{Mpi, Peer};
use crate::places;
use crate::route::Route;
use crate::tally::{Tally, Verdict};
use crate::test::{Slice, run_emulated, run_scripts};

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// MPICH's test/mpi, from Debian's source package
    Mpich,
    /// The Fortran folders of the same
    MpichFortran,
    /// mpi4py's own tests, with its wheel from PyPI
    Mpi4py,
    /// The Intel MPI Benchmarks, as binaries from PyPI
    Imb,
    /// Debian's hpcc, LAMMPS, HDF5 and others, each against its own MPI, and the build systems
    Applications,
    /// Jobs on the device profiles that CI has no time for, in the lab
    Devices,
    /// `cargo install` and `pip install`, each from a git URL of this checkout
    Installs,
    /// Jobs whose ranks are killed at random moments, one for each of --seeds
    Kills,
    /// Mixed traffic for --seconds, in which memory and descriptors must stay flat
    Soak,
    /// Our C tests, with each rank under valgrind
    Valgrind,
    /// Our C tests on a build for aarch64, under QEMU
    Aarch64,
}

#[derive(clap::Args)]
pub struct Options {
    suite: Suite,
    #[command(flatten)]
    filter: Filter,
    /// What carries the messages: a route of docs/internals/testing.md, such as tcp, mixed, rxe or ofi-tcp
    #[arg(long, value_name = "ROUTE", default_value = "shm")]
    on: Route,
    /// Build MPICH's tests with Weft's wrappers, for the standard ABI, instead of Debian's MPICH's
    #[arg(long, conflicts_with = "against")]
    standard_abi: bool,
    /// Build MPICH's tests with Debian's mpicc.openmpi, for Open MPI's ABI
    #[arg(long, conflicts_with_all = ["against", "standard_abi"])]
    open_mpi_abi: bool,
    /// Run every job with the checker of `mpirun --check`
    #[arg(long, conflicts_with = "against")]
    check: bool,
    /// The time limit of each case [default: the suite's own]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Run only the cases that have not passed since the last run without this option
    #[arg(long)]
    resume: bool,
    /// Start no case after this long. `--resume` goes on from there
    #[arg(long, value_name = "SECONDS")]
    stop_after: Option<u64>,
    /// The length of the soak
    #[arg(long, default_value_t = 1800, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// The seeds of the kills
    #[arg(long, value_name = "FIRST..END", default_value = "0..500", value_parser = parse_range)]
    seeds: Range<u32>,
    /// How many cases run at once, except in the lab
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Run under another MPI instead, to compare
    #[arg(long, value_name = "MPI", conflicts_with = "on")]
    against: Option<Peer>,
    #[command(flatten)]
    subject: Subject,
}

impl Options {
    /// The ABI that the suite's programs are built for, as a list of exceptions names it.
    fn abi(&self) -> &'static str {
        match (self.standard_abi, self.open_mpi_abi) {
            (true, _) => "standard",
            (_, true) => "openmpi",
            _ => "mpich",
        }
    }

    fn tree(&self) -> Result<Tree> {
        match self.suite {
            Suite::Aarch64 => {
                self.subject.built_for(Architecture::Aarch64).tree_for_any_processor()
            }
            _ => self.subject.tree(),
        }
    }

    /// Each suite, ABI and route or other MPI has results of its own.
    fn results(&self) -> Result<Results> {
        let on = self.against.map_or(self.on.name().to_owned(), word_for);
        let check = if self.check { "-check" } else { "" };
        let name = format!("{}-{}-{on}{check}.tsv", word_for(self.suite), self.abi());
        Results::open(&places::target("suite-results")?.join(name), self.resume)
    }
}

fn parse_range(text: &str) -> Result<Range<u32>> {
    let (first, end) = text.split_once("..").context("expected two numbers, as in 0..100")?;
    Ok(first.parse()?..end.parse()?)
}

fn word_for(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// One job of a suite, and how to tell that it passed.
struct Trial {
    name: String,
    job: Job,
    judge: fn(&Outcome) -> Result<()>,
    /// What this machine lacks for it, if anything.
    lack: Option<String>,
}

/// What a suite needs to know in order to make its trials.
struct Plan<'a> {
    options: &'a Options,
    mpi: Mpi,
    /// Absent under another MPI.
    weft: Option<Tree>,
    /// What the route needs beside its settings.
    variables: Vec<String>,
    exceptions: Exceptions,
    results: Results,
}

impl Plan<'_> {
    fn launch(&self, ranks: u32, limit_seconds: u64) -> Job {
        let job = self.mpi.launch_on(self.options.on, ranks).assign(&self.variables);
        let mut job = job.args(self.options.on.exports(&self.variables));
        if !self.options.on.has_two_hosts() {
            // The suites open ports, which would otherwise be offered on every interface.
            job = job.env("WEFT_TCP_INTERFACE", "lo");
        }
        job.limit(self.options.timeout.unwrap_or(limit_seconds))
    }

    /// Whether a case is to be run, and so has to be built.
    fn wants(&self, name: &str) -> bool {
        self.options.filter.admits(name)
            && self.exceptions.reason_for(name).is_none()
            && !self.results.get(name).is_some_and(|record| record.passed)
    }
}

/// For the suites that are folders of our own tests.
fn slice(mut results: Results, deadline: Option<Instant>) -> Slice {
    let passed = results.all().filter(|(_, record)| record.passed);
    let passed = passed.map(|(name, _)| name.to_owned()).collect();
    let listener = move |name: &str, passed, elapsed: Duration| {
        let record = results::Record { passed, seconds: elapsed.as_secs_f64(), tests: 0, skips: 0 };
        if let Err(error) = results.add(name, record) {
            eprintln!("cannot save the result, so --resume will run {name} again: {error}");
        }
    };
    Slice { passed, deadline, listener: Box::new(listener) }
}

pub fn run(options: &Options) -> Result<()> {
    let deadline = options.stop_after.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (mpi, weft) = match options.against {
        Some(peer) => (peer.install()?, None),
        None => options.tree().map(|tree| (Mpi::weft(&tree), Some(tree)))?,
    };
    let mut exceptions = match options.suite {
        Suite::Mpich | Suite::MpichFortran if weft.is_some() => {
            exceptions::read(&word_for(options.suite), options.abi())?
        }
        Suite::Valgrind | Suite::Aarch64 => exceptions::read(&word_for(options.suite), "standard")?,
        _ => Exceptions::default(),
    };
    if options.check {
        // SAFETY: no other thread is running.
        unsafe { std::env::set_var("WEFT_CHECK", "on") };
        if matches!(options.suite, Suite::Mpich) {
            exceptions.extend(exceptions::read("mpich-check", options.abi())?);
        }
    }
    let variables = options.on.variables()?;
    let mut plan = Plan { options, mpi, weft, variables, exceptions, results: options.results()? };
    let mut trials = match options.suite {
        Suite::Mpich | Suite::MpichFortran => mpich::trials(&plan)?,
        Suite::Mpi4py => mpi4py::trials(&plan)?,
        Suite::Imb => imb::trials(&plan)?,
        Suite::Kills => kills::trials(&plan)?,
        Suite::Soak => memory::soak(&plan)?,
        Suite::Valgrind => memory::valgrind(&plan)?,
        Suite::Installs => {
            let weft = plan.weft.context("the installs are of Weft only")?;
            let slice = slice(plan.results, deadline);
            return run_scripts("installs", weft, &options.filter, &[Route::Shm], slice);
        }
        Suite::Applications => {
            let weft = plan.weft.context("the applications already run on their own MPI too")?;
            let slice = slice(plan.results, deadline);
            return run_scripts("applications", weft, &options.filter, &[options.on], slice);
        }
        Suite::Aarch64 => {
            let weft = plan.weft.context("only Weft is built for aarch64")?;
            let (emulator, slice) = (aarch64::prepare(&weft)?, slice(plan.results, deadline));
            let pace = (options.jobs.get(), options.timeout);
            return run_emulated(weft, emulator, &options.filter, &plan.exceptions, pace, slice);
        }
        Suite::Devices => {
            let weft = plan.weft.context("the device profiles test Weft only")?;
            let (lab, slice) = (Driver::ALL.map(Route::Lab), slice(plan.results, deadline));
            return run_scripts("devices", weft, &options.filter, &lab, slice);
        }
    };
    trials.retain(|trial| options.filter.admits(&trial.name));
    ensure!(!trials.is_empty(), "no case matches");

    let mut tally = Tally::default();
    trials.retain(|Trial { name, lack, .. }| {
        match plan.exceptions.reason_for(name).or(lack.as_deref()) {
            Some(reason) => tally.record(name, Verdict::Skipped(reason.into()), Duration::ZERO),
            None if plan.wants(name) => return true,
            None => tally.count(name, true),
        }
        false
    });
    // Known failures go last, or one that hangs would use up every slice.
    trials.sort_by_key(|trial| plan.results.get(&trial.name).is_some());

    let (mut left, mut saved) = (trials.len(), Ok(()));
    if left > 0 {
        runner::run(&trials, options, deadline, |Trial { name, job, judge, .. }, outcome| {
            let result = judge(outcome).map_err(|error| anyhow!("{job}\n{error}; got {outcome}"));
            let (passed, seconds) = (result.is_ok(), outcome.elapsed.as_secs_f64());
            let (tests, skips) = mpi4py::count_tests(outcome);
            if saved.is_ok() {
                saved = plan.results.add(name, results::Record { passed, seconds, tests, skips });
            }
            tally.record(name, result.into(), outcome.elapsed);
            left -= 1;
        })?;
    }
    if matches!(options.suite, Suite::Mpi4py) {
        mpi4py::print_counts(&plan);
    }
    let finished = tally.finish();
    ensure!(left == 0, "{left} cases were not started in time; go on with --resume");
    saved.and(finished)
}
