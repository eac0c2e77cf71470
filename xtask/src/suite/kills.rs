//! Jobs whose ranks are killed at random moments, and which must recover.

use anyhow::{Context, Result, ensure};

use super::{Plan, Trial};
use crate::job::{Job, Outcome};
use crate::mpi::C_FLAGS;
use crate::places;

const LIMIT_SECONDS: u64 = 20;
const LAB_LIMIT_SECONDS: u64 = 90;

pub fn trials(plan: &Plan) -> Result<Vec<Trial>> {
    let weft = plan.weft.as_ref().context("the kills test Weft only")?;
    let program = weft.programs("kills")?.join("kills");
    plan.mpi.compile(&places::root().join("tests/mpi/resilience/kills.c"), C_FLAGS, &program)?;
    let lab = plan.options.on.lab_driver();
    let trial = |seed: u32| {
        let (ranks, deaths) = (4 + seed % if lab.is_some() { 2 } else { 5 }, 1 + seed % 3);
        let job = plan.launch(ranks, if lab.is_some() { LAB_LIMIT_SECONDS } else { LIMIT_SECONDS });
        // A run is short, and should still reach the collectives in shared memory.
        let job = job.env("WEFT_SHARED_COLLECTIVES_AFTER", (seed % 7).to_string());
        let job = job.args(lab.iter().flat_map(|_| ["-x", "TEST_LAB=1"]));
        let job = job.args(["--with-ft", "ulfm"]).arg(&program);
        let job = job.args([seed, deaths].map(|number| number.to_string()));
        Trial { name: format!("kills seed={seed} n={ranks}"), job, judge, lack: None }
    };
    let mut trials = Vec::from_iter(plan.options.seeds.clone().map(trial));
    if lab.is_some() {
        // It comes last, since it leaves the lab with one guest.
        let script = Job::new("bash").arg(places::root().join("tests/suites/halt-a-guest.sh"));
        let job = plan.launch(4, LAB_LIMIT_SECONDS).args(["--with-ft", "ulfm"]).arg(&program);
        let job = job.args(["0", "2", "outside"]).through(script);
        let judge = |outcome: &Outcome| {
            let finished = outcome.stdout.matches("passed on 4 ranks").count();
            ensure!(outcome.status == 0 && finished == 2, "expected the first guest to finish");
            Ok(())
        };
        trials.push(Trial { name: "kills guest n=4".to_owned(), job, judge, lack: None });
    }
    Ok(trials)
}

/// The program checks its data, and that the right number of ranks is left.
fn judge(outcome: &Outcome) -> Result<()> {
    let deaths = outcome.stderr.lines().count();
    let ranks = deaths + outcome.stdout.lines().count();
    let finished = format!("passed on {ranks} ranks\n").repeat(ranks - deaths);
    ensure!(
        outcome.status == 0
            && ranks > deaths
            && outcome.stdout == finished
            && outcome.stderr.lines().all(|line| line.contains("SIGKILL")),
        "expected each rank to be killed or to finish"
    );
    Ok(())
}
