//! `MPI_Status`, whose layout differs between the ABIs.

use std::ffi::c_int;

use weft_core::Result;
use weft_core::process::Status;

use super::traits::Param;
use crate::abi::{Abi, Family, Form};
use crate::constants::Constant;
use crate::constants::names::*;
use crate::word::{Arg, AsPointer};

/// A status in the caller's memory, seen as the array of `int` that Fortran knows it as.
#[derive(Clone, Copy)]
pub struct StatusRef {
    fields: *mut c_int,
    abi: Abi,
}

impl StatusRef {
    #[inline]
    fn read(self, index: i32) -> c_int {
        // SAFETY: `fields` points to a whole status of `abi`, and every index comes from that ABI's
        // layout.
        unsafe { self.fields.add(index as usize).read() }
    }

    #[inline]
    fn write(self, index: i32, value: c_int) {
        // SAFETY: the index is within the ABI's status, and no entry point writes a `const` one.
        unsafe { self.fields.add(index as usize).write(value) }
    }

    /// Where the private fields start. Open MPI has a flag for "cancelled", then the length as a
    /// `size_t`. The other two have MPICH's packing: the low half of the length, then the high half
    /// shifted up past that flag.
    #[inline]
    fn private(self) -> i32 {
        match self.abi.family() {
            Family::Standard | Family::OpenMpi => 3,
            Family::Mpich => 0,
        }
    }

    /// The public field that `MPI_F_SOURCE`, `MPI_F_TAG` or `MPI_F_ERROR` names.
    pub fn field(self, field: Constant) -> c_int {
        self.read(field.value(self.abi))
    }

    #[inline]
    pub fn set_field(self, field: Constant, value: c_int) {
        self.write(field.value(self.abi), value);
    }

    /// Open MPI's length. A status from Fortran is aligned only as an `int` is.
    #[inline]
    fn whole_length(self) -> *mut usize {
        self.fields.wrapping_add(self.private() as usize + 1).cast()
    }

    pub fn bytes(self) -> usize {
        if self.abi.family() == Family::OpenMpi {
            // SAFETY: Open MPI's status has a `size_t` here, and the access is unaligned.
            return unsafe { self.whole_length().read_unaligned() };
        }
        let (low, high) = (self.read(self.private()) as u32, self.read(self.private() + 1) as u32);
        (u64::from(high >> 1) << 32 | u64::from(low)) as usize
    }

    pub fn is_cancelled(self) -> bool {
        match self.abi.family() {
            Family::OpenMpi => self.read(self.private()) != 0,
            Family::Standard | Family::Mpich => self.read(self.private() + 1) & 1 != 0,
        }
    }

    #[inline]
    pub fn set_outcome(self, bytes: usize, cancelled: bool) {
        if self.abi.family() == Family::OpenMpi {
            self.write(self.private(), cancelled.into());
            // SAFETY: Open MPI's status has a `size_t` here, and the access is unaligned.
            return unsafe { self.whole_length().write_unaligned(bytes) };
        }
        self.write(self.private(), bytes as c_int);
        self.write(self.private() + 1, ((bytes as u64 >> 32) << 1 | u64::from(cancelled)) as c_int);
    }

    /// Writes all but the error field, which only the calls that complete several requests touch.
    #[inline]
    pub fn set(self, status: &Status) {
        let (source, tag) = translate(status.source, status.tag, Abi::Standard, self.abi);
        self.set_field(MPI_F_SOURCE, source);
        self.set_field(MPI_F_TAG, tag);
        self.set_outcome(status.bytes, status.cancelled);
    }

    /// Runs `work` on a status of our own in the caller's layout, and returns what it leaves there.
    pub fn lend<R>(abi: Abi, work: impl FnOnce(*mut c_int) -> R) -> (Status, R) {
        // The standard ABI's is the largest, and Open MPI's is aligned as a `size_t` is.
        let mut fields = [0_u64; MPI_F_STATUS_SIZE.code() as usize / 2];
        let lent = Self { fields: fields.as_mut_ptr().cast(), abi };
        lent.set(&Status::EMPTY);
        let result = work(lent.fields);
        let (source, tag) =
            translate(lent.field(MPI_F_SOURCE), lent.field(MPI_F_TAG), abi, Abi::Standard);
        (Status { source, tag, bytes: lent.bytes(), cancelled: lent.is_cancelled() }, result)
    }
}

/// A source and a tag, with their special values renumbered.
#[inline]
fn translate(source: c_int, tag: c_int, from: Abi, to: Abi) -> (c_int, c_int) {
    let source = match source {
        _ if source == MPI_PROC_NULL.value(from) => MPI_PROC_NULL.value(to),
        _ if source == MPI_ANY_SOURCE.value(from) => MPI_ANY_SOURCE.value(to),
        _ => source,
    };
    (source, if tag == MPI_ANY_TAG.value(from) { MPI_ANY_TAG.value(to) } else { tag })
}

crate::pointer_param!(
    /// An array of statuses, or `MPI_STATUSES_IGNORE`.
    OutStatuses,
    "MPI_Status *{}"
);

impl OutStatuses {
    /// The array, which may be null only if `count` is zero.
    #[inline]
    pub fn for_count(&self, count: usize) -> Result<OutStatus> {
        if count == 0 {
            return Ok(OutStatus { first: None, arg: self.arg });
        }
        // SAFETY: `address` is an `MPI_Status *` parameter of this call, as `convert` requires.
        unsafe { OutStatus::convert(self.address as i64, self.arg) }
    }
}

/// `MPI_Status *`, which may be `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatus {
    first: Option<StatusRef>,
    arg: Arg,
}

impl OutStatus {
    #[inline]
    pub fn set(&self, status: &Status) {
        if let Some(first) = self.first {
            first.set(status);
        }
    }

    /// Status `index` of an array, unless the statuses are ignored.
    #[inline]
    pub fn at(&self, index: usize) -> Option<StatusRef> {
        let first = self.first?;
        let offset = index * MPI_F_STATUS_SIZE.value(first.abi) as usize;
        Some(StatusRef { fields: first.fields.wrapping_add(offset), ..first })
    }

    /// For a call that cannot do without the status.
    pub fn required(&self) -> Result<StatusRef> {
        self.first.ok_or_else(|| weft_core::error!(Arg, "{} is MPI_STATUS_IGNORE", self.arg))
    }
}

impl Param for OutStatus {
    type Width = AsPointer;

    fn declare(name: &str, _: Form) -> String {
        format!("MPI_Status *{name}")
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        let first = match word {
            _ if MPI_STATUS_IGNORE.matches(word, arg.abi) => None,
            0 => return Err(arg.null()),
            _ => Some(StatusRef { fields: word as *mut c_int, abi: arg.abi }),
        };
        Ok(Self { first, arg })
    }
}

/// `const MPI_Status *`.
impl Param for StatusRef {
    type Width = AsPointer;

    fn declare(name: &str, _: Form) -> String {
        format!("const MPI_Status *{name}")
    }

    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        // SAFETY: `word` is an `MPI_Status *` too, and no entry point writes through the result.
        unsafe { OutStatus::convert(word, arg) }?.required()
    }
}
