//! Registrations that outlast their transfer, of memory whose end we are sure to be told.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use weft_verbs::{Access, Device};

use super::{Allowance, Borrowed};

/// Each use searches them all.
const MOST_KEPT: usize = 256;

/// The blocks of memory that stay mapped, to the same pages, until they are removed from here.
#[derive(Default)]
pub struct LastingBlocks {
    ends_by_start: BTreeMap<usize, usize>,
}

impl LastingBlocks {
    pub fn add(&mut self, block: Range<usize>) {
        self.ends_by_start.insert(block.start, block.end);
    }

    pub fn remove(&mut self, block: &Range<usize>) {
        self.ends_by_start.remove(&block.start);
    }

    pub fn hold(&self, start: *mut u8, len: usize) -> bool {
        let before = self.ends_by_start.range(..=start.addr()).next_back();
        before.is_some_and(|(_, &end)| start.addr().saturating_add(len) <= end)
    }
}

/// One device's. Only what a transfer has used is registered, since a block may be huge.
pub struct Kept<D: Device> {
    /// The most recently used is first.
    entries: VecDeque<(Range<usize>, Access, Borrowed<D>)>,
}

impl<D: Device> Default for Kept<D> {
    fn default() -> Self {
        Self { entries: VecDeque::new() }
    }
}

impl<D: Device> Kept<D> {
    pub fn find(&mut self, range: &Range<usize>, access: Access) -> Option<Borrowed<D>> {
        let position = self.entries.iter().position(|(kept, granted, _)| {
            kept.start <= range.start && range.end <= kept.end && *granted == access
        })?;
        let entry = self.entries.remove(position)?;
        let memory = entry.2.clone();
        self.entries.push_front(entry);
        Some(memory)
    }

    /// Leaves at least as much of the allowance to others as it takes.
    pub fn add(
        &mut self,
        range: Range<usize>,
        access: Access,
        memory: Borrowed<D>,
        left: &Allowance,
    ) {
        self.entries.push_front((range, access, memory));
        self.entries.truncate(MOST_KEPT);
        let mut bytes: usize = self.entries.iter().map(|(range, ..)| range.len()).sum();
        while bytes as u64 > left.bytes()
            && let Some((oldest, ..)) = self.entries.pop_back()
        {
            bytes -= oldest.len();
        }
    }

    pub fn forget(&mut self, block: &Range<usize>) {
        self.entries.retain(|(range, ..)| !block.contains(&range.start));
    }

    /// True if there were any.
    pub fn forget_all(&mut self) -> bool {
        !std::mem::take(&mut self.entries).is_empty()
    }
}
