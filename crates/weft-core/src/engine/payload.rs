//! The user's memory, as an operation in flight holds it.

use std::ops::Range;

use weft_transport::{Frame, Memory};

use super::staging::Staging;
use crate::datatype::{Buffer, RetainedBuffer};

/// Contiguous memory needs no datatype, and so no reference count.
pub struct Payload {
    len: usize,
    layout: Layout,
}

enum Layout {
    Contiguous(Memory),
    Typed(RetainedBuffer),
    Device(Box<Staging>),
}

impl Payload {
    /// # Safety
    /// The memory stays valid while the payload lives, for writes too if it is written.
    #[inline(always)]
    pub unsafe fn new(buffer: Buffer) -> Self {
        // SAFETY: the buffer is valid while the payload lives, and is on the host if it has no GPU.
        unsafe {
            let layout = match buffer.gpu() {
                Some(gpu) => Layout::Device(Box::new(Staging::new(buffer, gpu))),
                None => match buffer.on_host().as_host_run() {
                    Some(run) => Layout::Contiguous(run),
                    None => Layout::Typed(buffer.on_host().retain()),
                },
            };
            Self { len: buffer.len(), layout }
        }
    }

    /// # Safety
    /// As for [`Self::new`], and it is host memory.
    #[inline(always)]
    pub unsafe fn plain(run: Memory) -> Self {
        Self { len: run.len(), layout: Layout::Contiguous(run) }
    }

    pub fn empty() -> Self {
        Self { len: 0, layout: Layout::Contiguous(Memory::EMPTY) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it is one run of host memory, which needs no drop.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self.layout, Layout::Contiguous(_))
    }

    /// The memory that a path may read or write in place.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<Memory> {
        match &self.layout {
            Layout::Contiguous(memory) => Some(*memory),
            Layout::Typed(_) => None,
            Layout::Device(staging) => staging.exposed(),
        }
    }

    /// `None` for host memory.
    #[inline(always)]
    pub fn staging(&mut self) -> Option<&mut Staging> {
        if let Layout::Device(staging) = &mut self.layout { Some(staging) } else { None }
    }

    /// Whether no GPU has work left on it.
    pub fn is_settled(&mut self) -> bool {
        self.staging().is_none_or(|staging| staging.is_settled())
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        match &self.layout {
            Layout::Contiguous(memory) => Buffer::from_memory(*memory),
            Layout::Typed(buffer) => buffer.get(),
            Layout::Device(staging) => staging.buffer(),
        }
    }

    /// Whether a message of `len` bytes would leave a basic element half written. Only memory
    /// with gaps knows its elements.
    #[inline(always)]
    pub fn is_cut_by(&self, len: usize) -> bool {
        !self.is_plain() && len < self.len && {
            let buffer = self.buffer();
            buffer.as_contiguous().is_none() && buffer.datatype().elements_in(len).is_none()
        }
    }

    /// The packed bytes in `range`, or the first of them. `None` while a GPU is copying them.
    #[inline(always)]
    pub fn next_frame(&mut self, range: Range<usize>) -> Option<Packed<'_>> {
        if self.staging().is_none() {
            return Some(self.packed(range));
        }
        let bytes = self.staging()?.download(range.start)?;
        // SAFETY: the slice is borrowed for as long as the result.
        Some(unsafe { Packed::new(Buffer::from_bytes(bytes), 0..range.len().min(bytes.len())) })
    }

    #[inline(always)]
    pub fn packed(&self, range: Range<usize>) -> Packed<'_> {
        // SAFETY: `new` demands that the memory be valid while the payload lives.
        unsafe { Packed::new(self.buffer(), range) }
    }

    /// Stores packed bytes at `offset`, less any that lie past the end.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let offset = offset.min(self.len);
        let bytes = &bytes[..bytes.len().min(self.len - offset)];
        // SAFETY: the range lies within the memory, which `new` demands to be writable. Only host
        // memory has a contiguous layout.
        unsafe {
            match &mut self.layout {
                Layout::Contiguous(memory) => {
                    let to = memory.host_start().unwrap_unchecked().wrapping_add(offset);
                    weft_transport::copy_bytes(bytes.as_ptr(), to, bytes.len());
                }
                Layout::Device(staging) => staging.upload(offset, bytes),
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
        unsafe { Memory::new(start, self.len).bytes() }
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
