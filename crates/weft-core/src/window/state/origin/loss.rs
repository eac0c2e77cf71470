//! A target that no operation reaches any more, and which tickets fail with it.

use crate::{Error, error};

#[derive(Clone, Copy)]
pub enum Loss {
    Died,
    /// The target lives, and refuses access to its part.
    Spoiled,
}

impl Loss {
    pub fn error(self, rank: usize) -> Error {
        match self {
            Self::Died => error!(ProcFailed, "rank {rank} has failed"),
            Self::Spoiled => error!(
                ProcFailed,
                "the memory of rank {rank} in win is lost: a rank failed while it was changing it, \
                 or rank {rank} has freed win after a failure"
            ),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Lost {
    pub loss: Loss,
    /// The tickets from this one on fail.
    pub from: u64,
    /// The last entry that has come to nothing. A later flush has to say so.
    pub until: u64,
}
