//! One MPI under one language: building its program, and running rows in as few jobs as it allows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::bench::rows::Setting;
use crate::bench::{Contender, LIMIT_SECONDS, figures, outside};
use crate::install::Subject;
use crate::job::{self, Job};
use crate::mpi::{Mpi, Peer};
use crate::places;
use crate::suite::mpi4py;

/// Each module comes before those that use it.
const FORTRAN_SOURCES: [&str; 6] =
    ["harness", "messages", "collectives", "windows", "files", "objects"];

#[derive(Clone, Copy, PartialEq, Debug, ValueEnum)]
pub enum Language {
    C,
    Fortran,
    Rust,
    Python,
}

pub struct Entrant {
    pub language: Language,
    pub mpi: Mpi,
    command: Vec<PathBuf>,
    /// By setting and row. A row that has failed has an empty list, and one that the program
    /// passes over has none.
    samples: HashMap<(Setting, String), Vec<f64>>,
}

impl Entrant {
    pub fn in_c(contender: &Contender) -> Entrant {
        Entrant::of(Language::C, contender.mpi.clone(), vec![contender.program.clone()])
    }

    fn of(language: Language, mpi: Mpi, command: Vec<PathBuf>) -> Entrant {
        Entrant { language, mpi, command, samples: HashMap::new() }
    }

    pub fn new(language: Language, contender: &Contender, subject: &Subject) -> Result<Entrant> {
        let sources = places::root().join("bench");
        let harness = places::target("bench")?.join("libharness.so");
        let mpi = contender.mpi.clone();
        let mpi = mpi.with_variables([format!("BENCH_HARNESS={}", harness.display())]);
        let compile = Job::new("cc").args(["-O2", "-shared", "-fPIC", "-pthread", "-o"]);
        compile.arg(&harness).arg(sources.join("c/harness.c")).output()?;
        let (mpi, command) = match language {
            Language::C => return Ok(Entrant::in_c(contender)),
            Language::Fortran => {
                let program = contender.program.with_extension("f08");
                build_fortran(&mpi, &sources.join("fortran"), &harness, &program)?;
                (mpi, vec![program])
            }
            Language::Rust => (mpi, vec![build_rust(subject)?]),
            Language::Python => {
                (under_mpi4py(mpi)?, vec!["python3".into(), sources.join("python/main.py")])
            }
        };
        Ok(Entrant::of(language, mpi, command))
    }

    /// A row that fails or hangs ends its job, and the rows after it get another.
    pub fn measure(&mut self, setting: Setting, seconds: f64, rows: &[String]) -> Result<()> {
        let has_failed = |row: &String| self.samples_of(setting, row).is_some_and(<[_]>::is_empty);
        let mut rows: Vec<_> = rows.iter().filter(|row| !has_failed(row)).cloned().collect();
        let who = format!("{} ({:?})", self.mpi.name, self.language);
        while !rows.is_empty() {
            let outcome = self.job(setting, seconds, &rows).run()?;
            let why = outcome.stderr.lines().find(|line| line.contains(char::is_alphabetic));
            let why = why.unwrap_or("It ran past its time limit, or gave no reason.");
            let begun = begun_in(&outcome.stdout, &rows);
            for &(index, figure) in &begun {
                self.samples.entry((setting, rows[index].clone())).or_default().extend(figure);
                if figure.is_none() {
                    eprintln!("{who} has no result for {}: {why}", rows[index]);
                }
            }
            match begun.last() {
                _ if outcome.status == 0 => break,
                Some(&(last, _)) => drop(rows.drain(..=last)),
                None => {
                    eprintln!("{who} began none of {} rows: {why}", rows.len());
                    for row in rows.drain(..) {
                        self.samples.entry((setting, row)).or_default();
                    }
                }
            }
        }
        Ok(())
    }

    pub fn samples_of(&self, setting: Setting, row: &str) -> Option<&[f64]> {
        self.samples.get(&(setting, row.to_owned())).map(Vec::as_slice)
    }

    fn job(&self, setting: Setting, seconds: f64, rows: &[String]) -> Job {
        // Ranks that spin on a shared core take a time slice for each message.
        let row_limit = (1.5 * f64::from(setting.ranks) * (1.0 + 10.0 * seconds)).ceil() as u64;
        let mut job = self.mpi.launch(setting.ranks).env("BENCH_ROW_LIMIT", row_limit.to_string());
        if setting.tcp {
            // Open MPI's windows would still share memory.
            job = job.assign(self.mpi.tcp_only).assign(["OMPI_MCA_osc=rdma"]);
        }
        let job = job.args(&self.command).arg(seconds.to_string()).args(rows);
        job.limit(3 * LIMIT_SECONDS + row_limit * rows.len() as u64)
    }
}

/// The indices of the rows that a job began, and their results.
fn begun_in(output: &str, rows: &[String]) -> Vec<(usize, Option<f64>)> {
    let names = output.lines().filter_map(|line| line.strip_prefix("begin "));
    let indices = names.filter_map(|name| rows.iter().position(|row| row == name));
    indices.map(|index| (index, figures::result_of(&rows[index], output))).collect()
}

fn build_fortran(mpi: &Mpi, folder: &Path, harness: &Path, program: &Path) -> Result<()> {
    let mpi = mpi.for_fortran();
    let probe = mpi.compile(&folder.join("harness.f90"), &["-fsyntax-only"], program).ok();
    probe.context("needs gfortran, and an mpi_f08 module that it can read")?;
    let modules = FORTRAN_SOURCES.map(|name| format!("{}/{name}.f90", folder.display()));
    let main = format!("{}/main.f90", folder.display());
    let sources = modules.iter().chain([&main]).map(String::as_str);
    mpi.compile(harness, &sources.chain(["-O2"]).collect::<Vec<_>>(), program)
}

/// The crate holds the library itself, so this is always the source tree's.
fn build_rust(subject: &Subject) -> Result<PathBuf> {
    let build = ["build", "-p", "weft", "--example", "bench", "--profile", subject.profile_name()];
    let mut cargo = job::cargo();
    cargo.args(build).arg("--message-format=json-render-diagnostics");
    let output = cargo.stderr(std::process::Stdio::inherit()).output()?;
    ensure!(output.status.success(), "bench/rust did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let programs = messages
        .flatten()
        .filter_map(|message: serde_json::Value| message["executable"].as_str().map(PathBuf::from));
    programs.last().context("cargo made no program")
}

/// Fails unless mpi4py's wheel loads this MPI, and not another that the system has.
fn under_mpi4py(mut mpi: Mpi) -> Result<Mpi> {
    let peer = Peer::value_variants().iter().find(|peer| peer.name() == mpi.name);
    if let Some(&peer) = peer.filter(|&&peer| peer != Peer::OpenMpi) {
        mpi = mpi.with_variables([format!("LD_LIBRARY_PATH={}", outside::libraries_of(peer)?)]);
    }
    let mpi =
        mpi.with_variables(mpi4py::variables()?).with_variables(["PYTHONDONTWRITEBYTECODE=1"]);
    let query = mpi.launch(1).args(["python3", "-c", mpi4py::PRINT_LIBRARY]);
    let library = query.limit(6 * LIMIT_SECONDS).output()?;
    let vendor = peer.and_then(|peer| peer.name().split(' ').next()).unwrap_or("Weft");
    ensure!(library.contains(vendor), "mpi4py loaded another MPI: {library}");
    Ok(mpi)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_began_and_has_no_result_is_the_one_that_failed() {
        let rows = ["a:8", "passed_over:8", "b:8", "c:8"].map(String::from);
        let output = "begin a:8\nresult a:8 0.5\nbegin b:8\n";
        assert_eq!(begun_in(output, &rows), [(0, Some(0.5)), (2, None)]);
    }
}
