//! The variables that make a process load Weft in place of the MPI that it was built for.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use weft_loader::{PRELOAD, preload_list};

use crate::install::Install;

pub type Environment = BTreeMap<OsString, OsString>;

/// The last resort, for an Open MPI that nothing has replaced or refused: it would run every rank as
/// a job of its own. Told to use a component that does not exist, it stops and prints this name.
const STOP_OPEN_MPI: (&str, &str) =
    ("OMPI_MCA_op", "Weft_could_not_replace_the_Open_MPI_in_this_program");

/// Changes to an environment. Making them twice gives the same result as making them once.
pub struct Redirection<'a> {
    install: &'a Install,
    environment: &'a mut Environment,
}

impl<'a> Redirection<'a> {
    pub fn new(install: &'a Install, environment: &'a mut Environment) -> Result<Self, String> {
        let prefix = install.prefix();
        if prefix.as_os_str().as_bytes().contains(&b':') {
            return Err(format!(
                "the loader cannot search {}, which has a colon",
                prefix.display()
            ));
        }
        Ok(Self { install, environment })
    }

    /// A script or an interpreter does not show what it will load, so this offers every ABI.
    pub fn search_weft_first(&mut self) {
        self.environment.insert(weft_settings::tree::HOME.into(), self.install.prefix().into());
        let libraries = self.install.libraries();
        let (standard, mpich) = (libraries.standard(), libraries.mpich());
        if standard.exists() {
            self.prepend("LD_LIBRARY_PATH", &standard);
        }
        if libraries.open_mpi().exists() {
            self.prepend("LD_LIBRARY_PATH", &libraries.open_mpi());
            self.environment.insert(STOP_OPEN_MPI.0.into(), STOP_OPEN_MPI.1.into());
        }
        if mpich.exists() {
            self.prepend("LD_LIBRARY_PATH", &mpich);
            // Left to itself, mpi4py first opens the `libmpi.so` of any other MPI on the system.
            let library = mpich.join("libmpi.so.12");
            self.environment.entry("MPI4PY_LIBMPI".into()).or_insert(library.into());
        }
    }

    /// Preloads the library that covers what a search path cannot, and these aliases.
    pub fn preload(&mut self, aliases: &[PathBuf]) {
        let ours = self.install.prefix().join(PRELOAD);
        if let Some(folder) = ours.parent().filter(|_| preload_list::entry_for(&ours) != ours) {
            self.prepend("LD_LIBRARY_PATH", folder);
        }
        let list = self.environment.get(OsStr::new("LD_PRELOAD")).cloned().unwrap_or_default();
        let ours = ours.exists().then_some(&*ours);
        let list = preload_list::surround(aliases.iter().map(PathBuf::as_path), &list, ours);
        if !list.is_empty() {
            self.environment.insert("LD_PRELOAD".into(), list);
        }
    }

    /// For a program that lists Open MPI's runtime and is started by hand, with no Open MPI around.
    /// Where there is one, the program finds that runtime, and Open MPI's tools need it.
    pub fn supply_missing_runtime(&mut self) {
        let runtime = self.install.libraries().open_mpi_runtime();
        let path = self.environment.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let has_tools = std::env::split_paths(&path).any(|it| it.join("opal_wrapper").exists());
        if runtime.exists() && !has_tools {
            self.prepend("LD_LIBRARY_PATH", &runtime);
        }
    }

    /// Puts `path` first in a list that is separated by colons.
    pub fn prepend(&mut self, name: &str, path: &Path) {
        let list = self.environment.entry(name.into()).or_default();
        let mut longer = OsString::from(path);
        // An empty entry would stand for the working directory.
        for entry in std::env::split_paths(list).filter(|entry| !list.is_empty() && entry != path) {
            longer.push(":");
            longer.push(entry);
        }
        *list = longer;
    }
}
