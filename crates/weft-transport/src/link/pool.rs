//! The memory in which frames wait to be acknowledged, shared by all peers.

use std::io;
use std::ptr::{self, NonNull};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// The most bytes in a batch: 8 KiB of data with room for every layer's header.
pub const BATCH_BYTES: usize = 8192 + 256;

/// The unit of mapping, and so of registration. A multiple of every page size.
pub const SLAB_BYTES: usize = 256 << 10;

/// Past this many buffers in use, acknowledgements are asked for at once.
const FILLING_BUFFERS: usize = 256;

/// Past this many, about 8 MiB, each peer gets only a few more. A link pins all that are ever used.
const FULL_BUFFERS: usize = 1024;

const SLAB_BUFFERS: usize = SLAB_BYTES / BATCH_BYTES;

/// Hands out send buffers. Its slabs stay mapped until it is dropped, so a link may keep them
/// registered.
#[derive(Debug, Default)]
pub struct Pool {
    slabs: Vec<NonNull<u8>>,
    /// A stack, so that the buffer most likely to be in the cache is used next.
    free: Vec<SendBuffer>,
    /// Why not even one slab could be mapped. With one, frames only wait for a buffer.
    failure: Option<io::Error>,
}

/// Owns [`BATCH_BYTES`] of a pool, for as long as the pool lives.
#[derive(Debug)]
pub struct SendBuffer {
    start: NonNull<u8>,
    slab_start: NonNull<u8>,
    slab: u32,
}

/// Whole records, back to back in one send buffer.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// The link may overwrite the first [`LINK_HEADER_BYTES`](super::LINK_HEADER_BYTES).
    pub start: *mut u8,
    pub len: usize,
    /// Slabs are numbered from 0 in the order in which they were mapped.
    pub slab: usize,
    /// Where that slab's [`SLAB_BYTES`] begin.
    pub slab_start: *mut u8,
}

// SAFETY: the pool owns its mappings, which are tied to no thread.
unsafe impl Send for Pool {}
// SAFETY: a send buffer is the only handle to its bytes.
unsafe impl Send for SendBuffer {}

impl Pool {
    /// `None` if the system has no more memory.
    #[inline]
    pub fn take(&mut self) -> Option<SendBuffer> {
        if self.free.is_empty() {
            self.grow();
        }
        self.free.pop()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: SendBuffer) {
        self.free.push(buffer);
    }

    #[inline]
    fn in_use(&self) -> usize {
        self.slabs.len() * SLAB_BUFFERS - self.free.len()
    }

    #[inline]
    pub fn is_filling(&self) -> bool {
        self.in_use() >= FILLING_BUFFERS
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.in_use() >= FULL_BUFFERS
    }

    pub fn take_failure(&mut self) -> Option<io::Error> {
        self.failure.take()
    }

    #[cold]
    fn grow(&mut self) {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let mapped =
            unsafe { mmap_anonymous(ptr::null_mut(), SLAB_BYTES, protection, MapFlags::PRIVATE) };
        self.failure = mapped.err().filter(|_| self.slabs.is_empty()).map(Into::into);
        let Some(slab_start) = mapped.ok().and_then(|start| NonNull::new(start.cast::<u8>()))
        else {
            return;
        };
        let slab = self.slabs.len() as u32;
        self.slabs.push(slab_start);
        self.free.extend((0..SLAB_BUFFERS).rev().map(|index| SendBuffer {
            // SAFETY: the index is below the number of buffers that fit the slab.
            start: unsafe { slab_start.add(index * BATCH_BYTES) },
            slab_start,
            slab,
        }));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for slab in &self.slabs {
            // SAFETY: `grow` made this mapping. Its buffers give out only raw pointers, whose users
            // answer for the pool being alive.
            let _ = unsafe { munmap(slab.as_ptr().cast(), SLAB_BYTES) };
        }
    }
}

impl SendBuffer {
    /// The bytes from `start` to `end`.
    #[inline]
    pub fn batch(&self, start: usize, end: usize) -> Batch {
        assert!(start <= end && end <= BATCH_BYTES);
        Batch {
            start: self.start.as_ptr().wrapping_add(start),
            len: end - start,
            slab: self.slab as usize,
            slab_start: self.slab_start.as_ptr(),
        }
    }
}
