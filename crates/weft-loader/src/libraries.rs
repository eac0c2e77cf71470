//! Weft's libraries in an install tree. The links there are the one list of the names it takes over.

use std::path::{Path, PathBuf};

use crate::files;
use crate::name::LibraryName;

/// The place of `weft-preload` under the prefix.
pub const PRELOAD: &str = "lib/weft/libweft-preload.so";

#[derive(Clone, Copy, Debug)]
pub struct Libraries<'a> {
    pub prefix: &'a Path,
}

impl Libraries<'_> {
    /// Links to the library in `lib`. That may be a shared folder, such as `~/.local/lib`, whose
    /// other libraries must not come onto every program's search path.
    pub fn standard(self) -> PathBuf {
        self.prefix.join("lib/weft/standard")
    }

    pub fn mpich(self) -> PathBuf {
        self.prefix.join("lib/weft/mpich")
    }

    pub fn open_mpi(self) -> PathBuf {
        self.prefix.join("lib/weft/openmpi")
    }

    /// Apart from the rest, because Open MPI's own tools, such as its `mpicc`, need the real ones.
    pub fn open_mpi_runtime(self) -> PathBuf {
        self.open_mpi().join("runtime")
    }

    /// The file that takes the place of a library, if Weft has one.
    pub fn replacement_for(self, name: LibraryName) -> Option<PathBuf> {
        self.places_of(name).find(|path| files::exists(path))
    }

    /// Whether the file at `path` is this tree's library of that name.
    pub fn is_own(self, name: LibraryName, path: &Path) -> bool {
        self.places_of(name).any(|own| files::is_same_file(&own, path))
    }

    fn places_of(self, name: LibraryName) -> impl Iterator<Item = PathBuf> {
        let folders = match name.stem {
            _ if name.is_open_mpi_runtime() => vec![self.open_mpi_runtime()],
            // In a wheel, which has no links, these are two files.
            "libmpi_abi" => vec![self.standard(), self.prefix.join("lib")],
            _ if name.suggests_mpi() => vec![self.mpich(), self.open_mpi()],
            _ => Vec::new(),
        };
        folders.into_iter().map(move |folder| folder.join(name.to_string()))
    }
}
