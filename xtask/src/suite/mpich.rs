//! MPICH's test suite, in its strict mode, which keeps to the standard.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail, ensure};

use super::{Plan, Trial};
use crate::job::{Job, Outcome};
use crate::places;
use crate::provision::{self, debian};

/// The suite's own default.
const LIMIT_SECONDS: u64 = 180;

/// The C tests of standard MPI. The rest are Fortran, C++, timings and MPICH's own extensions.
const FOLDERS: &[&str] = &[
    "attr", "coll", "comm", "datatype", "errhan", "errors", "group", "info", "init", "io", "mpi_t",
    "part", "pt2pt", "rma", "spawn", "threads", "topo",
];
/// `testlist.cvar` is left out: it runs the same programs again with each of MPICH's algorithms.
const LISTS: &[&str] = &["testlist", "testlist.dtp"];

/// A line of a test list.
#[derive(Debug, PartialEq)]
struct Entry {
    /// From the top of the suite, such as `rma/putfence1`.
    program: String,
    ranks: u32,
    arguments: Vec<String>,
    limit_seconds: u64,
    must_fail: bool,
}

struct Build {
    source: PathBuf,
    folder: PathBuf,
}

pub fn trials(plan: &Plan) -> Result<Vec<Trial>> {
    let build = Build::configure(plan)?;
    let mut entries = Vec::new();
    FOLDERS.iter().try_for_each(|folder| build.read_lists(folder, &mut entries))?;

    let (mut trials, mut names, mut made) = (Vec::new(), HashSet::new(), HashSet::new());
    for entry in &entries {
        let name = format!("{} n={} {}", entry.program, entry.ranks, entry.arguments.join(" "));
        let name = name.trim_end().to_owned();
        // Lines that differ only in MPICH's own settings are one test here.
        if !plan.options.filter.admits(&name) || !names.insert(name.clone()) {
            continue;
        }
        let (folder, program) = entry.program.rsplit_once('/').context("a test has a folder")?;
        if made.insert(folder) {
            build.make(folder, "all")?;
        }
        // Strict mode leaves out some programs whose functions have since become standard.
        if !build.folder.join(&entry.program).exists() {
            build.make(folder, program)?;
        }
        // The spawn tests look for their children in the current folder.
        let job =
            plan.launch(entry.ranks, entry.limit_seconds).in_folder(&build.folder.join(folder));
        // Some tests wait for a connection that never comes, and shorten only MPICH's wait.
        let job = job.env("WEFT_CONNECT_TIMEOUT", "20");
        // This one hangs on purpose, to see the launcher end it.
        let job =
            if entry.program == "init/timeout" { job.env("MPIEXEC_TIMEOUT", "3") } else { job };
        let job = job.arg(format!("./{program}")).args(&entry.arguments);
        trials.push(Trial { name, job, judge: if entry.must_fail { failed } else { no_errors } });
    }
    Ok(trials)
}

impl Build {
    fn configure(plan: &Plan) -> Result<Build> {
        debian::install(&["libmpich-dev", "make", "xz-utils"])?;
        let source = places::cached("suites/mpich", "source", |scratch| {
            debian::download_source("mpich", scratch)?;
            provision::unpack(scratch, ".orig.tar", "test/mpi")
        })?;
        let (compiler, folder) = match &plan.weft {
            Some(weft) if plan.options.standard_abi => {
                (weft.bin().join("mpicc"), weft.programs("mpich-suite")?)
            }
            _ => ("mpicc.mpich".into(), places::cache("suites/mpich/build-mpich")?),
        };
        let build = Build { source: source.join("test/mpi"), folder };
        if !build.folder.join("dtpools/Makefile").exists() {
            eprintln!("Configuring MPICH's tests in {}", build.folder.display());
            Job::new(build.source.join("configure"))
                .args(["--enable-strictmpi", "--disable-fortran", "--disable-cxx"])
                .args(["--disable-dependency-tracking", "CFLAGS=-O0", "MPIEXEC=false"])
                .args(["CC", "MPICC"].map(|name| format!("{name}={}", compiler.display())))
                .in_folder(&build.folder)
                .output()?;
        }
        ["dtpools", "util"].into_iter().try_for_each(|folder| build.make(folder, "all"))?;
        Ok(build)
    }

    /// A program that does not build is reported here, and fails when its turn comes.
    fn make(&self, folder: &str, target: &str) -> Result<()> {
        let cores = thread::available_parallelism()?;
        let make = Job::new("make").args(["-s", "-k", &format!("-j{cores}"), target]);
        let outcome = make.in_folder(&self.folder.join(folder)).run()?;
        if outcome.status != 0 {
            eprintln!("`make {target}` failed in {folder}: {outcome}");
        }
        Ok(())
    }

    fn read_lists(&self, folder: &str, entries: &mut Vec<Entry>) -> Result<()> {
        for list in LISTS {
            // configure writes some of the lists, and the others stay in the source.
            let in_tree = |top: &Path| Some(top.join(folder).join(list)).filter(|p| p.exists());
            let Some(path) = in_tree(&self.folder).or_else(|| in_tree(&self.source)) else {
                continue;
            };
            for line in places::read(&path)?.lines() {
                let line = line.split('#').next().unwrap_or_default().trim();
                let inner = format!("{folder}/{line}");
                if line.is_empty() {
                } else if self.source.join(&inner).is_dir() {
                    self.read_lists(&inner, entries)?;
                } else {
                    entries.extend(parse(&inner).with_context(|| format!("in `{inner}`"))?);
                }
            }
        }
        Ok(())
    }
}

/// Gives nothing for a test that the list marks as going beyond the standard.
fn parse(line: &str) -> Result<Option<Entry>> {
    if line.to_lowercase().contains(" strict=false") {
        return Ok(None);
    }
    let mut words = line.split_whitespace();
    let mut entry = Entry {
        program: words.next().context("no program")?.to_owned(),
        ranks: words.next().context("no rank count")?.parse()?,
        arguments: Vec::new(),
        limit_seconds: LIMIT_SECONDS,
        must_fail: false,
    };
    for word in words {
        match word.split_once('=') {
            Some(("arg", argument)) => entry.arguments.push(argument.to_owned()),
            Some(("timeLimit", seconds)) => entry.limit_seconds = seconds.parse()?,
            Some(("resultTest", "TestStatus" | "TestErrFatal")) => entry.must_fail = true,
            Some(("env", setting)) if setting.starts_with("MPIR_CVAR_") => {}
            // `xfail` marks MPICH's own faults, which are no excuse for Weft.
            Some(("mem" | "mpiversion" | "xfail", _)) => {}
            // One list has a stray word, which the suite's own runner passes over too.
            None => {}
            _ => bail!("unknown option `{word}`"),
        }
    }
    Ok(Some(entry))
}

/// The suite's rule: the one line, and no other output.
fn no_errors(outcome: &Outcome) -> Result<()> {
    let is_verdict = |line: &str| line.trim().eq_ignore_ascii_case("No Errors");
    let mut lines = outcome.stdout.lines().chain(outcome.stderr.lines()).peekable();
    let only_verdicts = lines.peek().is_some() && lines.all(is_verdict);
    ensure!(outcome.status == 0 && only_verdicts, "expected `No Errors` and nothing else");
    Ok(())
}

fn failed(outcome: &Outcome) -> Result<()> {
    // From 124 to 127, the job hung or never started, unless mpirun's own time limit ended it.
    let ended_by_mpirun = outcome.stderr.contains("ran past its time limit");
    ensure!(ended_by_mpirun || !matches!(outcome.status, 0 | 124..=127), "expected a failure");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_line_of_a_test_list() {
        let entry = parse("a/b 4 arg=-n=3 env=MPIR_CVAR_X=1 timeLimit=9 resultTest=TestErrFatal");
        let (program, arguments) = ("a/b".to_owned(), vec!["-n=3".to_owned()]);
        let expected = Entry { program, ranks: 4, arguments, limit_seconds: 9, must_fail: true };
        assert_eq!(entry.unwrap(), Some(expected));
        assert_eq!(parse("a/b 4 strict=false").unwrap(), None);
        assert!(parse("a/b 4 novel=1").is_err());
    }

    #[test]
    fn a_pass_is_the_verdict_alone() {
        let printing = |text: &str| Outcome { stdout: text.to_owned(), ..Outcome::default() };
        assert!(no_errors(&printing(" No Errors\n")).is_ok());
        assert!(no_errors(&printing("")).is_err());
        assert!(no_errors(&printing("wrong value\n No Errors\n")).is_err());
    }
}
