//! The program's memory that peers may read or write.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use weft_verbs::Device;

use super::memory::Borrowed;
use super::rail::Rail;
use crate::post::{Access, Region};

/// Memory that is exposed to many peers at once, as a window is, is registered once for each rail.
/// That cannot go stale, since every exposure promises that the memory stays mapped.
pub struct Exposures<D: Device>(HashMap<Key, Exposure<D>>);

#[derive(PartialEq, Eq, Hash)]
struct Key {
    rail: u32,
    address: u64,
    len: u64,
    is_writable: bool,
}

struct Exposure<D: Device> {
    memory: Borrowed<D>,
    count: usize,
}

impl<D: Device> Default for Exposures<D> {
    fn default() -> Self {
        Self(HashMap::default())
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
        let is_writable = access == Access::ReadWrite;
        let key = Key { rail: rail_index, address: start as u64, len: len as u64, is_writable };
        let exposure = match self.0.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                // Asking for no more than is needed lets read-only pages be sent.
                let access = weft_verbs::Access {
                    local_write: is_writable,
                    remote_read: true,
                    remote_write: is_writable,
                };
                // SAFETY: the registration ends with the last of its exposures.
                let memory = unsafe { rail.register(start, len, access) }?;
                entry.insert(Exposure { memory, count: 0 })
            }
        };
        exposure.count += 1;
        let key = [exposure.memory.keys.remote, rail_index, is_writable.into(), 0];
        Some(Region { address: start as u64, len: len as u64, key })
    }

    pub fn conceal(&mut self, region: &Region) {
        let Region { address, len, key: [_, rail, is_writable, _] } = *region;
        let key = Key { rail, address, len, is_writable: is_writable != 0 };
        if let Entry::Occupied(mut entry) = self.0.entry(key) {
            entry.get_mut().count -= 1;
            if entry.get().count == 0 {
                entry.remove();
            }
        }
    }
}
