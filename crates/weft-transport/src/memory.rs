//! The memory descriptor: an address, a length and a kind.
//!
//! The processor gets a pointer or a slice only by matching a [`Place`], or from a method that checks
//! the kind. Copies take any kinds, and have ended when they return.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

use weft_cuda::{Address, Gpu};

use crate::copy::{copy_bytes, move_bytes};

/// Where memory lives, which decides how it is copied, reduced and registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The processor can load from it and store to it.
    Host,
    /// Device or managed memory, which only the CUDA driver may touch.
    Cuda,
}

impl MemoryKind {
    /// Classifies an address that the program has passed. Only entry points need to ask. Copies of
    /// device memory that start after this wait for what is in the default stream now.
    #[inline(always)]
    pub fn of(address: *const u8) -> Self {
        if weft_cuda::may_be_loaded() { Self::ask_driver(address) } else { Self::Host }
    }

    #[cold]
    fn ask_driver(address: *const u8) -> Self {
        let Some(gpu) = Gpu::of(address.addr() as Address) else {
            weft_cuda::foreign::refuse(address.addr() as Address);
            return Self::Host;
        };
        gpu.follow_program();
        Self::Cuda
    }
}

/// An address and its [`MemoryKind`], in one word.
///
/// A CUDA address has 2^63 added, so a stray access by the processor faults. An origin may lie
/// outside its data, even below zero, so the top bit alone does not tell the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer(*mut u8);

const CUDA_TAG: usize = 1 << 63;

/// What a [`Pointer`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host(*mut u8),
    Cuda(Address),
}

// SAFETY: a pointer only names memory, and every access through it is an unsafe call.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pointer {}

impl Pointer {
    #[inline(always)]
    pub const fn new(address: *mut u8, kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::Host => Self(address),
            MemoryKind::Cuda => Self(address.wrapping_add(CUDA_TAG)),
        }
    }

    #[inline(always)]
    pub const fn host(address: *mut u8) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub const fn cuda(address: Address) -> Self {
        Self::new(ptr::without_provenance_mut(address as usize), MemoryKind::Cuda)
    }

    #[inline(always)]
    pub fn is_host(self) -> bool {
        self.0.addr().wrapping_add(CUDA_TAG / 2) < CUDA_TAG
    }

    #[inline(always)]
    pub fn kind(self) -> MemoryKind {
        if self.is_host() { MemoryKind::Host } else { MemoryKind::Cuda }
    }

    #[inline(always)]
    pub fn place(self) -> Place {
        if self.is_host() { Place::Host(self.0) } else { Place::Cuda(self.addr() as Address) }
    }

    /// The address as the program knows it, which the processor may not be able to follow.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        if self.is_host() { self.0 } else { self.0.wrapping_sub(CUDA_TAG) }
    }

    /// The address as a number, to compare, print or send.
    #[inline(always)]
    pub fn addr(self) -> usize {
        self.as_ptr().addr()
    }

    /// # Panics
    /// Unless it is host memory.
    #[inline(always)]
    #[track_caller]
    pub fn expect_host(self) -> *mut u8 {
        assert!(self.is_host(), "the processor cannot touch device memory");
        self.0
    }

    /// The address `bytes` further on. It wraps, since `MPI_BOTTOM` is null.
    #[inline(always)]
    #[must_use]
    pub const fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }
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
        Self::new(Pointer::host(address), len)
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
    pub fn kind(self) -> MemoryKind {
        if self.is_host() { MemoryKind::Host } else { MemoryKind::Cuda }
    }

    /// Cheaper than its start's answer, since a range that is not empty is never below zero.
    #[inline(always)]
    pub fn is_host(self) -> bool {
        self.start.0.addr() < CUDA_TAG
    }

    /// `None` for device memory.
    #[inline(always)]
    pub fn host_start(self) -> Option<*mut u8> {
        self.is_host().then_some(self.start.0)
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

    /// `None` for device memory.
    ///
    /// # Safety
    /// The memory is readable, and nothing writes it, for `'a`.
    #[inline(always)]
    pub unsafe fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the range is readable and unchanged for `'a`, and the pointer is not null.
        Some(unsafe { slice::from_raw_parts(non_null(self.host_start()?), self.len) })
    }

    /// `None` for device memory.
    ///
    /// # Safety
    /// The memory is writable, and nothing else accesses it, for `'a`.
    #[inline(always)]
    pub unsafe fn bytes_mut<'a>(self) -> Option<&'a mut [u8]> {
        // SAFETY: the range is writable and exclusive for `'a`, and the pointer is not null.
        Some(unsafe { slice::from_raw_parts_mut(non_null(self.host_start()?), self.len) })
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
        let (from, to, len) = (self.slice(0..out.len()), out.as_mut_ptr(), out.len());
        // SAFETY: `slice` has checked that both ranges have this length, and they are disjoint.
        unsafe {
            match from.host_start() {
                Some(from) => copy_bytes(from, to, len),
                None => copy_with_device(from.start, Pointer::host(to), len),
            }
        }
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
        let (from, to, len) = (bytes.as_ptr(), self.slice(0..bytes.len()), bytes.len());
        // SAFETY: `slice` has checked that both ranges have this length, and they are disjoint.
        unsafe {
            match to.host_start() {
                Some(to) => copy_bytes(from, to, len),
                None => copy_with_device(Pointer::host(from.cast_mut()), to.start, len),
            }
        }
    }

    /// Copies as much of `source` as fits. The two may overlap.
    ///
    /// # Safety
    /// This memory is writable, and `source` is readable.
    #[inline(always)]
    pub unsafe fn copy_from(self, source: Self) {
        let len = self.len.min(source.len);
        // SAFETY: both ranges hold the shorter length, and both calls allow for overlap.
        unsafe {
            match (source.host_start(), self.host_start()) {
                (Some(from), Some(to)) => move_bytes(from, to, len),
                _ => copy_with_device(source.start, self.start, len),
            }
        }
    }
}

/// # Safety
/// As for [`ptr::copy`].
#[cold]
#[inline(never)]
unsafe fn copy_with_device(from: Pointer, to: Pointer, len: usize) {
    // SAFETY: it asks what this function does.
    unsafe { weft_cuda::copy(from.as_ptr(), to.as_ptr(), len) }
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
        let bytes = unsafe {
            null.write(&[]);
            null.copy_from(null);
            null.bytes()
        };
        assert_eq!(bytes, Some(&[][..]));
    }

    #[test]
    fn a_pointer_keeps_its_kind_on_either_side_of_zero() {
        for kind in [MemoryKind::Host, MemoryKind::Cuda] {
            let origin = Pointer::new(ptr::null_mut(), kind).offset(-0x7fff_0000_0000);
            let data = origin.offset(0x7fff_0000_1000);
            assert_eq!([origin.kind(), data.kind(), Memory::new(data, 1).kind()], [kind; 3]);
            assert_eq!((origin.addr() as isize, data.addr()), (-0x7fff_0000_0000, 0x1000));
        }
    }

    #[test]
    #[should_panic(expected = "range outside the memory")]
    fn a_slice_may_not_leave_the_memory() {
        let _ = Memory::from_slice(&[0; 4]).slice(2..5);
    }
}
