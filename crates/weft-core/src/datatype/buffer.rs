//! A buffer: an address with its kind of memory, a count and a datatype.

use std::mem::MaybeUninit;

use weft_transport::{Memory, MemoryKind, Place, Pointer};

use super::copy::Copier;
use super::handle::Datatype;
use super::predefined::Predefined;
use super::walk::{Places, step};

/// Bytes copied at a time between two non-contiguous buffers; small enough to stay in L1.
const STAGE: usize = 4096;

/// Describes memory to read or to write. It owns nothing, and each access is an unsafe call. The
/// origin may be null (`MPI_BOTTOM`), in which case the datatype holds absolute addresses.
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
    /// [`Datatype::packed_len`] must accept `count`, since accesses trust [`Buffer::len`].
    #[inline]
    pub unsafe fn new(address: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        let origin = match weft_cuda::may_be_loaded() {
            true => super::device::classify(address, count, datatype),
            false => Pointer::host(address),
        };
        Self { origin, count, datatype }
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
    pub fn kind(&self) -> MemoryKind {
        self.origin.kind()
    }

    #[inline(always)]
    pub fn is_host(&self) -> bool {
        self.origin.is_host()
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

    /// The data, if it is one run in packed order.
    #[inline]
    pub fn as_contiguous(&self) -> Option<Memory> {
        let node = self.datatype.node();
        (self.count <= node.dense_count)
            .then(|| Memory::new(self.origin.offset(node.layout.offset), self.len()))
    }

    /// The data, if it is one run that the processor can access.
    #[inline(always)]
    pub fn as_host_run(&self) -> Option<Memory> {
        self.as_contiguous().filter(|run| run.is_host())
    }

    /// `count` elements, starting `first` extents from this buffer's origin. They need not lie
    /// within this buffer's count: collectives describe one block and step to the others.
    #[inline]
    pub fn elements(&self, first: isize, count: usize) -> Buffer<'a> {
        let offset = step(0, self.datatype.extent(), first as usize);
        Self { origin: self.origin.offset(offset), count, datatype: self.datatype }
    }

    /// Holds the datatype, which the user may free while an operation is under way.
    #[inline]
    pub fn retain(&self) -> RetainedBuffer {
        RetainedBuffer { origin: self.origin, count: self.count, datatype: self.datatype.clone() }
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
        // SAFETY: the buffer is readable, and `out` is a writable slice outside it.
        unsafe { self.pack_into(offset, Memory::from_mut_slice(out)) }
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
        // SAFETY: the buffer is writable, and `bytes` is a readable slice outside it.
        unsafe { self.unpack_from(offset, Memory::from_slice(bytes)) }
    }

    /// [`Buffer::pack`] into memory of any kind, which may be uninitialised or shared.
    ///
    /// # Safety
    /// As for `pack`, and `out` must be writable.
    #[inline]
    pub unsafe fn pack_into(&self, offset: usize, out: Memory) {
        // SAFETY: packing reads the buffer and writes `out`, which are disjoint.
        unsafe { self.transfer::<true>(offset, out) }
    }

    /// [`Buffer::unpack`] from memory of any kind, which may be uninitialised or shared.
    ///
    /// # Safety
    /// As for `unpack`, and `packed` must be readable.
    #[inline]
    pub unsafe fn unpack_from(&self, offset: usize, packed: Memory) {
        // SAFETY: unpacking reads `packed` and writes the buffer, which are disjoint.
        unsafe { self.transfer::<false>(offset, packed) }
    }

    /// A copy of all the packed bytes.
    ///
    /// # Safety
    /// The memory must be readable.
    pub unsafe fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        // SAFETY: the vector has room for the bytes, and packing writes them all.
        unsafe {
            self.pack_into(0, Memory::host(bytes.as_mut_ptr(), self.len()));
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
        // SAFETY: `source` is readable and this buffer writable for `len` bytes. Only the first
        // arm can meet an overlap, and it allows for one.
        unsafe {
            match (source.as_contiguous(), self.as_contiguous()) {
                (Some(from), Some(to)) => to.copy_from(from),
                (Some(from), None) => self.unpack_from(0, from.slice(0..len)),
                (None, Some(to)) => source.pack_into(0, to.slice(0..len)),
                (None, None) if self.is_host() && source.is_host() => self.copy_staged(source, len),
                (None, None) => self.copy_with_device(source, len),
            }
        }
    }

    /// # Safety
    /// As for `copy_from`.
    #[inline(never)]
    unsafe fn copy_staged(&self, source: Buffer, len: usize) {
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        for offset in (0..len).step_by(STAGE) {
            let stage = Memory::host(stage.as_mut_ptr().cast(), STAGE.min(len - offset));
            // SAFETY: the stage is on the stack, outside both buffers, and is filled before it is read.
            unsafe {
                source.pack_into(offset, stage);
                self.unpack_from(offset, stage);
            }
        }
    }

    /// # Safety
    /// As for `pack_into` if `PACK`, and for `unpack_from` if not.
    #[inline]
    pub(super) unsafe fn transfer<const PACK: bool>(&self, offset: usize, packed: Memory) {
        let len = packed.len();
        if len == 0 {
            return;
        }
        assert!(offset < self.len() && len <= self.len() - offset, "range outside the buffer");
        let run = |all: Memory| Memory::new(all.start().offset(offset as isize), len);
        // SAFETY: the range lies within the buffer, as asserted. The side that is written is
        // writable, and the other readable.
        unsafe {
            match self.as_contiguous().map(run) {
                Some(run) if PACK => packed.copy_from(run),
                Some(run) => run.copy_from(packed),
                None => self.walk::<PACK>(offset, packed),
            }
        }
    }

    /// # Safety
    /// As for `transfer`, and the range must lie within the buffer.
    #[inline(never)]
    unsafe fn walk<const PACK: bool>(&self, offset: usize, packed: Memory) {
        let (Place::Host(origin), Some(start)) = (self.origin.place(), packed.host_start()) else {
            // SAFETY: that function asks what this one does.
            return unsafe { self.walk_with_device::<PACK>(offset, packed) };
        };
        // SAFETY: the walk visits runs of the buffer that add up to the length of `packed`.
        let mut copier = unsafe { Copier::<PACK>::new(origin, start) };
        let places = Places::Every(self.datatype.extent());
        self.datatype.node().layout.walk_copies(0, places, offset, packed.len(), &mut copier);
    }
}

/// A [`Buffer`] that owns a handle to its datatype.
#[derive(Clone, Debug)]
pub struct RetainedBuffer {
    origin: Pointer,
    count: usize,
    datatype: Datatype,
}

impl RetainedBuffer {
    #[inline]
    pub fn get(&self) -> Buffer<'_> {
        Buffer { origin: self.origin, count: self.count, datatype: &self.datatype }
    }
}
