//! The words through which all users of one process's part of a window agree.
//!
//! They sit in shared memory if the part does. A process that has them mapped takes a free lock by
//! itself. All waiting is done in the target's server, which keeps the order fair and lets the
//! waiter sleep.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::mutex::Latch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// The server has waiters, so newcomers must queue and whoever unlocks must tell it.
const CONTENDED: u32 = 1 << 31;
const EXCLUSIVE: u32 = 1 << 30;

/// All zeros is the starting state.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// The flags, above the number of shared holders.
    lock: AtomicU32,
    latch: Latch,
}

impl LockKind {
    fn weight(self) -> u32 {
        match self {
            Self::Shared => 1,
            Self::Exclusive => EXCLUSIVE,
        }
    }
}

impl Control {
    /// Takes the lock if it is free and nobody waits for it.
    pub fn try_lock(&self, kind: LockKind) -> bool {
        self.take(kind, CONTENDED)
    }

    /// Takes the lock for the server's first waiter.
    pub fn try_grant(&self, kind: LockKind) -> bool {
        self.take(kind, 0)
    }

    fn take(&self, kind: LockKind, also_barred_by: u32) -> bool {
        let conflicts = if kind == LockKind::Shared { EXCLUSIVE } else { !CONTENDED };
        let take = |word| (word & (conflicts | also_barred_by) == 0).then(|| word + kind.weight());
        self.lock.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    /// True if the server has a waiter that can now have the lock.
    pub fn unlock(&self, kind: LockKind) -> bool {
        self.lock.fetch_sub(kind.weight(), AcqRel) - kind.weight() == CONTENDED
    }

    /// The server sets this before it tries for a waiter, so that no unlock goes unnoticed.
    pub fn set_contended(&self, is_contended: bool) {
        if is_contended {
            self.lock.fetch_or(CONTENDED, AcqRel);
        } else {
            self.lock.fetch_and(!CONTENDED, AcqRel);
        }
    }

    /// Runs `work`, which must be short, while no other accumulate touches this part.
    #[inline(always)]
    pub fn atomically(&self, work: impl FnOnce()) {
        self.latch.hold(work);
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::{Exclusive, Shared};
    use super::*;

    #[test]
    fn a_waiter_bars_newcomers_and_is_announced_by_the_last_unlock() {
        let control = Control::default();
        assert!(
            control.try_lock(Shared) && control.try_lock(Shared) && !control.try_lock(Exclusive)
        );
        control.set_contended(true);
        assert!(!control.try_grant(Exclusive) && !control.try_lock(Shared));
        assert!(!control.unlock(Shared) && control.unlock(Shared));
        assert!(!control.try_lock(Exclusive) && control.try_grant(Exclusive));
        control.set_contended(false);
        assert!(
            !control.try_lock(Shared) && !control.unlock(Exclusive) && control.try_lock(Shared)
        );
    }
}
