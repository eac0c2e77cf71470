//! The Intel MPI Benchmarks. They check no data, so a pass means that every benchmark ended.

use anyhow::{Result, ensure};

use super::{Plan, Trial};
use crate::job::Outcome;
use crate::provision::pypi;

const LIMIT_SECONDS: u64 = 600;

/// Each program, with the options that shorten its run but leave out no benchmark or size.
const PROGRAMS: &[(&str, &[&str])] = &[
    ("IMB-MPI1", &["-iter", "10"]),
    ("IMB-NBC", &["-iter", "10"]),
    ("IMB-RMA", &["-iter", "10"]),
    ("IMB-P2P", &["-iter", "10", "-pause", "0"]),
    ("IMB-MT", &["-thread_level", "multiple", "-repeat", "10", "-warmup", "2"]),
];

pub fn trials(plan: &Plan) -> Result<Vec<Trial>> {
    let bin = pypi::INTEL_MPI.install()?.join("bin");
    let openmp = pypi::INTEL_OPENMP.install()?.join("lib");
    let mut trials = Vec::new();
    for (program, arguments) in PROGRAMS {
        for ranks in [2, 4] {
            let job = plan.launch(ranks, LIMIT_SECONDS).arg(bin.join(program)).args(*arguments);
            let job = job.env("OMP_NUM_THREADS", "2").env("OMP_WAIT_POLICY", "passive");
            let job = job.env("LD_LIBRARY_PATH", &openmp);
            trials.push(Trial { name: format!("{program} n={ranks}"), job, judge, lack: None });
        }
    }
    Ok(trials)
}

fn judge(outcome: &Outcome) -> Result<()> {
    ensure!(outcome.status == 0, "expected success");
    ensure!(outcome.stdout.contains("# Benchmarking "), "expected a benchmark to run");
    Ok(())
}
