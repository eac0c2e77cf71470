//! Has cargo build the program and the libraries, and collects what it made.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::glibc;
use crate::architecture::Architecture;
use crate::job::{self, Job};

/// What `weft-header` prints, given the last part of each path.
pub const SOURCES: [&str; 6] = [
    "include/mpi.h",
    "include/mpi-ext.h",
    "include/mpif.h",
    "include/mpif-ext.h",
    "lib/weft/fortran/gnu.f90",
    "lib/weft/fortran/portable.f90",
];

#[derive(Clone, Copy, clap::Args)]
pub struct Profile {
    /// Build with little optimisation: quick to build, slow to run
    #[arg(long)]
    pub(super) debug: bool,
    /// Link against glibc 2.17, so that the tree runs on old systems too. Needs micromamba
    #[arg(long)]
    pub(super) portable: bool,
    /// Build for another processor than this host's
    #[arg(long, value_name = "PROCESSOR")]
    pub(super) target: Option<Architecture>,
}

impl Profile {
    pub(super) fn name(self) -> &'static str {
        if self.debug { "dev" } else { "release" }
    }

    pub(super) fn architecture(self) -> Architecture {
        self.target.unwrap_or(Architecture::HOST)
    }
}

pub struct Products {
    pub program: PathBuf,
    /// The text of each of `SOURCES`.
    pub sources: Vec<String>,
    pub standard_library: PathBuf,
    pub mpich_library: PathBuf,
    pub open_mpi_library: PathBuf,
    pub preload: PathBuf,
}

impl Products {
    pub fn binaries(&self) -> [&PathBuf; 5] {
        let Self { program, standard_library, mpich_library, open_mpi_library, preload, .. } = self;
        [program, standard_library, mpich_library, open_mpi_library, preload]
    }
}

pub fn build(profile: Profile) -> Result<Products> {
    let architecture = profile.architecture();
    let flags = if profile.portable { glibc::rustc_flags(architecture)? } else { Vec::new() };
    let output = job::cargo()
        .args(["build", "--message-format=json-render-diagnostics", "--profile", profile.name()])
        .args(architecture.cargo_arguments(flags)?)
        .args(["--lib", "--bin", "weft", "--bin", "weft-header"])
        .args(["-p", "weft-cli", "-p", "weft-abi-standard", "-p", "weft-abi-mpich"])
        .args(["-p", "weft-abi-openmpi", "-p", "weft-preload"])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "Weft did not build");

    let mut built = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        let files = message["filenames"].as_array().into_iter().flatten();
        built.extend(files.filter_map(Value::as_str).map(PathBuf::from));
    }
    let find = |name: &str| {
        let found = built.iter().find(|path| path.ends_with(name));
        found.cloned().with_context(|| format!("the build made no {name}"))
    };
    let printer = architecture.run(Job::new(find("weft-header")?))?;
    let print = |path: &&str| printer.clone().args(path.rsplit('/').take(1)).output();
    Ok(Products {
        program: find("weft")?,
        sources: SOURCES.iter().map(print).collect::<Result<_>>()?,
        standard_library: find("libmpi_abi.so")?,
        mpich_library: find("libmpi_mpich.so")?,
        open_mpi_library: find("libmpi_openmpi.so")?,
        preload: find("libweft_preload.so")?,
    })
}
