//! Which buffers have been used before, and which of them the cache has gained nothing from.
//!
//! Caching a buffer costs more than moving it once in any other way, so it waits for a second use.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

/// Several times the regions that the cache holds.
const MOST_BUFFERS: usize = 4096;

/// The uses for which a buffer is first left out of the cache, and the most that this doubles to.
const PENALTIES: (u16, u16) = (16, 4096);

#[derive(Default)]
struct Record {
    /// The length of its last penalty, and what is left of that.
    penalty: u16,
    uses_left: u16,
}

/// Buffers are known by the address of their first page.
#[derive(Default)]
pub struct History(HashMap<usize, Record>);

impl History {
    /// Counts a use. True if the buffer has been used before, and has no penalty.
    pub fn note_use(&mut self, start: usize) -> bool {
        let is_known = self.0.contains_key(&start);
        self.record(start);
        is_known && !self.serves_penalty(start)
    }

    /// True if the buffer has a penalty, which then has one use less to run.
    pub fn serves_penalty(&mut self, start: usize) -> bool {
        let Entry::Occupied(mut entry) = self.0.entry(start) else { return false };
        let Some(left) = entry.get().uses_left.checked_sub(1) else { return false };
        entry.get_mut().uses_left = left;
        true
    }

    /// For a buffer that could not be cached, or has left the cache without a hit.
    pub fn penalise(&mut self, start: usize) {
        let record = self.record(start);
        record.penalty = (record.penalty * 2).clamp(PENALTIES.0, PENALTIES.1);
        record.uses_left = record.penalty;
    }

    /// For a buffer's first hit.
    pub fn pardon(&mut self, start: usize) {
        self.0.entry(start).and_modify(|record| *record = Record::default());
    }

    fn record(&mut self, start: usize) -> &mut Record {
        if self.0.len() == MOST_BUFFERS && !self.0.contains_key(&start) {
            self.0.clear();
        }
        self.0.entry(start).or_default()
    }
}
