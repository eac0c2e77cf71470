//! The variables that make a process load Weft in place of the MPI that it was built for.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use weft_loader::AUDITOR;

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
        let libraries = self.install.libraries();
        let (standard, mpich) = (libraries.standard(), libraries.mpich());
        // The loader searches /usr/lib anyway, and naming it would put it before the user's runpaths.
        if standard.join("libmpi_abi.so.1").exists() && standard != Path::new("/usr/lib") {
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

    /// Adds the auditor, and says whether it could. An empty `LD_AUDIT` is the user's way to say no.
    pub fn audit(&mut self) -> bool {
        let auditor = self.install.prefix().join(AUDITOR);
        let list = self.environment.get(OsStr::new("LD_AUDIT"));
        if !auditor.exists() || !auditing_is_free() || list.is_some_and(|list| list.is_empty()) {
            return false;
        }
        // The auditor of another tree would undo the work of this one.
        self.prepend_in_place_of("LD_AUDIT", &auditor, |entry| entry.ends_with(AUDITOR));
        true
    }

    /// Puts `path` first in a list that is separated by colons.
    pub fn prepend(&mut self, name: &str, path: &Path) {
        self.prepend_in_place_of(name, path, |entry| entry == path);
    }

    fn prepend_in_place_of(&mut self, name: &str, path: &Path, is_old: impl Fn(&Path) -> bool) {
        let list = self.environment.entry(name.into()).or_default();
        let mut longer = OsString::from(path);
        // An empty entry would stand for the working directory.
        for entry in std::env::split_paths(list).filter(|entry| !list.is_empty() && !is_old(entry))
        {
            longer.push(":");
            longer.push(entry);
        }
        *list = longer;
    }
}

/// Before glibc 2.35, any auditor slowed down every call from one library to another.
fn auditing_is_free() -> bool {
    // SAFETY: the function returns a constant C string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').map(|part| part.parse().unwrap_or(0)).ge([2_u32, 35])
}

/// `LD_PRELOAD` is split at spaces, so a path with one gives way to a name that is looked up in
/// `LD_LIBRARY_PATH`. An RPATH comes first in that search too, so the name must be one that the
/// folders of other MPIs do not hold.
pub(crate) fn preload_name(library: &Path) -> &Path {
    match library.parent().and_then(Path::file_name).and_then(OsStr::to_str) {
        _ if !library.as_os_str().as_bytes().contains(&b' ') => library,
        Some("mpich") => Path::new("libweft-mpich.so"),
        Some("openmpi") => Path::new("libweft-openmpi.so"),
        _ => library.file_name().map_or(library, Path::new),
    }
}
