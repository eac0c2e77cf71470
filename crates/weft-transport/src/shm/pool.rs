//! The memory of one rank's bounce buffers, as that rank or a peer maps it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::bounce::BUFFERS;
use super::mapping::SharedMemory;
use super::segment::FRAME;
use crate::capabilities::{FRAME_HEADER, frame_for};

const fn next_length(frame: usize) -> usize {
    frame_for(2 * (frame - FRAME_HEADER))
}

/// A buffer has a slot for each length of frame that long messages are cut into.
const SLOTS: [usize; 3] = [FRAME, next_length(FRAME), LONG_FRAME];

/// The longest frame in a buffer. Each frame costs a handshake between two cores, and a long message
/// loses little by a late start.
pub const LONG_FRAME: usize = next_length(next_length(FRAME));

const BUFFER: usize = SLOTS[0] + SLOTS[1] + SLOTS[2];

/// The slots are grouped by length. So the frames of a message lie end to end,
/// and the processor's prefetcher runs from one into the next. A gap would cost a miss for each.
pub struct Pool(SharedMemory);

impl Pool {
    /// It has fewer buffers, or none, under a low limit on the size of files.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let allowed = weft_limits::file_size_limit().unwrap_or(u64::MAX) / BUFFER as u64;
        let buffers = allowed.min(BUFFERS.into()) as usize;
        SharedMemory::create(buffers * BUFFER).map(|(memory, file)| (Self(memory), file))
    }

    pub fn open(file: BorrowedFd) -> io::Result<Self> {
        SharedMemory::open(file).map(Self)
    }

    pub fn buffers(&self) -> u32 {
        (self.0.size() / BUFFER) as u32
    }

    /// A buffer's room for a frame of `len` bytes. Only its present owner may access them.
    #[inline(always)]
    pub fn buffer(&self, index: u8, len: usize) -> *mut [u8] {
        let (index, buffers) = (usize::from(index), self.buffers() as usize);
        assert!(len <= LONG_FRAME && index < buffers, "no such bounce buffer");
        let mut start = 0;
        for slot in SLOTS {
            if len <= slot {
                start += index * slot;
                break;
            }
            start += buffers * slot;
        }
        std::ptr::slice_from_raw_parts_mut(self.0.address().wrapping_add(start), len)
    }
}
