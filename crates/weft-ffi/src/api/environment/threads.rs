//! Levels of thread support. Weft grants whichever is asked for.

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

impl ThreadLevel {
    const ALL: [Self; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    /// The least level that is at least `required`, or else the highest.
    pub fn covering(required: Int) -> Self {
        let covers = |level: &Self| level.constant().value(required.arg.abi) >= required.int();
        Self::ALL.into_iter().find(covers).unwrap_or(Self::Multiple)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.constant().name == name)
    }

    pub fn constant(self) -> Constant {
        match self {
            Self::Single => MPI_THREAD_SINGLE,
            Self::Funneled => MPI_THREAD_FUNNELED,
            Self::Serialized => MPI_THREAD_SERIALIZED,
            Self::Multiple => MPI_THREAD_MULTIPLE,
        }
    }
}
