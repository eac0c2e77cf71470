//! `cargo xtask test`. docs/internals/testing.md describes the kinds of test and how to add one.

mod case;
mod declaration;
mod runner;
mod rust;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::filter::Filter;
use crate::install::{Subject, Tree};
use crate::job::Job;
use crate::lab::Driver;
use crate::libfabric::Provider::{Rxd, Tcp};
use crate::libfabric::Release::CondaForge;
use crate::mpi::{Mpi, Peer};
use crate::route::Route;
use crate::suite::exceptions::Exceptions;
use crate::tally::{Listener, Tally, Verdict};
use crate::{cuda, places};
use case::{Abi, Case, Kind};
use declaration::{Ranks, Status};
use runner::Runner;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    filter: Filter,
    /// Run only the cases that need the RDMA lab. With --only alone, those are left out
    #[arg(long)]
    lab: bool,
    /// Also run the cases that CI has no time for
    #[arg(long)]
    long: bool,
    /// Run the C tests on this route through libfabric instead, such as ofi-tcp
    #[arg(long, value_name = "ROUTE", conflicts_with_all = ["lab", "against", "gpu"])]
    on: Option<Route>,
    /// Print the names of the cases instead of running them
    #[arg(long)]
    list: bool,
    /// Check the C tests themselves, by running them under another MPI on shared memory
    #[arg(long, value_name = "MPI", conflicts_with = "lab")]
    against: Option<Peer>,
    /// Run only the cases with device buffers, on this host's GPU instead of the stand-in driver
    #[arg(long, conflicts_with_all = ["lab", "against"])]
    gpu: bool,
    /// How many cases run at a time
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Run each rank of a C test under this command, such as "compute-sanitizer --error-exitcode 9"
    #[arg(long, value_name = "COMMAND")]
    wrapper: Option<String>,
    /// End the run after this time. Cases that are cut short or not started make it fail
    #[arg(long, value_name = "SECONDS", conflicts_with = "lab")]
    time_limit: Option<u32>,
    #[command(flatten)]
    subject: Subject,
}

impl Options {
    fn selects(&self, name: &str, in_lab: bool) -> bool {
        let is_anywhere = (self.filter.is_empty() && !self.lab) || self.on.is_some();
        (is_anywhere || in_lab == self.lab) && self.filter.admits(name)
    }

    fn selects_case(&self, case: &Case) -> bool {
        let suits_a_peer = case.route == Route::Shm
            && matches!(case.kind, Kind::Program { abi: Abi::Standard, ranks: Ranks::Launched(_) });
        // The verbs device in memory and the strict provider reach only the stand-in's memory.
        let suits_a_gpu = case.route.has_gpu()
            && !case.route.is_in_memory()
            && case.route.provider().is_none()
            && !case.file.declared.stand_in_only;
        self.selects(&case.name, case.route.lab_driver().is_some())
            && if self.gpu { suits_a_gpu } else { !case.file.declared.real_gpu_only }
            && (self.long || self.on.is_some() || !case.is_long())
            && (self.against.is_none() || suits_a_peer)
    }

    fn runner(&self) -> Result<Runner> {
        let mut runner = match self.against {
            Some(peer) => Runner::new(peer.install()?, None, places::target("tests-peer")?),
            None => runner_for(self.subject.tree()?)?,
        };
        if self.gpu {
            runner.cuda = cuda::Driver::Real;
        }
        if let Some(command) = &self.wrapper {
            runner.wrapper = shlex::split(command).context("--wrapper has an open quote")?;
        }
        runner.end =
            self.time_limit.map(|limit| Instant::now() + Duration::from_secs(limit.into()));
        runner.deadline = runner.end;
        Ok(runner)
    }
}

fn runner_for(tree: Tree) -> Result<Runner> {
    let programs = tree.programs("tests")?;
    Ok(Runner::new(Mpi::weft(&tree), Some(tree.prefix), programs))
}

fn run_cases(runner: &Runner, cases: &[Case], at_once: usize, tally: &mut Tally) {
    let on = |driver| cases.iter().filter(move |case| case.route.lab_driver() == driver);
    runner.run_here(&on(None).collect::<Vec<_>>(), at_once, tally);
    for driver in Driver::ALL {
        runner.run_in_lab(driver, &on(Some(driver)).collect::<Vec<_>>(), tally);
    }
}

/// The part of a long run that is to be done now.
pub struct Slice {
    /// The names of the cases that an earlier part has passed.
    pub passed: Vec<String>,
    /// No case is started after this.
    pub deadline: Option<Instant>,
    pub listener: Listener,
}

/// Runs the scripts in a folder under `tests` that CI leaves out, for their packages or their time.
pub fn run_scripts(
    folder: &str,
    tree: Tree,
    filter: &Filter,
    routes: &[Route],
    slice: Slice,
) -> Result<()> {
    let mut cases = case::discover_in(&[places::root().join("tests").join(folder)])?;
    cases.retain(|case| routes.contains(&case.route) && filter.admits(&case.name));
    run_slice(runner_for(tree)?, cases, &Exceptions::default(), 1, slice)
}

/// Runs the C cases that need no lab, for a Weft whose programs only `emulator` can start.
pub fn run_emulated(
    tree: Tree,
    emulator: Job,
    filter: &Filter,
    exceptions: &Exceptions,
    (at_once, limit): (usize, Option<u64>),
    slice: Slice,
) -> Result<()> {
    let mut cases = case::discover()?;
    cases.retain(|case| {
        let is_here = case.route.lab_driver().is_none() && !case.file.declared.real_gpu_only;
        let is_program = matches!(case.kind, Kind::Program { .. });
        // These set a search path, which lacks the emulator's libfabric.
        let is_conda = matches!(case.route.provider(), Some(Tcp(CondaForge) | Rxd(CondaForge)));
        let is_here = is_here && !is_conda && case.route != Route::GpuOfi;
        is_here && is_program && !case.is_long() && filter.admits(&case.name)
    });
    let mut runner = runner_for(tree)?.under(emulator);
    runner.limit = limit;
    run_slice(runner, cases, exceptions, at_once, slice)
}

fn run_slice(
    mut runner: Runner,
    mut cases: Vec<Case>,
    exceptions: &Exceptions,
    at_once: usize,
    slice: Slice,
) -> Result<()> {
    ensure!(!cases.is_empty(), "no case matches");
    let (mut tally, total) = (Tally::new(), cases.len());
    cases.retain(|case| {
        let reason = exceptions.reason_for(&case.name);
        let skip =
            |why: &&str| tally.record(&case.name, Verdict::Skipped((*why).into()), Duration::ZERO);
        reason.inspect(skip).is_none()
    });
    (tally.listener, runner.deadline) = (Some(slice.listener), slice.deadline);
    for case in cases.extract_if(.., |case| slice.passed.contains(&case.name)) {
        tally.count(&case.name, true);
    }
    run_cases(&runner, &cases, at_once, &mut tally);
    let left = total.saturating_sub(tally.total());
    let finished = tally.finish();
    ensure!(left == 0, "{left} cases were not started in time; go on with --resume");
    finished
}

/// The C cases on `route` that should succeed, with `wrapper` before the program of each rank.
/// Only those that are wanted are compiled, and have a job.
pub fn wrapped_programs(
    tree: &Tree,
    route: Route,
    wrapper: &'static [&'static str],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<(String, Option<Job>)>> {
    let mut runner = runner_for(tree.clone())?;
    runner.wrapper = wrapper.iter().map(|&word| word.to_owned()).collect();
    let mut jobs = Vec::new();
    for case in case::discover()? {
        let is_program = matches!(case.kind, Kind::Program { abi: Abi::Standard, .. });
        if is_program && case.route == route && case.file.declared.status == Status::Success {
            let job = match is_wanted(&case.name).then(|| runner.job(&case)).transpose() {
                Err(Verdict::Failed(why) | Verdict::Skipped(why)) => bail!("{}: {why}", case.name),
                job => job.ok().flatten(),
            };
            jobs.push((case.name, job));
        }
    }
    Ok(jobs)
}

pub fn run(options: &Options) -> Result<()> {
    let with_rust = options.against.is_none()
        && !options.gpu
        && options.on.is_none()
        && !places::is_bundle()
        && options.selects(rust::NAME, false);
    let mut cases = case::discover()?;
    if let Some(route) = options.on {
        cases = case::moved_to(route, cases)?;
    }
    cases.retain(|case| options.selects_case(case));
    ensure!(with_rust || !cases.is_empty(), "no test matches; `--list` alone prints every name");
    if options.list {
        if with_rust {
            println!("{}", rust::NAME);
        }
        cases.iter().for_each(|case| println!("{}", case.name));
        return Ok(());
    }

    let mut tally = Tally::new();
    if with_rust {
        rust::run(&mut tally, options.long)?;
    }
    let total = tally.total() + cases.len();
    if !cases.is_empty() {
        run_cases(&options.runner()?, &cases, options.jobs.get(), &mut tally);
    }
    let left = total.saturating_sub(tally.total());
    let finished = tally.finish();
    ensure!(left == 0, "{left} cases were not started");
    finished
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn except_leaves_cases_out_with_no_other_option() {
        let command = Options::augment_args(Command::new("test"));
        let matches = command.get_matches_from(["test", "--except", "rma"]);
        let options = Options::from_arg_matches(&matches).unwrap();
        for in_lab in [false, true] {
            assert!(options.selects("mpi/p2p/send", in_lab));
            assert!(!options.selects("mpi/rma/put", in_lab));
        }
    }
}
