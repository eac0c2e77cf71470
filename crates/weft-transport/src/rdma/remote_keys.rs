//! The program's memory that is registered at its owner's request, and the remote keys to it.
//!
//! A remote key has a word for each of its owner's rails, so it outlives any one connection.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, ready};

use slab::Slab;

use super::memory::region::MemoryRegion;
use crate::memory::Memory;
use crate::post::{Access, RemoteKey};

/// The rails that a remote key has words for: its first, by the owner's numbers.
pub const MOST_RAILS: usize = 8;

/// The word that has the index of the key's entry.
const INDEX: usize = MOST_RAILS;

/// The word that has a bit for each rail with a key, above those one for each that was asked, and
/// then `WINDOW`.
const RAILS: usize = MOST_RAILS + 1;
const WINDOW: u32 = 1 << (2 * MOST_RAILS);

/// The key for one of the owner's rails.
pub fn key_on(rkey: &RemoteKey, rail: u32) -> Option<u32> {
    let rail = rail as usize;
    (rail < MOST_RAILS && rkey.key[RAILS] >> rail & 1 == 1).then(|| rkey.key[rail])
}

/// Whether this is a window that was registered before the pair had a lane on the rail.
pub fn predates(rkey: &RemoteKey, rail: u32) -> bool {
    let (rail, word) = (rail as usize, rkey.key[RAILS]);
    word & WINDOW != 0 && rail < MOST_RAILS && word >> (MOST_RAILS + rail) & 1 == 0
}

struct Entry {
    memory: Memory,
    access: Access,
    /// By rail. The region is `None` once the rail has been closed.
    regions: Vec<(u32, Option<Arc<MemoryRegion>>)>,
}

/// A rail, an address and a length.
type Range = (u32, usize, usize);

/// Regions that others may use until their last remote key is deregistered, each with the number of
/// those keys.
#[derive(Default)]
pub struct SharedRegions(BTreeMap<Range, (Arc<MemoryRegion>, usize)>);

#[derive(Default)]
pub struct RemoteKeys {
    entries: Slab<Entry>,
    /// A window has a remote key for each peer, and one region for each rail.
    pub windows: SharedRegions,
    /// Those of [`Access::Destination`]. A send's region is never shared: a program that has freed
    /// the request may learn that the message arrived, and map new memory there, before it ends.
    pub destinations: SharedRegions,
}

impl SharedRegions {
    /// A region that holds `memory`, among those that start nearest to it.
    pub fn find(&self, rail: u32, memory: Memory) -> Option<Arc<MemoryRegion>> {
        let mut below = self.0.range((rail, 0, 0)..=(rail, memory.addr(), usize::MAX));
        let (_, (region, _)) = below.next_back()?;
        (region.contains(memory) && !region.has_failed()).then(|| region.clone())
    }

    fn acquire(
        &mut self,
        range: Range,
        register: impl FnOnce() -> Option<Arc<MemoryRegion>>,
    ) -> Option<Arc<MemoryRegion>> {
        let (region, count) = match self.0.remove(&range) {
            Some(known) => known,
            None => (register()?, 0),
        };
        self.0.insert(range, (region.clone(), count + 1));
        Some(region)
    }

    fn release(&mut self, range: Range) {
        if let Some((region, count @ 2..)) = self.0.remove(&range) {
            self.0.insert(range, (region, count - 1));
        }
    }
}

impl RemoteKeys {
    /// Has `register` start a registration on each of the numbered `rails`. The key opens nothing
    /// until [`Self::poll`] has finished it. `None` if no rail takes the memory.
    pub fn insert(
        &mut self,
        rails: impl Iterator<Item = u32>,
        memory: Memory,
        access: Access,
        mut register: impl FnMut(&SharedRegions, u32) -> Option<Arc<MemoryRegion>>,
    ) -> Option<RemoteKey> {
        let (mut asked, mut regions) = (0, Vec::new());
        for rail in rails.filter(|&rail| (rail as usize) < MOST_RAILS) {
            if asked >> rail & 1 == 1 {
                continue;
            }
            asked |= 1 << rail;
            let (range, none) = ((rail, memory.addr(), memory.len()), SharedRegions::default());
            let region = match self.shared(access) {
                Some(shared) => shared.acquire(range, || register(&none, rail)),
                None => register(&self.windows, rail),
            };
            regions.extend(region.map(|region| (rail, Some(region))));
        }
        if regions.is_empty() {
            return None;
        }
        let (address, len) = (memory.addr() as u64, memory.len() as u64);
        let mut rkey = RemoteKey { address, len, ..RemoteKey::default() };
        rkey.key[RAILS] =
            asked << MOST_RAILS | if access == Access::ReadWrite { WINDOW } else { 0 };
        rkey.key[INDEX] = self.entries.insert(Entry { memory, access, regions }) as u32;
        Some(rkey)
    }

    /// Fills in the words of the rails that took the memory, and says whether any did.
    pub fn poll(&self, rkey: &mut RemoteKey) -> Poll<bool> {
        let regions = self.entries.get(rkey.key[INDEX] as usize).map(|entry| &entry.regions);
        let mut granted = 0;
        for (rail, region) in regions.into_iter().flatten() {
            if let Some(region) = region
                && let Some(keys) = ready!(region.keys())
            {
                rkey.key[*rail as usize] = keys.remote;
                granted |= 1 << rail;
            }
        }
        rkey.key[RAILS] |= granted;
        Poll::Ready(granted != 0)
    }

    /// The region on the first rail that has taken the memory.
    pub fn first_region(&self, rkey: &RemoteKey) -> Option<&MemoryRegion> {
        self.entries.get(rkey.key[INDEX] as usize)?.regions.first()?.1.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn remove(&mut self, rkey: &RemoteKey) {
        let Some(Entry { memory, access, regions }) =
            self.entries.try_remove(rkey.key[INDEX] as usize)
        else {
            return;
        };
        if let Some(shared) = self.shared(access) {
            for (rail, _) in regions.iter().filter(|(_, region)| region.is_some()) {
                shared.release((*rail, memory.addr(), memory.len()));
            }
        }
    }

    /// Ends the registrations on a rail that has been closed, which would keep its context. True if
    /// any remote key still has a word for it.
    pub fn leave(&mut self, rail: u32) -> bool {
        for shared in [&mut self.windows, &mut self.destinations] {
            shared.0.retain(|&(number, ..), _| number != rail);
        }
        let all = self.entries.iter_mut().flat_map(|(_, entry)| &mut entry.regions);
        all.filter(|(number, _)| *number == rail).map(|(_, region)| *region = None).count() > 0
    }

    fn shared(&mut self, access: Access) -> Option<&mut SharedRegions> {
        match access {
            Access::ReadWrite => Some(&mut self.windows),
            Access::Destination => Some(&mut self.destinations),
            Access::Read | Access::ReadOnce => None,
        }
    }
}
