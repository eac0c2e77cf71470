//! Where each process's part of a window is, and whether an access lies within it.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use weft_transport::{Memory, Pointer, SharedMemory};

use super::control::Control;
use super::table::PartTable;
use crate::datatype::{Buffer, Datatype};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// The base, size and displacement unit that the program is told of a part.
#[derive(Clone, Copy, Debug)]
pub struct MappedPart {
    pub base: *mut u8,
    pub size: usize,
    pub displacement_unit: usize,
}

/// One process's part.
pub struct Part {
    pub(super) size: usize,
    pub(super) displacement_unit: usize,
    /// Both are null unless the part is mapped here. A dynamic window's base is always null.
    pub(super) base: Pointer,
    pub(super) control: *const Control,
}

impl Part {
    pub fn unmapped(size: usize, displacement_unit: usize) -> Self {
        Self { size, displacement_unit, base: Pointer::host(ptr::null_mut()), control: ptr::null() }
    }
}

/// Owns the parts' control words, and any memory that Weft allocated.
enum Backing {
    Private { _control: Arc<Control> },
    Shared { _mapping: SharedMemory },
}

/// The parts of all processes. Nothing in it changes, so it needs no lock.
pub struct Parts {
    pub(super) flavor: Flavor,
    pub(super) all: PartTable,
    _backing: Backing,
}

// SAFETY: the control pointers lead to atomics that the backing owns.
unsafe impl Send for Parts {}
// SAFETY: as for `Send`.
unsafe impl Sync for Parts {}

impl Parts {
    /// A window over the program's memory, of which only the part of `rank` is mapped here.
    ///
    /// # Safety
    /// That part is `memory`, which stays valid for reads and writes until the window is freed.
    pub unsafe fn private(
        flavor: Flavor,
        all: impl Into<PartTable>,
        rank: usize,
        memory: Memory,
    ) -> Self {
        let (control, mut all) = (Arc::<Control>::default(), all.into());
        let own = all.get_mut(rank);
        (own.base, own.size, own.control) = (memory.start(), memory.len(), Arc::as_ptr(&control));
        Self { flavor, all, _backing: Backing::Private { _control: control } }
    }

    /// # Safety
    /// Every mapped part, and its control words, lie in `mapping`.
    pub(super) unsafe fn shared(flavor: Flavor, all: PartTable, mapping: SharedMemory) -> Self {
        Self { flavor, all, _backing: Backing::Shared { _mapping: mapping } }
    }

    /// `None` unless the part of `rank` is mapped here. This process's own always is.
    #[inline]
    pub(super) fn control(&self, rank: usize) -> Option<&Control> {
        // SAFETY: the pointer is null, or points into the backing, which lives as long as `self`.
        unsafe { self.all.get(rank).control.as_ref() }
    }

    pub(super) fn is_mapped(&self, rank: usize) -> bool {
        self.control(rank).is_some()
    }

    /// Empty unless the part is mapped here.
    pub(super) fn memory(&self, rank: usize) -> Memory {
        let part = self.all.get(rank);
        Memory::new(part.base, if self.is_mapped(rank) { part.size } else { 0 })
    }

    pub(super) fn describe(&self, rank: usize) -> MappedPart {
        let memory = self.memory(rank);
        MappedPart {
            base: memory.start().as_ptr(),
            size: memory.len(),
            displacement_unit: self.all.get(rank).displacement_unit,
        }
    }

    /// Whether `location` lies in the part of `rank`, as far as this process knows. Not for dynamic windows.
    #[inline(always)]
    pub(super) fn contains(&self, rank: usize, location: Location) -> bool {
        location.span().is_some_and(|span| span.end <= self.all.get(rank).size)
    }

    /// The memory at `location`, if that lies in the part of `rank`, which is mapped here.
    #[inline(always)]
    pub(super) fn locate<'a>(&self, rank: usize, location: Location<'a>) -> Option<Buffer<'a>> {
        let Location { displacement, count, datatype } = location;
        let origin = self.all.get(rank).base.offset(displacement as isize);
        // SAFETY: all that the buffer describes lies in the part, which is valid until the window
        // is freed.
        self.contains(rank, location).then(|| unsafe { Buffer::at(origin, count, datatype) })
    }
}

/// A target buffer within a part that need not be mapped here. `packed_len` accepts `count`.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    /// In bytes, or an address in a dynamic window.
    pub displacement: usize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

impl Location<'_> {
    /// From the first displacement that it touches to the one after its last.
    #[inline(always)]
    pub fn span(self) -> Option<Range<usize>> {
        let span = self.datatype.span(self.count).ok()?;
        let at = |offset| usize::try_from((self.displacement as isize).checked_add(offset)?).ok();
        Some(at(span.start)?..at(span.end)?)
    }

    /// The displacement of the first byte, if the data is one run in packed order.
    pub fn as_contiguous(self) -> Option<usize> {
        let origin = Pointer::host(ptr::without_provenance_mut(self.displacement));
        // SAFETY: the buffer is dropped without being accessed.
        let buffer = unsafe { Buffer::at(origin, self.count, self.datatype) };
        buffer.as_contiguous().map(Memory::addr)
    }
}
