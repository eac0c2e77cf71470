//! `cargo xtask bench --outside`: the Intel MPI Benchmarks and the OSU suite, at every size.
//!
//! Their binaries are built for MPICH's ABI, so Open MPI cannot take part.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::figures::{self, Summary};
use super::sizes::size_name;
use super::turns;
use crate::job::Job;
use crate::mpi::{Mpi, Peer};
use crate::places;

const LIMIT_SECONDS: u64 = 120;
const ATTEMPTS: usize = 4;
const TOLERANCE: f64 = 1.1;

const IMB_OPTIONS: &[&str] = &["-msglog", "0:22", "-iter", "1000,8", "-iter_policy", "multiple_np"];
/// Each has a launch of its own, short enough for the cores to stay where they are.
const IMB_BENCHMARKS: &str = "PingPong PingPing Sendrecv Exchange Allreduce Reduce Reduce_scatter \
    Reduce_scatter_block Allgather Allgatherv Gather Gatherv Scatter Scatterv Alltoall Alltoallv Bcast";
const OSU_PROGRAMS: &[&str] = &[
    "pt2pt/osu_latency",
    "pt2pt/osu_bw",
    "pt2pt/osu_bibw",
    "collective/osu_allgather",
    "collective/osu_allreduce",
    "collective/osu_alltoall",
    "collective/osu_bcast",
    "collective/osu_gather",
    "collective/osu_reduce",
    "collective/osu_scatter",
];
/// Sizes, and the repeats for them.
const OSU_RUNS: [[&str; 6]; 2] =
    [["-m", "1:32768", "-i", "300", "-x", "50"], ["-m", "65536:4194304", "-i", "8", "-x", "2"]];

/// Times, by benchmark and size in bytes.
type Samples = BTreeMap<(String, u64), Vec<f64>>;

pub fn run(weft: &Mpi, peers: &[Peer], rounds: u32, summary: Summary) -> Result<()> {
    let (programs, preload) = (programs()?, preload()?);
    let mut launchers = vec![weft.launch(2)];
    for peer in peers.iter().filter(|&&peer| peer != Peer::OpenMpi) {
        let launcher = peer.install_for_timing()?.launch(2);
        launchers.push(launcher.env("LD_LIBRARY_PATH", libraries_of(*peer)?));
    }
    let mut samples = vec![Samples::new(); launchers.len()];
    for round in 0..rounds {
        eprintln!("Round {} of {rounds}", round + 1);
        for (program, arguments) in &programs {
            for index in turns(round, launchers.len()) {
                let job = launchers[index].clone().args(["env", &preload]);
                let job = job.arg(program).args(arguments).limit(LIMIT_SECONDS);
                let name = program.file_name().unwrap_or_default().to_string_lossy();
                for (key, time) in times(&name, &output_in_one_placement(&job)?) {
                    samples[index].entry(key).or_default().push(time);
                }
            }
        }
    }
    println!("{}: Weft's time over the best peer's.\n", summary.title(rounds));
    report(&samples, summary);
    Ok(())
}

/// Builds bench/settled.c, and gives the setting that loads it.
fn preload() -> Result<String> {
    let library = places::target("bench/outside")?.join("settled.so");
    let compiler = Job::new("cc").args(["-O2", "-shared", "-fPIC", "-pthread", "-I"]);
    let compiler = compiler.arg(Peer::Intel.prefix()?.join("include"));
    compiler.arg(places::root().join("bench/settled.c")).arg("-o").arg(&library).output()?;
    Ok(format!("LD_PRELOAD={}", library.display()))
}

fn output_in_one_placement(job: &Job) -> Result<String> {
    for _ in 1..ATTEMPTS {
        let output = job.output()?;
        if !output.contains("the cores have moved") {
            return Ok(output);
        }
    }
    job.output()
}

/// Copies, because each binary finds its own MPI by a path from where it lies.
fn programs() -> Result<Vec<(PathBuf, Vec<&'static str>)>> {
    let folder = places::target("bench/outside")?;
    let copy = |from: PathBuf| -> Result<PathBuf> {
        let to = folder.join(from.file_name().unwrap_or_default());
        fs::copy(&from, &to).with_context(|| format!("cannot copy {}", from.display()))?;
        Ok(to)
    };
    let imb = copy(Peer::Intel.prefix()?.join("bin/IMB-MPI1"))?;
    let of_imb = |benchmark| (imb.clone(), [IMB_OPTIONS, &[benchmark]].concat());
    let mut programs: Vec<_> = IMB_BENCHMARKS.split_whitespace().map(of_imb).collect();
    let osu = Peer::Mvapich.prefix()?.join("libexec/osu-micro-benchmarks/mpi");
    for name in OSU_PROGRAMS {
        let program = copy(osu.join(name))?;
        programs.extend(OSU_RUNS.iter().map(|options| (program.clone(), options.to_vec())));
    }
    Ok(programs)
}

/// A search path that has the peer's libraries under the names that the others have.
pub fn libraries_of(peer: Peer) -> Result<String> {
    let libraries = peer.prefix()?.join("lib");
    let names = places::target(&format!("bench/outside/{}", peer.name()))?;
    for stem in ["libmpi", "libmpicxx", "libmpifort"] {
        let [new, old] = ["12", "0"].map(|version| format!("{stem}.so.{version}"));
        let (real, alias) = if libraries.join(&new).exists() { (new, old) } else { (old, new) };
        link_anew(&libraries.join(real), &names.join(alias))?;
    }
    Ok(std::env::join_paths([libraries, names])?.to_string_lossy().into_owned())
}

fn link_anew(target: &Path, link: &Path) -> Result<()> {
    let _ = fs::remove_file(link);
    symlink(target, link).with_context(|| format!("cannot make {}", link.display()))
}

/// The rows of a program's tables. A bandwidth becomes a time.
fn times(program: &str, output: &str) -> Vec<((String, u64), f64)> {
    let (mut name, mut found) = (program.to_owned(), Vec::new());
    for line in output.lines() {
        if let Some(benchmark) = line.strip_prefix("# Benchmarking ") {
            name = format!("IMB {}", benchmark.trim());
        }
        let row: Result<Vec<f64>, _> = line.split_whitespace().map(str::parse).collect();
        let (size, time) = match row.as_deref() {
            Ok(&[size, bandwidth]) if name.ends_with("bw") => (size, size / bandwidth),
            // IMB's longer rows have the least, the greatest and the mean among the ranks.
            Ok(&[size, time] | &[size, _, time, _] | &[size, _, _, time, _, ..]) => (size, time),
            _ => continue,
        };
        if size > 0.0 && time > 0.0 {
            found.push(((name.clone(), size as u64), time));
        }
    }
    found
}

fn report(samples: &[Samples], summary: Summary) {
    let mut ratios = BTreeMap::<_, Vec<_>>::new();
    for (key @ (name, size), ours) in &samples[0] {
        let peers = samples[1..].iter().filter_map(|peer| summary.of(peer.get(key)?));
        let ratio = summary.of(ours).zip(peers.reduce(f64::min)).map(|(ours, best)| ours / best);
        ratios.entry(name).or_default().extend(ratio.map(|ratio| (ratio, *size)));
    }
    let heading = ["Benchmark", "Geometric mean", "Worst", "At", "Sizes over 1.10"];
    let mut table = vec![heading.map(String::from).to_vec()];
    for (name, ratios) in ratios {
        let all: Vec<_> = ratios.iter().map(|&(ratio, _)| ratio).collect();
        let worst = ratios.iter().max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((mean, (worst, size))) = figures::geometric_mean(&all).zip(worst) else {
            continue;
        };
        let behind = all.iter().filter(|&&ratio| ratio > TOLERANCE).count();
        let figures = [format!("{mean:.2}"), format!("{worst:.2}"), size_name(size.ilog2())];
        table.push(
            [std::slice::from_ref(name), &figures[..], &[format!("{behind} of {}", all.len())]]
                .concat(),
        );
    }
    figures::print_table(&table);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_row_gives_its_time() {
        let imb = "# Benchmarking PingPong \n 0 10 0.1 0.0\n 8 10 0.25 32.0\n\
                   # Benchmarking Bcast \n 4 10 0.1 0.3 0.2\n";
        let row = |name: &str, size, time| ((name.to_owned(), size), time);
        assert_eq!(
            times("IMB-MPI1", imb),
            [row("IMB PingPong", 8, 0.25), row("IMB Bcast", 4, 0.3)]
        );
        assert_eq!(times("osu_bw", "# Size MB/s\n8 16.0\n"), [row("osu_bw", 8, 0.5)]);
        assert_eq!(times("osu_latency", "8 16.0\n"), [row("osu_latency", 8, 16.0)]);
    }
}
