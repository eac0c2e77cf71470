//! The memory descriptor: an address, a length and a kind.
//!
//! A pointer or a slice leaves a descriptor only inside a [`Pointer`] or [`Bytes`], which have one
//! variant for each kind. Match them with no wildcard, as in `let Pointer::Host(p) = m.start();`,
//! so that a new kind is a compile error wherever the processor would touch the memory.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

use crate::copy::{copy_bytes, move_bytes};

/// Where memory lives, which decides how it is copied, reduced and registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The processor can load from it and store to it.
    Host,
}

impl MemoryKind {
    /// Classifies an address that the program has passed. Only entry points need to ask.
    #[inline(always)]
    pub fn of(_address: *const u8) -> Self {
        Self::Host
    }
}

/// An address, tagged with its [`MemoryKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    Host(*mut u8),
}

// SAFETY: a pointer only names memory, and every access through it is an unsafe call.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pointer {}

impl Pointer {
    #[inline(always)]
    pub const fn new(address: *mut u8, kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::Host => Self::Host(address),
        }
    }

    #[inline(always)]
    pub const fn kind(self) -> MemoryKind {
        match self {
            Self::Host(_) => MemoryKind::Host,
        }
    }

    /// The address as a number, to compare, print or send.
    #[inline(always)]
    pub fn addr(self) -> usize {
        match self {
            Self::Host(address) => address.addr(),
        }
    }

    /// The address `bytes` further on. It wraps, since `MPI_BOTTOM` is null.
    #[inline(always)]
    #[must_use]
    pub const fn offset(self, bytes: isize) -> Self {
        match self {
            Self::Host(address) => Self::Host(address.wrapping_offset(bytes)),
        }
    }
}

/// A slice of a [`Memory`], for the kinds that the processor can access.
#[derive(Debug)]
pub enum Bytes<T> {
    Host(T),
}

/// An element-wise operation, with one implementation for each kind of memory.
pub trait Reduction: Copy {
    /// `out = left op right`, over `len` bytes of packed elements at any alignment.
    ///
    /// # Safety
    /// All three are valid for `len` bytes, a whole number of elements. `out` is equal to `left` or
    /// to `right`, or overlaps neither.
    unsafe fn on_host(self, left: *const u8, right: *const u8, out: *mut u8, len: usize);
}

/// A contiguous range of one kind of memory. It owns nothing, and may be null if it is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    start: Pointer,
    len: usize,
}

impl Memory {
    pub const EMPTY: Self = Self::host(ptr::dangling_mut(), 0);

    #[inline(always)]
    pub const fn new(start: Pointer, len: usize) -> Self {
        Self { start, len }
    }

    /// Memory that the program has passed, of whatever kind.
    #[inline(always)]
    pub fn classify(address: *mut u8, len: usize) -> Self {
        Self::new(Pointer::new(address, MemoryKind::of(address)), len)
    }

    /// Memory that the library has allocated or mapped itself.
    #[inline(always)]
    pub const fn host(address: *mut u8, len: usize) -> Self {
        Self::new(Pointer::Host(address), len)
    }

    /// A descriptor that must only be read through.
    #[inline(always)]
    pub const fn from_slice(bytes: &[u8]) -> Self {
        Self::host(bytes.as_ptr().cast_mut(), bytes.len())
    }

    #[inline(always)]
    pub const fn from_mut_slice(bytes: &mut [u8]) -> Self {
        Self::host(bytes.as_mut_ptr(), bytes.len())
    }

    #[inline(always)]
    pub const fn start(self) -> Pointer {
        self.start
    }

    /// The address as a number, to compare, print or send.
    #[inline(always)]
    pub fn addr(self) -> usize {
        self.start.addr()
    }

    #[inline(always)]
    pub const fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub const fn kind(self) -> MemoryKind {
        self.start.kind()
    }

    /// # Panics
    /// If `range` does not lie within the memory.
    #[inline(always)]
    #[must_use]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "range outside the memory");
        Self::new(self.start.offset(range.start as isize), range.end - range.start)
    }

    /// Removes and returns up to `len` bytes from the front.
    #[inline(always)]
    pub fn split_off(&mut self, len: usize) -> Self {
        let front = self.slice(0..len.min(self.len));
        *self = self.slice(front.len..self.len);
        front
    }

    /// # Safety
    /// The memory is readable, and nothing writes it, for `'a`.
    #[inline(always)]
    pub unsafe fn bytes<'a>(self) -> Bytes<&'a [u8]> {
        let Pointer::Host(start) = self.start;
        // SAFETY: the range is readable and unchanged for `'a`, and the pointer is not null.
        Bytes::Host(unsafe { slice::from_raw_parts(non_null(start), self.len) })
    }

    /// # Safety
    /// The memory is writable, and nothing else accesses it, for `'a`.
    #[inline(always)]
    pub unsafe fn bytes_mut<'a>(self) -> Bytes<&'a mut [u8]> {
        let Pointer::Host(start) = self.start;
        // SAFETY: the range is writable and exclusive for `'a`, and the pointer is not null.
        Bytes::Host(unsafe { slice::from_raw_parts_mut(non_null(start), self.len) })
    }

    /// Fills `out` from the start of the memory.
    ///
    /// # Safety
    /// The memory is readable, and does not overlap `out`.
    ///
    /// # Panics
    /// If `out` is longer.
    #[inline(always)]
    pub unsafe fn read(self, out: &mut [u8]) {
        let Pointer::Host(from) = self.slice(0..out.len()).start;
        // SAFETY: `slice` has checked that both ranges have this length, and they are disjoint.
        unsafe { copy_bytes(from, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` at the start of the memory.
    ///
    /// # Safety
    /// The memory is writable, and does not overlap `bytes`.
    ///
    /// # Panics
    /// If `bytes` is longer.
    #[inline(always)]
    pub unsafe fn write(self, bytes: &[u8]) {
        let Pointer::Host(to) = self.slice(0..bytes.len()).start;
        // SAFETY: `slice` has checked that both ranges have this length, and they are disjoint.
        unsafe { copy_bytes(bytes.as_ptr(), to, bytes.len()) }
    }

    /// Copies as much of `source` as fits. The two may overlap.
    ///
    /// # Safety
    /// This memory is writable, and `source` is readable.
    #[inline(always)]
    pub unsafe fn copy_from(self, source: Self) {
        let (Pointer::Host(from), Pointer::Host(to)) = (source.start, self.start);
        // SAFETY: both ranges hold the shorter length, and a move allows for overlap.
        unsafe { move_bytes(from, to, self.len.min(source.len)) }
    }

    /// Fills the memory with `left op right`.
    ///
    /// # Safety
    /// The memory is writable and holds whole elements. Both operands are readable for its length.
    /// It is one of them, or overlaps neither.
    #[inline(always)]
    pub unsafe fn reduce(self, op: impl Reduction, left: Pointer, right: Pointer) {
        let (Pointer::Host(left), Pointer::Host(right), Pointer::Host(out)) =
            (left, right, self.start);
        // SAFETY: all three are host memory with `len` bytes of whole elements, equal or disjoint.
        unsafe { op.on_host(left, right, out, self.len) }
    }
}

/// A slice may not be null, even if it is empty.
#[inline(always)]
fn non_null(address: *mut u8) -> *mut u8 {
    NonNull::new(address).unwrap_or(NonNull::dangling()).as_ptr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_read_written_and_moved_in_place() {
        let mut bytes = *b"abcdefgh";
        let mut rest = Memory::from_mut_slice(&mut bytes);
        let (whole, front) = (rest, rest.split_off(3));
        assert_eq!((front, rest), (whole.slice(0..3), whole.slice(3..8)));
        let mut out = [0; 2];
        // SAFETY: every range lies within `bytes`, which nothing else uses meanwhile.
        unsafe {
            rest.read(&mut out);
            front.write(b"XY");
            whole.slice(2..6).copy_from(whole);
        }
        assert_eq!((&out, &bytes), (b"de", b"XYXYcdgh"));
        assert_eq!((rest.split_off(9).len(), rest.len()), (5, 0));
    }

    #[test]
    fn an_empty_descriptor_may_be_null() {
        let null = Memory::host(ptr::null_mut(), 0);
        // SAFETY: no byte is accessed.
        let Bytes::Host(bytes) = unsafe {
            null.write(&[]);
            null.copy_from(null);
            null.bytes()
        };
        assert!(bytes.is_empty());
    }

    #[test]
    #[should_panic(expected = "range outside the memory")]
    fn a_slice_may_not_leave_the_memory() {
        let _ = Memory::from_slice(&[0; 4]).slice(2..5);
    }
}
