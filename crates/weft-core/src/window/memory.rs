//! Where each process's part of a window is, and whether an access lies within it.

use std::sync::{Arc, Mutex};

use weft_transport::SharedMemory;

use super::attached::Attached;
use super::control::Control;
use crate::datatype::Buffer;
use crate::mutex::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// Window memory that loads and stores reach.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub base: *mut u8,
    pub size: usize,
    pub displacement_unit: usize,
}

/// One process's part.
pub struct Part {
    pub size: usize,
    pub displacement_unit: usize,
    /// Both are null unless the part is mapped here. A dynamic window's base is always null.
    pub base: *mut u8,
    pub control: *const Control,
}

/// What keeps the parts' control words, and any memory that Weft allocated, alive.
pub enum Backing {
    Private { _control: Arc<Control> },
    Shared { _mapping: SharedMemory },
}

pub struct Memory {
    pub flavor: Flavor,
    /// By rank.
    pub parts: Vec<Part>,
    pub attached: Mutex<Attached>,
    pub _backing: Backing,
}

// SAFETY: the pointers lead to atomics, and to memory whose use the program must synchronise.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    /// `None` unless the part of `rank` is mapped here. This process's own always is.
    #[inline]
    pub fn control(&self, rank: usize) -> Option<&Control> {
        // SAFETY: it is null, or points into the backing.
        unsafe { self.parts[rank].control.as_ref() }
    }

    pub fn segment(&self, rank: usize) -> Segment {
        let Part { size, displacement_unit, base, control } = self.parts[rank];
        Segment { base, size: if control.is_null() { 0 } else { size }, displacement_unit }
    }

    /// Turns a buffer whose address is a displacement in bytes into the memory that it means, if
    /// its packed bytes from `offset` to `offset + len` lie in the window. `rank` is mapped here.
    #[inline(always)]
    pub fn locate<'a>(
        &self,
        rank: usize,
        target: Buffer<'a>,
        offset: usize,
        len: usize,
    ) -> Option<Buffer<'a>> {
        let displacement = target.address().addr();
        let address = if self.flavor == Flavor::Dynamic {
            self.is_attached(target, offset, len)
                .then(|| std::ptr::with_exposed_provenance_mut(displacement))?
        } else {
            self.holds(rank, target).then(|| self.parts[rank].base.wrapping_add(displacement))?
        };
        // SAFETY: the bytes that will be used lie in the window.
        Some(unsafe { Buffer::new(address, target.count(), target.datatype()) })
    }

    /// Whether `target`, whose address is a displacement, lies in the part of `rank`.
    #[inline(always)]
    pub fn holds(&self, rank: usize, target: Buffer) -> bool {
        span(target).is_some_and(|span| span.end <= self.parts[rank].size)
    }

    fn is_attached(&self, target: Buffer, offset: usize, len: usize) -> bool {
        let attached = lock(&self.attached);
        // A datatype may step from one region to another, over memory that is not attached.
        span(target).is_some_and(|span| attached.covers(span))
            || target.datatype().runs(offset, len).all(|run| {
                let start = target.address().addr().wrapping_add_signed(run.offset);
                start.checked_add(run.len).is_some_and(|end| attached.covers(start..end))
            })
    }
}

/// From the first address that `buffer` touches to the one after its last.
#[inline(always)]
fn span(buffer: Buffer) -> Option<std::ops::Range<usize>> {
    let (address, span) =
        (buffer.address().addr() as isize, buffer.datatype().span(buffer.count()).ok()?);
    let at = |offset| usize::try_from(address.checked_add(offset)?).ok();
    Some(at(span.start)?..at(span.end)?)
}
