//! The registration cache: the program's buffers stay registered while a monitor watches them.
//!
//! A region holds the pages of one buffer and is never merged with its neighbours. The kernel reports
//! a discard before it carries it out, so pages that no transfer is using could go just after they
//! had been registered anew.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use weft_verbs::{Access, Domain, Monitor, Runtime};

use super::history::History;
use super::region::{MemoryRegion, Registrar};
use crate::memory::Memory;

/// For all rails together.
const MOST_ENTRIES: usize = 1024;

/// A rank takes at most one in this many of a device's regions, so 128 ranks leave half of them.
const SHARE_OF_DEVICE: usize = 256;

/// A rail, and the first address of a region.
type Key = (u32, usize);

/// The first job that watches anything starts it. It holds `None` if there can be no monitor.
type SharedMonitor = OnceLock<Option<Mutex<Box<dyn Monitor>>>>;

/// What the cache needs to know of an open rail.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rail: u32,
    pub domain: &'a Arc<dyn Domain>,
    /// Enough for either end of a message, so that one region serves both.
    pub cached_access: Access,
    /// For all processes together, if the device says.
    pub most_regions: Option<u32>,
}

struct Entry {
    end: usize,
    region: Arc<MemoryRegion>,
    last_use: u64,
    was_hit: bool,
}

pub struct RegistrationCache {
    /// No region of a rail contains another, so their ends are in order as well.
    entries: BTreeMap<Key, Entry>,
    by_last_use: BTreeMap<u64, Key>,
    uses: u64,
    history: History,
    monitor: Arc<SharedMonitor>,
    registrar: Arc<Registrar>,
    page_bytes: usize,
}

impl RegistrationCache {
    /// The program's memory may take `most_bytes`, cached or not.
    pub fn new(runtime: Arc<dyn Runtime>, most_bytes: u64, is_enabled: bool) -> Self {
        Self {
            entries: BTreeMap::new(),
            by_last_use: BTreeMap::new(),
            uses: 0,
            history: History::default(),
            monitor: Arc::new(if is_enabled { OnceLock::new() } else { OnceLock::from(None) }),
            page_bytes: runtime.page_bytes(),
            registrar: Registrar::new(runtime, most_bytes),
        }
    }

    /// Whether the limit on pinned memory allows `len` bytes at all.
    pub fn could_hold(&self, len: usize) -> bool {
        self.registrar.could_hold(len)
    }

    /// Counts a use of a buffer, and says whether it is cached or worth caching.
    pub fn note_use(&mut self, rail: u32, memory: Memory) -> bool {
        let pages = self.pages_of(memory);
        if !self.may_cache(&pages) {
            return false;
        }
        self.apply_changes();
        self.find(rail, &pages).is_some() || self.history.note_use(pages.start)
    }

    /// The cached region that holds a buffer, which is new and pending after a miss. `None` if the
    /// buffer is not to be cached.
    ///
    /// # Safety
    /// The buffer stays valid until the result is dropped.
    pub unsafe fn get(&mut self, target: Target, memory: Memory) -> Option<Arc<MemoryRegion>> {
        let pages = self.pages_of(memory);
        if !self.may_cache(&pages) || !self.is_settled() || !self.apply_changes() {
            return None;
        }
        if let Some(key) = self.find(target.rail, &pages) {
            return Some(self.hit(key));
        }
        if self.history.serves_penalty(pages.start) || !self.make_room(pages.len()) {
            return None;
        }
        let share = target.most_regions.map_or(usize::MAX, |all| all as usize / SHARE_OF_DEVICE);
        self.remove_within(target.rail, &pages);
        while self.entries.len() >= share.min(MOST_ENTRIES) && self.evict() {}
        let (monitor, runtime) = (self.monitor.clone(), self.registrar.runtime.clone());
        let watched = pages.clone();
        let watch = move || {
            let monitor = monitor.get_or_init(|| runtime.start_monitor().map(Mutex::new));
            monitor.as_ref().is_some_and(|it| it.lock().is_ok_and(|mut it| it.watch(watched)))
        };
        let before = (memory.addr() - pages.start) as isize;
        let whole = Memory::new(memory.start().offset(-before), pages.len());
        // SAFETY: the pages hold the buffer, so they last as long as this caller's use. They are
        // watched before they are pinned, so a later caller gets the region only if they are unchanged.
        let region =
            unsafe { self.registrar.start(target.domain, whole, target.cached_access, watch) };
        self.uses += 1;
        self.by_last_use.insert(self.uses, (target.rail, pages.start));
        let (end, last_use) = (pages.end, self.uses);
        let entry = Entry { end, region: region.clone(), last_use, was_hit: false };
        self.entries.insert((target.rail, pages.start), entry);
        Some(region)
    }

    /// A pending region that is not cached. `None` if there is no room for it.
    ///
    /// # Safety
    /// The memory stays valid for `access` until the result is dropped.
    pub unsafe fn get_uncached(
        &mut self,
        target: Target,
        memory: Memory,
        access: Access,
    ) -> Option<Arc<MemoryRegion>> {
        // SAFETY: the keys are reached only through the result, during whose life the memory is valid.
        (!memory.is_empty() && self.make_room(memory.len()))
            .then(|| unsafe { self.registrar.start(target.domain, memory, access, || true) })
    }

    /// Unpins the pages that the program has given up.
    pub fn service(&mut self) {
        if !self.entries.is_empty() {
            self.apply_changes();
        }
    }

    /// Unpins every region that no transfer uses.
    pub fn clear(&mut self) {
        while self.evict() {}
    }

    /// Drops the regions of a rail that has been closed, which would keep its context.
    pub fn leave(&mut self, rail: u32) {
        self.remove_where(rail, usize::MAX, |_, _| true);
    }

    fn pages_of(&self, memory: Memory) -> Range<usize> {
        let (start, page) = (memory.addr(), self.page_bytes);
        start / page * page..(start + memory.len()).next_multiple_of(page)
    }

    fn may_cache(&self, pages: &Range<usize>) -> bool {
        !pages.is_empty()
            && self.could_hold(pages.len())
            && !matches!(self.monitor.get(), Some(None))
    }

    /// `None` while another thread's job has the monitor. Before it is started nothing has changed.
    fn with_monitor<T: Default>(&self, work: impl FnOnce(&mut dyn Monitor) -> T) -> Option<T> {
        match self.monitor.get() {
            Some(Some(monitor)) => Some(work(&mut **monitor.try_lock().ok()?)),
            _ => Some(T::default()),
        }
    }

    fn is_settled(&self) -> bool {
        self.with_monitor(|monitor| !monitor.is_settled()) == Some(false)
    }

    /// Drops the regions whose pages have changed. False if the monitor could not be asked.
    fn apply_changes(&mut self) -> bool {
        let mut changes = Vec::new();
        let asked = self.with_monitor(|it| it.take_changes(&mut |pages| changes.push(pages)));
        for pages in changes {
            let last_rail = self.entries.last_key_value().map_or(0, |(&(rail, _), _)| rail);
            for rail in 0..=last_rail {
                let gone = self.remove_where(rail, pages.end, |_, end| end > pages.start);
                gone.into_iter().for_each(|(start, entry)| self.judge(start, &entry));
            }
        }
        asked.is_some()
    }

    fn find(&mut self, rail: u32, pages: &Range<usize>) -> Option<Key> {
        let nearest = self.entries.range((rail, 0)..=(rail, pages.start)).next_back();
        let (&key, entry) = nearest.filter(|(_, entry)| entry.end >= pages.end)?;
        if entry.region.has_failed() {
            self.remove(key);
            self.history.penalise(key.1);
            return None;
        }
        Some(key)
    }

    fn hit(&mut self, key: Key) -> Arc<MemoryRegion> {
        let entry = self.entries.get_mut(&key).expect("the key has just been found");
        self.uses += 1;
        self.by_last_use.remove(&entry.last_use);
        self.by_last_use.insert(self.uses, key);
        entry.last_use = self.uses;
        if !entry.was_hit && entry.region.keys().is_ready() {
            entry.was_hit = true;
            self.history.pardon(key.1);
        }
        entry.region.clone()
    }

    /// Penalises a buffer that leaves the cache without a hit.
    fn judge(&mut self, start: usize, entry: &Entry) {
        if !entry.was_hit {
            self.history.penalise(start);
        }
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.by_last_use.remove(&entry.last_use);
        Some(entry)
    }

    fn remove_within(&mut self, rail: u32, pages: &Range<usize>) {
        let mut within = self.entries.range((rail, pages.start)..(rail, pages.end));
        let beyond = within.find(|(_, entry)| entry.end > pages.end);
        let limit = beyond.map_or(pages.end, |(&(_, start), _)| start);
        self.remove_where(rail, limit, |start, _| start >= pages.start);
    }

    /// Removes a rail's regions that start below `limit`, downwards, while `goes_on` with their
    /// start and end.
    fn remove_where(
        &mut self,
        rail: u32,
        limit: usize,
        goes_on: impl Fn(usize, usize) -> bool,
    ) -> Vec<(usize, Entry)> {
        let mut removed = Vec::new();
        while let Some((&key, entry)) = self.entries.range((rail, 0)..(rail, limit)).next_back()
            && goes_on(key.1, entry.end)
        {
            removed.extend(self.remove(key).map(|entry| (key.1, entry)));
        }
        removed
    }

    /// Drops the least recently used region, which ends once no transfer uses it. False if none.
    fn evict(&mut self) -> bool {
        let Some((_, &key)) = self.by_last_use.first_key_value() else { return false };
        self.remove(key).inspect(|entry| self.judge(key.1, entry)).is_some()
    }

    fn make_room(&mut self, len: usize) -> bool {
        if self.registrar.take_refusal() {
            self.clear();
        }
        while self.could_hold(len) && !self.registrar.has_room_for(len) && self.evict() {}
        self.registrar.has_room_for(len)
    }
}
