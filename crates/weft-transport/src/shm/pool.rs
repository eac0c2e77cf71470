//! The memory of one rank's bounce buffers, as that rank or a peer maps it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::bounce::BUFFERS;
use super::mapping::SharedMemory;
use super::ring::LINE;

/// The bytes of a buffer, with a line for a header. Each frame costs a handshake between two cores,
/// and a long message loses little by a late start.
pub const LONG_FRAME: usize = (32 << 10) + LINE;

pub struct Pool(SharedMemory);

impl Pool {
    /// It has fewer buffers, or none, under a low limit on the size of files.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let allowed = weft_limits::file_size_limit().unwrap_or(u64::MAX) / LONG_FRAME as u64;
        let buffers = allowed.min(BUFFERS.into()) as usize;
        SharedMemory::create(buffers * LONG_FRAME).map(|(memory, file)| (Self(memory), file))
    }

    pub fn open(file: BorrowedFd) -> io::Result<Self> {
        SharedMemory::open(file).map(Self)
    }

    pub fn buffers(&self) -> u32 {
        (self.0.size() / LONG_FRAME) as u32
    }

    /// The first `len` bytes of a buffer. Only its present owner may access them.
    #[inline(always)]
    pub fn buffer(&self, index: u8, len: usize) -> *mut [u8] {
        let start = usize::from(index) * LONG_FRAME;
        assert!(len <= LONG_FRAME && start + len <= self.0.size(), "no such bounce buffer");
        std::ptr::slice_from_raw_parts_mut(self.0.address().wrapping_add(start), len)
    }
}
