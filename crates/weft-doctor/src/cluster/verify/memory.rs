//! The kinds of memory that Weft, the kernel or a driver treat differently.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::{fmt, io, slice};

use rustix::fs::{self, MemfdFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use crate::cluster::mpi::{BYTE, Handle, INFO_NULL, Mpi};
use crate::cluster::pattern;

/// Room for the longest message, and for all but that one. Both are whole pages.
const ROOM: usize = 17 << 16;
pub const SMALL_ROOM: usize = 3 << 16;

/// The bytes on each side of the data, which must not change. They also misalign it.
pub const GUARD: usize = 61;
const POISON: u8 = 0xa5;

/// Noncontiguous data has runs of this many bytes, with gaps between them.
const RUN: usize = 500;
const STRIDE: usize = 512;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Heap,
    Stack,
    AllocMem,
    Shared,
    /// As a program's initialised static data is.
    MappedFile,
    Noncontiguous,
    ReadOnly,
    /// New pages take the place of those that are registered.
    Remapped,
    /// The same, through `MADV_DONTNEED`.
    Discarded,
}

impl Memory {
    pub const ALL: [Self; 9] = [
        Self::Heap,
        Self::Stack,
        Self::AllocMem,
        Self::Shared,
        Self::MappedFile,
        Self::Noncontiguous,
        Self::ReadOnly,
        Self::Remapped,
        Self::Discarded,
    ];

    pub fn suits_a_window(self) -> bool {
        !matches!(self, Self::ReadOnly | Self::Remapped | Self::Discarded)
    }

    /// Lends a new buffer of this kind.
    pub fn lend(
        self,
        mpi: &Mpi,
        user: impl FnOnce(&mut Buffer) -> io::Result<()>,
    ) -> io::Result<()> {
        let lend = |bytes: &mut [u8]| user(&mut Buffer { bytes, memory: self });
        let sharing = if self == Self::Shared { MapFlags::SHARED } else { MapFlags::PRIVATE };
        // SAFETY: each slice is all of a new allocation, which is freed after its last use.
        unsafe {
            let start = match self {
                Self::Heap | Self::Noncontiguous => return lend(&mut vec![0; ROOM]),
                Self::Stack => return lend(&mut [0; SMALL_ROOM]),
                Self::AllocMem => {
                    let mut start = null_mut();
                    (mpi.alloc_mem)(ROOM as isize, INFO_NULL, &mut start);
                    start.write_bytes(0, ROOM);
                    let outcome = lend(slice::from_raw_parts_mut(start, ROOM));
                    (mpi.free_mem)(start);
                    return outcome;
                }
                Self::MappedFile => {
                    let file = fs::memfd_create("weft-doctor", MemfdFlags::CLOEXEC)?;
                    fs::ftruncate(&file, ROOM as u64)?;
                    mm::mmap(null_mut(), ROOM, READ_WRITE, sharing, file, 0)?
                }
                _ => mm::mmap_anonymous(null_mut(), ROOM, READ_WRITE, sharing)?,
            };
            let outcome = lend(slice::from_raw_parts_mut(start.cast(), ROOM));
            mm::munmap(start, ROOM)?;
            outcome
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Heap => "the heap",
            Self::Stack => "the stack",
            Self::AllocMem => "MPI_Alloc_mem's memory",
            Self::Shared => "a shared mapping",
            Self::MappedFile => "a mapped file",
            Self::Noncontiguous => "noncontiguous memory",
            Self::ReadOnly => "read-only memory",
            Self::Remapped => "memory that was mapped anew",
            Self::Discarded => "memory whose pages were discarded",
        })
    }
}

pub struct Buffer<'a> {
    pub bytes: &'a mut [u8],
    pub memory: Memory,
}

impl Buffer<'_> {
    pub fn store(&mut self, image: &[u8]) {
        self.bytes[..image.len()].copy_from_slice(image);
    }

    /// Where the data starts.
    pub fn data(&mut self) -> *mut u8 {
        self.bytes[GUARD..].as_mut_ptr()
    }

    /// Replaces the pages, if its kind is one of those that do.
    pub fn renew(&mut self) -> io::Result<()> {
        let (start, len) = (self.bytes.as_mut_ptr().cast(), self.bytes.len());
        let in_place = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: these kinds are whole mappings of our own, and either call acts as a store of zeros.
        Ok(unsafe {
            match self.memory {
                Memory::Remapped => mm::mmap_anonymous(start, len, READ_WRITE, in_place).map(drop),
                Memory::Discarded => mm::madvise(start, len, Advice::LinuxDontNeed),
                _ => Ok(()),
            }
        }?)
    }

    /// Passes `send` the start of the data, which it may only read.
    pub fn send_with(&mut self, send: impl FnOnce(*const u8)) -> io::Result<()> {
        let (start, len) = (self.bytes.as_mut_ptr(), self.bytes.len());
        let protect = |flags| match self.memory {
            // SAFETY: this kind is a whole mapping of our own, and nothing writes it meanwhile.
            Memory::ReadOnly => unsafe { mm::mprotect(start.cast(), len, flags) },
            _ => Ok(()),
        };
        protect(MprotectFlags::READ)?;
        send(start.wrapping_add(GUARD));
        Ok(protect(MprotectFlags::READ | MprotectFlags::WRITE)?)
    }
}

/// Where the bytes of a message lie in a buffer.
#[derive(Clone, Copy)]
pub struct Layout {
    pub count: c_int,
    pub datatype: Handle,
    runs: usize,
    run: usize,
    stride: usize,
}

impl Layout {
    pub fn contiguous(len: usize) -> Self {
        Self { count: len as c_int, datatype: BYTE, runs: 1, run: len, stride: len }
    }

    /// `datatype` comes from [`Layout::strided_type`].
    pub fn strided(len: usize, datatype: Handle) -> Self {
        let runs = len.div_ceil(RUN);
        Self { count: runs as c_int, datatype, runs, run: RUN, stride: STRIDE }
    }

    pub fn strided_type(mpi: &Mpi) -> Handle {
        let (mut run, mut padded) = (0, 0);
        // SAFETY: the calls write only the two handles.
        unsafe {
            (mpi.type_contiguous)(RUN as c_int, BYTE, &mut run);
            (mpi.type_create_resized)(run, 0, STRIDE as isize, &mut padded);
            (mpi.type_commit)(&mut padded);
        }
        padded
    }

    pub fn bytes(self) -> usize {
        self.runs * self.run
    }

    /// A buffer that waits for a message.
    pub fn blank(self) -> Vec<u8> {
        vec![POISON; self.runs * self.stride + 2 * GUARD]
    }

    /// A buffer that holds the message with this seed.
    pub fn image(self, seed: usize) -> Vec<u8> {
        self.spread(&pattern::of_length(self.bytes(), seed))
    }

    /// One that holds the exclusive or of two messages.
    pub fn combined_image(self, seeds: [usize; 2]) -> Vec<u8> {
        let [a, b] = seeds.map(|seed| pattern::of_length(self.bytes(), seed));
        self.spread(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a ^ b)))
    }

    fn spread(self, data: &[u8]) -> Vec<u8> {
        let mut image = self.blank();
        for (place, run) in image[GUARD..].chunks_mut(self.stride).zip(data.chunks(self.run)) {
            place[..self.run].copy_from_slice(run);
        }
        image
    }
}
