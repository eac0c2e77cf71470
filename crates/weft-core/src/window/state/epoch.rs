//! Which epochs are open, and what each call may do in them (MPI 5.0, section 12.5).

use std::collections::{BTreeMap, BTreeSet};

use super::signals::Signals;
use crate::window::control::LockKind;
use crate::{Result, error};

/// The lock that was really taken: none under `MPI_MODE_NOCHECK`.
pub type Hold = Option<LockKind>;

#[derive(Default)]
pub enum AccessEpoch {
    #[default]
    None,
    /// A fence opens an epoch only if an operation follows it.
    Fence {
        is_used: bool,
    },
    Start(BTreeSet<usize>),
    /// Never empty.
    Locks(BTreeMap<usize, Hold>),
    /// A target that is not mapped here is locked at its first operation, so that the cost follows
    /// the targets in use and not the size of the window.
    LockAll {
        is_checked: bool,
        locked: BTreeSet<usize>,
    },
}

#[derive(Default)]
pub struct Epochs {
    pub access: AccessEpoch,
    /// In an exposure epoch, the completes that it waits for.
    pub exposure: Option<Signals>,
}

impl Epochs {
    /// Checks that an epoch is open to `rank`. True if `rank` has to be locked first.
    #[inline]
    pub fn admit(&mut self, rank: usize) -> Result<bool> {
        match &mut self.access {
            AccessEpoch::Fence { is_used } => *is_used = true,
            AccessEpoch::Start(targets) if targets.contains(&rank) => {}
            AccessEpoch::Locks(holds) if holds.contains_key(&rank) => {}
            AccessEpoch::LockAll { is_checked, locked } => {
                return Ok(*is_checked && locked.insert(rank));
            }
            _ => {
                return Err(error!(
                    RmaSync,
                    "target_rank is {rank}, to which no access epoch is open"
                ));
            }
        }
        Ok(false)
    }

    /// For calls that open an access epoch of their own kind.
    pub fn require_no_access(&self) -> Result<()> {
        let opener = match self.access {
            AccessEpoch::None | AccessEpoch::Fence { is_used: false } => return Ok(()),
            AccessEpoch::Fence { .. } => "MPI_Win_fence",
            AccessEpoch::Start(_) => "MPI_Win_start",
            AccessEpoch::Locks(_) => "MPI_Win_lock",
            AccessEpoch::LockAll { .. } => "MPI_Win_lock_all",
        };
        Err(error!(RmaSync, "win is still in the epoch that {opener} opened"))
    }

    pub fn require_no_exposure(&self) -> Result<()> {
        match self.exposure {
            Some(_) => Err(error!(RmaSync, "win is still in the epoch that MPI_Win_post opened")),
            None => Ok(()),
        }
    }

    /// For the flush calls, of one target or of all.
    pub fn require_passive(&self, rank: Option<usize>) -> Result<()> {
        match (&self.access, rank) {
            (AccessEpoch::LockAll { .. }, _) | (AccessEpoch::Locks(_), None) => Ok(()),
            (AccessEpoch::Locks(holds), Some(rank)) if holds.contains_key(&rank) => Ok(()),
            (_, Some(rank)) => Err(error!(RmaSync, "rank is {rank}, which is not locked")),
            (_, None) => Err(error!(RmaSync, "no rank of win is locked")),
        }
    }

    /// True if this process has locked another target already.
    pub fn add_lock(&mut self, rank: usize, hold: Hold) -> Result<bool> {
        if let AccessEpoch::Locks(holds) = &mut self.access {
            if holds.contains_key(&rank) {
                return Err(error!(RmaSync, "rank is {rank}, which is locked already"));
            }
            holds.insert(rank, hold);
            return Ok(true);
        }
        self.require_no_access()?;
        self.access = AccessEpoch::Locks([(rank, hold)].into());
        Ok(false)
    }

    pub fn remove_lock(&mut self, rank: usize) -> Result<Hold> {
        if let AccessEpoch::Locks(holds) = &mut self.access
            && let Some(hold) = holds.remove(&rank)
        {
            if holds.is_empty() {
                self.access = AccessEpoch::None;
            }
            return Ok(hold);
        }
        Err(error!(RmaSync, "rank is {rank}, which MPI_Win_lock has not locked"))
    }
}
