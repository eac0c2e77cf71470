//! MPICH's test suite: which cases it has, and how each is run and judged.

mod build;
mod list;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::build::Build;
use self::list::Entry;
use super::{Plan, Trial};
use crate::job::{Job, Outcome};
use crate::places;

/// The C tests of standard MPI. The rest are C++, timings and MPICH's own extensions.
const FOLDERS: &[&str] = &[
    "attr", "coll", "comm", "datatype", "errhan", "errors", "group", "info", "init", "io", "mpi_t",
    "part", "pt2pt", "rma", "spawn", "threads", "topo",
];
const FORTRAN_FOLDERS: &[&str] = &["f77", "f90", "f08", "errors/f77", "errors/f90"];

pub fn trials(plan: &Plan) -> Result<Vec<Trial>> {
    let build = Build::configure(plan)?;
    let mut entries = Vec::new();
    let folders = if build.is_fortran { FORTRAN_FOLDERS } else { FOLDERS };
    folders.iter().try_for_each(|folder| list::read(&build, folder, &mut entries))?;
    // Lines that differ only in MPICH's own settings are one test here.
    let mut names = HashSet::new();
    entries.retain(|entry| names.insert(entry.name()));
    // The long sweeps over datatypes go last, so that a first slice reaches every folder.
    entries.sort_by_key(Entry::is_sweep);

    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for entry in entries.iter().filter(|entry| plan.wants(&entry.name())) {
        wanted.entry(entry.folder.as_str()).or_default().push(entry.program.as_str());
    }
    for (folder, programs) in wanted {
        // No list names the programs that are only spawned.
        build.make(folder, if spawns(folder) { &["all"] } else { &programs })?;
    }

    let memory = memory_in_gb()?;
    // Open MPI 4.1 has MPI 3.1, so the tests of later functions cannot be built with it.
    let is_too_new = |entry: &Entry| {
        plan.options.open_mpi_abi && !build.folder.join(&entry.folder).join(&entry.program).exists()
    };
    let trial = |entry: &Entry| Trial {
        name: entry.name(),
        job: job(plan, &build.folder.join(&entry.folder), entry),
        judge: if entry.must_fail { failed } else { no_errors },
        lack: (entry.memory_in_gb > memory / 2.0)
            .then(|| format!("needs {} GB, over half of this host's memory", entry.memory_in_gb))
            .or_else(|| is_too_new(entry).then(|| "does not build with Open MPI".to_owned())),
    };
    Ok(entries.iter().map(trial).collect())
}

fn spawns(folder: &str) -> bool {
    folder.ends_with("spawn")
}

fn job(plan: &Plan, folder: &Path, entry: &Entry) -> Job {
    // Some tests wait for a connection that never comes, and shorten only MPICH's wait.
    let mut job = plan.launch(entry.ranks, entry.limit_seconds).env("WEFT_CONNECT_TIMEOUT", "20");
    // The sweeps allocate and free gigabytes. In huge pages that are kept, each is cleared once.
    if entry.is_sweep() {
        let tunables = ["hugetlb=1", "mmap_max=0", "trim_threshold=0x7fffffffffff"];
        job = job.env("GLIBC_TUNABLES", tunables.map(|it| format!("glibc.malloc.{it}")).join(":"));
    }
    // This one hangs on purpose, to see the launcher end it.
    if (&*entry.folder, &*entry.program) == ("init", "timeout") {
        job = job.env("MPIEXEC_TIMEOUT", "3");
    }
    // Children are looked for in the current folder. The other tests each get an empty one.
    if spawns(&entry.folder) {
        job = job.in_folder(folder);
    }
    job.arg(folder.join(&entry.program)).args(&entry.arguments)
}

fn memory_in_gb() -> Result<f64> {
    let text = places::read(Path::new("/proc/meminfo"))?;
    let total = text.strip_prefix("MemTotal:").and_then(|rest| rest.split_whitespace().next());
    Ok(total.context("/proc/meminfo gives no total")?.parse::<f64>()? / 1e6)
}

/// The suite's rule: the one line, and no other output.
fn no_errors(outcome: &Outcome) -> Result<()> {
    let is_verdict = |line: &str| line.trim().eq_ignore_ascii_case("No Errors");
    // Many tests leak handles. The further lines of the checker's warning are indented.
    let mut in_warning = false;
    let stderr = outcome.stderr.lines().filter(|line| {
        in_warning = line.starts_with("warning: check: ") || in_warning && line.starts_with("  ");
        !in_warning
    });
    let mut lines = outcome.stdout.lines().chain(stderr).peekable();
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
    fn a_pass_is_the_verdict_alone() {
        let printing = |text: &str| Outcome { stdout: text.to_owned(), ..Outcome::default() };
        assert!(no_errors(&printing(" No Errors\n")).is_ok());
        assert!(no_errors(&printing("")).is_err());
        assert!(no_errors(&printing("wrong value\n No Errors\n")).is_err());
    }
}
