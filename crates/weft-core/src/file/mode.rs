//! How a file is opened.

use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// The `amode` of `MPI_File_open`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub access: Access,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub unique_open: bool,
    pub sequential: bool,
    pub append: bool,
}

impl Mode {
    pub const fn new(access: Access) -> Self {
        Self {
            access,
            create: false,
            exclusive: false,
            delete_on_close: false,
            unique_open: false,
            sequential: false,
            append: false,
        }
    }

    pub(super) fn check(self) -> Result<Self> {
        match self.access {
            Access::ReadOnly if self.create || self.exclusive => Err(error!(
                Amode,
                "amode has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
            )),
            Access::ReadWrite if self.sequential => {
                Err(error!(Amode, "amode has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"))
            }
            _ => Ok(self),
        }
    }

    /// A number that differs between different modes.
    pub(super) fn number(self) -> u64 {
        [
            self.create,
            self.exclusive,
            self.delete_on_close,
            self.unique_open,
            self.sequential,
            self.append,
        ]
        .into_iter()
        .fold(self.access as u64, |number, flag| number << 1 | u64::from(flag))
    }

    pub(super) fn allow(self, direction: Direction) -> Result<()> {
        match (self.access, direction) {
            (Access::ReadOnly, Direction::Write) => {
                Err(error!(ReadOnly, "fh was opened with MPI_MODE_RDONLY"))
            }
            (Access::WriteOnly, Direction::Read) => {
                Err(error!(Access, "fh was opened with MPI_MODE_WRONLY"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn allow_random_access(self) -> Result<()> {
        if self.sequential {
            return Err(error!(UnsupportedOperation, "fh was opened with MPI_MODE_SEQUENTIAL"));
        }
        Ok(())
    }
}
