//! Who holds a part's lock through shared memory, in a job that outlives its ranks.
//!
//! An origin cannot change the lock's word and its own entry in one step. It makes the entry after
//! it has taken the lock and clears it first, so a death leaves the word too high at worst. The
//! target then counts again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::control::{Control, LockKind, LockRequest};
use crate::mutex::Sharers;
use crate::sync::AtomicU32;

const NOTHING: u32 = 0;
const SHARED: u32 = 1;
/// An exclusive lock whose origin still waits to hear of it, and so has changed nothing.
const GRANTED: u32 = 2;
const EXCLUSIVE: u32 = 3;

/// With no entries, it only hands the calls to the control words.
pub struct Ledger<'a, S> {
    pub control: &'a Control,
    /// One for each process that maps the part.
    pub entries: &'a [AtomicU32],
    pub sharers: &'a S,
}

impl<S: Sharers> Ledger<'_, S> {
    /// See [`Control::try_lock`].
    pub fn try_lock(&self, request: LockRequest) -> bool {
        let Some(entry) = self.own_entry() else { return self.control.try_lock(request) };
        let hold = if request.kind() == LockKind::Shared { SHARED } else { EXCLUSIVE };
        self.control.between_counts(self.sharers, || {
            self.control.try_lock(request).then(|| entry.store(hold, Relaxed)).is_some()
        })
    }

    /// This process has heard that the target has taken the exclusive lock for it.
    pub fn enter(&self) {
        self.own_entry().inspect(|entry| entry.store(EXCLUSIVE, Relaxed));
    }

    /// See [`Control::unlock`].
    pub fn unlock(&self, kind: LockKind) -> bool {
        let Some(entry) = self.own_entry() else { return self.control.unlock(kind) };
        self.control.between_counts(self.sharers, || {
            entry.store(NOTHING, Release);
            self.control.unlock(kind)
        })
    }

    /// The target has taken the lock for the origin at `index`.
    pub fn note_grant(&self, index: usize, kind: LockKind) {
        let hold = if kind == LockKind::Shared { SHARED } else { GRANTED };
        self.entries.get(index).inspect(|entry| entry.store(hold, Relaxed));
    }

    /// For the target: takes away the locks of the origins at the indices `dead`. `others` are the
    /// holders that do not map the part.
    pub fn recount(&self, dead: &[usize], others: impl Iterator<Item = LockKind>) {
        if self.entries.is_empty() {
            return;
        }
        self.control.between_counts(self.sharers, || {
            if dead
                .iter()
                .filter(|&&it| self.entries[it].swap(NOTHING, Acquire) == EXCLUSIVE)
                .count()
                > 0
            {
                self.control.spoil();
            }
            let kind = |entry: &AtomicU32| match entry.load(Acquire) {
                NOTHING => None,
                SHARED => Some(LockKind::Shared),
                _ => Some(LockKind::Exclusive),
            };
            self.control.set_holders(self.entries.iter().filter_map(kind).chain(others));
        });
    }

    fn own_entry(&self) -> Option<&AtomicU32> {
        self.entries.get((self.sharers.me() as usize).checked_sub(1)?)
    }
}
