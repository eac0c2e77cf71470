//! conda-forge's builds of other MPIs, to measure against. No test depends on these.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::job::Job;
use crate::places;

/// Installs an MPI in a prefix of its own unless it is in the cache, and gives the prefix.
pub fn install(package: &str, version: &str) -> Result<PathBuf> {
    let prefix = places::cache("peers")?.join(package);
    if !prefix.join("bin/mpiexec").exists() {
        Job::new("micromamba").arg("--version").output().ok().context("needs micromamba")?;
        eprintln!("Installing from conda-forge: {package} {version}");
        Job::new("micromamba")
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(&prefix)
            .arg(format!("{package}={version}"))
            .output()?;
    }
    Ok(prefix)
}
