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
        let span = match datatype.packed_len(count)? {
            0 => 0..0,
            _ => datatype.spread(padded_data(datatype), count)?,
        };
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

/// One element's data and the padding around it, which an operation that assigns whole C structs
/// writes too. Bounds that lie far from the data are not padding.
fn padded_data(datatype: &Datatype) -> std::ops::Range<isize> {
    let start = datatype.true_lower_bound();
    let end = start + datatype.true_extent();
    let (lower, extent) = (datatype.lower_bound(), datatype.extent());
    if lower < end && start < lower + extent {
        start.min(lower)..end.max(lower + extent)
    } else {
        start..end
    }
}
