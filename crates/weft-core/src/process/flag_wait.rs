//! Waiting for a word that another process writes in shared memory.
//!
//! The engine cannot see such a word. So a waiter that is about to sleep tells the writer, which
//! then sends it a frame. That wakes it like any other, and the deadlock detector counts it.

use std::cell::Cell;

use weft_transport::Peer;

use super::progress::Progress;
use crate::engine::{Engine, Pattern};

thread_local! {
    static IS_ABOUT_TO_SLEEP: Cell<bool> = const { Cell::new(false) };
}

/// The progress loop checks its condition at least once more between this and its first sleep.
pub(super) fn announce_sleep() {
    IS_ABOUT_TO_SLEEP.set(true);
}

/// While one exists, a deadlock report shows its wait as a receive.
pub struct ListedWait<'a> {
    progress: &'a Progress,
    pattern: Pattern,
}

impl Drop for ListedWait<'_> {
    fn drop(&mut self) {
        self.progress.shared.with(|locked| {
            let place = locked.probes.iter().position(|other| *other == self.pattern);
            place.map(|place| locked.probes.swap_remove(place))
        });
    }
}

impl Progress {
    /// Whether this thread has come close to sleeping since it last asked.
    #[inline]
    pub fn is_about_to_sleep(&self) -> bool {
        IS_ABOUT_TO_SLEEP.replace(false)
    }

    /// Whether no other process wants this core.
    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        self.shared.contention.spins() > 0
    }

    /// Makes progress once, and never yields.
    #[inline(never)]
    pub fn take_turn(&self) {
        _ = self.turn(Engine::progress, |_, ()| Some(()));
    }

    pub fn list_wait(&self, pattern: Pattern) -> ListedWait<'_> {
        self.shared.with(|locked| locked.probes.push(pattern));
        ListedWait { progress: self, pattern }
    }

    /// Makes the threads of `peer` that sleep in MPI check their conditions again.
    pub fn wake_peer(&self, peer: Peer) {
        self.with_engine(|engine| engine.send_empty_frame(peer));
    }
}
