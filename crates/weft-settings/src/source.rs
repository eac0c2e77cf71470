//! Where a setting's value comes from.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// A path and a line, as in `/etc/weft/settings.conf:3`.
    File(String),
    /// An environment variable, which may be another MPI's.
    Variable(String),
    /// A flag of `mpirun`, as in `--mca btl`.
    Flag(String),
    /// A write to the control variable, through `MPI_T`.
    Tool,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(place) => write!(f, "file {place}"),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::Flag(flag) => write!(f, "flag {flag}"),
            Self::Tool => f.write_str("MPI_T"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub text: String,
    pub source: Source,
}

impl Given {
    pub fn is_from_flag(&self) -> bool {
        matches!(self.source, Source::Flag(_))
    }
}

/// The texts that win, by the name of their setting.
pub(crate) type Texts = BTreeMap<String, Given>;
