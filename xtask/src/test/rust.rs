//! The tests that cargo runs, counted into the same tally as the rest.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::job;
use crate::provision::{conda, debian, pypi};
use crate::tally::{Tally, Verdict};

pub const NAME: &str = "rust";

pub fn run(tally: &mut Tally, long: bool) -> Result<()> {
    let mut cargo = job::cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast"]);
    // Structure layouts and constants are checked against other people's headers.
    let debian_headers = debian::install(&[
        "libfabric-dev",
        "libibverbs-dev",
        "librdmacm-dev",
        "libmpich-dev",
        "libopenmpi-dev",
    ]);
    let [mpich5, openmpi5] = [pypi::MPICH5, pypi::OPENMPI5].map(|wheels| {
        wheels.install().map(|prefix| {
            cargo.env(wheels.variable(), prefix);
        })
    });
    let libfabric2 = long.then(|| {
        let headers = conda::Environment::named("libfabric_headers")?;
        headers.install("any").map(|prefix| _ = cargo.env(headers.variable(), prefix))
    });
    let libfabric2 = libfabric2.and_then(Result::err);
    for error in
        [debian_headers.err(), mpich5.err(), openmpi5.err(), libfabric2].into_iter().flatten()
    {
        let reason = Verdict::Skipped(format!("{error:#}"));
        tally.record("rust checks against C headers", reason, Duration::ZERO);
    }
    match pypi::ptxas() {
        Ok(path) => _ = cargo.env("TEST_PTXAS", path),
        Err(error) => {
            let reason = Verdict::Skipped(format!("{error:#}"));
            tally.record("rust check of the kernels' PTX", reason, Duration::ZERO);
        }
    }

    let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    let (mut any_passed, mut any_failed) = (false, false);
    for line in BufReader::new(child.stdout.take().context("cargo has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        let Some((test, result)) = line.strip_prefix("test ").and_then(|t| t.split_once(" ... "))
        else {
            continue;
        };
        let name = format!("{NAME} {test}");
        if result.starts_with("ignored") {
            tally.record(&name, Verdict::Skipped(result.to_owned()), Duration::ZERO);
        } else if result.starts_with("FAILED") {
            any_failed = true;
            tally.count(&name, false);
        } else {
            any_passed = true;
            tally.count(&name, true);
        }
    }
    let status = child.wait()?;
    if !(any_failed || any_passed && status.success()) {
        let evidence = format!("cargo test ran nothing, or broke off ({status})");
        tally.record(NAME, Verdict::Failed(evidence), Duration::ZERO);
    }
    Ok(())
}
