//! The memory that messages are sent from and received into.

use std::ptr;
use std::time::{Duration, Instant};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use weft_fabric::{Access, Domain, Local, Offer, Region};

/// The send buffers that are mapped and registered at a time.
const SLAB_BUFFERS: usize = 16;

/// The slabs of send buffers that there may be at first: 4 MiB on an adapter.
const MOST_SLABS: usize = 16;

/// If no buffer comes back in this time, peers that are stopped or dead hold them all, and the limit
/// is doubled.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Buffers {
    /// Only if the provider demands registration.
    domain: Option<Domain>,
    slabs: Vec<Slab>,
    /// A stack, so that the buffer most likely to be in the cache is used next.
    free: Vec<Local>,
    message_bytes: usize,
    most_slabs: usize,
    /// Since when `service` has found all in use, with none given back.
    exhausted_since: Option<Instant>,
}

struct Slab {
    start: *mut u8,
    len: usize,
    region: Option<Region>,
}

impl Buffers {
    pub fn new(domain: &Domain, offer: &Offer, message_bytes: usize) -> Self {
        let domain = offer.needs_local_regions().then(|| domain.clone());
        let (slabs, free, exhausted_since) = Default::default();
        Self { domain, slabs, free, message_bytes, most_slabs: MOST_SLABS, exhausted_since }
    }

    /// Room for one message. `None` until one is given back.
    #[inline]
    pub fn take(&mut self) -> Option<Local> {
        if self.free.is_empty() && self.slabs.len() <= self.most_slabs {
            self.grow().ok()?;
        }
        self.free.pop()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Local) {
        self.free.push(buffer);
        self.exhausted_since = None;
    }

    pub fn service(&mut self, now: Instant) {
        let is_exhausted = self.free.is_empty() && self.slabs.len() > self.most_slabs;
        if is_exhausted && now >= *self.exhausted_since.get_or_insert(now) + PATIENCE {
            (self.most_slabs, self.exhausted_since) = (self.most_slabs * 2, None);
        }
    }

    #[cold]
    pub fn grow(&mut self) -> Result<(), String> {
        let len = self.message_bytes;
        let slab = self.map(SLAB_BUFFERS * len)?;
        self.free.extend((0..SLAB_BUFFERS).rev().map(|index| slab.part(index * len, len)));
        Ok(())
    }

    /// Memory that lasts as long as this does.
    pub fn map(&mut self, len: usize) -> Result<Local, String> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, protection, MapFlags::PRIVATE) }
            .map_err(|error| format!("mmap: {error}"))?;
        // SAFETY: no child uses it. On an old kernel a fork would part it from its pinned pages.
        let _ = unsafe { madvise(start, len, Advice::LinuxDontFork) };
        let mut slab = Slab { start: start.cast(), len, region: None };
        let mut whole = Local::unregistered(slab.start, len);
        if let Some(domain) = &self.domain {
            let access = Access { local_write: true, ..Access::default() };
            // SAFETY: the slab drops its region before it unmaps. Only the link's owner calls this.
            let region = unsafe { domain.register((slab.start, len), access, None) };
            whole = slab.region.insert(region.map_err(|it| it.to_string())?).local(slab.start, len);
        }
        self.slabs.push(slab);
        Ok(whole)
    }

    /// For a provider that may go on using the memory.
    pub fn leak(&mut self) {
        self.slabs.drain(..).for_each(std::mem::forget);
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        self.region = None;
        // SAFETY: `map` made this mapping, and the link closes its endpoint before it drops it.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
