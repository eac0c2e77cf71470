//! Open MPI's built-in handles, which are the addresses of objects that its library exports.
//!
//! Each of Weft's objects starts with the handle's code, so one load reads a handle wherever the
//! loader has copied its object. Writing one is a load of its address, as from the loader's own table.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::constants::Constant;

#[repr(C, align(8))]
pub struct Object<const PADDING: usize> {
    code: i32,
    padding: [u8; PADDING],
}

impl<const PADDING: usize> Object<PADDING> {
    pub const fn new(builtin: Constant) -> Self {
        Self { code: builtin.code(), padding: [0; PADDING] }
    }
}

/// By code. Only Open MPI's library may export the objects, so it fills this in as it is loaded.
static ADDRESSES: [AtomicUsize; 0x300] = [const { AtomicUsize::new(0) }; _];

pub fn register(builtin: Constant, object: *const ()) {
    ADDRESSES[builtin.code() as usize].store(object.expose_provenance(), Ordering::Relaxed);
}

/// Null if no built-in handle has this code.
#[inline]
pub(super) fn address_of(code: i32) -> i64 {
    ADDRESSES.get(code as usize).map_or(0, |address| address.load(Ordering::Relaxed) as i64)
}

/// `None` for null, a small integer such as a handle from Fortran, and a misaligned address. A wild
/// pointer that is none of these faults here, as it does in Open MPI.
#[inline]
pub(super) fn code_at(address: i64) -> Option<i32> {
    const LOWEST_MAPPING: i64 = 0x10000;
    if address < LOWEST_MAPPING || address % align_of::<Object<0>>() as i64 != 0 {
        return None;
    }
    // SAFETY: the caller passed this as a handle, and a handle that is not negative is an object.
    Some(unsafe { std::ptr::with_exposed_provenance::<i32>(address as usize).read() })
}
