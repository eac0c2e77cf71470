//! The user's memory, as an operation in flight holds it.

use weft_transport::{copy_bytes, move_bytes};

use crate::datatype::{Buffer, KeptBuffer};

pub struct Payload {
    len: usize,
    memory: Memory,
}

/// Contiguous memory needs no datatype, and so no reference count.
enum Memory {
    Contiguous(*mut u8),
    Typed(KeptBuffer),
}

// SAFETY: the memory is lent to the operation until it completes, whichever thread works on it.
unsafe impl Send for Payload {}

impl Payload {
    /// # Safety
    /// The memory stays valid while the payload lives, for writes too if `write` is called.
    #[inline(always)]
    pub unsafe fn new(buffer: Buffer) -> Self {
        let memory = match buffer.contiguous() {
            Some(address) => Memory::Contiguous(address),
            None => Memory::Typed(buffer.keep()),
        };
        Self { len: buffer.len(), memory }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        match self.memory {
            Memory::Contiguous(address) => Some(address),
            Memory::Typed(_) => None,
        }
    }

    /// Whether a message of `len` bytes would leave a basic element half written. Only memory
    /// with gaps knows its elements.
    #[inline(always)]
    pub fn is_cut_by(&self, len: usize) -> bool {
        matches!(&self.memory, Memory::Typed(buffer)
            if len < self.len && buffer.get().datatype().elements_in(len).is_none())
    }

    /// The packed bytes in `range`, if they lie in memory just so.
    #[inline(always)]
    pub fn slice(&self, range: std::ops::Range<usize>) -> Option<&[u8]> {
        assert!(range.end <= self.len);
        let start = self.contiguous().filter(|_| !range.is_empty())?;
        // SAFETY: the range lies within the memory that `new` was promised.
        Some(unsafe { std::slice::from_raw_parts(start.add(range.start), range.len()) })
    }

    /// Fills `out` with the packed bytes from `offset`.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        assert!(offset <= self.len && out.len() <= self.len - offset);
        // SAFETY: the range lies within the memory that `new` was promised.
        unsafe {
            match &self.memory {
                Memory::Contiguous(start) => {
                    copy_bytes(start.wrapping_add(offset), out.as_mut_ptr(), out.len());
                }
                Memory::Typed(buffer) => buffer.get().pack(offset, out),
            }
        }
    }

    /// Stores packed bytes at `offset`, less any that lie past the end.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(self.len.saturating_sub(offset))];
        // SAFETY: the range lies within the memory that `new` was promised.
        unsafe {
            match &self.memory {
                Memory::Contiguous(start) => {
                    copy_bytes(bytes.as_ptr(), start.wrapping_add(offset), bytes.len());
                }
                Memory::Typed(buffer) if !bytes.is_empty() => buffer.get().unpack(offset, bytes),
                Memory::Typed(_) => {}
            }
        }
    }

    /// Stores as much of `source` as fits.
    pub fn copy_from(&self, source: &Payload) {
        let len = self.len.min(source.len);
        if let (Some(from), Some(to), 1..) = (source.contiguous(), self.contiguous(), len) {
            // SAFETY: both hold `len` bytes, as `new` was promised. A move allows for a user who
            // sends a buffer to itself.
            return unsafe { move_bytes(from, to, len) };
        }
        let mut piece = [0; 4096];
        for offset in (0..len).step_by(piece.len()) {
            let piece = &mut piece[..(len - offset).min(4096)];
            source.read(offset, piece);
            self.write(offset, piece);
        }
    }
}
