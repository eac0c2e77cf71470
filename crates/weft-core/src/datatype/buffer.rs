//! A piece of user memory: an address, a count and a datatype.

use std::mem::MaybeUninit;

use weft_transport::{Memory, MemoryKind, Pointer, move_bytes};

use super::copy::Copier;
use super::handle::Datatype;
use super::predefined::Predefined;
use super::walk::{Places, step};

/// Bytes moved at a time between two scattered buffers; small enough to stay in the first cache.
const STAGE: usize = 4096;

/// Describes memory for either direction. The address may be null (`MPI_BOTTOM`), in which case
/// the datatype holds absolute addresses.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    origin: Pointer,
    count: usize,
    datatype: &'a Datatype,
}

impl<'a> Buffer<'a> {
    /// A buffer that the program has passed. This is where its kind of memory is found.
    ///
    /// # Safety
    /// The described memory must be valid whenever the buffer is accessed, and
    /// [`Datatype::packed_len`] must accept `count`.
    #[inline]
    pub unsafe fn new(address: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        // The address itself may be `MPI_BOTTOM`, or lie outside the data.
        let kind = MemoryKind::of(address.wrapping_offset(datatype.true_lower_bound()));
        Self { origin: Pointer::new(address, kind), count, datatype }
    }

    /// A buffer in memory whose kind is known.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub const unsafe fn at(origin: Pointer, count: usize, datatype: &'a Datatype) -> Self {
        Self { origin, count, datatype }
    }

    /// `memory` as so many `MPI_BYTE`.
    #[inline]
    pub const fn from_memory(memory: Memory) -> Self {
        let datatype = Datatype::predefined(Predefined::Byte);
        Self { origin: memory.start(), count: memory.len(), datatype }
    }

    /// A buffer that must only be read.
    #[inline]
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::from_memory(Memory::from_slice(bytes))
    }

    #[inline]
    pub const fn from_bytes_mut(bytes: &'a mut [u8]) -> Self {
        Self::from_memory(Memory::from_mut_slice(bytes))
    }

    #[inline]
    pub const fn empty() -> Self {
        Self::from_memory(Memory::EMPTY)
    }

    /// The address that the datatype's displacements count from.
    #[inline]
    pub fn origin(&self) -> Pointer {
        self.origin
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        let Pointer::Host(address) = self.origin;
        address
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(&self) -> &'a Datatype {
        self.datatype
    }

    /// Packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first byte, if the data is one run in packed order. May be null for an empty buffer.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        let node = self.datatype.node();
        (self.count <= node.dense_count).then(|| self.address().wrapping_offset(node.layout.offset))
    }

    /// The data, if it is one run in packed order.
    #[inline]
    pub fn as_contiguous(&self) -> Option<Memory> {
        let node = self.datatype.node();
        (self.count <= node.dense_count)
            .then(|| Memory::new(self.origin.offset(node.layout.offset), self.len()))
    }

    /// `count` elements, starting `first` extents from this buffer's address. They need not lie
    /// within this buffer's count: collectives describe one block and step to the others.
    #[inline]
    pub fn elements(&self, first: isize, count: usize) -> Buffer<'a> {
        let offset = step(0, self.datatype.extent(), first as usize);
        Self { origin: self.origin.offset(offset), count, datatype: self.datatype }
    }

    /// Holds the datatype, which the user may free while an operation is under way.
    #[inline]
    pub fn keep(&self) -> KeptBuffer {
        KeptBuffer { origin: self.origin, count: self.count, datatype: self.datatype.clone() }
    }

    /// Fills `out` with the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The memory must be readable and must not overlap `out`.
    ///
    /// # Panics
    /// If the range ends after [`Buffer::len`].
    #[inline]
    pub unsafe fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: passed on from the caller.
        unsafe { self.pack_to(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The memory must be writable and must not overlap `bytes`.
    ///
    /// # Panics
    /// If the range ends after [`Buffer::len`].
    #[inline]
    pub unsafe fn unpack(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: passed on from the caller.
        unsafe { self.unpack_from(offset, bytes.as_ptr(), bytes.len()) }
    }

    /// [`Buffer::pack`] into memory that may be uninitialised or shared.
    ///
    /// # Safety
    /// As for `pack`, and `out` must be writable for `len` bytes.
    #[inline]
    pub unsafe fn pack_to(&self, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.transfer::<true>(offset, out, len) }
    }

    /// [`Buffer::unpack`] from memory that may be uninitialised or shared.
    ///
    /// # Safety
    /// As for `unpack`, and `bytes` must be readable for `len` bytes.
    #[inline]
    pub unsafe fn unpack_from(&self, offset: usize, bytes: *const u8, len: usize) {
        // SAFETY: passed on from the caller; unpacking only reads `bytes`.
        unsafe { self.transfer::<false>(offset, bytes.cast_mut(), len) }
    }

    /// A copy of all the packed bytes.
    ///
    /// # Safety
    /// The memory must be readable.
    pub unsafe fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        // SAFETY: the vector has room for the bytes, and packing writes them all.
        unsafe {
            self.pack_to(0, bytes.as_mut_ptr(), self.len());
            bytes.set_len(self.len());
        }
        bytes
    }

    /// Copies as many packed bytes of `source` as fit; the caller reports truncation.
    ///
    /// # Safety
    /// This buffer must be writable and `source` readable. They may overlap only if both are
    /// contiguous, or if they are the same buffer.
    pub unsafe fn copy_from(&self, source: Buffer) {
        let len = self.len().min(source.len());
        if len == 0 || (self.origin == source.origin && self.datatype.is(source.datatype)) {
            return;
        }
        // SAFETY: both buffers have `len` bytes, for which the caller vouches.
        unsafe {
            match (source.contiguous(), self.contiguous()) {
                (Some(from), Some(to)) => move_bytes(from, to, len),
                (Some(from), None) => self.unpack_from(0, from, len),
                (None, Some(to)) => source.pack_to(0, to, len),
                (None, None) => self.copy_staged(source, len),
            }
        }
    }

    /// # Safety
    /// As for `copy_from`.
    #[inline(never)]
    unsafe fn copy_staged(&self, source: Buffer, len: usize) {
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        let stage = stage.as_mut_ptr().cast();
        for offset in (0..len).step_by(STAGE) {
            let len = STAGE.min(len - offset);
            // SAFETY: the stage holds `len` bytes and belongs to neither buffer.
            unsafe {
                source.pack_to(offset, stage, len);
                self.unpack_from(offset, stage, len);
            }
        }
    }

    /// # Safety
    /// As for `pack_to` if `PACK`, and for `unpack_from` if not.
    #[inline]
    unsafe fn transfer<const PACK: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        if len == 0 {
            return;
        }
        assert!(offset < self.len() && len <= self.len() - offset, "range outside the buffer");
        // SAFETY: the range lies within the buffer, and the caller vouches for both sides.
        unsafe {
            match self.contiguous() {
                Some(first) if PACK => move_bytes(first.add(offset), packed, len),
                Some(first) => move_bytes(packed, first.add(offset), len),
                None => self.walk(offset, len, Copier::<PACK>::new(self.address(), packed)),
            }
        }
    }

    #[inline(never)]
    fn walk<const PACK: bool>(&self, offset: usize, len: usize, mut copier: Copier<PACK>) {
        let places = Places::Every(self.datatype.extent());
        self.datatype.node().layout.walk_copies(0, places, offset, len, &mut copier);
    }
}

/// A [`Buffer`] that owns a handle to its datatype.
#[derive(Clone, Debug)]
pub struct KeptBuffer {
    origin: Pointer,
    count: usize,
    datatype: Datatype,
}

impl KeptBuffer {
    #[inline]
    pub fn get(&self) -> Buffer<'_> {
        Buffer { origin: self.origin, count: self.count, datatype: &self.datatype }
    }
}
