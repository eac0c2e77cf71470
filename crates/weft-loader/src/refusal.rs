//! Why a binary cannot run on Weft.

use std::fmt;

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
}

impl Refusal {
    /// What a shell exits with when a program cannot run.
    pub const STATUS: u8 = 126;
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
        };
        write!(out, "{cause}\n  fix      {fix}")
    }
}
