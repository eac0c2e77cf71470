//! Prints each test's verdict as it comes, and the count at the end.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

pub enum Verdict {
    Passed,
    /// With the evidence.
    Failed(String),
    /// With what this machine lacks.
    Skipped(String),
}

impl From<Result<()>> for Verdict {
    fn from(result: Result<()>) -> Verdict {
        result.map_or_else(|error| Verdict::Failed(format!("{error:#}")), |()| Verdict::Passed)
    }
}

/// The error of a run whose failures have already been printed.
#[derive(Debug)]
pub struct Failures;

impl fmt::Display for Failures {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("some tests failed")
    }
}

impl std::error::Error for Failures {}

/// Called for each test that has run: its name, whether it passed, and how long it took.
pub type Listener = Box<dyn FnMut(&str, bool, Duration)>;

#[derive(Default)]
pub struct Tally {
    pub listener: Option<Listener>,
    skips_fail: bool,
    passed: usize,
    failed: Vec<String>,
    skipped: Vec<String>,
}

impl Tally {
    /// With `CI=true` a skip is a failure, so that a missing package cannot hide a fault.
    pub fn new() -> Tally {
        Tally { skips_fail: std::env::var("CI").is_ok_and(|ci| ci == "true"), ..Tally::default() }
    }

    pub fn record(&mut self, name: &str, verdict: Verdict, elapsed: Duration) {
        let seconds = elapsed.as_secs_f64();
        if let Some(listener) = &mut self.listener
            && !matches!(verdict, Verdict::Skipped(_))
        {
            listener(name, matches!(verdict, Verdict::Passed), elapsed);
        }
        match verdict {
            Verdict::Passed => {
                println!("ok    {name} ({seconds:.1} s)");
                self.passed += 1;
            }
            Verdict::Skipped(reason) if !self.skips_fail => {
                println!("skip  {name}");
                self.skipped.push(format!("{name}: {reason}"));
            }
            Verdict::Skipped(reason) => {
                let evidence = format!("cannot be skipped when CI=true: {reason}");
                self.record(name, Verdict::Failed(evidence), elapsed);
            }
            Verdict::Failed(evidence) => {
                println!("FAIL  {name} ({seconds:.1} s)");
                evidence.lines().for_each(|line| println!("      {line}"));
                self.failed.push(name.to_owned());
            }
        }
    }

    /// Counts a test whose verdict another runner has printed.
    pub fn count(&mut self, name: &str, passed: bool) {
        if passed {
            self.passed += 1;
        } else {
            self.failed.push(name.to_owned());
        }
    }

    pub fn total(&self) -> usize {
        self.passed + self.failed.len() + self.skipped.len()
    }

    pub fn finish(self) -> Result<()> {
        println!();
        self.skipped.iter().for_each(|line| println!("skipped {line}"));
        self.failed.iter().for_each(|name| println!("failed {name}"));
        let (failed, skipped) = (self.failed.len(), self.skipped.len());
        println!("{} passed, {failed} failed, {skipped} skipped", self.passed);
        if failed == 0 { Ok(()) } else { Err(Failures.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_fails_the_run_only_in_ci() {
        for skips_fail in [false, true] {
            let mut tally = Tally { skips_fail, ..Tally::default() };
            tally.record("lab", Verdict::Skipped("no qemu".to_owned()), Duration::ZERO);
            assert_eq!(tally.finish().is_err(), skips_fail);
        }
    }
}
