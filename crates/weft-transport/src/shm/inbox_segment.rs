//! The layout of a process's inbox, as that process or a peer maps it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use super::inbox::{Cell, Control, GROUPS, Group, Memory};
use super::mapping::SharedMemory;
use super::ring::LINE;
use super::segment::FRAME;
use crate::capabilities::frame_for;

const HEADER: usize = size_of::<u64>();

/// A pair of lines. It has room for an RTS, and its first line for as much as a ring's cell.
const SHORT: Group = Group { cells: 64, longest_frame: 2 * LINE - HEADER };

const SHAPE: [Group; GROUPS] = [
    SHORT,
    SHORT,
    SHORT,
    SHORT,
    Group { cells: 64, longest_frame: frame_for(1 << 10) },
    Group { cells: 32, longest_frame: FRAME },
];

/// Where a frame starts in its cell. Long ones start on a line, where copying is fastest.
const fn frame_start(group: Group) -> usize {
    if group.longest_frame.is_multiple_of(LINE) { LINE } else { HEADER }
}

const fn cell_len(group: Group) -> usize {
    frame_start(group) + group.longest_frame
}

/// Where each group starts, and the last ends.
const STARTS: [usize; GROUPS + 1] = {
    let (mut starts, mut group) = ([size_of::<Control<AtomicU64>>(); GROUPS + 1], 0);
    while group < GROUPS {
        starts[group + 1] = starts[group] + SHAPE[group].cells as usize * cell_len(SHAPE[group]);
        group += 1;
    }
    starts
};

pub struct InboxSegment(SharedMemory);

impl InboxSegment {
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        SharedMemory::create(STARTS[GROUPS]).map(|(mapping, file)| (Self(mapping), file))
    }

    pub fn open(file: BorrowedFd) -> io::Result<Self> {
        SharedMemory::open_exactly(file, STARTS[GROUPS]).map(Self)
    }

    #[inline(always)]
    fn address(&self, cell: Cell) -> *mut u8 {
        let group = SHAPE[cell.group()];
        assert!(cell.index() < group.cells as usize, "an inbox has no such cell");
        self.0.address().wrapping_add(STARTS[cell.group()] + cell.index() * cell_len(group))
    }

    #[inline(always)]
    fn frame(&self, cell: Cell, len: usize) -> *mut [u8] {
        let group = SHAPE[cell.group()];
        assert!(len <= group.longest_frame, "a frame of {len} bytes does not fit its cell");
        std::ptr::slice_from_raw_parts_mut(self.address(cell).wrapping_add(frame_start(group)), len)
    }
}

impl Memory for InboxSegment {
    type Word = AtomicU64;

    #[inline(always)]
    fn groups(&self) -> &[Group] {
        &SHAPE
    }

    #[inline(always)]
    fn control(&self) -> &Control<AtomicU64> {
        // SAFETY: the mapping is page-aligned and longer than this, whose fields are all atomics.
        unsafe { &*self.0.address().cast() }
    }

    #[inline(always)]
    fn header(&self, cell: Cell) -> &AtomicU64 {
        // SAFETY: the first word of a cell lies within the mapping, is aligned, and is only ever
        // used as an atomic.
        unsafe { &*self.address(cell).cast() }
    }

    #[inline(always)]
    unsafe fn write(&self, cell: Cell, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: `frame` keeps within the cell, and `Memory` demands that nobody else touch that.
        fill(unsafe { &mut *self.frame(cell, len) });
    }

    #[inline(always)]
    unsafe fn read(&self, cell: Cell, len: usize, take: impl FnOnce(&[u8])) {
        // SAFETY: `frame` keeps within the cell, and `Memory` demands that nobody else touch that.
        take(unsafe { &*self.frame(cell, len) });
    }
}
