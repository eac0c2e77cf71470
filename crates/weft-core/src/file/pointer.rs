//! The shared file pointer (MPI 5.0, section 14.4.4).
//!
//! It is one counter, which rank 0 owns. If all ranks share memory, each adds to it directly.
//! Otherwise they ask rank 0's [`Coordinator`]. Neither way waits for rank 0's program.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use weft_transport::SharedMemory;

use super::coordinator::Coordinator;
use crate::collective::{Exchange, Team};
use crate::roster::Roster;
use crate::{Error, Result, error};

/// Travels in place of a position, when the pointer cannot move as far as was asked.
const TOO_FAR: u64 = u64::MAX;

pub(super) enum SharedPointer {
    /// On rank 0, unless it is mapped.
    Owned(Arc<AtomicU64>),
    Mapped(SharedMemory),
    Remote,
}

pub(super) fn advanced(position: u64, etypes: u64) -> Result<u64> {
    let sum = position.checked_add(etypes).filter(|&sum| sum <= i64::MAX as u64);
    sum.ok_or_else(|| {
        error!(Io, "the file pointer is {position}, and cannot move {etypes} further")
    })
}

/// Moves `counter` on. Returns where it was, or [`TOO_FAR`].
pub(super) fn fetch_add(counter: &AtomicU64, etypes: u64) -> u64 {
    counter.fetch_update(SeqCst, SeqCst, |at| advanced(at, etypes).ok()).unwrap_or(TOO_FAR)
}

fn checked(position: u64, etypes: u64) -> Result<u64> {
    if position == TOO_FAR {
        return Err(error!(Io, "the shared file pointer cannot move {etypes} further"));
    }
    Ok(position)
}

fn unmappable(cause: std::io::Error) -> Error {
    error!(NoMem, "cannot map the memory that a file's ranks share: {cause}")
}

impl SharedPointer {
    /// Collective. No rank may use the pointer before another collective call has passed rank 0.
    pub async fn new(
        team: &Team,
        exchange: &Exchange<'_>,
        coordinator: &Coordinator,
        hosts: usize,
        position: u64,
    ) -> Result<Self> {
        let pointer = match (hosts, team.size(), team.rank()) {
            (1, 2.., _) => Self::Mapped(map(team, exchange, size_of::<u64>()).await?.0),
            (_, _, 1..) => Self::Remote,
            _ => Self::Owned(Arc::default()),
        };
        if team.rank() == 0 {
            pointer.set(position);
        }
        if let (Self::Owned(counter), 2..) = (&pointer, hosts) {
            coordinator.start(counter.clone());
        }
        Ok(pointer)
    }

    fn counter(&self) -> Option<&AtomicU64> {
        match self {
            Self::Owned(counter) => Some(counter),
            // SAFETY: the mapping starts on a page, and all its users treat it as this one atomic.
            Self::Mapped(memory) => Some(unsafe { AtomicU64::from_ptr(memory.address().cast()) }),
            Self::Remote => None,
        }
    }

    /// Moves the pointer on, and returns where it was.
    pub fn fetch_add(&self, coordinator: &Coordinator, etypes: u64) -> Result<u64> {
        let position = match self.counter() {
            Some(counter) => {
                coordinator.serve();
                fetch_add(counter, etypes)
            }
            None => coordinator.fetch_add(etypes)?,
        };
        checked(position, etypes)
    }

    /// Collective. Adds every rank's `etypes` in rank order, and returns where this rank's begin.
    pub async fn add_in_order(&self, exchange: &Exchange<'_>, etypes: u64) -> Result<u64> {
        let (before, total) = exchange.prefix_sum(etypes).await?;
        let owned = self.counter().filter(|_| exchange.rank() == 0);
        let mut first = owned.map_or(0, |counter| fetch_add(counter, total));
        exchange.bcast_value(&mut first, 0).await?;
        Ok(checked(first, total)? + before)
    }

    /// For rank 0, in a collective call that every rank has entered and none has left.
    pub fn set(&self, position: u64) {
        self.counter().expect("rank 0 reaches the counter").store(position, SeqCst);
    }
}

/// Collective. Rank 0 makes `len` bytes of zeros, and the others map them.
pub(super) async fn map(
    team: &Team,
    exchange: &Exchange<'_>,
    len: usize,
) -> Result<(SharedMemory, Roster)> {
    let (process, label) = (team.process(), team.context().0);
    let made = (team.rank() == 0).then(|| {
        let (memory, descriptor) = SharedMemory::create(len).map_err(unmappable)?;
        let mut others = team.local().peers().skip(1);
        others
            .try_for_each(|peer| process.peers.pass_descriptor(peer, label, descriptor.as_fd()))?;
        Ok((memory, descriptor))
    });
    let taken = || {
        let descriptor = team.take_descriptor(label)?;
        Ok((SharedMemory::open(descriptor.as_fd()).map_err(unmappable)?, descriptor))
    };
    let mapped = exchange.agree(made.transpose()).await?.map_or_else(taken, Ok);
    let is_tolerant = process.settings().general.fault_tolerance;
    let joined = mapped.and_then(|(memory, descriptor)| {
        Ok((memory, Roster::join(descriptor, team.rank(), is_tolerant).map_err(unmappable)?))
    });
    exchange.agree(joined).await
}
