//! The registration cache: the program's buffers stay registered while a monitor watches them.
//!
//! A region holds the pages of one buffer and is never merged with its neighbours. The kernel reports
//! a discard before it carries it out, so pages that no transfer is using could go just after they
//! had been registered anew.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use weft_verbs::{Access, Device, Error, Monitor};

use super::{Allowance, MemoryRegion};

/// For all rails together. Some adapters have only 256 Ki regions for all the ranks of a host.
const MOST_ENTRIES: usize = 1024;

/// A buffer that could not be cached, or whose pages changed before their second use, is left out of
/// the cache this many times. Watching a mapping costs more than registering a small buffer.
const PENALTY: u8 = 16;
const MOST_PENALTIES: usize = 256;

/// A rail, and the first address of a region.
type Key = (u32, usize);

struct Entry<D: Device> {
    end: usize,
    region: Arc<MemoryRegion<D>>,
    last_use: u64,
    was_reused: bool,
}

pub struct RegistrationCache<D: Device> {
    /// No region of a rail contains another, so their ends are in order as well.
    entries: BTreeMap<Key, Entry<D>>,
    by_last_use: BTreeMap<u64, Key>,
    uses: u64,
    penalties: BTreeMap<usize, u8>,
    /// Without one, nothing is cached.
    pub monitor: Option<Box<dyn Monitor>>,
    allowance: Allowance,
}

impl<D: Device> RegistrationCache<D> {
    /// The program's memory may take `most_bytes`, cached or not.
    pub fn new(most_bytes: u64) -> Self {
        Self {
            entries: BTreeMap::new(),
            by_last_use: BTreeMap::new(),
            uses: 0,
            penalties: BTreeMap::new(),
            monitor: None,
            allowance: Allowance::new(most_bytes),
        }
    }

    /// A region that holds the buffer and allows `needed`. One that is cached allows `most`, which
    /// is the same in every call for a rail. `None` if the memory is too much, or cannot be pinned.
    ///
    /// # Safety
    /// The buffer stays valid for `needed` until the result is dropped.
    pub unsafe fn get(
        &mut self,
        (rail, device): (u32, &D),
        (start, len): (*mut u8, usize),
        [needed, most]: [Access; 2],
    ) -> Option<Arc<MemoryRegion<D>>> {
        // A window's key lets peers write, so it must end with the window.
        if len > 0 && !needed.locks_pages && self.catch_up() {
            let page = self.monitor.as_ref()?.page_bytes();
            let pages = start.addr() / page * page..(start.addr() + len).next_multiple_of(page);
            if let Some(region) = self.find(rail, &pages) {
                return Some(region);
            }
            if !self.serves_penalty(pages.start) {
                let is_watched = self.monitor.as_mut()?.watch(pages.clone());
                let whole = (start.with_addr(pages.start), pages.len());
                // SAFETY: the pages hold the buffer, so they are mapped. After the buffer's transfer
                // the region is used again only if the monitor vouches for them.
                let region = is_watched.then(|| unsafe { self.register(device, whole, most) });
                if let Some(region) = region.flatten() {
                    self.insert(rail, pages, region.clone());
                    return Some(region);
                }
                self.penalise(pages.start);
            }
        }
        // SAFETY: the buffer is valid for as long as the result lives.
        unsafe { self.register(device, (start, len), needed) }
    }

    /// Unpins the pages that the program has given up.
    pub fn service(&mut self) {
        if !self.entries.is_empty() {
            self.catch_up();
        }
    }

    /// Drops the regions of a rail that is being closed, which would keep its context.
    pub fn leave(&mut self, rail: u32) {
        self.remove_where(rail, usize::MAX, |_, _| true);
    }

    /// Drops the regions whose pages have changed. True if the rest can be trusted at this moment.
    fn catch_up(&mut self) -> bool {
        let Some(mut monitor) = self.monitor.take() else { return false };
        let is_settled = monitor.poll(&mut |pages| {
            let last_rail = self.entries.last_key_value().map_or(0, |(&(rail, _), _)| rail);
            for rail in 0..=last_rail {
                let gone = self.remove_where(rail, pages.end, |_, end| end > pages.start);
                for (start, _) in gone.into_iter().filter(|(_, entry)| !entry.was_reused) {
                    self.penalise(start);
                }
            }
        });
        self.monitor = Some(monitor);
        is_settled
    }

    fn find(&mut self, rail: u32, pages: &Range<usize>) -> Option<Arc<MemoryRegion<D>>> {
        let nearest = self.entries.range_mut((rail, 0)..=(rail, pages.start)).next_back();
        let (&key, entry) = nearest.filter(|(_, entry)| entry.end >= pages.end)?;
        self.uses += 1;
        self.by_last_use.remove(&entry.last_use);
        self.by_last_use.insert(self.uses, key);
        (entry.last_use, entry.was_reused) = (self.uses, true);
        Some(entry.region.clone())
    }

    fn insert(&mut self, rail: u32, pages: Range<usize>, region: Arc<MemoryRegion<D>>) {
        let within = self.entries.range((rail, pages.start)..(rail, pages.end));
        let beyond = within.map(|(&(_, start), entry)| (start, entry.end));
        let limit =
            { beyond }.find(|&(_, end)| end > pages.end).map_or(pages.end, |(start, _)| start);
        self.remove_where(rail, limit, |start, _| start >= pages.start);
        if self.entries.len() == MOST_ENTRIES {
            self.evict();
        }
        self.uses += 1;
        self.by_last_use.insert(self.uses, (rail, pages.start));
        let entry = Entry { end: pages.end, region, last_use: self.uses, was_reused: false };
        self.entries.insert((rail, pages.start), entry);
    }

    /// Removes a rail's regions that start below `limit`, downwards, while `goes_on` with their
    /// start and end.
    fn remove_where(
        &mut self,
        rail: u32,
        limit: usize,
        goes_on: impl Fn(usize, usize) -> bool,
    ) -> Vec<(usize, Entry<D>)> {
        let mut removed = Vec::new();
        while let Some((&key, entry)) = self.entries.range((rail, 0)..(rail, limit)).next_back()
            && goes_on(key.1, entry.end)
        {
            self.by_last_use.remove(&entry.last_use);
            removed.extend(self.entries.remove(&key).map(|entry| (key.1, entry)));
        }
        removed
    }

    /// Drops the least recently used region, which ends once no transfer uses it. False if none.
    fn evict(&mut self) -> bool {
        self.by_last_use.pop_first().and_then(|(_, key)| self.entries.remove(&key)).is_some()
    }

    /// Makes room if need be.
    ///
    /// # Safety
    /// The memory is mapped, and the region is used only while it keeps its pages.
    unsafe fn register(
        &mut self,
        device: &D,
        (start, len): (*mut u8, usize),
        access: Access,
    ) -> Option<Arc<MemoryRegion<D>>> {
        if len == 0 || !self.allowance.could_hold(len) {
            return None;
        }
        while !self.allowance.has_room_for(len) {
            self.evict().then_some(())?;
        }
        // SAFETY: both functions demand the same of the memory.
        let mut region = unsafe { self.allowance.register(device, start, len, access) };
        // The limit on locked memory also counts what other libraries have pinned.
        if matches!(region, Err(Error { errno: libc::ENOMEM, .. })) && !self.entries.is_empty() {
            while self.evict() {}
            // SAFETY: as above.
            region = unsafe { self.allowance.register(device, start, len, access) };
        }
        region.ok().map(Arc::new)
    }

    fn penalise(&mut self, start: usize) {
        if self.penalties.len() == MOST_PENALTIES {
            self.penalties.clear();
        }
        self.penalties.insert(start, PENALTY);
    }

    /// True if the buffer at `start` has a penalty, which then has one use less to run.
    fn serves_penalty(&mut self, start: usize) -> bool {
        let Some(left) = self.penalties.get_mut(&start) else { return false };
        *left -= 1;
        if *left == 0 {
            self.penalties.remove(&start);
        }
        true
    }
}
