//! Where each process's part of a window is, and whether an access lies within it.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use weft_transport::{Memory, Pointer, SharedMemory};

use super::control::Control;
use super::ledger::Ledger;
use super::table::PartTable;
use crate::datatype::{Buffer, Datatype};
use crate::roster::Roster;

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
    Private {
        _control: Arc<Control>,
    },
    /// It starts with the control words of `sharers` parts, and then their ledgers.
    Shared {
        mapping: SharedMemory,
        sharers: usize,
    },
}

/// The parts of all processes. No part changes, so it needs no lock.
pub struct Parts {
    pub(super) flavor: Flavor,
    pub(super) all: PartTable,
    pub(super) roster: Roster,
    /// The epoch is `lock_all`'s, the window is not dynamic and no target is lost. So an operation on
    /// a mapped target needs nothing from the state.
    bypasses_state: AtomicBool,
    backing: Backing,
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
        let (roster, bypasses_state) = Default::default();
        Self {
            flavor,
            all,
            roster,
            bypasses_state,
            backing: Backing::Private { _control: control },
        }
    }

    /// What is left of a window that `rank` has left: an empty part that nobody can lock.
    pub(super) fn vacant(rank: usize) -> Self {
        let all = PartTable::sparse(vec![(rank, Part::unmapped(0, 1))], Part::unmapped(0, 1));
        // SAFETY: the part has no bytes.
        let parts = unsafe { Self::private(Flavor::Create, all, rank, Memory::EMPTY) };
        parts.control(rank).inspect(|control| control.spoil());
        parts
    }

    /// The bytes that a mapping has before the first of `sharers` parts.
    pub(super) fn header_len(sharers: usize) -> usize {
        sharers * (size_of::<Control>() + sharers * size_of::<AtomicU32>())
    }

    /// # Safety
    /// Every mapped part lies in `mapping`, behind [`Self::header_len`]. Their control words are at
    /// its start.
    pub(super) unsafe fn shared(
        flavor: Flavor,
        all: PartTable,
        (mapping, roster): (SharedMemory, Roster),
        sharers: usize,
    ) -> Self {
        let backing = Backing::Shared { mapping, sharers };
        Self { flavor, all, roster, bypasses_state: false.into(), backing }
    }

    #[inline(always)]
    pub(super) fn bypasses_state(&self) -> bool {
        self.bypasses_state.load(Relaxed)
    }

    pub(super) fn set_bypass(&self, is_allowed: bool) {
        self.bypasses_state.store(is_allowed && self.flavor != Flavor::Dynamic, Relaxed);
    }

    /// The place of a mapped part among those of this host.
    pub(super) fn index_of(&self, rank: usize) -> usize {
        let Backing::Shared { mapping, .. } = &self.backing else { return 0 };
        (self.all.get(rank).control.addr() - mapping.address().addr()) / size_of::<Control>()
    }

    /// `None` unless the part of `rank` is mapped here.
    pub(super) fn ledger(&self, rank: usize) -> Option<Ledger<'_, Roster>> {
        let control = self.control(rank)?;
        let entries = match self.backing {
            // SAFETY: the header has a row of atomics for each part, behind the control words.
            Backing::Shared { ref mapping, sharers } if self.roster.is_tolerant() => unsafe {
                let rows = mapping.address().cast::<Control>().add(sharers).cast::<AtomicU32>();
                std::slice::from_raw_parts(rows.add(self.index_of(rank) * sharers), sharers)
            },
            _ => &[],
        };
        Some(Ledger { control, entries, sharers: &self.roster })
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
