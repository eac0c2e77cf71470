//! The layout of the memory that holds a ring.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use super::lease::Lease;
use super::mapping::SharedMemory;
use super::ring::{LINE, Memory, Place};
use super::word::{Apart, Sleeper};
use crate::capabilities::frame_for;
use crate::copy::{prefetch, prefetch_to_write};

const CELLS: usize = 256;
const CELLS_START: usize = size_of::<Header>();
const DATA_START: usize = CELLS_START + CELLS * LINE;
const DATA_LEN: usize = 32 << 10;

/// The longest frame of an eager message. Short enough that the reader copies one while the writer
/// copies the next.
pub const FRAME: usize = frame_for(8 << 10);

#[repr(C)]
struct Header {
    /// What the reader writes: its cursor, and the bounce buffers that it gives back.
    read: Apart<[AtomicU64; 2]>,
    reader: Apart<Sleeper<AtomicU64>>,
    writer: Apart<Sleeper<AtomicU64>>,
    lease: Apart<Lease<AtomicU64>>,
}

pub struct Segment {
    mapping: SharedMemory,
}

impl Segment {
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        SharedMemory::create(DATA_START + DATA_LEN).map(|(mapping, file)| (Self { mapping }, file))
    }

    pub fn open(file: BorrowedFd) -> io::Result<Self> {
        SharedMemory::open_exactly(file, DATA_START + DATA_LEN).map(|mapping| Self { mapping })
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and longer than a header, whose fields are all
        // atomics that are valid when zero.
        unsafe { &*self.mapping.address().cast() }
    }

    #[inline(always)]
    pub fn reader(&self) -> &Sleeper<AtomicU64> {
        &self.header().reader.0
    }

    #[inline(always)]
    pub fn writer(&self) -> &Sleeper<AtomicU64> {
        &self.header().writer.0
    }

    pub fn lease(&self) -> &Lease<AtomicU64> {
        &self.header().lease.0
    }

    #[inline(always)]
    pub fn given_back(&self) -> &AtomicU64 {
        &self.header().read.0[1]
    }

    #[inline(always)]
    fn address(&self, place: Place) -> *mut u8 {
        self.mapping.address().wrapping_add(match place {
            Place::Cell(cell) => CELLS_START + cell * LINE + size_of::<u64>(),
            Place::Data(offset) => DATA_START + offset,
        })
    }
}

impl Memory for Segment {
    type Word = AtomicU64;

    #[inline(always)]
    fn cells(&self) -> u32 {
        CELLS as u32
    }

    #[inline(always)]
    fn data_len(&self) -> u32 {
        DATA_LEN as u32
    }

    #[inline(always)]
    fn stamp(&self, cell: usize) -> &AtomicU64 {
        // SAFETY: the first word of a cell lies within the mapping, is aligned, and is only ever
        // used as an atomic.
        unsafe { &*self.mapping.address().add(CELLS_START + cell % CELLS * LINE).cast() }
    }

    #[inline(always)]
    fn consumed(&self) -> &AtomicU64 {
        &self.header().read.0[0]
    }

    #[inline(always)]
    fn prefetch(&self, place: Place, to_write: bool) {
        let address = self.address(place);
        if to_write { prefetch_to_write(address) } else { prefetch(address) }
    }

    #[inline(always)]
    unsafe fn write(&self, place: Place, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: `Memory` demands bytes within the ring, which is mapped, that nobody else touches.
        fill(unsafe { std::slice::from_raw_parts_mut(self.address(place), len) });
    }

    #[inline(always)]
    unsafe fn read(&self, place: Place, len: usize, take: impl FnOnce(&[u8])) {
        // SAFETY: `Memory` demands bytes within the ring, which is mapped, that nobody else touches.
        take(unsafe { std::slice::from_raw_parts(self.address(place), len) });
    }
}
