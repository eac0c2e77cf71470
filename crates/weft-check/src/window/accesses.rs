//! The one-sided accesses to one target in one epoch, and which of them conflict (MPI 5.0, section 12.7).

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Kind, Party};
use crate::report;
use crate::site::SiteId;

/// Further accesses are compared with these, and are not kept.
const MOST_SEGMENTS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub origin: u32,
    pub site: SiteId,
    pub writes: bool,
    /// For an accumulate of any kind, the representation of its elements.
    pub atomic: Option<u64>,
    /// For one that fetches, how many local flushes came before it. The next one completes it.
    pub fetched_after: Option<u32>,
}

impl Access {
    fn conflicts_with(&self, later: &Self, local_flushes: u32) -> bool {
        let is_over = self.fetched_after.is_some_and(|flushes| flushes < local_flushes);
        let are_atomic = self.atomic.is_some() && self.atomic == later.atomic;
        (self.writes || later.writes) && !are_atomic && !is_over
    }
}

/// Bytes of a window, with the first access to them.
pub type Segment = (Range<u64>, Access);

#[derive(Default)]
pub struct Accesses {
    /// By their starts. They do not overlap.
    segments: BTreeMap<u64, (u64, Access)>,
    pub local_flushes: u32,
}

impl Accesses {
    pub fn len(&self) -> usize {
        self.segments.len()
    }

    pub fn into_segments(self) -> Vec<Segment> {
        self.segments.into_iter().map(|(start, (end, access))| (start..end, access)).collect()
    }

    /// Reports a conflict with an earlier access to the window of `target`.
    pub fn add(&mut self, (bytes, access): Segment, target: u32, is_kept: bool) {
        let before = self.segments.range(..bytes.start).next_back();
        let overlapping = before.filter(|(_, (end, _))| *end > bytes.start).into_iter();
        let (mut gaps, mut covered) = (Vec::new(), bytes.start);
        for (&start, &(end, earlier)) in overlapping.chain(self.segments.range(bytes.clone())) {
            if earlier.conflicts_with(&access, self.local_flushes) {
                let party = |Access { origin, site, writes, .. }| {
                    let (verb, byte) =
                        (if writes { "writes" } else { "reads" }, start.max(bytes.start));
                    Party::new(
                        origin,
                        site,
                        format!(" {verb} byte {byte} of the window at rank {target}"),
                    )
                };
                return report::queue(Finding::new(
                    Kind::AccessConflict,
                    [earlier, access].map(party),
                ));
            }
            gaps.push(covered..start);
            covered = end;
        }
        gaps.push(covered..bytes.end);
        for gap in gaps.into_iter().filter(|gap| is_kept && !gap.is_empty()) {
            let has_room = self.len() < MOST_SEGMENTS;
            match self.segments.range_mut(..gap.start).next_back() {
                Some((_, last)) if *last == (gap.start, access) => last.0 = gap.end,
                _ if has_room => _ = self.segments.insert(gap.start, (gap.end, access)),
                _ => {}
            }
        }
    }
}
