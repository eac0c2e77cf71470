//! mpi4py's own tests, run with its unmodified wheel. Each test module is a job of its own, so
//! that a crash or a hang costs one module.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Plan, Trial};
use crate::job::Outcome;
use crate::places;
use crate::provision::{self, pypi};

const LIMIT_SECONDS: u64 = 600;
const RANKS: RangeInclusive<u32> = 1..=3;
pub const PRINT_LIBRARY: &str = "from mpi4py import MPI; print(MPI.Get_library_version())";
/// The one test that Weft is not meant to pass: its module, its name and the reason.
const EXCEPTION: (&str, &str, &str) = (
    "test_mpiabi",
    "testGetFortranInfo",
    "expects the library to deny the types that the wheel was built without; MPICH 5 fails it too",
);

pub(super) fn trials(plan: &Plan) -> Result<Vec<Trial>> {
    let variables = variables()?;
    let source = places::cached("suites", "mpi4py", |scratch| {
        pypi::MPI4PY.download_source(scratch)?;
        provision::unpack(scratch, ".tar.gz", "test")
    })?;
    let python = |ranks| plan.launch(ranks, LIMIT_SECONDS).assign(&variables).arg("python3");

    let library = python(1).args(["-c", PRINT_LIBRARY]).output()?;
    ensure!(
        plan.weft.is_none() || library.contains("Weft"),
        "mpi4py loaded another MPI: {library}"
    );
    println!("mpi4py loads {}", library.lines().next().unwrap_or_default());

    let files = places::entries(&source.join("test"))?;
    let stems = files.iter().filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".py"));
    let modules: Vec<_> = stems.filter(|stem| stem.starts_with("test_")).collect();
    let mut trials = Vec::new();
    for ranks in RANKS {
        for module in &modules {
            let job = python(ranks).arg(source.join("test/main.py"));
            let mut job = job.args(["--quiet", "--no-builddir", module]);
            if let (home, test, reason) = EXCEPTION
                && *module == home
                && plan.weft.is_some()
            {
                let (name, lack) = (format!("{home}.{test} n={ranks}"), Some(reason.to_owned()));
                trials.push(Trial { name, job: job.clone(), judge, lack });
                job = job.args(["-x", test]);
            }
            trials.push(Trial { name: format!("{module} n={ranks}"), job, judge, lack: None });
        }
    }
    Ok(trials)
}

/// Installs the wheel, and gives the variables with which ranks use it.
pub fn variables() -> Result<[String; 2]> {
    let packages = packages_in(&pypi::MPI4PY.install()?)?;
    // numpy would start a thread for each core in each rank.
    Ok([format!("PYTHONPATH={}", packages.display()), "OPENBLAS_NUM_THREADS=1".to_owned()])
}

/// `lib/python3.N/site-packages`, or Debian's `dist-packages`.
fn packages_in(prefix: &Path) -> Result<PathBuf> {
    let python = places::entries(&prefix.join("lib"))?.pop().context("no Python folder")?;
    places::entries(&python)?.pop().context("no packages folder")
}

fn judge(outcome: &Outcome) -> Result<()> {
    ensure!(outcome.status == 0, "expected success");
    Ok(())
}

/// Python's own counts of the tests that a job held and skipped. Each is the most of any rank.
pub fn count_tests(outcome: &Outcome) -> (u64, u64) {
    let most_after = |label: &str| {
        let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        outcome.stderr.split(label).skip(1).filter_map(number).max().unwrap_or(0)
    };
    (most_after("\nRan "), most_after("skipped="))
}

pub(super) fn print_counts(plan: &Plan) {
    println!();
    for ranks in RANKS {
        let suffix = format!(" n={ranks}");
        let counts = (plan.results.all())
            .filter(|(name, _)| name.ends_with(&suffix) && plan.options.filter.admits(name))
            .map(|(_, record)| (record.tests, record.skips));
        if let Some((tests, skips)) = counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
            println!("With n={ranks} the modules held {tests} tests, and skipped {skips} of them.");
        }
    }
}
