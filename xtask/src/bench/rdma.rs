//! Weft beside the bare verbs benchmarks from perftest, in one boot of the lab.

use std::path::Path;

use anyhow::{Result, ensure};

use super::figures::{self, cell, median, ratio};
use crate::job::Job;
use crate::lab::{self, Driver};
use crate::mpi::Mpi;
use crate::route::Route;

const LATENCY_KERNEL: &str = "pingpong:8";
const BANDWIDTH_KERNEL: &str = "stream:1048576";
const BANDWIDTH_BYTES: f64 = 1048576.0;
const LIMIT_SECONDS: u64 = 60;

/// Starts the server on node2, then the client, which would crash if it were refused.
const PERFTEST_PAIR: &str = r#"
ssh node2 "$@" >/dev/null 2>&1 &
until ssh node2 rdma resource show cm_id | grep "LISTEN.* comm $1" >/dev/null; do sleep 0.5; done
"$@" 10.1.0.2 && wait
"#;

pub fn run(weft: &Mpi, program: &Path, driver: Driver, rounds: u32) -> Result<()> {
    lab::prepare()?;
    let perftest = |words: &[&str]| {
        // -R connects through rdma_cm, which iWARP needs. -F accepts the emulator's clock.
        Job::new("bash").args(["-c", PERFTEST_PAIR, "perftest"]).args(words).args(["-R", "-F"])
    };
    let mpirun = weft.launch_on(Route::Lab(driver), 2);
    let round = [
        mpirun.arg(program).args(["0.5", LATENCY_KERNEL, BANDWIDTH_KERNEL]),
        perftest(&["ib_send_lat", "-s", "8", "-n", "500"]),
        perftest(&["ib_write_bw", "-s", "1048576", "-n", "20", "-t", "4"]),
    ]
    .map(|job| job.limit(LIMIT_SECONDS));
    let jobs: Vec<_> = (0..rounds).flat_map(|_| round.clone()).collect();

    let [mut latency, mut bandwidth, mut bare_latency, mut bare_bandwidth] = [const { vec![] }; 4];
    let mut failures = Vec::new();
    lab::run(driver, &jobs, |index, ended| {
        let output = &ended.outcome.stdout;
        match index % round.len() {
            _ if ended.outcome.status != 0 => {
                failures.push(format!("`{}`: {}", jobs[index], ended.outcome));
            }
            0 => {
                latency.extend(figures::result_of(LATENCY_KERNEL, output));
                let microseconds = figures::result_of(BANDWIDTH_KERNEL, output);
                bandwidth.extend(microseconds.map(|time| BANDWIDTH_BYTES / time));
            }
            // t_avg, as Weft's figure is a mean too.
            1 => bare_latency.extend(perftest_column(output, 5)),
            // The message rate, in millions a second, has more digits than the bandwidth.
            _ => bare_bandwidth.extend(perftest_column(output, 4).map(|n| n * BANDWIDTH_BYTES)),
        }
    })?;

    let line = |title: &str, ours: &[f64], bare: &[f64]| {
        let (ours, bare) = (median(ours), median(bare));
        vec![title.to_owned(), cell(ours), cell(bare), ratio(ours, bare)]
    };
    println!("Medians of {rounds} rounds on {}. The times measure the emulator.\n", driver.name());
    figures::print_table(&[
        ["Row", "Weft", "perftest", "Weft / perftest"].map(String::from).to_vec(),
        line("latency of 8 B (us), beside ib_send_lat", &latency, &bare_latency),
        line("bandwidth at 1 MiB (MB/s), beside ib_write_bw", &bandwidth, &bare_bandwidth),
    ]);
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// A figure from the line under perftest's column headings.
fn perftest_column(output: &str, column: usize) -> Option<f64> {
    let figures = output.lines().skip_while(|line| !line.contains("#bytes")).nth(1)?;
    figures.split_whitespace().nth(column)?.parse().ok()
}
