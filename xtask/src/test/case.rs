//! Finds the test files, and expands each into the cases that it declares.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::declaration::{Declaration, Ranks, Status};
use crate::job::Outcome;
use crate::libfabric::Provider;
use crate::places;
use crate::route::Route;
use crate::suite::exceptions;

/// The chapters whose tests also run with their buffers moved to device memory.
const MOVED_CHAPTERS: [&str; 8] =
    ["p2p", "collective", "datatype", "op", "requests", "window", "file", "topology"];
/// Each rank has a context, which takes time and memory on a real GPU.
const MOST_RANKS_ON_A_GPU: u32 = 8;

pub struct TestFile {
    /// The path under `tests/`, without its extension.
    pub name: String,
    pub path: PathBuf,
    pub declared: Declaration,
}

impl TestFile {
    fn is_in_a_moved_chapter(&self) -> bool {
        let chapter = self.name.strip_prefix("mpi/").and_then(|name| name.split('/').next());
        chapter.is_some_and(|chapter| MOVED_CHAPTERS.contains(&chapter))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Abi {
    Standard,
    Mpich,
}

pub enum Kind {
    Program { abi: Abi, ranks: Ranks },
    Script,
}

/// One run of one test file.
pub struct Case {
    pub name: String,
    pub file: Arc<TestFile>,
    pub kind: Kind,
    pub route: Route,
    pub arguments: Vec<String>,
}

impl Case {
    /// Whether the program knows nothing of CUDA, and a layer moves its buffers to the device.
    pub fn moves_buffers(&self) -> bool {
        self.route.has_gpu() && !self.file.declared.routes.iter().any(|route| route.has_gpu())
    }

    /// Whether it needs TCP beside libfabric: to reach another job, or after it has reset the
    /// provider's sockets.
    pub fn needs_tcp(&self) -> bool {
        let names = [
            "mpi/dynamic/",
            "mpi/comm/across_jobs",
            "mpi/resilience/other_job",
            "mpi/resilience/respawn",
            "mpi/stress/mixed_with_faults",
        ];
        names.iter().any(|name| self.file.name.starts_with(name))
    }

    /// Whether only `--long` runs it. With moved buffers, `gpu-connected` has two hosts already.
    pub fn is_long(&self) -> bool {
        self.file.declared.long_routes.contains(&self.route)
            || (self.moves_buffers() && self.route == Route::GpuMixed)
    }

    /// Holds what happened against what the file declared.
    pub fn judge(&self, outcome: &Outcome) -> Result<()> {
        let declared = &self.file.declared;
        let (as_declared, expected) = match declared.status {
            Status::Success => (outcome.status == 0, "success".to_owned()),
            Status::AnyFailure => (outcome.status != 0, "failure".to_owned()),
            Status::Exactly(status) => (outcome.status == status, format!("status {status}")),
        };
        ensure!(as_declared && !outcome.timed_out(), "expected {expected}");
        for text in &declared.prints {
            let printed = outcome.stdout.contains(text) || outcome.stderr.contains(text);
            ensure!(printed, "expected the output to contain `{text}`");
        }
        if let Kind::Program { ranks, .. } = self.kind
            && declared.status == Status::Success
            && declared.prints.is_empty()
        {
            // The count also catches a job whose ranks each took themselves for the only one.
            let line = format!("passed on {} ranks", ranks.count());
            ensure!(outcome.stdout.contains(&line), "expected `{line}`, from test_finish()");
            if declared.deaths == 0 {
                ensure!(outcome.stderr.is_empty(), "expected nothing on standard error");
            } else {
                let survivors = ranks.count() as usize - declared.deaths;
                let finished = outcome.stdout.matches(&line).count();
                ensure!(finished == survivors, "expected {survivors} ranks to finish");
                let lines = Vec::from_iter(outcome.stderr.lines());
                ensure!(
                    lines.len() == declared.deaths && lines.iter().all(|it| it.contains("SIGKILL")),
                    "expected a line for each death on standard error, and no other"
                );
            }
        }
        Ok(())
    }
}

/// The cases of every `tests/mpi/CHAPTER/NAME.c` and `tests/system/NAME.sh`.
pub fn discover() -> Result<Vec<Case>> {
    let tests = places::root().join("tests");
    let mut folders = places::entries(&tests.join("mpi"))?;
    folders.push(tests.join("system"));
    let (mut cases, unmoved) = (discover_in(&folders)?, exceptions::read("gpu", "standard")?);
    cases.retain(|case| !case.moves_buffers() || unmoved.reason_for(&case.name).is_none());
    Ok(cases)
}

/// The C cases of a route through libfabric: those that name it, and those of its twin with TCP.
pub fn moved_to(route: Route, cases: Vec<Case>) -> Result<Vec<Case>> {
    let twin = route.with_tcp_for_ofi().context("--on takes a route through libfabric")?;
    let is_taken = |case: &Case| {
        let is_named = case.file.declared.routes.contains(&route);
        matches!(case.kind, Kind::Program { abi: Abi::Standard, .. })
            && case.route == if is_named { route } else { twin }
    };
    let moved = |case: Case| Case {
        name: name_of(&case.file, &case.arguments, &case.kind, route),
        route,
        ..case
    };
    Ok(cases.into_iter().filter(is_taken).map(moved).collect())
}

/// The cases of the files in some folders under `tests/`.
pub fn discover_in(folders: &[PathBuf]) -> Result<Vec<Case>> {
    let tests = places::root().join("tests");
    let mut cases = Vec::new();
    for folder in folders.iter().filter(|path| path.is_dir()) {
        for path in places::entries(folder)? {
            cases.extend(cases_of(&path, &tests).with_context(|| path.display().to_string())?);
        }
    }
    Ok(cases)
}

fn cases_of(path: &Path, tests: &Path) -> Result<Vec<Case>> {
    let expand = match path.extension().and_then(|extension| extension.to_str()) {
        Some("c") => program_runs,
        Some("sh") => script_runs,
        _ => return Ok(Vec::new()),
    };
    let file = Arc::new(TestFile {
        name: path.strip_prefix(tests)?.with_extension("").display().to_string(),
        path: path.to_owned(),
        declared: Declaration::parse(&places::read(path)?)?,
    });
    let mut variants = file.declared.arguments.clone();
    if variants.is_empty() {
        variants.push(Vec::new());
    }
    let mut cases = Vec::new();
    for arguments in variants {
        for (kind, route) in expand(&file)? {
            let name = name_of(&file, &arguments, &kind, route);
            cases.push(Case {
                name,
                file: file.clone(),
                kind,
                route,
                arguments: arguments.clone(),
            });
        }
    }
    Ok(cases)
}

fn name_of(file: &TestFile, arguments: &[String], kind: &Kind, route: Route) -> String {
    let mut words = [std::slice::from_ref(&file.name), arguments].concat();
    match kind {
        Kind::Program { ranks: Ranks::Singleton, .. } => words.push("singleton".to_owned()),
        Kind::Program { ranks, .. } => words.push(format!("n={}", ranks.count())),
        Kind::Script => {}
    }
    words.push(format!("on={}", route.name()));
    if let Kind::Program { abi, .. } = kind {
        words.push(if *abi == Abi::Mpich { "abi=mpich" } else { "abi=standard" }.to_owned());
    }
    words.join(" ")
}

fn script_runs(TestFile { declared, .. }: &TestFile) -> Result<Vec<(Kind, Route)>> {
    let routes = if declared.routes.is_empty() { &[Route::Shm] } else { &declared.routes[..] };
    Ok(routes.iter().map(|&route| (Kind::Script, route)).collect())
}

/// The runs with moved buffers: one rank count, on each kind of transport that the test takes.
fn moved_runs(declared: &Declaration, routes: &[Route]) -> Vec<(Kind, Route)> {
    let launched = declared.ranks.iter().filter(|&&ranks| ranks != Ranks::Singleton);
    // From three ranks on, one keeps to the host.
    let Some(&ranks) = launched
        .filter(|ranks| ranks.count() <= MOST_RANKS_ON_A_GPU)
        .min_by_key(|ranks| (ranks.count() == 1, ranks.count() == 2, ranks.count()))
    else {
        return Vec::new();
    };
    let is_taken = |route: &Route| match route {
        Route::Gpu => routes.contains(&Route::Shm),
        Route::GpuMixed => ranks.count() > 2 && routes.contains(&Route::Mixed),
        Route::GpuInMemory => false,
        // More ranks than two would share the two hosts, as on `mixed`.
        Route::GpuConnected if ranks.count() > 2 => routes.contains(&Route::Mixed),
        _ => ranks.count() > 1 && routes.contains(&Route::Tcp),
    };
    let run = |route| (Kind::Program { abi: Abi::Standard, ranks }, route);
    Route::GPU.into_iter().filter(is_taken).map(run).collect()
}

fn program_runs(file: &TestFile) -> Result<Vec<(Kind, Route)>> {
    let declared = &file.declared;
    let default = [Route::Shm, Route::Tcp, Route::Mixed];
    let routes = if declared.routes.is_empty() { &default } else { &declared.routes[..] };
    // Emulation is slow, so the lab runs one rank count.
    let lab_ranks = declared.ranks.iter().find(|ranks| ranks.count() > 1);
    let mut runs = Vec::new();
    for &ranks in &declared.ranks {
        let adds_something = |route: &&Route| match route {
            Route::Shm => true,
            Route::TwoCopy | Route::Inbox | Route::OneRing | Route::Tcp | Route::OneSocket => {
                ranks.count() > 1 || !routes.contains(&Route::Shm)
            }
            // Two ranks on two pretend hosts are two ranks on TCP.
            Route::Mixed => ranks.count() > 2 || !routes.contains(&Route::Tcp),
            Route::InMemory | Route::OneQueuePair | Route::Connected => ranks.count() > 1,
            Route::Gpu
            | Route::GpuOfi
            | Route::GpuTcp
            | Route::GpuMixed
            | Route::GpuInMemory
            | Route::GpuConnected => true,
            Route::Lab(_) | Route::RxeConnected | Route::Ofi(Provider::Verbs) => {
                Some(&ranks) == lab_ranks
            }
            Route::Ofi(_) => ranks.count() > 1,
            Route::OfiMixed => ranks.count() > 2,
        };
        for &route in routes.iter().filter(adds_something) {
            runs.push((Kind::Program { abi: Abi::Standard, ranks }, route));
        }
        // An ABI knows nothing of transports, so one route is enough. Without mpirun, a program
        // built for MPICH would load MPICH.
        if !declared.standard_abi_only
            && ranks != Ranks::Singleton
            && let Some(&route) = routes.iter().find(|route| route.lab_driver().is_none())
            && !route.has_gpu()
            && route.provider().is_none()
        {
            runs.push((Kind::Program { abi: Abi::Mpich, ranks }, route));
        }
    }
    if runs.is_empty() {
        bail!("nothing to run: add a line such as `// @ranks 2 5`");
    }
    if file.is_in_a_moved_chapter() {
        runs.extend(moved_runs(declared, routes));
    }
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(source: &str) -> Result<Vec<Case>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("t.c");
        std::fs::write(&path, source)?;
        cases_of(&path, folder.path())
    }

    fn outcome(status: i32, stdout: &str, stderr: &str) -> Outcome {
        Outcome { status, stdout: stdout.into(), stderr: stderr.into(), ..Outcome::default() }
    }

    #[test]
    fn runs_that_would_repeat_another_are_left_out() {
        let cases = cases("// @ranks 1 2 3\n// @on shm tcp mixed rxe\n// @abi standard").unwrap();
        let names: Vec<_> =
            cases.iter().map(|case| case.name.replace(" abi=standard", "")).collect();
        assert_eq!(
            names.join(", "),
            "t n=1 on=shm, t n=2 on=shm, t n=2 on=tcp, t n=2 on=rxe, \
             t n=3 on=shm, t n=3 on=tcp, t n=3 on=mixed"
        );
    }

    #[test]
    fn buffers_are_moved_on_one_rank_count() {
        let moved = |source: &str| {
            let declared = Declaration::parse(source).unwrap();
            let file = TestFile { name: "mpi/p2p/t".into(), path: PathBuf::new(), declared };
            let runs = program_runs(&file).unwrap().into_iter().filter(|run| run.1.has_gpu());
            let names: Vec<_> = runs.map(|run| name_of(&file, &[], &run.0, run.1)).collect();
            names.join(", ").replace("mpi/p2p/t ", "").replace(" abi=standard", "")
        };
        assert_eq!(moved("// @ranks 1 5 2 3\n// @on shm"), "n=3 on=gpu");
        assert_eq!(moved("// @ranks 2 64"), "n=2 on=gpu, n=2 on=gpu-tcp, n=2 on=gpu-connected");
        assert_eq!(moved("// @ranks 64"), "");
    }

    #[test]
    fn a_program_without_rank_counts_is_an_error() {
        assert!(cases("int main(void) {}").is_err());
    }

    #[test]
    fn passing_takes_the_status_the_last_line_and_silence() {
        let case = &cases("// @ranks 2").unwrap()[0];
        assert!(case.judge(&outcome(0, "passed on 2 ranks\n", "")).is_ok());
        assert!(case.judge(&outcome(1, "passed on 2 ranks\n", "")).is_err());
        assert!(case.judge(&outcome(0, "passed on 1 ranks\n", "")).is_err());
        assert!(case.judge(&outcome(0, "passed on 2 ranks\n", "warning")).is_err());
    }

    #[test]
    fn every_survivor_must_finish() {
        let case = &cases("// @ranks 3\n// @deaths 1").unwrap()[0];
        let (line, death) = ("passed on 3 ranks\n", "rank 1 got SIGKILL\n");
        assert!(case.judge(&outcome(0, &line.repeat(2), death)).is_ok());
        assert!(case.judge(&outcome(0, line, death)).is_err());
        assert!(case.judge(&outcome(0, &line.repeat(2), &death.repeat(2))).is_err());
    }

    #[test]
    fn a_hang_is_not_the_failure_that_a_test_expects() {
        let case = &cases("// @ranks 2\n// @status failure\n// @prints bad tag").unwrap()[0];
        assert!(case.judge(&outcome(1, "", "error: bad tag")).is_ok());
        assert!(case.judge(&outcome(1, "", "something else")).is_err());
        assert!(case.judge(&outcome(124, "", "error: bad tag")).is_err());
    }
}
