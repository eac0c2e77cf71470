//! The program's memory that peers may read or write.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use slab::Slab;
use weft_verbs::Device;

use super::memory::Borrowed;
use super::rail::Rail;
use crate::post::{Access, Region};

/// In a region's key, in place of the index of a read-only exposure.
const WRITABLE: u32 = u32::MAX;

pub struct Exposures<D: Device> {
    /// Each has its own registration. A program that has freed a send's request may learn that the
    /// message arrived, and map new memory at that address, before the exposure has ended.
    readable: Slab<Borrowed<D>>,
    /// A window is exposed to many peers at once, and is registered once for each rail. By rail,
    /// address and length, with the number of exposures.
    writable: HashMap<(u32, u64, u64), (Borrowed<D>, usize)>,
}

impl<D: Device> Default for Exposures<D> {
    fn default() -> Self {
        Self { readable: Slab::new(), writable: HashMap::default() }
    }
}

impl<D: Device> Exposures<D> {
    /// # Safety
    /// The memory stays valid for `access` until it is concealed.
    pub unsafe fn expose(
        &mut self,
        rail_index: u32,
        rail: &Rail<D>,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<Region> {
        // Asking for no more than is needed lets read-only pages be sent.
        let remote_write = access == Access::ReadWrite;
        let needed =
            weft_verbs::Access { local_write: remote_write, remote_read: true, remote_write };
        // SAFETY: the registration ends with the last of its exposures.
        let register = || unsafe { rail.register(start, len, needed) };
        let (address, len) = (start as u64, len as u64);
        let (keys, index) = if remote_write {
            let (memory, count) = match self.writable.entry((rail_index, address, len)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((register()?, 0)),
            };
            *count += 1;
            (memory.keys, WRITABLE)
        } else {
            let memory = register()?;
            (memory.keys, self.readable.insert(memory) as u32)
        };
        Some(Region { address, len, key: [keys.remote, rail_index, index, 0] })
    }

    pub fn conceal(&mut self, region: &Region) {
        let Region { address, len, key: [_, rail, index, _] } = *region;
        if index != WRITABLE {
            self.readable.try_remove(index as usize);
        } else if let Entry::Occupied(mut entry) = self.writable.entry((rail, address, len)) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
    }
}
