//! The transport's own registered buffers.

use std::ptr;
use std::sync::Arc;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use weft_verbs::{Access, Buffer, Domain, Error, Keys, Registration, Runtime};

use crate::link::BATCH_BYTES;
use crate::memory::Memory;

pub const LOCAL_WRITE: Access = Access { local_write: true, ..Access::LOCAL_READ };

/// The length of a connection's [`Page`], which is the largest MTU.
pub const PAGE_BYTES: usize = 4096;

/// The most pages that are registered at a time.
const MOST_PAGES: usize = 64;

/// Private anonymous pages.
pub struct Mapping {
    pub start: *mut u8,
    len: usize,
}

// SAFETY: a mapping is tied to no thread, and this is its only owner.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(len: usize) -> Result<Self, Error> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, protection, MapFlags::PRIVATE) }
            .map_err(|errno| Error { verb: "mmap", errno: errno.raw_os_error() })?;
        // A child has no use for these pages, and `fork` would have to copy them.
        // SAFETY: the advice changes nothing in this process.
        let _ = unsafe { madvise(start, len, Advice::LinuxDontFork) };
        Ok(Self { start: start.cast(), len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` made the mapping, and its owner has dropped any registration of it.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// A mapping that is registered for as long as it lives.
pub struct Pinned {
    registration: Registration,
    mapping: Mapping,
}

impl Pinned {
    pub fn new(domain: &dyn Domain, len: usize, access: Access) -> Result<Self, Error> {
        let mapping = Mapping::new(len)?;
        // SAFETY: the mapping is readable and writable, and is dropped after the registration.
        let registration = unsafe { domain.register(mapping.start, len, access) }?;
        Ok(Self { registration, mapping })
    }

    pub fn len(&self) -> usize {
        self.mapping.len
    }

    pub fn remote_key(&self) -> u32 {
        self.registration.keys.remote
    }

    #[inline]
    pub fn buffer(&self, offset: usize, len: usize) -> Buffer {
        assert!(offset + len <= self.mapping.len);
        buffer(self.mapping.start.wrapping_add(offset), len, self.registration.keys.local)
    }
}

#[inline]
pub fn buffer(start: *mut u8, len: usize, key: u32) -> Buffer {
    Buffer { address: start as u64, len: len as u32, key }
}

/// Bounce buffers of [`BATCH_BYTES`] that all connections of a rail share.
pub struct Staging {
    memory: Pinned,
    free: Vec<u32>,
    runtime: Arc<dyn Runtime>,
}

/// The sole right to one buffer of a [`Staging`].
pub struct Slot {
    index: u32,
    pub buffer: Buffer,
}

impl Staging {
    pub fn new(
        domain: &dyn Domain,
        runtime: Arc<dyn Runtime>,
        slots: u32,
        access: Access,
    ) -> Result<Self, Error> {
        let memory = Pinned::new(domain, slots as usize * BATCH_BYTES, access)?;
        Ok(Self { memory, free: (0..slots).rev().collect(), runtime })
    }

    /// A slot for as much of `len` bytes as fits.
    pub fn take(&mut self, len: usize) -> Option<Slot> {
        let index = self.free.pop()?;
        let buffer = self.memory.buffer(index as usize * BATCH_BYTES, len.min(BATCH_BYTES));
        Some(Slot { index, buffer })
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot.index);
    }

    /// # Safety
    /// `from` is readable, and no request uses the slot.
    pub unsafe fn fill(&self, slot: &Slot, from: Memory) {
        // SAFETY: the slot is the only handle to its bytes, so they are disjoint from `from`.
        unsafe { self.copy(from, slot.memory()) }
    }

    /// # Safety
    /// `to` is writable, and no request uses the slot.
    pub unsafe fn empty(&self, slot: &Slot, to: Memory) {
        // SAFETY: the slot is the only handle to its bytes, so they are disjoint from `to`.
        unsafe { self.copy(slot.memory(), to) }
    }

    /// # Safety
    /// `from` is readable, and `to` is writable and apart from it.
    unsafe fn copy(&self, from: Memory, to: Memory) {
        // SAFETY: the slices are disjoint, and last only for the copy.
        let (from, to) =
            unsafe { from.bytes().zip(to.bytes_mut()) }.expect("slots carry host memory");
        self.runtime.copy(from, to);
    }
}

impl Slot {
    fn memory(&self) -> Memory {
        Memory::host(self.buffer.address as *mut u8, self.buffer.len as usize)
    }
}

/// One [`Page`] for each connection of a rail. They are registered in growing groups, and kept.
pub struct Pages {
    groups: Vec<Pinned>,
    free: Vec<Page>,
    count: usize,
    access: Access,
}

/// The sole right to [`PAGE_BYTES`] that stay registered for as long as their [`Pages`] lives.
pub struct Page {
    address: u64,
    pub keys: Keys,
}

impl Pages {
    pub fn new(access: Access) -> Self {
        Self { groups: Vec::new(), free: Vec::new(), count: 0, access }
    }

    pub fn take(&mut self, domain: &dyn Domain) -> Result<Page, Error> {
        if let Some(page) = self.free.pop() {
            return Ok(page);
        }
        let pin = |count| Ok((count, Pinned::new(domain, count * PAGE_BYTES, self.access)?));
        let (count, group) = match self.count.clamp(1, MOST_PAGES) {
            1 => pin(1),
            count => pin(count).or_else(|_: Error| pin(1)),
        }?;
        let (start, keys) = (group.mapping.start as u64, group.registration.keys);
        let page = |index| Page { address: start + (index * PAGE_BYTES) as u64, keys };
        self.free.extend((1..count).map(page));
        self.groups.push(group);
        self.count += count;
        Ok(page(0))
    }

    /// The queue pair that used the page must have been shut or destroyed.
    pub fn give_back(&mut self, page: Page) {
        self.free.push(page);
    }
}

impl Page {
    pub fn buffer(&self, offset: usize, len: usize) -> Buffer {
        assert!(offset + len <= PAGE_BYTES);
        Buffer { address: self.address + offset as u64, len: len as u32, key: self.keys.local }
    }
}
