//! Wheels from PyPI, unpacked into the cache.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::debian;
use crate::job::Job;
use crate::places;

/// Wheels that are installed together, under one prefix.
pub struct Wheels {
    /// What a test calls them.
    name: &'static str,
    requirements: &'static [&'static str],
}

pub const INTEL_MPI: Wheels =
    Wheels { name: "intel-mpi", requirements: &["impi-rt==2021.18.1", "impi-devel==2021.18.1"] };
/// Has `include/mpi_abi.h`, the reference for the standard ABI.
pub const MPICH5: Wheels = Wheels { name: "mpich5", requirements: &["mpich==5.0.2"] };

impl Wheels {
    pub fn named(name: &str) -> Result<&'static Wheels> {
        let found = [&INTEL_MPI, &MPICH5].into_iter().find(|wheels| wheels.name == name);
        found.with_context(|| format!("no wheels are called `{name}`"))
    }

    /// The environment variable that gives tests the prefix.
    pub fn variable(&self) -> String {
        format!("TEST_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// Installs the wheels unless they are in the cache, and gives their prefix.
    pub fn install(&self) -> Result<PathBuf> {
        let cache = places::cache("pypi")?;
        let prefix = cache.join(self.requirements[0].replace("==", "-"));
        if prefix.exists() {
            return Ok(prefix);
        }
        eprintln!("Installing from PyPI: {}", self.requirements.join(" "));
        // The prefix appears only when it is whole, so a broken download is not taken for done.
        let scratch = tempfile::tempdir_in(&cache)?;
        let unpacked = scratch.path().join("prefix");
        let install = pip()?.args(["install", "--no-deps", "--only-binary=:all:"]);
        let install = install.args(["--ignore-installed", "--prefix"]).arg(&unpacked);
        install.args(self.requirements).output()?;
        // Debian's Python adds `local` to every prefix.
        let unpacked =
            Some(unpacked.join("local")).filter(|path| path.exists()).unwrap_or(unpacked);
        if let Err(error) = fs::rename(&unpacked, &prefix)
            && !prefix.exists()
        {
            return Err(error).with_context(|| format!("cannot create {}", prefix.display()));
        }
        Ok(prefix)
    }
}

pub fn pip() -> Result<Job> {
    let pip = Job::new("python3").args(["-m", "pip"]);
    if pip.clone().arg("--version").output().is_err() {
        debian::install(&["python3-pip"])?;
    }
    Ok(pip)
}
