//! Rust's standard library for another processor.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::conda;
use crate::architecture::Architecture;
use crate::job::Job;
use crate::places;

/// `None` if the toolchain has the library, as after `rustup target add`. Otherwise it is compiled
/// once: it must be of rustc's very release, and conda-forge has the source of each.
pub fn sysroot(architecture: Architecture) -> Result<Option<PathBuf>> {
    let (rustc, target) = (Job::new("rustc").in_folder(places::root()), architecture.rust_target());
    let own = rustc.clone().args(["--print", "target-libdir", "--target", &target]).output()?;
    if Path::new(own.trim()).is_dir() {
        return Ok(None);
    }
    let version = rustc.arg("--version").output()?;
    let release = version.split(' ').nth(1).context("rustc names no release")?;
    let name = format!("rust-{release}-{}", architecture.name());
    let sysroot =
        places::cached("sysroots", &name, |scratch| compile(release, architecture, scratch));
    sysroot.map(Some).with_context(|| format!("needs `rustup target add {target}`"))
}

fn compile(release: &str, architecture: Architecture, scratch: &Path) -> Result<PathBuf> {
    let target = architecture.rust_target();
    let source = conda::unpack(&format!("rust-src={release}"), scratch)?;
    eprintln!("Compiling Rust's standard library for {target}");
    let cargo = Job::new("cargo")
        .args(["build", "--release", "--locked"])
        .args(architecture.target_arguments()?);
    cargo
        .args(["--package", "sysroot", "--features", "backtrace", "--target-dir"])
        .arg(scratch)
        .in_folder(&source.join("lib/rustlib/src/rust/library"))
        .env("RUSTC_BOOTSTRAP", "1")
        // As Rust's own build has them. Link-time optimisation needs the bitcode.
        .env("RUSTFLAGS", "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes")
        .output()?;
    let sysroot = scratch.join("sysroot");
    let folder = places::made(sysroot.join(format!("lib/rustlib/{target}/lib")))?;
    for file in places::entries(&scratch.join(target).join("release/deps"))? {
        if file.extension().is_some_and(|extension| extension == "rlib") {
            fs::rename(&file, folder.join(file.file_name().unwrap_or_default()))?;
        }
    }
    Ok(sysroot)
}
