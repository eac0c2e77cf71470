//! Temporary memory laid out for a datatype, so that a user's operation can work on it.

use super::buffer::{Buffer, KeptBuffer};
use super::handle::Datatype;
use crate::{Result, error};

/// As aligned as any predefined type needs, and as `malloc` gives for nothing.
#[repr(C, align(16))]
struct Cell([u8; CELL]);

const CELL: usize = 16;

/// Uninitialised heap memory for some elements of a datatype. Moving it does not move the memory.
pub struct Scratch {
    buffer: KeptBuffer,
    _memory: Vec<Cell>,
}

impl Scratch {
    pub fn new(count: usize, datatype: &Datatype) -> Result<Self> {
        let span = datatype.footprint(count)?;
        // The address must be aligned, not the first byte.
        let start = span.start & !(CELL as isize - 1);
        let len = span.end.abs_diff(start);
        let mut memory = Vec::<Cell>::new();
        memory.try_reserve_exact(len.div_ceil(CELL)).map_err(|_| {
            error!(NoMem, "cannot allocate {len} bytes for {count} of {datatype:?}")
        })?;
        let address = memory.as_mut_ptr().cast::<u8>().wrapping_offset(start.wrapping_neg());
        // SAFETY: the memory covers the span, and lives as long as the buffer is lent out.
        let buffer = unsafe { Buffer::new(address, count, datatype) }.keep();
        Ok(Self { buffer, _memory: memory })
    }

    #[inline]
    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer.get()
    }
}

impl Datatype {
    /// [`Datatype::span`] with the padding around the data, which an operation that assigns whole
    /// C structs writes too. Bounds that lie far from the data are not padding.
    pub(crate) fn footprint(&self, count: usize) -> Result<std::ops::Range<isize>> {
        if self.packed_len(count)? == 0 {
            return Ok(0..0);
        }
        let (start, end) = (self.true_lower_bound(), self.true_lower_bound() + self.true_extent());
        let (lower, upper) = (self.lower_bound(), self.lower_bound() + self.extent());
        let padded = lower < end && start < upper;
        self.spread(if padded { start.min(lower)..end.max(upper) } else { start..end }, count)
    }
}
