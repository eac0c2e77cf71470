//! The binary interfaces that Weft speaks.
//!
//! An ABI is a value, not a type parameter: each entry point is compiled once and shared by every
//! library and by its `_c` twin. The exported functions pass constants, so in the entry points that
//! are inlined into them every `match` on the ABI folds away.

/// Which constants, error codes and status layout the caller was compiled with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The MPI 5.0 standard ABI.
    Standard,
    /// MPICH's, shared by Intel MPI and MVAPICH.
    Mpich,
    /// That of Open MPI 3.0 to 5.0.
    OpenMpi,
}

/// A [`Family`] and the caller's language, which together decide how handles are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
    StandardFortran,
    MpichFortran,
    OpenMpiFortran,
}

impl Abi {
    #[inline]
    pub const fn family(self) -> Family {
        match self {
            Self::Standard | Self::StandardFortran => Family::Standard,
            Self::Mpich | Self::MpichFortran => Family::Mpich,
            Self::OpenMpi | Self::OpenMpiFortran => Family::OpenMpi,
        }
    }

    #[inline]
    pub const fn is_fortran(self) -> bool {
        matches!(self, Self::StandardFortran | Self::MpichFortran | Self::OpenMpiFortran)
    }

    #[inline]
    pub const fn in_c(self) -> Self {
        match self.family() {
            Family::Standard => Self::Standard,
            Family::Mpich => Self::Mpich,
            Family::OpenMpi => Self::OpenMpi,
        }
    }

    /// The size in memory of a handle such as `MPI_Comm`.
    #[inline]
    pub const fn handle_bytes(self) -> usize {
        match self {
            Self::Standard | Self::OpenMpi => size_of::<usize>(),
            _ => size_of::<i32>(),
        }
    }
}

/// Which twin of a function was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The function whose counts are `int`.
    Small,
    /// The `_c` function, whose counts are `MPI_Count`.
    Large,
}

impl Form {
    #[inline]
    pub const fn is_large(self) -> bool {
        matches!(self, Self::Large)
    }

    /// The largest count that a callback of this form can be given.
    pub const fn max_count(self) -> usize {
        if self.is_large() { i64::MAX as usize } else { i32::MAX as usize }
    }

    /// What this form adds to a function's name.
    pub const fn suffix(self) -> &'static str {
        if self.is_large() { "_c" } else { "" }
    }
}
