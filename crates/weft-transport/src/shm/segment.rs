//! The layout of the memory that carries frames one way between two processes.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::mapping::SharedMemory;
use super::ring::{LINE, Memory, Place};
use super::share::Share;
use super::shuttles::{Depot, MOST_SHUTTLES, SHUTTLE};
use crate::copy::{prefetch, prefetch_to_write};

const CELLS: usize = 256;
const CELLS_START: usize = size_of::<Header>();
const DATA_START: usize = CELLS_START + CELLS * LINE;

/// The longest frame of an eager message. Short enough that the reader copies one while the writer
/// copies the next. The extra line holds a header, which would otherwise push the end of a message
/// of a round length into a frame of its own.
pub const FRAME: usize = (8 << 10) + LINE;

/// The longest frame of a stream. A long message loses nothing by a late start, and each frame
/// costs a handshake between the cores.
pub const STREAM_FRAME: usize = (32 << 10) + LINE;

/// The bytes that a ring has for its longer frames. Rings shrink as a host's ranks multiply, since
/// there can be one for every pair, and to fit the limit on a file's size.
pub fn data_len(local_ranks: usize) -> usize {
    const LEAST: usize = 32 << 10;
    let limit = weft_limits::file_size_limit().unwrap_or(u64::MAX);
    let mut len = ((2 << 20) / local_ranks.next_power_of_two()).clamp(LEAST, 1 << 20);
    while len > LEAST && size(len) as u64 > limit {
        len /= 2;
    }
    len
}

/// Whether a ring holds enough of the longest frames that neither end waits for the other.
pub fn is_large(data_len: usize) -> bool {
    data_len >= 8 * (STREAM_FRAME - LINE)
}

/// How many shuttles follow a ring's data.
fn shuttles(data_len: usize) -> usize {
    (data_len / SHUTTLE).div_ceil(2).min(MOST_SHUTTLES)
}

fn size(data_len: usize) -> usize {
    DATA_START + data_len + shuttles(data_len) * SHUTTLE
}

/// Two lines, because processors fetch lines in pairs.
#[repr(C, align(128))]
struct Apart<T>(T);

#[repr(C)]
struct Header {
    consumed: Apart<AtomicU64>,
    reader: Apart<Sleeper>,
    writer: Apart<Sleeper>,
    share: Apart<Share>,
}

const _: () = assert!(size_of::<Header>() == 512);

/// One end's request to be woken by the other.
#[repr(C)]
pub struct Sleeper(AtomicBool);

impl Sleeper {
    pub fn set(&self, asleep: bool) {
        self.0.store(asleep, Relaxed);
    }

    /// Whether to wake this end; true once for each request.
    ///
    /// A fence here would be a locked instruction in every send. Without one the two ends can
    /// miss each other for as long as a store waits in a store buffer, so nobody sleeps
    /// without a time limit, and the first one is short.
    #[inline(always)]
    pub fn needs_waking(&self) -> bool {
        self.0.load(Relaxed) && self.0.swap(false, Relaxed)
    }
}

pub struct Segment {
    mapping: SharedMemory,
    data_len: u32,
}

impl Segment {
    pub fn create(data_len: usize) -> io::Result<(Self, OwnedFd)> {
        let (mapping, descriptor) = SharedMemory::create(size(data_len))?;
        Ok((Self { mapping, data_len: data_len as u32 }, descriptor))
    }

    pub fn open(descriptor: BorrowedFd) -> io::Result<Self> {
        let mapping = SharedMemory::open(descriptor)?;
        let exponent = mapping.size().saturating_sub(DATA_START).checked_ilog2();
        match exponent.and_then(|exponent| 1u32.checked_shl(exponent)) {
            Some(data_len)
                if data_len as usize >= 2 * FRAME && size(data_len as usize) == mapping.size() =>
            {
                Ok(Self { mapping, data_len })
            }
            _ => Err(io::Error::other(format!("{} bytes is no ring's size", mapping.size()))),
        }
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and longer than a header, whose fields are all
        // atomics that are valid when zero.
        unsafe { &*self.mapping.address().cast() }
    }

    #[inline(always)]
    pub fn reader(&self) -> &Sleeper {
        &self.header().reader.0
    }

    #[inline(always)]
    pub fn writer(&self) -> &Sleeper {
        &self.header().writer.0
    }

    /// The single copy with which the ring's writer wants its reader's help.
    pub fn share(&self) -> &Share {
        &self.header().share.0
    }

    pub fn depot(&self) -> Depot {
        let data_len = self.data_len as usize;
        let start = NonNull::new(self.address(Place::Data(data_len))).expect("it is mapped");
        Depot(NonNull::slice_from_raw_parts(start.cast(), shuttles(data_len)))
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
        self.data_len
    }

    #[inline(always)]
    fn stamp(&self, cell: usize) -> &AtomicU64 {
        // SAFETY: the first word of a cell lies within the mapping, is aligned, and is only ever
        // used as an atomic.
        unsafe { &*self.mapping.address().add(CELLS_START + cell % CELLS * LINE).cast() }
    }

    #[inline(always)]
    fn consumed(&self) -> &AtomicU64 {
        &self.header().consumed.0
    }

    /// One fault for each page would make the first thousands of messages three times slower.
    #[cold]
    fn begin_data(&self) {
        // Small rings are many, and soon warm.
        if is_large(self.data_len as usize) {
            self.mapping.populate();
        }
    }

    #[inline(always)]
    fn prefetch(&self, place: Place, to_write: bool) {
        let address = self.address(place);
        if to_write { prefetch_to_write(address) } else { prefetch(address) }
    }

    #[inline(always)]
    unsafe fn write(&self, place: Place, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the caller promises bytes within the ring that nobody else touches.
        fill(unsafe { std::slice::from_raw_parts_mut(self.address(place), len) });
    }

    #[inline(always)]
    unsafe fn read(&self, place: Place, len: usize, take: impl FnOnce(&[u8])) {
        // SAFETY: the caller promises bytes within the ring that nobody else touches.
        take(unsafe { std::slice::from_raw_parts(self.address(place), len) });
    }
}
