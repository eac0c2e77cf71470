//! Runs a suite's trials, here or in the lab.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::{Options, Trial};
use crate::job::Outcome;
use crate::lab;

/// Hands each trial to `ended` as it ends. None is started after `deadline`.
pub fn run(
    trials: &[Trial],
    options: &Options,
    deadline: Option<Instant>,
    mut ended: impl FnMut(&Trial, &Outcome),
) -> Result<()> {
    if let Some(driver) = options.on.lab_driver() {
        lab::prepare()?;
        let jobs: Vec<_> = trials.iter().map(|trial| trial.job.clone()).collect();
        return lab::run_until(driver, &jobs, deadline, |index, lab| {
            ended(&trials[index], &lab.outcome)
        });
    }
    let waiting = Mutex::new(trials.iter());
    let next = || {
        let in_time = deadline.is_none_or(|deadline| Instant::now() < deadline);
        waiting.lock().unwrap().next().filter(|_| in_time)
    };
    thread::scope(|scope| {
        let (sender, outcomes) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, options.jobs.get()) {
            scope.spawn(move || {
                while let Some(trial) = next()
                    && sender.send((trial, trial.job.run())).is_ok()
                {}
            });
        }
        outcomes.into_iter().try_for_each(|(trial, outcome)| outcome.map(|it| ended(trial, &it)))
    })
}
