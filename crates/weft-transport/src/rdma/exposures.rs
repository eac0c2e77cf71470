//! The program's memory that peers may read or write.
//!
//! A region holds a key for each of its owner's rails, so it outlives any one connection.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use weft_verbs::Device;

use super::memory::MemoryRegion;
use crate::post::{Access, RemoteKey};

/// The rails that a region has keys for: the first words of its key, by the owner's numbers.
pub const MOST_RAILS: usize = 8;

/// The word that has the index of a read-only exposure, or `WRITABLE`.
const INDEX: usize = MOST_RAILS;
const WRITABLE: u32 = u32::MAX;

/// The word that has a bit for each rail with a key, and above those one for each that was asked.
const RAILS: usize = MOST_RAILS + 1;

/// The key for one of the owner's rails.
pub fn key_on(rkey: &RemoteKey, rail: u32) -> Option<u32> {
    let rail = rail as usize;
    (rail < MOST_RAILS && rkey.key[RAILS] >> rail & 1 == 1).then(|| rkey.key[rail])
}

/// Whether this is a window that was exposed before the pair had a lane on the rail.
pub fn predates(rkey: &RemoteKey, rail: u32) -> bool {
    let rail = rail as usize;
    rkey.key[INDEX] == WRITABLE
        && rail < MOST_RAILS
        && rkey.key[RAILS] >> (MOST_RAILS + rail) & 1 == 0
}

/// `None` once the rail has been closed.
type Held<D> = Option<Arc<MemoryRegion<D>>>;

pub struct Exposures<D: Device> {
    /// Each holds its registrations, with their rails. A program that has freed a send's request may
    /// learn that the message arrived, and map new memory at that address, before the exposure ends.
    readable: Slab<Vec<(u32, Held<D>)>>,
    /// A window is exposed to many peers at once, and is registered once for each rail. By rail,
    /// address and length, with the number of exposures.
    writable: HashMap<(u32, u64, u64), (Held<D>, usize)>,
}

impl<D: Device> Default for Exposures<D> {
    fn default() -> Self {
        Self { readable: Slab::new(), writable: HashMap::default() }
    }
}

impl<D: Device> Exposures<D> {
    /// Has the memory registered on as many of the numbered `rails` as will take it.
    pub fn register(
        &mut self,
        rails: impl Iterator<Item = u32>,
        (start, len): (*mut u8, usize),
        access: Access,
        mut register: impl FnMut(u32, weft_verbs::Access) -> Held<D>,
    ) -> Option<RemoteKey> {
        // Asking for no more than is needed lets read-only pages be sent.
        let remote_write = access == Access::ReadWrite;
        let needed = weft_verbs::Access {
            local_write: remote_write,
            remote_read: true,
            remote_write,
            // A window stays registered while the program is free to use its memory.
            locks_pages: remote_write,
            // No completion at the target guards a put.
            relaxed_ordering: false,
        };
        let mut rkey = RemoteKey { address: start as u64, len: len as u64, ..RemoteKey::default() };
        let (mut asked, mut granted, mut readable) = (0, 0, Vec::new());
        for number in rails.filter(|&number| (number as usize) < MOST_RAILS) {
            if asked >> number & 1 == 1 {
                continue;
            }
            asked |= 1 << number;
            let mut register = || register(number, needed);
            let keys = if remote_write {
                let shared = match self.writable.entry((number, rkey.address, rkey.len)) {
                    Entry::Occupied(entry) => Some(entry.into_mut()),
                    Entry::Vacant(entry) => {
                        register().map(|memory| entry.insert((Some(memory), 0)))
                    }
                };
                shared.and_then(|(memory, count)| {
                    *count += 1;
                    Some(memory.as_ref()?.keys)
                })
            } else {
                register().map(|memory| {
                    let keys = memory.keys;
                    readable.push((number, Some(memory)));
                    keys
                })
            };
            if let Some(keys) = keys {
                rkey.key[number as usize] = keys.remote;
                granted |= 1 << number;
            }
        }
        if granted == 0 {
            return None;
        }
        rkey.key[RAILS] = asked << MOST_RAILS | granted;
        rkey.key[INDEX] =
            if remote_write { WRITABLE } else { self.readable.insert(readable) as u32 };
        Some(rkey)
    }

    /// Ends the registrations on a rail that has been closed, which would keep its context. True if
    /// any region still has a key for it.
    pub fn leave(&mut self, rail: u32) -> bool {
        let writable = self.writable.iter_mut().map(|(&(number, ..), (held, _))| (number, held));
        let readable = self.readable.iter_mut().flat_map(|(_, all)| all);
        let all = writable.chain(readable.map(|(number, held)| (*number, held)));
        all.filter(|&(number, _)| number == rail).fold(false, |_, (_, held)| {
            *held = None;
            true
        })
    }

    pub fn deregister(&mut self, rkey: &RemoteKey) {
        if rkey.key[INDEX] != WRITABLE {
            self.readable.try_remove(rkey.key[INDEX] as usize);
            return;
        }
        for rail in (0..MOST_RAILS as u32).filter(|&rail| key_on(rkey, rail).is_some()) {
            if let Entry::Occupied(mut entry) = self.writable.entry((rail, rkey.address, rkey.len))
            {
                entry.get_mut().1 -= 1;
                if entry.get().1 == 0 {
                    entry.remove();
                }
            }
        }
    }
}
