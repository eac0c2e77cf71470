//! `cargo xtask bench --gpu`: device buffers under Weft, and under Open MPI in each of its
//! configurations for CUDA. Each row is compared with the configuration that is best at it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::figures::{self, Summary};
use super::sizes::size_name;
use crate::job::Job;
use crate::mpi::{Mpi, Peer};
use crate::provision::conda::Environment;

/// Built in, because a prebuilt tree has no repository.
const SOURCE: &str = include_str!("../../../bench/gpu.c");
const SECONDS_PER_ROW: &str = "0.04";
/// For a launch. The program has a shorter limit of its own for each row.
const LIMIT_SECONDS: u64 = 40;
const ROUNDS: u32 = 3;
const KERNELS: [&str; 4] = ["latency", "bandwidth", "allreduce", "strided"];
/// 8 B to 64 MiB.
const EXPONENTS: [u32; 9] = [3, 6, 9, 12, 15, 18, 21, 24, 26];
/// A configuration that takes this many times as long as another is not run again on that row.
const HOPELESS: f64 = 2.0;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The prefix of an Open MPI 5 that was built with CUDA [default: conda-forge's]
    #[arg(long, value_name = "DIR", requires = "gpu")]
    openmpi: Option<PathBuf>,
    /// Open MPI's configurations to compare with; with no value, none [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1, requires = "gpu")]
    configurations: Option<Vec<Configuration>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Configuration {
    /// UCX with cuda_copy and cuda_ipc
    Ucx,
    /// The same, with every message read through IPC
    UcxGet,
    /// ob1 with smcuda
    Smcuda,
    /// UCC's collectives over UCX
    Ucc,
}

impl Configuration {
    fn name(self) -> &'static str {
        match self {
            Self::Ucx => "UCX",
            Self::UcxGet => "UCX get",
            Self::Smcuda => "smcuda",
            Self::Ucc => "UCC",
        }
    }

    fn apply(self, launch: Job) -> Job {
        // Unless told otherwise, Open MPI uses UCX only on a host with one of a few adapters.
        const UCX: [&str; 4] = [
            "OMPI_MCA_pml=ucx",
            "OMPI_MCA_opal_common_ucx_tls=any",
            "OMPI_MCA_opal_common_ucx_devices=any",
            "UCX_TLS=self,sm,tcp,cuda_copy,cuda_ipc",
        ];
        // conda-forge's build turns it off.
        let launch = launch.assign(["OMPI_MCA_opal_cuda_support=1"]);
        match self {
            Self::Ucx => launch.assign(UCX),
            Self::UcxGet => (launch.assign(UCX))
                .assign(["UCX_RNDV_THRESH=1", "UCX_CUDA_IPC_ENABLE_GET_ZCOPY=on"]),
            Self::Smcuda => launch.assign(["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,smcuda"]),
            Self::Ucc => (launch.assign(UCX))
                .assign(["OMPI_MCA_coll_ucc_enable=1", "OMPI_MCA_coll_ucc_priority=100"]),
        }
    }

    /// Whether it can differ from the plain UCX configuration on a kernel.
    fn matters_to(self, kernel: &str) -> bool {
        match self {
            Self::Ucx | Self::Smcuda => true,
            Self::UcxGet => matches!(kernel, "latency" | "bandwidth"),
            Self::Ucc => kernel == "allreduce",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct Row {
    kernel: &'static str,
    exponent: u32,
}

impl Row {
    fn argument(&self) -> String {
        format!("{}:{}", self.kernel, 1 << self.exponent)
    }

    fn size(&self) -> String {
        size_name(self.exponent).replace(' ', "")
    }

    fn name(&self) -> String {
        format!("{}-{}", self.kernel, self.size())
    }
}

#[derive(Clone, Copy)]
struct Figure {
    microseconds: f64,
    /// The time of a smaller size, which was so slow that this one was not run.
    is_bound: bool,
}

struct Contender {
    name: &'static str,
    /// The command, but for the rows.
    launch: Job,
    /// The rows that it runs in the next round.
    rows: Vec<Row>,
    samples: HashMap<Row, Vec<f64>>,
    bounds: HashMap<Row, f64>,
    failed: HashSet<Row>,
}

impl Contender {
    fn new(name: &'static str, launch: Job, rows: Vec<Row>) -> Self {
        let (samples, bounds, failed) = Default::default();
        Self { name, launch, rows, samples, bounds, failed }
    }

    /// Runs its rows in one launch, and again from the next kernel if one of them ends the job.
    fn measure(&mut self) -> Result<()> {
        let mut rows = self.rows.clone();
        while !rows.is_empty() {
            let job = self.launch.clone().args(rows.iter().map(Row::argument));
            let outcome = job.limit(LIMIT_SECONDS).run()?;
            rows.retain(|&row| !self.record(row, &outcome.stdout));
            let Some(&culprit) = rows.first() else { break };
            eprintln!("{} gave no result for {}: {outcome}", self.name, culprit.name());
            self.failed.extend(rows.extract_if(.., |row| row.kernel == culprit.kernel));
        }
        self.rows.retain(|row| !self.failed.contains(row) && !self.bounds.contains_key(row));
        Ok(())
    }

    /// Tells whether the output has the row.
    fn record(&mut self, row: Row, output: &str) -> bool {
        let bound = format!("bound {} ", row.argument());
        if let Some(time) = figures::result_of(&row.argument(), output) {
            self.samples.entry(row).or_default().push(time);
        } else if let Some(time) = output.lines().find_map(|l| l.strip_prefix(&bound)?.parse().ok())
        {
            self.bounds.insert(row, time);
        } else {
            return false;
        }
        true
    }

    fn figure(&self, row: &Row, summary: Summary) -> Option<Figure> {
        let measured = self.samples.get(row).and_then(|samples| summary.of(samples));
        let microseconds = measured.or(self.bounds.get(row).copied())?;
        Some(Figure { microseconds, is_bound: measured.is_none() })
    }

    fn cell(&self, row: &Row, summary: Summary) -> String {
        match self.figure(row, summary) {
            _ if self.failed.contains(row) && self.samples.contains_key(row) => {
                format!("{}, then failed", figures::cell(summary.of(&self.samples[row])))
            }
            None if !self.failed.contains(row) => "-".to_owned(),
            Some(Figure { microseconds, is_bound: true }) => format!(">{microseconds:.0}"),
            figure => figures::cell(figure.map(|figure| figure.microseconds)),
        }
    }
}

pub fn run(weft: &Mpi, all: &super::Options) -> Result<()> {
    let (rows, rounds) = (select(&all.only)?, all.rounds.unwrap_or(ROUNDS));
    let folder = tempfile::tempdir()?;
    let weft = Contender::new(weft.name, build(weft, folder.path())?, rows.clone());
    let mut contenders = vec![weft];
    contenders.extend(open_mpi(&all.on_gpu, &rows, folder.path())?);
    for round in 0..rounds as usize {
        // A different one goes first in each round.
        for turn in round..round + contenders.len() {
            let index = turn % contenders.len();
            let (contender, start) = (&mut contenders[index], Instant::now());
            contender.measure()?;
            let seconds = start.elapsed().as_secs_f64();
            eprintln!("Round {} of {rounds}: {} took {seconds:.1} s", round + 1, contender.name);
        }
        drop_hopeless(&mut contenders[1..], &rows, all.summary);
    }
    println!("{}, in microseconds. Lower is better.\n", all.summary.title(rounds));
    report(&rows, &contenders[0], &contenders[1..], all.summary);
    ensure!(contenders[0].failed.is_empty(), "Weft did not finish every row");
    Ok(())
}

fn build(mpi: &Mpi, folder: &Path) -> Result<Job> {
    let (source, program) = (folder.join("gpu.c"), folder.join(mpi.name.replace(' ', "-")));
    fs::write(&source, SOURCE)?;
    mpi.compile(&source, &["-O2", "-Wl,--no-as-needed", "-ldl"], &program)?;
    Ok(mpi.launch(2).arg(program).arg(SECONDS_PER_ROW))
}

fn open_mpi(options: &Options, rows: &[Row], folder: &Path) -> Result<Vec<Contender>> {
    let configurations =
        options.configurations.as_deref().unwrap_or(Configuration::value_variants());
    if configurations.is_empty() {
        return Ok(Vec::new());
    }
    let prefix = match &options.openmpi {
        Some(prefix) => (prefix.canonicalize().ok())
            .filter(|prefix| prefix.join("bin/mpiexec").exists())
            .with_context(|| format!("{} has no bin/mpiexec", prefix.display()))?,
        None => Environment::named("cuda")?.install("openmpi")?,
    };
    // With these, a prefix works wherever it has been moved.
    let launch = ["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"]
        .into_iter()
        .fold(build(&Peer::OpenMpi.at(&prefix), folder)?, |job, name| job.env(name, &prefix));
    let contender = |configuration: &Configuration| {
        let rows = rows.iter().filter(|row| configuration.matters_to(row.kernel));
        let launch = configuration.apply(launch.clone());
        Contender::new(configuration.name(), launch, rows.copied().collect())
    };
    Ok(configurations.iter().map(contender).collect())
}

/// The rows that a word names: by its kernel, by its size, or by both.
fn select(only: &[String]) -> Result<Vec<Row>> {
    let all = KERNELS.map(|kernel| EXPONENTS.map(|exponent| Row { kernel, exponent }));
    let names =
        |row: &Row, word: &String| [row.kernel, &row.size(), &row.name()].contains(&&**word);
    let mut rows = all.as_flattened().to_vec();
    for word in only {
        ensure!(
            rows.iter().any(|row| names(row, word)),
            "no row is called `{word}`; name a kernel ({}), a size ({}), or both, as in {}",
            KERNELS.join(", "),
            all[0].map(|row| row.size()).join(", "),
            rows[0].name()
        );
    }
    rows.retain(|row| only.is_empty() || only.iter().any(|word| names(row, word)));
    Ok(rows)
}

fn best(peers: &[Contender], row: &Row, summary: Summary) -> Option<Figure> {
    let figures = peers.iter().filter_map(|peer| peer.figure(row, summary));
    figures.min_by(|a, b| a.microseconds.total_cmp(&b.microseconds))
}

fn drop_hopeless(peers: &mut [Contender], rows: &[Row], summary: Summary) {
    for row in rows {
        let Some(best) = best(peers, row, summary).filter(|best| !best.is_bound) else { continue };
        for peer in &mut *peers {
            let figure = peer.figure(row, summary);
            if figure.is_some_and(|figure| figure.microseconds > HOPELESS * best.microseconds) {
                peer.rows.retain(|kept| kept != row);
            }
        }
    }
}

/// Weft's time over the best peer's. A bound counts only for the peer, whom it favours.
fn ratio(weft: &Contender, peers: &[Contender], row: &Row, summary: Summary) -> Option<f64> {
    let ours = weft.figure(row, summary).filter(|ours| !ours.is_bound)?;
    Some(ours.microseconds / best(peers, row, summary)?.microseconds)
}

fn report(rows: &[Row], weft: &Contender, peers: &[Contender], summary: Summary) {
    let ratio = |row: &Row| ratio(weft, peers, row, summary);
    let contenders = || [weft].into_iter().chain(peers);
    let names = contenders().map(|contender| contender.name);
    let heading = ["Row"].into_iter().chain(names).chain(["Weft / best"]);
    let mut table = vec![heading.map(String::from).collect()];
    for row in rows {
        let mut line = vec![row.name()];
        line.extend(contenders().map(|contender| contender.cell(row, summary)));
        line.push(ratio(row).map_or("-".to_owned(), |ratio| figures::cell(Some(ratio))));
        table.push(line);
    }
    figures::print_table(&table);
    if peers.is_empty() {
        return;
    }

    println!("\nWeft / best, geometric mean:");
    for kernel in KERNELS.map(Some).into_iter().chain([None]) {
        let rows = rows.iter().filter(|row| kernel.is_none_or(|kernel| row.kernel == kernel));
        let ratios: Vec<_> = rows.filter_map(ratio).collect();
        if let Some(mean) = figures::geometric_mean(&ratios) {
            println!("  {:<9} {mean:.3} over {} rows", kernel.unwrap_or("all"), ratios.len());
        }
    }
    let compared = rows.iter().filter(|row| best(peers, row, summary).is_some());
    let behind: Vec<_> =
        compared.filter(|row| ratio(row).is_none_or(|ratio| ratio > 1.0)).map(Row::name).collect();
    println!("Behind on: {}", if behind.is_empty() { "no row".into() } else { behind.join(", ") });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(words: &str) -> Vec<Row> {
        select(&words.split(',').map(String::from).collect::<Vec<_>>()).unwrap()
    }

    /// One that runs a script, which gets the rows as its arguments.
    fn scripted(script: &str, rows: &[Row]) -> Contender {
        let launch = Job::new("sh").args(["-c", script, "sh"]);
        let mut contender = Contender::new("script", launch, rows.to_vec());
        contender.measure().unwrap();
        contender
    }

    #[test]
    fn rows_are_chosen_by_kernel_size_or_both() {
        assert_eq!(rows("strided").len(), EXPONENTS.len());
        assert_eq!(rows("64MiB").len(), KERNELS.len());
        assert_eq!(rows("latency-4KiB")[0].argument(), "latency:4096");
        assert!(select(&["latency-5B".to_owned()]).is_err());
    }

    #[test]
    fn a_crash_costs_only_the_rest_of_its_kernel() {
        let rows = rows("latency-8B,latency-64B,latency-512B,strided-8B");
        let script = "for row; do [ $row = latency:64 ] && exit 1; echo result $row 2; done";
        let contender = scripted(script, &rows);
        assert_eq!(contender.failed, HashSet::from([rows[1], rows[2]]));
        assert_eq!(contender.rows, [rows[0], rows[3]]);
    }

    #[test]
    fn a_bound_counts_for_the_peer_but_not_for_weft() {
        let rows = rows("strided-8B");
        let [fast, slow, bounded] = ["result $1 2", "result $1 16", "bound $1 8"]
            .map(|line| move |rows| scripted(&format!("echo {line}"), rows));
        let ratio = |weft, peers: &[_]| ratio(&weft, peers, &rows[0], Summary::Median);
        assert_eq!(ratio(fast(&rows), &[slow(&rows), bounded(&rows)]), Some(0.25));
        assert_eq!(ratio(bounded(&rows), &[slow(&rows)]), None);
    }
}
