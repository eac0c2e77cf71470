//! Which MPI a program was built for, and the variables that make it load Weft instead.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64, SHT_DYNSYM};
use object::read::elf::{Dyn, FileHeader, Sym};
use object::{Endianness, ReadCache};

use crate::install::Install;

pub(super) type Environment = BTreeMap<OsString, OsString>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Standard,
    Mpich,
    OpenMpi,
}

/// What an executable asks of the dynamic loader.
#[derive(Debug, Default)]
struct Linkage {
    needed: Vec<String>,
    /// Open MPI's handles are the addresses of objects whose names start with `ompi_`.
    mentions_ompi: bool,
    /// An old-style RPATH is searched before `LD_LIBRARY_PATH`.
    has_rpath: bool,
}

impl Linkage {
    /// `None` for a script, a static program, or anything else that names no libraries.
    fn read(program: &Path) -> Option<Self> {
        let data = &ReadCache::new(File::open(program).ok()?);
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, data).ok()?;
        let (entries, strings_index) = sections.dynamic(endian, data).ok()??;
        // One read for all names, instead of one for each.
        let names = object::read::elf::SectionHeader::data(
            sections.section(strings_index).ok()?,
            endian,
            data,
        )
        .ok()?;
        let strings = object::StringTable::new(names, 0, names.len() as u64);
        let tagged = |tag| entries.iter().filter(move |entry| entry.tag32(endian) == Some(tag));
        let needed = tagged(DT_NEEDED).filter_map(|entry| entry.string(endian, strings).ok());
        let symbols = sections.symbols(endian, data, SHT_DYNSYM).ok()?;
        let mut symbol_names =
            symbols.iter().filter_map(|symbol| symbol.name(endian, strings).ok());
        Some(Self {
            needed: needed.map(|name| String::from_utf8_lossy(name).into_owned()).collect(),
            mentions_ompi: symbol_names.any(|name| name.starts_with(b"ompi_mpi_")),
            has_rpath: tagged(DT_RPATH).next().is_some() && tagged(DT_RUNPATH).next().is_none(),
        })
    }

    /// Symbols come before sonames: old versions of Open MPI used those that are MPICH's today.
    fn family(&self) -> Option<Family> {
        const OPEN_MPI: [&str; 7] = [
            "libmpi.so.40",
            "libmpi.so.20",
            "libmpi_cxx.so",
            "libmpi_mpifh.so",
            "libmpi_usempi",
            "libmpi_f77.so",
            "libopen-rte.so",
        ];
        let needs =
            |names: &[&str]| self.needed.iter().any(|needed| names.contains(&needed.as_str()));
        let open_mpi_library =
            |needed: &String| OPEN_MPI.iter().any(|name| needed.starts_with(name));
        if self.mentions_ompi || self.needed.iter().any(open_mpi_library) {
            Some(Family::OpenMpi)
        } else if needs(&["libmpi_abi.so.1"]) {
            Some(Family::Standard)
        } else if needs(&["libmpi.so.12", "libmpich.so.12", "libmpi.so.0"]) {
            Some(Family::Mpich)
        } else {
            None
        }
    }
}

/// Changes `environment` so that `program`, and whatever it starts or loads, finds Weft.
pub(super) fn provide_library(
    program: &Path,
    install: &Install,
    environment: &mut Environment,
) -> Result<(), String> {
    let standard = install.lib().join("libmpi_abi.so.1");
    let mpich = install.mpich_lib().join("libmpi.so.12");
    let linkage = Linkage::read(program).unwrap_or_default();
    let library = match linkage.family() {
        Some(Family::OpenMpi) => {
            return Err(
                "it was built for Open MPI, whose binary interface Weft does not offer\n  \
                        fix      rebuild it with Weft's mpicc"
                    .to_owned(),
            );
        }
        Some(Family::Standard) => Some(&standard),
        Some(Family::Mpich) => Some(&mpich),
        None => None,
    };
    if let Some(library) = library {
        if !library.exists() {
            return Err(format!("it needs {}, which is missing", library.display()));
        }
        if library.as_os_str().as_bytes().contains(&b':') {
            return Err(format!(
                "the loader cannot search {}, which has a colon",
                library.display()
            ));
        }
        if linkage.has_rpath {
            prepend(environment, "LD_PRELOAD", preload_name(library));
        }
    }
    // The loader searches /usr/lib anyway, and naming it would put it before the user's runpaths.
    if standard.exists() && install.prefix() != Path::new("/usr") {
        prepend(environment, "LD_LIBRARY_PATH", &install.lib());
    }
    // A script or an interpreter does not show what it will load, so every program gets this.
    if mpich.exists() {
        prepend(environment, "LD_LIBRARY_PATH", &install.mpich_lib());
        // Left to itself, mpi4py first opens the `libmpi.so` of any other MPI on the system.
        environment.entry("MPI4PY_LIBMPI".into()).or_insert(mpich.into());
    }
    Ok(())
}

/// `LD_PRELOAD` is split at spaces, so a path with one gives way to a name that is looked up in
/// `LD_LIBRARY_PATH`. Debian's name is one that the folders of other MPIs do not hold.
fn preload_name(library: &Path) -> &Path {
    match library.file_name() {
        _ if !library.as_os_str().as_bytes().contains(&b' ') => library,
        Some(name) if name != "libmpi.so.12" => Path::new(name),
        _ => Path::new("libmpich.so.12"),
    }
}

fn prepend(environment: &mut Environment, name: &str, path: &Path) {
    let list = environment.entry(name.into()).or_default();
    let mut longer = OsString::from(path);
    // An empty entry would stand for the working directory.
    if !list.is_empty() {
        longer.push(":");
        longer.push(&list);
    }
    *list = longer;
}
