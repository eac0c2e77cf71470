//! The names of shared libraries.

use std::ffi::OsStr;
use std::fmt;

/// What a caller opens that will take any MPI, and must then ask which ABI it has got.
pub const WITHOUT_VERSION: &str = "libmpi.so";

/// A library's name without what differs between copies of one interface: its folder, its minor
/// versions, and the suffix that a Python wheel (`libmpi-1a2b3c4d`) or Debian (`-gfortran`) adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibraryName<'a> {
    pub stem: &'a str,
    pub version: Option<u32>,
}

impl<'a> LibraryName<'a> {
    pub fn of(path: &'a OsStr) -> Option<Self> {
        let (stem, versions) =
            std::path::Path::new(path).file_name()?.to_str()?.split_once(".so")?;
        let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|b| b.is_ascii_hexdigit());
        let stem = match stem.rsplit_once('-') {
            Some((plain, suffix)) if suffix == "gfortran" || is_hash(suffix) => plain,
            _ => stem,
        };
        let version = match versions {
            "" => None,
            _ => Some(versions.strip_prefix('.')?.split('.').next()?.parse().ok()?),
        };
        Some(Self { stem, version })
    }

    /// Whether it might be part of an MPI. This spares a look at every other library.
    pub fn suggests_mpi(self) -> bool {
        self.stem.starts_with("libmpi")
    }

    /// Whether it might be an MPI of an unknown family.
    pub fn mentions_mpi(self) -> bool {
        self.stem.contains("mpi")
    }

    /// Whether no library but an MPI itself has this name.
    pub fn is_an_mpi(self) -> bool {
        ["libmpi", "libmpich", "libmpi_abi"].contains(&self.stem)
    }

    /// Open MPI's internal libraries, which its wrappers link though no program calls them.
    pub fn is_open_mpi_runtime(self) -> bool {
        ["libopen-pal", "libopen-rte"].contains(&self.stem)
    }

    /// Whether only an Open MPI before 3.0 has this name. Some of its names are MPICH's too.
    pub fn is_old_open_mpi(self) -> bool {
        const BINDINGS: [&str; 5] =
            ["libmpi_cxx", "libmpi_f77", "libmpi_f90", "libmpi_mpifh", "libmpi_usempi"];
        match self.version {
            Some(20) if self.stem == "libmpi" => true,
            Some(..40) => BINDINGS.iter().any(|binding| self.stem.starts_with(binding)),
            _ => false,
        }
    }
}

impl fmt::Display for LibraryName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.so", self.stem)?;
        self.version.map_or(Ok(()), |version| write!(formatter, ".{version}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_one_library_have_one_name() {
        for (path, name) in [
            ("libmpi.so.40", Some("libmpi.so.40")),
            ("/opt/a.so/lib/libmpi.so.40.30.4", Some("libmpi.so.40")),
            ("x.libs/libmpi-0a1b2c3d.so.12.4.2", Some("libmpi.so.12")),
            ("libmpi_mpifh-gfortran.so.40", Some("libmpi_mpifh.so.40")),
            ("libopen-pal.so.80", Some("libopen-pal.so.80")),
            ("libmpi.so", Some("libmpi.so")),
            ("libmpi.sock", None),
            ("libmpi.a", None),
            ("", None),
        ] {
            assert_eq!(
                LibraryName::of(path.as_ref()).map(|name| name.to_string()).as_deref(),
                name
            );
        }
    }
}
