//! What the driver knows of an address.

use std::ffi::c_int;
use std::ops::Range;

use crate::driver::{self, Attribute, Context, MEMORY_TYPE_DEVICE};

/// In the address space that the processor and all GPUs share.
pub type Address = u64;

/// Device or managed memory. Pinned host memory is not: the processor reaches it as any other.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub base: Address,
    pub len: usize,
    /// The process never gives it to another allocation.
    pub buffer_id: u64,
    pub ordinal: c_int,
    /// Null for a pool's memory and for `cuMemMap`'s.
    pub context: Context,
    pub is_managed: bool,
    pub has_ipc_handle: bool,
}

impl Allocation {
    /// `None` for host memory, and for any before the program has initialised the driver.
    pub fn of(address: Address) -> Option<Self> {
        use Attribute::*;
        const WANTED: [Attribute; 8] = [
            MemoryType,
            IsManaged,
            Context,
            DeviceOrdinal,
            BufferId,
            RangeStart,
            RangeSize,
            IsLegacyIpcCapable,
        ];
        let (driver, mut values) = (driver::get()?, [0u64; WANTED.len()]);
        let places = values.each_mut().map(std::ptr::from_mut);
        // SAFETY: no value is wider than its place. A narrower one fills the low bytes.
        unsafe {
            (driver.cuPointerGetAttributes)(
                WANTED.len() as _,
                WANTED.as_ptr(),
                places.as_ptr(),
                address,
            )
        }
        .result()
        .ok()?;
        let [kind, is_managed, context, ordinal, buffer_id, base, len, has_ipc_handle] = values;
        (kind == MEMORY_TYPE_DEVICE || is_managed != 0).then_some(Self {
            base,
            len: len as usize,
            buffer_id,
            ordinal: ordinal as c_int,
            context: driver::Context(context as usize),
            is_managed: is_managed != 0,
            has_ipc_handle: has_ipc_handle != 0 && is_managed == 0,
        })
    }

    pub fn contains(&self, range: Range<Address>) -> bool {
        self.base <= range.start && range.end <= self.base + self.len as u64
    }
}
