//! The lock of one process's part of a window, and the spin lock that makes accumulates atomic.
//!
//! Both sit in shared memory if the part does. An origin that has them mapped takes a free lock by
//! itself. All waiting is done in the target's [`LockQueue`], which keeps the order fair and lets
//! the origin sleep.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::mutex::{Latch, Sharers};
use crate::sync::AtomicU32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockRequest {
    /// Is granted after all that were queued before it.
    InTurn(LockKind),
    /// A shared lock for an origin that holds other locks. It waits only for an exclusive holder.
    /// Behind an exclusive *waiter*, two origins that share two targets could deadlock.
    Nested,
}

impl LockRequest {
    pub fn new(kind: LockKind, is_nested: bool) -> Self {
        if is_nested && kind == LockKind::Shared { Self::Nested } else { Self::InTurn(kind) }
    }

    pub fn kind(self) -> LockKind {
        if let Self::InTurn(kind) = self { kind } else { LockKind::Shared }
    }
}

/// The target has waiters, so new requests must queue and the last holder must notify it.
const CONTENDED: u32 = 1 << 31;
/// For good: the data is not to be trusted, so nobody gets the lock.
const SPOILED: u32 = 1 << 30;
const EXCLUSIVE: u32 = 1 << 29;

/// All zeros is the starting state.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// The flags, above the number of shared holders.
    lock: AtomicU32,
    latch: Latch,
    /// Keeps a [`Ledger`](super::ledger::Ledger)'s entries still while the target counts them.
    counting: Latch,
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
    /// Takes the lock if the request need not wait.
    pub fn try_lock(&self, request: LockRequest) -> bool {
        match request {
            LockRequest::InTurn(kind) => self.take(kind, CONTENDED),
            LockRequest::Nested => self.take(LockKind::Shared, 0),
        }
    }

    fn take(&self, kind: LockKind, also_barred_by: u32) -> bool {
        let conflicts = if kind == LockKind::Shared { EXCLUSIVE | SPOILED } else { !CONTENDED };
        let take = |word| (word & (conflicts | also_barred_by) == 0).then(|| word + kind.weight());
        self.lock.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    /// True if the target must now be told to call [`LockQueue::grant`].
    pub fn unlock(&self, kind: LockKind) -> bool {
        self.lock.fetch_sub(kind.weight(), AcqRel) - kind.weight() == CONTENDED
    }

    /// Runs `work`, which must be short, while no other accumulate touches this part. `may_tear`
    /// says that it stores more than one word. `None` if a process has died in such work.
    #[inline(always)]
    pub fn atomically(
        &self,
        sharers: &impl Sharers,
        may_tear: bool,
        work: impl FnOnce(),
    ) -> Option<()> {
        self.latch.hold(sharers, may_tear, work).or_else(|| {
            self.spoil();
            None
        })
    }

    #[cold]
    pub fn spoil(&self) {
        self.lock.fetch_or(SPOILED, AcqRel);
    }

    pub fn is_spoiled(&self) -> bool {
        self.lock.load(Relaxed) & SPOILED != 0
    }

    pub fn between_counts<T>(&self, sharers: &impl Sharers, work: impl FnOnce() -> T) -> T {
        self.counting.hold(sharers, false, work).expect("nothing tears under this latch")
    }

    /// For the target, within [`Self::between_counts`].
    pub fn set_holders(&self, holders: impl Iterator<Item = LockKind>) {
        let weight: u32 = holders.map(LockKind::weight).sum();
        let count = |word| Some(word & (CONTENDED | SPOILED) | weight);
        let _ = self.lock.fetch_update(AcqRel, Relaxed, count);
    }
}

/// The origins that wait for one [`Control`]'s lock. Only the target has it.
#[derive(Default)]
pub struct LockQueue {
    in_turn: VecDeque<(usize, LockKind)>,
    nested: VecDeque<usize>,
}

impl LockQueue {
    /// Call [`Self::grant`] next. The flag is set before that tries, so no unlock goes unnoticed.
    pub fn push(&mut self, control: &Control, origin: usize, request: LockRequest) {
        match request {
            LockRequest::InTurn(kind) => self.in_turn.push_back((origin, kind)),
            LockRequest::Nested => self.nested.push_back(origin),
        }
        control.lock.fetch_or(CONTENDED, AcqRel);
    }

    /// Takes the lock for the next origin that can have it. Call it until none can.
    pub fn grant(&mut self, control: &Control) -> Option<(usize, LockKind)> {
        let first = self.in_turn.pop_front_if(|&mut (_, kind)| control.take(kind, 0));
        let granted = first.or_else(|| {
            let origin = self.nested.pop_front_if(|_| control.try_lock(LockRequest::Nested))?;
            Some((origin, LockKind::Shared))
        })?;
        self.update_flag(control);
        Some(granted)
    }

    /// Takes some origins out of the queue, and returns them. Call [`Self::grant`] next.
    pub fn remove(&mut self, control: &Control, is_removed: impl Fn(usize) -> bool) -> Vec<usize> {
        let all = self.in_turn.iter().map(|&(origin, _)| origin).chain(self.nested.iter().copied());
        let removed = all.filter(|&origin| is_removed(origin)).collect();
        self.in_turn.retain(|&(origin, _)| !is_removed(origin));
        self.nested.retain(|&origin| !is_removed(origin));
        self.update_flag(control);
        removed
    }

    fn update_flag(&self, control: &Control) {
        if self.in_turn.is_empty() && self.nested.is_empty() {
            control.lock.fetch_and(!CONTENDED, AcqRel);
        }
    }
}
