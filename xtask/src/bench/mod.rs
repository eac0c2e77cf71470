//! `cargo xtask bench`: one benchmark source under Weft and four other MPIs.
//!
//! A machine's speed drifts, so the MPIs take turns within each round, and only the ratios within
//! one run mean anything.

mod figures;
mod gpu;
mod ofi;
mod outside;
mod rdma;
mod rows;
mod sizes;
mod wide;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::install::{Subject, Tree};
use crate::lab::Driver;
use crate::mpi::{self, Mpi, Peer};
use crate::places;
use figures::{Summary, cell, ratio};
use rows::{OFI_ROWS, ROWS, Row};

const SECONDS_PER_KERNEL: &str = "0.1";
/// A launch's time limit is this for starting, and this again for each of its rows.
const LIMIT_SECONDS: u64 = 10;
const ROUNDS: u32 = 5;
const BASELINE: &str = "Baseline";

#[derive(clap::Args)]
pub struct Options {
    /// The rows to measure, by name or by the part before a dash, such as `rate,pingpong`
    #[arg(long, value_name = "ROWS", value_delimiter = ',', conflicts_with = "rdma")]
    only: Vec<String>,
    /// How many turns each MPI takes [default: 5, or 3 with --gpu]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Which of an MPI's turns counts
    #[arg(long, default_value = "median", conflicts_with = "rdma")]
    summary: Summary,
    /// The MPIs to compare with; with no value, none [default: all, or none with --baseline]
    #[arg(long, value_delimiter = ',', num_args = 0..=1, conflicts_with = "rdma")]
    peers: Option<Vec<Peer>>,
    /// Also measure the Weft that is installed under DIR, and give the ratio for each row
    #[arg(long, value_name = "DIR", conflicts_with_all = ["rdma", "outside"])]
    baseline: Option<PathBuf>,
    /// Measure between the lab's guests, beside ib_send_lat and ib_write_bw
    #[arg(long, value_name = "DRIVER", num_args = 0..=1, default_missing_value = "rxe")]
    rdma: Option<Driver>,
    /// Measure every message size from 8 B to 4 MiB instead, and plot them in this SVG file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["only", "rdma"])]
    sizes: Option<PathBuf>,
    /// Run the Intel MPI Benchmarks and the OSU suite instead, from 1 B to 4 MiB
    #[arg(long, conflicts_with_all = ["only", "rdma", "sizes"])]
    outside: bool,
    /// Measure every family of calls instead. --only then takes families, kernels and KERNEL:SIZE
    #[arg(long, conflicts_with_all = ["rdma", "sizes", "outside", "ofi", "gpu"])]
    wide: bool,
    #[command(flatten)]
    of_wide: wide::Options,
    /// Put every MPI on this provider of conda-forge's libfabric
    #[arg(long, value_name = "PROVIDER", num_args = 0..=1, default_missing_value = "tcp")]
    #[arg(conflicts_with_all = ["rdma", "outside", "gpu"])]
    ofi: Option<ofi::Provider>,
    /// Measure between buffers on a GPU instead, beside Open MPI, from 8 B to 64 MiB
    #[arg(long, conflicts_with_all = ["peers", "baseline", "rdma", "sizes", "outside"])]
    gpu: bool,
    #[command(flatten)]
    on_gpu: gpu::Options,
    #[command(flatten)]
    subject: Subject,
}

/// An MPI with the benchmark built for it.
struct Contender {
    mpi: Mpi,
    program: PathBuf,
    /// By row name.
    samples: HashMap<&'static str, Vec<f64>>,
}

impl Contender {
    fn new(mpi: Mpi) -> Result<Contender> {
        let program = places::target("bench")?.join(mpi.name.to_lowercase().replace(' ', "-"));
        let (flags, last) = mpi::folder_arguments(&places::root().join("bench/c"))?;
        // The peers' headers draw warnings.
        let flags: Vec<_> = flags.iter().map(String::as_str).chain(["-O3", "-g0", "-w"]).collect();
        mpi.compile(&last, &flags, &program)?;
        Ok(Contender { mpi, program, samples: HashMap::new() })
    }

    /// Measures rows that share a launch.
    fn measure(&mut self, rows: &[&Row]) -> Result<()> {
        let setting = rows[0].setting;
        let mut job = self.mpi.launch(setting.ranks).arg(&self.program).arg(SECONDS_PER_KERNEL);
        if setting.tcp {
            job = job.assign(self.mpi.tcp_only);
        }
        let job = job.args(rows.iter().filter_map(|row| row.kernel));
        let outcome = job.limit(LIMIT_SECONDS * (1 + rows.len() as u64)).run()?;
        for row in rows {
            let figure = match row.kernel {
                Some(kernel) => figures::result_of(kernel, &outcome.stdout),
                None => (outcome.status == 0).then_some(outcome.elapsed.as_secs_f64() * 1e3),
            };
            if figure.is_none() {
                let why = outcome.stderr.lines().next().unwrap_or("");
                let how = if outcome.timed_out() { "timed out" } else { "failed" };
                eprintln!("{} {how} before a result for {}. {why}", self.mpi.name, row.name);
            }
            self.samples.entry(row.name).or_default().extend(figure);
        }
        Ok(())
    }

    /// A row that gave nothing the first time is not waited for again.
    fn still_runs(&self, row: &Row) -> bool {
        self.samples.get(row.name).is_none_or(|samples| !samples.is_empty())
    }

    fn figure(&self, row: &Row, summary: Summary) -> Option<f64> {
        summary.of(self.samples.get(row.name)?)
    }
}

pub fn run(options: &Options) -> Result<()> {
    if options.gpu {
        return gpu::run(&Mpi::weft(&options.subject.tree()?), options);
    }
    let all_rows = if options.ofi.is_some() { OFI_ROWS } else { ROWS };
    let enter = |mpi, peer| match options.ofi {
        None => Contender::new(mpi),
        Some(provider) => {
            let contender = Contender::new(provider.under(mpi, peer)?)?;
            ofi::check(&contender).map(|()| contender)
        }
    };
    let rows = if options.wide { Vec::new() } else { select(all_rows, &options.only)? };
    let rounds = options.rounds.unwrap_or(ROUNDS);
    let baseline = options.baseline.as_deref().map(Tree::at).transpose()?;
    let weft = enter(Mpi::weft(&options.subject.tree()?), None)?;
    if let Some(driver) = options.rdma {
        return rdma::run(&weft.mpi, &weft.program, driver, rounds);
    }
    let wide_rows = options.wide.then(|| wide::choose(&weft, options)).transpose()?;
    if options.of_wide.list {
        return Ok(());
    }
    let default_peers: &[Peer] = match (&baseline, options.ofi) {
        (Some(_), _) => &[],
        (None, Some(_)) => &[Peer::OpenMpi, Peer::Mpich, Peer::Intel],
        (None, None) => Peer::value_variants(),
    };
    let peers = options.peers.as_deref().unwrap_or(default_peers);
    if options.outside {
        return outside::run(&weft.mpi, peers, rounds, options.summary);
    }
    let mut contenders = vec![weft];
    if let Some(tree) = &baseline {
        contenders.push(enter(Mpi::weft(tree).named(BASELINE), None)?);
    }
    for peer in peers {
        match peer.install_for_timing().and_then(|mpi| enter(mpi, Some(*peer))) {
            Ok(contender) => contenders.push(contender),
            Err(error) => eprintln!("Leaving out {}: {error:#}", peer.name()),
        }
    }

    if let Some(rows) = &wide_rows {
        return wide::run(rows, &contenders, rounds, options);
    }
    if let Some(plot) = &options.sizes {
        return sizes::run(&contenders, rounds, options.summary, plot);
    }

    let share_a_launch =
        |a: &&Row, b: &&Row| a.setting == b.setting && a.kernel.and(b.kernel).is_some();
    for round in 0..rounds {
        eprintln!("Round {} of {}", round + 1, rounds);
        for launch in rows.chunk_by(share_a_launch) {
            for index in turns(round, contenders.len()) {
                let contender = &mut contenders[index];
                let mut rows = launch.to_vec();
                rows.retain(|row| contender.still_runs(row));
                if !rows.is_empty() {
                    contender.measure(&rows)?;
                }
            }
        }
    }
    report(&rows, &contenders, rounds, options.summary);
    Ok(())
}

/// The order of so many MPIs in a round. A different one goes first in each.
fn turns(round: u32, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |turn| (round as usize + turn) % count)
}

fn select(rows: &'static [Row], only: &[String]) -> Result<Vec<&'static Row>> {
    let names = |row: &Row, word: &String| {
        row.name == word || row.name.split_once('-').is_some_and(|(family, _)| family == word)
    };
    for word in only {
        let known: Vec<_> = rows.iter().map(|row| row.name).collect();
        let exists = rows.iter().any(|row| names(row, word));
        ensure!(exists, "no row is called `{word}`; the rows are {}", known.join(", "));
    }
    let wanted = |row: &&Row| only.is_empty() || only.iter().any(|word| names(row, word));
    Ok(rows.iter().filter(wanted).collect())
}

fn report(rows: &[&Row], contenders: &[Contender], rounds: u32, summary: Summary) {
    let (baseline, peers): (Vec<_>, Vec<_>) =
        contenders[1..].iter().partition(|contender| contender.mpi.name == BASELINE);
    let mut groups = vec![("Weft / baseline", baseline), ("Weft / best peer", peers)];
    groups.retain(|(_, group)| !group.is_empty());
    let ours = |row| contenders[0].figure(row, summary);
    let best = |group: &[&Contender], row| {
        group.iter().filter_map(|contender| contender.figure(row, summary)).reduce(f64::min)
    };

    let names = contenders.iter().map(|contender| contender.mpi.name);
    let heading = ["Row"].into_iter().chain(names).chain(groups.iter().map(|(title, _)| *title));
    let mut table = vec![heading.map(String::from).collect()];
    for &row in rows {
        let mut line = vec![row.title.to_owned()];
        line.extend(contenders.iter().map(|contender| cell(contender.figure(row, summary))));
        line.extend(groups.iter().map(|(_, group)| ratio(ours(row), best(group, row))));
        table.push(line);
    }
    println!("{}, in microseconds unless stated. Lower is better.\n", summary.title(rounds));
    figures::print_table(&table);
    for (title, group) in &groups {
        let data_path = rows.iter().filter(|row| row.is_data_path());
        let ratios: Vec<_> =
            data_path.filter_map(|&row| Some(ours(row)? / best(group, row)?)).collect();
        if let Some(mean) = figures::geometric_mean(&ratios) {
            println!("\n{title}, geometric mean of {} data-path rows: {mean:.2}", ratios.len());
        }
    }
}
