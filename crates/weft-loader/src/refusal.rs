//! Why a binary cannot run on Weft.

use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It needs this library of Open MPI 1.x or 2.x.
    OldOpenMpi(String),
    /// It needs this library, which is an MPI of no family that Weft knows.
    UnknownMpi(String),
    /// It needs this library, which a complete install tree has.
    Missing(String),
    /// It contains this MPI.
    Static(&'static str),
    CxxBindings,
    /// It got this library of another MPI, in spite of the aliases.
    NotReplaced(String),
    /// An alias could not be made or loaded, for this reason.
    NoAlias(String),
}

/// A refusal, and the program or library that it is about.
#[derive(Debug)]
pub struct Refused {
    pub binary: PathBuf,
    pub refusal: Refusal,
}

impl Refusal {
    /// What a shell exits with when a program cannot run.
    pub const STATUS: u8 = 126;

    pub fn of(self, binary: &Path) -> Refused {
        Refused { binary: binary.to_owned(), refusal: self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REBUILD: &str = "rebuild it with Weft's mpicc, mpicxx or mpifort";
        let (cause, fix) = match self {
            Self::OldOpenMpi(library) => (
                format!(
                    "it was built for Open MPI 1.x or 2.x ({library}); Weft runs 3.0 and later"
                ),
                REBUILD,
            ),
            Self::UnknownMpi(library) => (
                format!("it uses {library}, an MPI whose binary interface Weft does not have"),
                REBUILD,
            ),
            Self::Missing(library) => {
                (format!("it needs {library}, which this copy of Weft lacks"), "install Weft again")
            }
            Self::Static(mpi) => {
                (format!("{mpi} is linked into it statically, so Weft cannot replace it"), REBUILD)
            }
            Self::CxxBindings => (
                "it uses the C++ bindings (MPI::COMM_WORLD), which MPI 3.0 removed".to_owned(),
                "change it to MPI's C functions",
            ),
            Self::NotReplaced(library) => {
                (format!("it loads {library}, which Weft could not replace"), REBUILD)
            }
            Self::NoAlias(reason) => (
                format!(
                    "it would load another MPI, and putting Weft in its place failed: {reason}"
                ),
                "mount /proc, and allow the process more open files",
            ),
        };
        // A library's name may hold anything.
        for c in cause.chars() {
            if c == '\'' { write!(out, "{c}") } else { write!(out, "{}", c.escape_debug()) }?;
        }
        write!(out, "\n  fix      {fix}")
    }
}

#[test]
fn control_characters_in_a_name_are_escaped() {
    let text = Refusal::UnknownMpi("lib\x1b[2Jmpi.so".to_owned()).to_string();
    assert!(text.starts_with(r"it uses lib\u{1b}[2Jmpi.so, an MPI"), "{text}");
}
