//! Packages from conda-forge: other MPIs, programs built for them, and an old glibc to link against.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::architecture::Architecture;
use crate::job::Job;
use crate::places;

/// Packages that are installed together, in the builds for one MPI.
pub struct Environment {
    /// What a test calls it.
    name: &'static str,
    /// Arguments for micromamba, in which `MPI` stands for one of [`VENDORS`].
    packages: &'static str,
}

/// The names of conda-forge's MPIs.
pub const VENDORS: [&str; 2] = ["mpich", "openmpi"];

const ENVIRONMENTS: &[Environment] = &[
    Environment {
        name: "petsc",
        packages: "MPI=5.0 python=3.12 petsc4py=3.25 petsc=*=real* slepc4py fenics-dolfinx=0.11",
    },
    Environment { name: "adios2", packages: "MPI python=3.12 mpi4py adios2=2.12=mpi_MPI_*" },
    Environment { name: "netcdf4", packages: "MPI python=3.12 mpi4py netcdf4=1.7=mpi_MPI_*" },
    Environment { name: "cuda", packages: "MPI=5.0.11 cuda-cudart" },
    Environment { name: "libfabric", packages: "libfabric=2.6" },
    // The libfabric package has no headers. MVAPICH's has those of 2.3.
    Environment { name: "libfabric_headers", packages: "--no-deps mvapich=4.1" },
    // These are only read, never run.
    Environment {
        name: "libraries",
        packages: "--no-deps MPI libpnetcdf=*=mpi_MPI_* libnetcdf=*=mpi_MPI_* libboost-mpi \
                   arpack=*=mpi_MPI_* elpa=*=mpi_MPI_*",
    },
];

impl Environment {
    pub fn named(name: &str) -> Result<&'static Environment> {
        let found = ENVIRONMENTS.iter().find(|environment| environment.name == name);
        found.with_context(|| format!("no conda environment is called `{name}`"))
    }

    /// The environment variable that gives tests the prefix.
    pub fn variable(&self) -> String {
        format!("TEST_{}", self.name.to_uppercase())
    }

    /// Installs the packages unless they are in the cache, and gives their prefix.
    pub fn install(&self, vendor: &str) -> Result<PathBuf> {
        let prefix = places::cache("conda")?.join(format!("{}-{vendor}", self.name));
        // A prefix cannot be moved into place, so this file says that it is whole and current.
        let (receipt, packages) =
            (prefix.join("weft-packages"), self.packages.replace("MPI", vendor));
        if fs::read_to_string(&receipt).ok().as_ref() != Some(&packages) {
            create(&prefix, &packages)?.output()?;
            fs::write(receipt, packages)?;
        }
        Ok(prefix)
    }
}

/// Installs an MPI in a prefix of its own unless it is in the cache, and gives the prefix.
pub fn install(package: &str, version: &str) -> Result<PathBuf> {
    let prefix = places::cache("peers")?.join(package);
    if !prefix.join("bin/mpiexec").exists() {
        create(&prefix, &format!("{package}={version}"))?.output()?;
    }
    Ok(prefix)
}

/// The files of one version of glibc for a processor, as a linker's `--sysroot` wants them.
pub fn sysroot(architecture: Architecture, version: &str) -> Result<PathBuf> {
    let arch = architecture.name();
    let package = format!("sysroot_linux-{}", if arch == "x86_64" { "64" } else { arch });
    places::cached("sysroots", &format!("{arch}-{version}"), |scratch| {
        let prefix = unpack(&format!("{package}={version}"), scratch)?;
        Ok(prefix.join(format!("{arch}-conda-linux-gnu/sysroot")))
    })
}

/// The files of one package, without those of its dependencies, in a folder inside `scratch`.
pub fn unpack(package: &str, scratch: &Path) -> Result<PathBuf> {
    let prefix = scratch.join("prefix");
    create(&prefix, package)?.args(["--no-deps", "--always-copy"]).output()?;
    Ok(prefix)
}

fn create(prefix: &Path, packages: &str) -> Result<Job> {
    let found = Job::new("micromamba").arg("--version").output().ok();
    found.with_context(|| format!("needs micromamba, to install {packages} from conda-forge"))?;
    eprintln!("Installing from conda-forge: {packages}");
    Ok(Job::new("micromamba")
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(packages.split_whitespace()))
}
