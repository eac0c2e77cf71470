//! Communicators.

use std::marker::PhantomData;
use std::sync::Arc;

use weft_core::comm::{self, SplitType};
use weft_core::info::Info;
use weft_core::{Error, ErrorClass};

use crate::Result;

/// A group of ranks, whose messages meet no other communicator's. Threads may share one.
pub struct Comm<'job> {
    pub(crate) core: Arc<comm::Comm>,
    job: PhantomData<&'job ()>,
}

impl<'job> Comm<'job> {
    pub(crate) fn new(core: Arc<comm::Comm>) -> Self {
        Self { core, job: PhantomData }
    }

    /// This process's number here, from zero.
    #[inline]
    pub fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.core.size()
    }

    /// Makes another communicator of the same ranks. Collective.
    pub fn duplicate(&self) -> Result<Comm<'job>> {
        self.core.dup(&Info::new()).map(Self::new)
    }

    /// Makes a communicator of the ranks that give the same `colour`, ordered by `key` and then by
    /// their ranks here. A rank with no colour gets none. Collective.
    pub fn split(&self, colour: Option<u32>, key: i32) -> Result<Option<Comm<'job>>> {
        Ok(self.core.split(colour, key)?.map(Self::new))
    }

    /// Makes a communicator of the ranks on this host. Collective.
    pub fn split_by_host(&self) -> Result<Comm<'job>> {
        let split = self.core.split_type(Some(SplitType::Shared), 0, &Info::new())?;
        Ok(Self::new(split.expect("every rank is on a host")))
    }

    /// Ends the whole job. `mpirun` prints `message` and exits with `status`.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        self.core.process().abort(status, message)
    }
}

/// Checks that the argument `name` is one of `size` ranks.
#[inline]
pub(crate) fn member(name: &str, rank: usize, size: usize, class: ErrorClass) -> Result<usize> {
    if rank >= size {
        return Err(Error::new(class, format!("{name} is {rank}, but there are {size} ranks")));
    }
    Ok(rank)
}
