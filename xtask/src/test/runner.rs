//! Compiles and runs cases, on this host and in the lab.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use anyhow::{Context, Result, anyhow};

use super::case::{Abi, Case, Kind};
use super::declaration::Ranks;
use crate::job::{Job, Outcome};
use crate::lab::{self, Driver, LabOutcome};
use crate::mpi::{self, C_FLAGS, Mpi};
use crate::provision::{conda, debian};
use crate::tally::{Tally, Verdict};
use crate::{cuda, places};

const MOVING_LAYER: &str = "tests/profiles/device_buffers";
/// gcc takes MPICH's `MPI_STATUSES_IGNORE`, the address 1, for an array that is too short.
const MPICH_HEADER_FLAGS: &[&str] = &["-Wno-stringop-overflow"];
/// How many times its declared limit a case may take under emulation.
const EMULATION_SLOWDOWN: u64 = 3;
/// A script exits with this when the machine lacks something, and says what on standard error.
const SKIP_STATUS: i32 = 77;

/// The outcome of compiling one file.
type Attempt = OnceLock<Result<(), String>>;

pub struct Runner {
    /// The words before the program of each rank.
    pub wrapper: Vec<String>,
    /// No case is started after this.
    pub deadline: Option<Instant>,
    /// Cases on this host are ended at this time.
    pub end: Option<Instant>,
    /// The seconds that a case may take, in place of its own limit.
    pub limit: Option<u64>,
    pub cuda: cuda::Driver,
    /// The command that each case runs under, if it is for another processor.
    emulator: Option<Job>,
    mpi: Mpi,
    /// Weft's install tree, unless the cases run under another MPI.
    prefix: Option<PathBuf>,
    programs_folder: PathBuf,
    compiled: Mutex<HashMap<String, Arc<Attempt>>>,
}

impl Runner {
    pub fn new(mpi: Mpi, prefix: Option<PathBuf>, programs_folder: PathBuf) -> Runner {
        Runner {
            wrapper: Vec::new(),
            end: None,
            limit: None,
            cuda: cuda::Driver::StandIn,
            deadline: None,
            emulator: None,
            mpi,
            prefix,
            programs_folder,
            compiled: Mutex::default(),
        }
    }

    pub fn under(self, emulator: Job) -> Runner {
        Runner { mpi: self.mpi.compiling_under(emulator.clone()), emulator: Some(emulator), ..self }
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Runs `at_once` cases at a time.
    pub fn run_here(&self, cases: &[&Case], at_once: usize, tally: &mut Tally) {
        let (next, (sender, verdicts)) = (AtomicUsize::new(0), mpsc::channel());
        thread::scope(|scope| {
            for sender in iter::repeat_n(sender, at_once) {
                let next = &next;
                scope.spawn(move || {
                    while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed))
                        && !self.is_late()
                    {
                        _ = sender.send((&case.name, self.run_one(case)));
                    }
                });
            }
            for (name, (verdict, elapsed)) in verdicts {
                tally.record(name, verdict, elapsed);
            }
        });
    }

    fn run_one(&self, case: &Case) -> (Verdict, Duration) {
        let mut job = match self.job(case) {
            Ok(job) => job,
            Err(verdict) => return (verdict, Duration::ZERO),
        };
        if let Some(end) = self.end {
            let left = end.saturating_duration_since(Instant::now()).as_secs();
            let limit = job.limit_seconds().min(left.max(1));
            job = job.limit(limit);
        }
        match job.run() {
            Ok(outcome) => (verdict(case, &job, &outcome), outcome.elapsed),
            Err(error) => (Err(error).into(), Duration::ZERO),
        }
    }

    pub fn run_in_lab(&self, driver: Driver, cases: &[&Case], tally: &mut Tally) {
        if cases.is_empty() || self.is_late() {
            return;
        }
        let prepared = lab::prepare();
        let (mut runnable, mut jobs) = (Vec::new(), Vec::new());
        for &case in cases {
            match prepared.as_ref().map_err(skip).and_then(|()| self.job(case)) {
                Ok(job) => {
                    runnable.push(case);
                    jobs.push(job);
                }
                Err(verdict) => tally.record(&case.name, verdict, Duration::ZERO),
            }
        }
        if jobs.is_empty() {
            return;
        }
        println!("Booting the lab with {} for {} cases", driver.name(), jobs.len());
        let booted = lab::run_until(
            driver,
            &jobs,
            self.deadline,
            |index, LabOutcome { outcome, packets }| {
                let verdict = match verdict(runnable[index], &jobs[index], &outcome) {
                    Verdict::Passed if packets == Some(0) => {
                        Verdict::Failed("the RDMA device sent no packets".to_owned())
                    }
                    verdict => verdict,
                };
                tally.record(&runnable[index].name, verdict, outcome.elapsed);
            },
        );
        if booted.is_err() {
            tally.record(&format!("lab on={}", driver.name()), booted.into(), Duration::ZERO);
        }
    }

    /// The command of a case, or why there is none.
    pub fn job(&self, case: &Case) -> Result<Job, Verdict> {
        let declared = &case.file.declared;
        let mut variables = case.route.variables().map_err(|error| skip(&error))?;
        if case.route.provider().is_some() && case.needs_tcp() {
            let settings = case.route.settings().iter();
            let transports = settings.filter(|setting| setting.starts_with("WEFT_TRANSPORTS="));
            variables.extend(transports.map(|setting| format!("{setting},tcp")));
        }
        variables.extend(declared.env.iter().cloned());
        variables.extend(provide(case).map_err(|error| skip(&error))?);
        for source in &declared.builds {
            let name = Path::new(source).file_stem().unwrap_or_default().to_ascii_uppercase();
            variables.push(format!("TEST_{}={}", name.display(), self.helper(source)?.display()));
        }
        if case.route.has_gpu() {
            // First, so that the test's own take precedence.
            variables
                .splice(..0, self.cuda.variables().map_err(|error| Verdict::from(Err(error)))?);
        }
        let mut limit = declared.limit_seconds;
        if let Some(driver) = case.route.lab_driver() {
            variables.push(format!("TEST_LAB={}", driver.name()));
            limit *= EMULATION_SLOWDOWN;
        }
        let mut job = match case.kind {
            Kind::Program { abi, ranks } => {
                let program = self.program(case, abi)?;
                self.launch(case, ranks, &variables, program)
            }
            Kind::Script => self.script(case).map_err(|error| skip(&error))?,
        };
        if let Some(emulator) = &self.emulator {
            job = job.through(emulator.clone());
            limit *= EMULATION_SLOWDOWN;
        }
        let limit = self.limit.unwrap_or(limit);
        Ok(job.assign(case.route.settings()).assign(variables).args(&case.arguments).limit(limit))
    }

    fn launch(&self, case: &Case, ranks: Ranks, variables: &[String], program: PathBuf) -> Job {
        let Ranks::Launched(count) = ranks else {
            return Job::new("env").args(&self.wrapper).arg(program);
        };
        let job = self.mpi.launch_on(case.route, count).args(case.route.exports(variables));
        job.args(&self.wrapper).arg(program)
    }

    fn script(&self, case: &Case) -> Result<Job> {
        let prefix = self.prefix.as_ref().context("scripts test Weft only")?;
        // In the lab, `ssh` is in /run/bin.
        let inherited = match case.route.lab_driver() {
            Some(_) => "/run/bin:/usr/sbin:/usr/bin".to_owned(),
            None => env::var("PATH").context("PATH is not set")?,
        };
        let job = Job::new("bash").args(["-euo", "pipefail"]).arg(&case.file.path);
        Ok(job
            .env("PATH", format!("{}:{inherited}", prefix.join("bin").display()))
            .env("BASH_ENV", places::root().join("tests/system/prelude.bash"))
            .env("TEST_PREFIX", prefix)
            .env("TEST_ROOT", places::root()))
    }

    /// Has `compile` write the file of this name, unless it has tried before.
    fn built(
        &self,
        name: &str,
        compile: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf, Verdict> {
        let output = self.programs_folder.join(name.replace(['/', '.'], "-"));
        let attempt = self.compiled.lock().unwrap().entry(name.to_owned()).or_default().clone();
        let outcome =
            attempt.get_or_init(|| compile(&output).map_err(|error| format!("{error:#}")));
        outcome.clone().map(|()| output).map_err(Verdict::Failed)
    }

    /// Compiles a C file or a folder, given from the top of the repository.
    fn helper(&self, source: &str) -> Result<PathBuf, Verdict> {
        let path = places::root().join(source);
        self.built(source, |output| {
            if !path.is_dir() {
                return self.mpi.compile(&path, C_FLAGS, output);
            }
            let (flags, last) = mpi::folder_arguments(&path)?;
            self.mpi.compile(&last, &flags.iter().map(String::as_str).collect::<Vec<_>>(), output)
        })
    }

    fn program(&self, case: &Case, abi: Abi) -> Result<PathBuf, Verdict> {
        let mut flags = C_FLAGS.to_vec();
        if abi == Abi::Mpich || self.prefix.is_none() {
            flags.extend(MPICH_HEADER_FLAGS);
        }
        let layer = case.moves_buffers().then(|| self.helper(MOVING_LAYER)).transpose()?;
        if let Some(layer) = layer.as_ref().and_then(|layer| layer.to_str()) {
            flags.extend(["-Wl,--push-state,--no-as-needed", layer, "-Wl,--pop-state"]);
        }
        let (mpi, suffix) = match abi {
            Abi::Standard => (self.mpi.clone(), if layer.is_some() { "-gpu" } else { "" }),
            Abi::Mpich => (self.mpi.with_mpich_compiler().map_err(|e| skip(&e))?, "-mpich"),
        };
        let name = case.file.name.clone() + suffix;
        self.built(&name, |program| mpi.compile(&case.file.path, &flags, program))
    }
}

/// Installs the packages that a case declares, and returns the variables that lead to them.
fn provide(case: &Case) -> Result<Vec<String>> {
    let (declared, mut variables) = (&case.file.declared, Vec::new());
    debian::install(&declared.debian)?;
    if !declared.unpacked.is_empty() {
        let folders: Result<Vec<_>> =
            declared.unpacked.iter().map(|name| debian::unpack(name)).collect();
        variables.push(format!("TEST_UNPACKED={}", env::join_paths(folders?)?.display()));
    }
    for wheels in &declared.wheels {
        variables.push(format!("{}={}", wheels.variable(), wheels.install()?.display()));
    }
    if let Some(vendor) = case.arguments.iter().find(|word| conda::VENDORS.contains(&word.as_str()))
    {
        for environment in &declared.environments {
            variables.push(format!(
                "{}={}",
                environment.variable(),
                environment.install(vendor)?.display()
            ));
        }
    }
    Ok(variables)
}

fn skip(reason: &anyhow::Error) -> Verdict {
    Verdict::Skipped(format!("{reason:#}"))
}

fn verdict(case: &Case, job: &Job, outcome: &Outcome) -> Verdict {
    let runs_script = matches!(case.kind, Kind::Script) || case.route.is_in_memory();
    if runs_script && outcome.status == SKIP_STATUS {
        return Verdict::Skipped(outcome.stderr.trim().to_owned());
    }
    case.judge(outcome).map_err(|error| anyhow!("{job}\n{error}; got {outcome}")).into()
}
