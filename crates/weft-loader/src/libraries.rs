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
    pub fn standard(self) -> PathBuf {
        self.prefix.join("lib")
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
    pub fn stand_in(self, name: LibraryName) -> Option<PathBuf> {
        let folders = match name.stem {
            _ if name.is_open_mpi_runtime() => vec![self.open_mpi_runtime()],
            // The standard ABI's folder may be a shared one, such as /usr/lib.
            "libmpi_abi" => vec![self.standard()],
            _ if name.suggests_mpi() => vec![self.mpich(), self.open_mpi()],
            _ => return None,
        };
        let file = name.to_string();
        folders.into_iter().map(|folder| folder.join(&file)).find(|path| files::exists(path))
    }
}
