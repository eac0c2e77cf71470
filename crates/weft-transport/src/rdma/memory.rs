//! Registered memory: our own buffers, and the program's.

pub mod cache;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use weft_verbs::{Access, Buffer, Device, Error, Keys};

use crate::link::BATCH_BYTES;

pub const LOCAL_WRITE: Access = Access { local_write: true, ..Access::LOCAL_READ };

struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping is tied to no thread.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and is no longer registered.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// Whole pages of our own, registered for as long as they are mapped.
pub struct Pinned<D: Device> {
    _registration: D::Registration,
    mapping: Mapping,
    pub keys: Keys,
}

impl<D: Device> Pinned<D> {
    pub fn new(device: &D, len: usize, access: Access) -> Result<Self, Error> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, protection, MapFlags::PRIVATE) }
            .map_err(|errno| Error { verb: "mmap", errno: errno.raw_os_error() })?;
        let mapping = Mapping { start: start.cast(), len };
        // A child has no use for these pages, and `fork` would have to copy them.
        // SAFETY: the advice changes nothing in this process.
        let _ = unsafe { madvise(start, len, Advice::LinuxDontFork) };
        // SAFETY: the registration is dropped before the mapping.
        let (_registration, keys) = unsafe { device.register(mapping.start, len, access) }?;
        Ok(Self { _registration, mapping, keys })
    }

    #[inline]
    pub fn buffer(&self, offset: usize, len: usize) -> Buffer {
        assert!(offset + len <= self.mapping.len);
        buffer(self.mapping.start.wrapping_add(offset), len, self.keys.local)
    }
}

#[inline]
pub fn buffer(start: *mut u8, len: usize, key: u32) -> Buffer {
    Buffer { address: start as u64, len: len as u32, key }
}

/// Buffers of [`BATCH_BYTES`] that all connections of a rail borrow.
pub struct Staging<D: Device> {
    memory: Pinned<D>,
    free: Vec<u32>,
}

/// The sole right to one buffer of a [`Staging`].
pub struct Slot(u32);

impl<D: Device> Staging<D> {
    pub fn new(device: &D, slots: u32, access: Access) -> Result<Self, Error> {
        let memory = Pinned::new(device, slots as usize * BATCH_BYTES, access)?;
        Ok(Self { memory, free: (0..slots).rev().collect() })
    }

    pub fn take(&mut self, len: usize) -> Option<(Slot, Buffer)> {
        let index = if len <= BATCH_BYTES { self.free.pop()? } else { return None };
        Some((Slot(index), self.memory.buffer(index as usize * BATCH_BYTES, len)))
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot.0);
    }
}

/// The bytes of the program's memory that may still be registered.
struct Allowance {
    most: u64,
    used: Arc<AtomicU64>,
}

/// Some of the program's memory, registered until this is dropped.
pub struct MemoryRegion<D: Device> {
    _registration: D::Registration,
    pub keys: Keys,
    used: Arc<AtomicU64>,
    len: u64,
}

impl Allowance {
    fn new(most: u64) -> Self {
        Self { most, used: Arc::default() }
    }

    fn could_hold(&self, len: usize) -> bool {
        len as u64 <= self.most
    }

    fn has_room_for(&self, len: usize) -> bool {
        len as u64 <= self.most - self.used.load(Ordering::Relaxed)
    }

    /// Needs room.
    ///
    /// # Safety
    /// As for [`Device::register`].
    unsafe fn register<D: Device>(
        &self,
        device: &D,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<MemoryRegion<D>, Error> {
        // SAFETY: both functions demand the same of the memory.
        let (_registration, keys) = unsafe { device.register(start, len, access) }?;
        self.used.fetch_add(len as u64, Ordering::Relaxed);
        Ok(MemoryRegion { _registration, keys, used: self.used.clone(), len: len as u64 })
    }
}

impl<D: Device> Drop for MemoryRegion<D> {
    fn drop(&mut self) {
        self.used.fetch_sub(self.len, Ordering::Relaxed);
    }
}
