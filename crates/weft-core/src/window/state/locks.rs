//! What a target knows of its part's lock: who waits for it, and who holds it by messages.

use std::collections::BTreeSet;

use crate::window::control::{Control, LockKind, LockQueue};
use crate::window::parts::Parts;

#[derive(Default)]
pub struct Locks {
    pub queue: LockQueue,
    /// The holders that do not map the part.
    shared: BTreeSet<usize>,
    /// With whether it may have changed the part.
    exclusive: Option<(usize, bool)>,
}

impl Locks {
    /// Takes the lock of the part of `rank` for the next origin that can have it. `has_key` says
    /// whether an origin can write with no message.
    pub fn grant(
        &mut self,
        (parts, rank): (&Parts, usize),
        has_key: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let ledger = parts.ledger(rank)?;
        let (origin, kind) = self.queue.grant(ledger.control)?;
        match kind {
            _ if parts.is_mapped(origin) => ledger.note_grant(parts.index_of(origin), kind),
            LockKind::Shared => _ = self.shared.insert(origin),
            LockKind::Exclusive => self.exclusive = Some((origin, has_key(origin))),
        }
        Some(origin)
    }

    /// `origin` changes the part, or gets a key with which it can.
    pub fn note_change(&mut self, origin: usize) {
        if let Some((holder, has_changed)) = &mut self.exclusive {
            *has_changed |= *holder == origin;
        }
    }

    pub fn unlock(&mut self, control: &Control, origin: usize) {
        if self.shared.remove(&origin) {
            control.unlock(LockKind::Shared);
        } else if self.exclusive.take_if(|(holder, _)| *holder == origin).is_some() {
            control.unlock(LockKind::Exclusive);
        }
    }

    /// Takes away the locks of `dead`, and their places in the queue. What one of them was changing
    /// alone, or in the midst of an element, spoils the part.
    pub fn remove_dead(&mut self, (parts, rank): (&Parts, usize), dead: &[usize]) {
        let ledger = parts.ledger(rank).expect("a process maps its own part");
        let control = ledger.control;
        self.queue.remove(control, |origin| dead.contains(&origin));
        for &origin in dead {
            if self.exclusive == Some((origin, true)) {
                control.spoil();
            }
            self.unlock(control, origin);
        }
        let mapped = dead.iter().filter(|&&origin| parts.is_mapped(origin));
        let shared = self.shared.iter().map(|_| LockKind::Shared);
        ledger.recount(
            &Vec::from_iter(mapped.map(|&origin| parts.index_of(origin))),
            shared.chain(self.exclusive.map(|_| LockKind::Exclusive)),
        );
        // This finds an accumulate that was cut short, before the next holder reads its element.
        control.atomically(ledger.sharers, false, || ());
    }
}
