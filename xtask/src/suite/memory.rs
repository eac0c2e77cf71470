//! The long checks of Weft's use of memory: the soak, and the C tests under valgrind.

use anyhow::{Context, Result, ensure};

use super::{Plan, Trial};
use crate::job::{Job, Outcome};
use crate::provision::debian;
use crate::{places, test};

const SOAK_RANKS: u32 = 4;

/// How many times its declared limit a case may take.
const VALGRIND_SLOWDOWN: u64 = 5;

const VALGRIND: [&str; 5] = [
    "valgrind",
    "--quiet",
    "--error-exitcode=99",
    // This suite looks for invalid accesses. tests/system/no_side_effects.sh tracks undefined values.
    "--undef-value-errors=no",
    // Otherwise a thread that spins starves the others.
    "--fair-sched=yes",
];

pub fn soak(plan: &Plan) -> Result<Vec<Trial>> {
    let weft = plan.weft.as_ref().context("the soak tests Weft only")?;
    let program = weft.programs("soak")?.join("soak");
    plan.mpi.compile(&places::root().join("tests/soak/soak.c"), &["-O2", "-g"], &program)?;
    let seconds = plan.options.seconds;
    let job = plan.launch(SOAK_RANKS, seconds.saturating_add(600));
    let judge = |outcome: &Outcome| {
        print!("{}", outcome.stdout);
        ensure!(outcome.status == 0 && outcome.stderr.is_empty(), "expected a quiet success");
        Ok(())
    };
    let job = job.arg(program).arg(seconds.to_string());
    Ok(vec![Trial { name: format!("soak {seconds} s n={SOAK_RANKS}"), job, judge, lack: None }])
}

pub fn valgrind(plan: &Plan) -> Result<Vec<Trial>> {
    let weft = plan.weft.as_ref().context("valgrind's suite tests Weft only")?;
    ensure!(plan.options.on.lab_driver().is_none(), "valgrind is too slow for the lab");
    if Job::new("valgrind").arg("--version").output().is_err() {
        debian::install(&["valgrind"])?;
    }
    let judge = |outcome: &Outcome| {
        ensure!(outcome.status == 0, "expected success, and no invalid access");
        Ok(())
    };
    let trial = |(name, job): (String, Option<Job>)| {
        // A case that is not wanted is only counted.
        let job = job.unwrap_or_else(|| Job::new("false"));
        let limit = plan.options.timeout.unwrap_or(job.limit_seconds() * VALGRIND_SLOWDOWN);
        Trial { name, job: job.limit(limit), judge, lack: None }
    };
    let jobs = test::wrapped_programs(weft, plan.options.on, &VALGRIND, |name| plan.wants(name))?;
    Ok(jobs.into_iter().map(trial).collect())
}
