//! How to compile for and launch under Weft and each of the MPIs that it is compared with.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::install::Tree;
use crate::job::Job;
use crate::places;
use crate::provision::{conda, debian, pypi};
use crate::route::Route;

pub const C_FLAGS: &[&str] = &["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Werror"];
/// Keeps the peers' network libraries on the loopback interface. On one host, the launchers of
/// Open MPI and Intel MPI then use no other.
const LOOPBACK_ONLY: &[&str] = &[
    "UCX_NET_DEVICES=lo",
    "FI_TCP_IFACE=lo",
    "FI_SOCKETS_IFACE=lo",
    "FI_PROVIDER=tcp",
    "OMPI_MCA_btl_tcp_if_include=lo",
    "I_MPI_HYDRA_IFACE=lo",
];
const HYDRA_ON_LOOPBACK: &[&str] = &["-localhost", "127.0.0.1", "-hosts", "127.0.0.1"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Peer {
    OpenMpi,
    Mpich,
    Mvapich,
    Intel,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Peer::OpenMpi => "Open MPI",
            Peer::Mpich => "MPICH",
            Peer::Mvapich => "MVAPICH",
            Peer::Intel => "Intel MPI",
        }
    }

    /// Where it is installed, which this sees to.
    pub fn prefix(self) -> Result<PathBuf> {
        match self {
            Peer::OpenMpi => conda::install("openmpi", "5.0.11"),
            Peer::Mpich => conda::install("mpich", "5.0.2"),
            Peer::Mvapich => conda::install("mvapich", "4.1"),
            Peer::Intel => pypi::INTEL_MPI.install(),
        }
    }

    pub fn install(self) -> Result<Mpi> {
        Ok(self.at(&self.prefix()?))
    }

    /// The one that is installed under `prefix`.
    pub fn at(self, prefix: &Path) -> Mpi {
        // conda's wrappers call conda's own compiler, which is not installed.
        let libraries = prefix.join("lib");
        let compiler = Job::new("cc").arg("-I").arg(prefix.join("include"));
        let link = vec![
            format!("-L{}", libraries.display()),
            format!("-Wl,-rpath,{}", libraries.display()),
            "-Wl,--allow-shlib-undefined".to_owned(),
            "-lmpi".to_owned(),
        ];
        let launcher = Job::new(prefix.join("bin/mpiexec")).assign(LOOPBACK_ONLY);
        // For programs that were not linked here.
        let launcher = launcher.env("LD_LIBRARY_PATH", &libraries);
        let (launcher, tcp_only): (Job, &[&str]) = match self {
            Peer::OpenMpi => (
                launcher.args(["--allow-run-as-root", "--oversubscribe"]),
                &["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp"],
            ),
            Peer::Mpich | Peer::Mvapich => {
                (launcher.args(HYDRA_ON_LOOPBACK), &["MPIR_CVAR_NOLOCAL=1", "UCX_TLS=self,tcp"])
            }
            Peer::Intel => (
                launcher.env("I_MPI_ROOT", prefix).env("FI_PROVIDER_PATH", &libraries),
                &["I_MPI_FABRICS=ofi"],
            ),
        };
        let gfortran = Job::new("gfortran").arg("-I").arg(prefix.join("include"));
        let fortran: (_, &[&str]) = match self {
            Peer::OpenMpi => (gfortran, &["-lmpi_usempif08", "-lmpi_mpifh"]),
            _ => (gfortran, &["-lmpifort"]),
        };
        Mpi { name: self.name(), compiler, link, fortran, launcher, tcp_only }
    }

    /// Like [`Self::install`], with ranks bound to cores. Hydra must be asked, and then cannot spawn.
    pub fn install_for_timing(self) -> Result<Mpi> {
        let mpi = self.install()?;
        let is_hydra = matches!(self, Peer::Mpich | Peer::Mvapich);
        let binding: &[&str] = if is_hydra { &["-bind-to", "core"] } else { &[] };
        Ok(Mpi { launcher: mpi.launcher.args(binding), ..mpi })
    }
}

/// A folder's C files are compiled together, with the flags in its `compile_flags.txt`. This gives
/// the last file, after all other arguments.
pub fn folder_arguments(folder: &Path) -> Result<(Vec<String>, PathBuf)> {
    let mut files = places::entries(folder)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    let last = files.pop().context("the folder has no C file")?;
    let own_flags = places::read(&folder.join("compile_flags.txt"))?;
    let others = files.iter().filter_map(|file| file.to_str());
    let words = C_FLAGS.iter().copied().chain(own_flags.lines()).chain(others);
    Ok((words.map(String::from).collect(), last))
}

#[derive(Clone)]
pub struct Mpi {
    pub name: &'static str,
    compiler: Job,
    link: Vec<String>,
    /// The compiler for `mpi_f08`, and the libraries that it adds.
    fortran: (Job, &'static [&'static str]),
    launcher: Job,
    /// The settings that make ranks on one host talk over TCP.
    pub tcp_only: &'static [&'static str],
}

impl Mpi {
    pub fn weft(tree: &Tree) -> Mpi {
        Mpi {
            name: "Weft",
            compiler: Job::new(tree.bin().join("mpicc")),
            link: Vec::new(),
            fortran: (Job::new(tree.bin().join("mpifort")), &[]),
            launcher: Job::new(tree.bin().join("mpirun")),
            tcp_only: &["WEFT_TRANSPORTS=tcp"],
        }
    }

    pub fn named(self, name: &'static str) -> Mpi {
        Mpi { name, ..self }
    }

    /// Adds variables, written as `NAME=VALUE`, to each launch.
    pub fn with_variables(self, variables: impl IntoIterator<Item: AsRef<str>>) -> Mpi {
        Mpi { launcher: self.launcher.assign(variables), ..self }
    }

    /// The same, with a compiler wrapper that only `emulator` can run.
    pub fn compiling_under(self, emulator: Job) -> Mpi {
        Mpi { compiler: self.compiler.through(emulator), ..self }
    }

    /// The same launcher, for programs that are compiled against Debian's MPICH.
    pub fn with_mpich_compiler(&self) -> Result<Mpi> {
        debian::install(&["libmpich-dev"])?;
        Ok(Mpi { compiler: Job::new("mpicc.mpich"), link: Vec::new(), ..self.clone() })
    }

    /// The same launcher, for programs in Fortran.
    pub fn for_fortran(&self) -> Mpi {
        let (compiler, libraries) = self.fortran.clone();
        let link = libraries.iter().map(|&it| it.to_owned()).chain(self.link.clone()).collect();
        Mpi { compiler, link, ..self.clone() }
    }

    pub fn compile(&self, source: &Path, flags: &[&str], program: &Path) -> Result<()> {
        let compile = self.compiler.clone().args(flags).arg("-o").arg(program).arg(source);
        compile.args(&self.link).args(["-pthread", "-lm"]).output().map(drop)
    }

    /// The launcher's command, to which the program has still to be added.
    pub fn launch(&self, ranks: u32) -> Job {
        self.launcher.clone().arg("-n").arg(ranks.to_string())
    }

    pub fn launch_on(&self, route: Route, ranks: u32) -> Job {
        let job = self.launch(ranks).assign(route.settings()).args(route.placement(ranks));
        if !route.is_in_memory() {
            return job;
        }
        let hosts = places::root().join("tests/profiles/in_memory/on_two_hosts.bash");
        let shell = Job::new("bash").args(["-euo", "pipefail"]).env("TEST_ROOT", places::root());
        job.through(shell.arg(hosts))
    }
}
