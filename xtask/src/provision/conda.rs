//! Packages from conda-forge: other MPIs to measure against, and an old glibc to link against.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::job::Job;
use crate::places;

/// Installs an MPI in a prefix of its own unless it is in the cache, and gives the prefix.
pub fn install(package: &str, version: &str) -> Result<PathBuf> {
    let prefix = places::cache("peers")?.join(package);
    if !prefix.join("bin/mpiexec").exists() {
        create(&prefix, package, version)?.output()?;
    }
    Ok(prefix)
}

/// The files of one version of glibc for this processor, as a linker's `--sysroot` wants them.
pub fn sysroot(version: &str) -> Result<PathBuf> {
    let arch = std::env::consts::ARCH;
    let package = format!("sysroot_linux-{}", if arch == "x86_64" { "64" } else { arch });
    places::cached("sysroots", &format!("{arch}-{version}"), |scratch| {
        let prefix = scratch.join("prefix");
        create(&prefix, &package, version)?.args(["--no-deps", "--always-copy"]).output()?;
        Ok(prefix.join(format!("{arch}-conda-linux-gnu/sysroot")))
    })
}

fn create(prefix: &Path, package: &str, version: &str) -> Result<Job> {
    let found = Job::new("micromamba").arg("--version").output().ok();
    found.with_context(|| format!("needs micromamba, to install {package} from conda-forge"))?;
    eprintln!("Installing from conda-forge: {package} {version}");
    Ok(Job::new("micromamba")
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .arg(format!("{package}={version}")))
}
