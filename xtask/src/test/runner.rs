//! Compiles and runs cases, on this host and in the lab.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::case::{Abi, Case, Kind};
use super::declaration::Ranks;
use crate::job::{Job, Outcome};
use crate::lab::{self, Driver, LabOutcome};
use crate::mpi::Mpi;
use crate::places;
use crate::provision::{conda, debian};
use crate::tally::{Tally, Verdict};

const C_FLAGS: &[&str] = &["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Werror"];
/// gcc takes MPICH's `MPI_STATUSES_IGNORE`, the address 1, for an array that is too short.
const MPICH_HEADER_FLAGS: &[&str] = &["-Wno-stringop-overflow"];
/// How many times its declared limit a case may take under emulation.
const LAB_SLOWDOWN: u64 = 3;
/// A script exits with this when the machine lacks something, and says what on standard error.
const SKIP_STATUS: i32 = 77;

pub struct Runner {
    /// The words before the program of each rank.
    pub wrapper: &'static [&'static str],
    /// No case is started after this.
    pub deadline: Option<Instant>,
    mpi: Mpi,
    /// Weft's install tree, unless the cases run under another MPI.
    prefix: Option<PathBuf>,
    programs_folder: PathBuf,
    compiled: HashMap<(String, Abi), Result<PathBuf, String>>,
}

impl Runner {
    pub fn new(mpi: Mpi, prefix: Option<PathBuf>, programs_folder: PathBuf) -> Runner {
        Runner {
            wrapper: &[],
            deadline: None,
            mpi,
            prefix,
            programs_folder,
            compiled: HashMap::new(),
        }
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    pub fn run_here(&mut self, case: &Case, tally: &mut Tally) -> Result<()> {
        if self.is_late() {
            return Ok(());
        }
        match self.job(case) {
            Ok(job) => {
                let outcome = job.run()?;
                tally.record(&case.name, verdict(case, &job, &outcome), outcome.elapsed);
            }
            Err(verdict) => tally.record(&case.name, verdict, Duration::ZERO),
        }
        Ok(())
    }

    pub fn run_in_lab(&mut self, driver: Driver, cases: &[&Case], tally: &mut Tally) {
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
    pub fn job(&mut self, case: &Case) -> Result<Job, Verdict> {
        let declared = &case.file.declared;
        let mut variables = declared.env.clone();
        variables.extend(provide(case).map_err(|error| skip(&error))?);
        for source in &declared.builds {
            variables.push(self.helper(source)?);
        }
        let mut limit = declared.limit_seconds;
        if let Some(driver) = case.route.lab_driver() {
            variables.push(format!("TEST_LAB={}", driver.name()));
            limit *= LAB_SLOWDOWN;
        }
        let job = match case.kind {
            Kind::Program { abi, ranks } => {
                let program = self.program(case, abi)?;
                self.launch(case, ranks, &variables, program)
            }
            Kind::Script => self.script(case).map_err(|error| skip(&error))?,
        };
        Ok(job.assign(case.route.settings()).assign(variables).args(&case.arguments).limit(limit))
    }

    fn launch(&self, case: &Case, ranks: Ranks, variables: &[String], program: PathBuf) -> Job {
        let Ranks::Launched(count) = ranks else {
            return Job::new("env").args(self.wrapper).arg(program);
        };
        let mut job = self.mpi.launch_on(case.route, count);
        if case.route.has_two_hosts() {
            let names = variables.iter().filter_map(|text| Some(text.split_once('=')?.0));
            job = job.args(names.flat_map(|name| ["-x", name]));
        }
        job.args(self.wrapper).arg(program)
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

    /// Compiles what a `@build` line names, and returns the variable that holds its path.
    fn helper(&mut self, source: &str) -> Result<String, Verdict> {
        let path = places::root().join(source);
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_uppercase();
        let output = self.programs_folder.join(source.replace(['/', '.'], "-"));
        let built = self.compiled.entry((source.to_owned(), Abi::Standard)).or_insert_with(|| {
            let compiled = compile_helper(&self.mpi, &path, &output);
            compiled.map(|()| output).map_err(|error| format!("{error:#}"))
        });
        Ok(format!("TEST_{name}={}", built.clone().map_err(Verdict::Failed)?.display()))
    }

    fn program(&mut self, case: &Case, abi: Abi) -> Result<PathBuf, Verdict> {
        let key = (case.file.name.clone(), abi);
        if !self.compiled.contains_key(&key) {
            let mut flags = C_FLAGS.to_vec();
            if abi == Abi::Mpich || self.prefix.is_none() {
                flags.extend(MPICH_HEADER_FLAGS);
            }
            let (mpi, suffix) = match abi {
                Abi::Standard => (self.mpi.clone(), ""),
                Abi::Mpich => (self.mpi.with_mpich_compiler().map_err(|e| skip(&e))?, "-mpich"),
            };
            let program = self.programs_folder.join(case.file.name.replace('/', "-") + suffix);
            let compiled = mpi.compile(&case.file.path, &flags, &program);
            self.compiled.insert(key.clone(), Err("did not compile".to_owned()));
            compiled.map_err(|error| Verdict::Failed(format!("{error:#}")))?;
            self.compiled.insert(key.clone(), Ok(program));
        }
        self.compiled[&key].clone().map_err(Verdict::Failed)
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

/// A folder's C files are compiled together, with the flags in its `compile_flags.txt`.
fn compile_helper(mpi: &Mpi, source: &Path, output: &Path) -> Result<()> {
    if !source.is_dir() {
        return mpi.compile(source, C_FLAGS, output);
    }
    let mut files = places::entries(source)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    let last = files.pop().context("the folder has no C file")?;
    let own_flags = places::read(&source.join("compile_flags.txt"))?;
    let others = files.iter().filter_map(|file| file.to_str());
    let flags: Vec<_> = C_FLAGS.iter().copied().chain(own_flags.lines()).chain(others).collect();
    mpi.compile(&last, &flags, output)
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
