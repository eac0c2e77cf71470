//! A stand-in for a device buffer, for code that needs loads and stores: the program's callbacks,
//! conversions, and collectives too short to be worth a copy for each step.

use super::Pointer;
use super::buffer::{Buffer, RetainedBuffer};
use crate::{Result, error};

/// Enough for every predefined type.
type Unit = u128;
const _: () = assert!(align_of::<Unit>() == 16);

/// Host memory that is laid out as a buffer is. For a buffer in host memory, it is that buffer.
pub struct HostCopy {
    original: RetainedBuffer,
    copy: RetainedBuffer,
    _memory: Vec<Unit>,
}

impl HostCopy {
    /// Without the data.
    pub fn like(buffer: Buffer) -> Result<Self> {
        let (original, mut memory) = (buffer.retain(), Vec::<Unit>::new());
        if buffer.is_host() {
            return Ok(Self { copy: original.clone(), original, _memory: memory });
        }
        let footprint = buffer.datatype().footprint(buffer.count())?;
        // The origin must be aligned, not the first byte.
        let low = footprint.start & -(size_of::<Unit>() as isize);
        let len = footprint.end.abs_diff(low);
        memory.try_reserve_exact(len.div_ceil(size_of::<Unit>())).map_err(|_| {
            error!(NoMem, "cannot allocate {len} bytes for a host copy of a GPU's buffer")
        })?;
        let origin = Pointer::host(memory.as_mut_ptr().cast()).offset(low.wrapping_neg());
        // SAFETY: the count is that of a valid buffer, and the memory covers its elements.
        let copy = unsafe { Buffer::at(origin, buffer.count(), buffer.datatype()) }.retain();
        Ok(Self { original, copy, _memory: memory })
    }

    /// # Safety
    /// The buffer is readable.
    pub unsafe fn of(buffer: Buffer) -> Result<Self> {
        let this = Self::like(buffer)?;
        // SAFETY: the copy is the buffer itself, or new memory.
        unsafe { this.get().copy_from(buffer) };
        Ok(this)
    }

    pub fn get(&self) -> Buffer<'_> {
        self.copy.get()
    }

    /// The address that the datatype's displacements count from.
    pub fn origin(&self) -> *mut u8 {
        self.get().origin().expect_host()
    }

    /// # Safety
    /// The original is writable, and all of the copy's data has been written.
    pub unsafe fn write_back(&self) {
        // SAFETY: the copy is the original itself, or apart from it.
        unsafe { self.original.get().copy_from(self.get()) }
    }
}
