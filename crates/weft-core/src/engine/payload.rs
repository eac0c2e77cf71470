//! The user's memory, as an operation in flight holds it.

use std::ops::Range;

use weft_transport::{Bytes, Frame, Memory};

use crate::datatype::{Buffer, RetainedBuffer};

/// Contiguous memory needs no datatype, and so no reference count.
pub struct Payload {
    len: usize,
    layout: Layout,
}

enum Layout {
    Contiguous(Memory),
    Typed(RetainedBuffer),
}

impl Payload {
    /// # Safety
    /// The memory stays valid while the payload lives, for writes too if it is written.
    #[inline(always)]
    pub unsafe fn new(buffer: Buffer) -> Self {
        let layout = match buffer.as_contiguous() {
            Some(memory) => Layout::Contiguous(memory),
            None => Layout::Typed(buffer.retain()),
        };
        Self { len: buffer.len(), layout }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn contiguous(&self) -> Option<Memory> {
        match self.layout {
            Layout::Contiguous(memory) => Some(memory),
            Layout::Typed(_) => None,
        }
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        match &self.layout {
            Layout::Contiguous(memory) => Buffer::from_memory(*memory),
            Layout::Typed(buffer) => buffer.get(),
        }
    }

    /// Whether a message of `len` bytes would leave a basic element half written. Only memory
    /// with gaps knows its elements.
    #[inline(always)]
    pub fn is_cut_by(&self, len: usize) -> bool {
        matches!(&self.layout, Layout::Typed(buffer)
            if len < self.len && buffer.get().datatype().elements_in(len).is_none())
    }

    #[inline(always)]
    pub fn packed(&self, range: Range<usize>) -> Packed<'_> {
        // SAFETY: `new` demands that the memory be valid while the payload lives.
        unsafe { Packed::new(self.buffer(), range) }
    }

    /// Stores packed bytes at `offset`, less any that lie past the end.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let offset = offset.min(self.len);
        let bytes = &bytes[..bytes.len().min(self.len - offset)];
        // SAFETY: the range lies within the memory, which `new` demands to be writable.
        unsafe {
            match &self.layout {
                Layout::Contiguous(memory) => {
                    Memory::new(memory.start().offset(offset as isize), bytes.len()).write(bytes);
                }
                Layout::Typed(buffer) if !bytes.is_empty() => buffer.get().unpack(offset, bytes),
                Layout::Typed(_) => {}
            }
        }
    }

    /// Stores as much of `source` as fits.
    pub fn copy_from(&self, source: &Payload) {
        // SAFETY: `new` demands that both be valid while their payloads live.
        unsafe { self.buffer().copy_from(source.buffer()) }
    }
}

/// A range of a buffer's packed bytes, which writes itself into a frame.
pub struct Packed<'a> {
    buffer: Buffer<'a>,
    offset: usize,
    len: usize,
}

impl<'a> Packed<'a> {
    /// # Safety
    /// The memory is readable, and nothing writes it, for `'a`.
    #[inline(always)]
    pub unsafe fn new(buffer: Buffer<'a>, range: Range<usize>) -> Self {
        assert!(range.end <= buffer.len());
        Self { buffer, offset: range.start, len: range.len() }
    }

    #[inline(always)]
    fn in_place(&self) -> Option<&[u8]> {
        let start = self.buffer.as_contiguous()?.start().offset(self.offset as isize);
        // SAFETY: `new` has checked the range, and demands that it be readable and unchanged.
        let Bytes::Host(bytes) = unsafe { Memory::new(start, self.len).bytes() };
        Some(bytes)
    }
}

impl Frame for Packed<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn write(&self, slot: &mut [u8]) {
        match self.in_place() {
            Some(bytes) => Frame::write(&bytes, slot),
            // SAFETY: `new` has checked the range, and demands that it be readable.
            None => unsafe { self.buffer.pack(self.offset, &mut slot[..self.len]) },
        }
    }

    #[inline(always)]
    fn parts(&self) -> Option<[&[u8]; 2]> {
        Some([&[], self.in_place()?])
    }
}
