//! What a checker and the deadlock detection tell each other of sends that the checker holds back.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct HeldSends {
    polls: AtomicU64,
    releases: AtomicU32,
}

impl HeldSends {
    /// A thread waits for a send that is held back.
    pub fn note_poll(&self) {
        self.polls.fetch_add(1, Relaxed);
    }

    pub(in crate::process) fn polls(&self) -> u64 {
        self.polls.load(Relaxed)
    }

    pub(in crate::process) fn release(&self) {
        self.releases.fetch_add(1, Relaxed);
    }

    /// How often the job has been found deadlocked with such a thread in it.
    pub fn releases(&self) -> u32 {
        self.releases.load(Relaxed)
    }
}
