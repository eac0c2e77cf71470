//! Sets of ranks. They are kept as ranges, so a dead host or a whole subtree takes a few bytes.

use std::ops::Range;

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

/// The ranks skipped before each range, and its length. These are mostly small, and so are short on
/// the wire.
type Steps = Vec<(u32, u32)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Steps", try_from = "Steps")]
pub struct Ranks(RangeSet<u32>);

impl Ranks {
    pub fn insert(&mut self, rank: u32) {
        self.0.insert(rank..rank + 1);
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0.contains(&rank)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// The ranks of `range` that are not in the set.
    pub fn missing(&self, range: Range<u32>) -> Self {
        Self(self.0.gaps(&range).collect())
    }

    pub fn first_missing(&self, range: Range<u32>) -> Option<u32> {
        let first = self.0.get(&range.start).map_or(range.start, |held| held.end);
        (first < range.end).then_some(first)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().all(|range| other.first_missing(range.clone()).is_none())
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        Self(ranks.into_iter().map(|rank| rank..rank + 1).collect())
    }
}

impl From<Ranks> for Steps {
    fn from(ranks: Ranks) -> Self {
        let mut end = 0;
        let step =
            |it: Range<u32>| (it.start - std::mem::replace(&mut end, it.end), it.end - it.start);
        ranks.0.into_iter().map(step).collect()
    }
}

impl TryFrom<Steps> for Ranks {
    type Error = &'static str;

    fn try_from(steps: Steps) -> Result<Self, Self::Error> {
        let mut end = 0u32;
        let range = |(skipped, len)| {
            let start = end.checked_add(skipped)?;
            end = start.checked_add(len).filter(|_| len > 0)?;
            Some(start..end)
        };
        steps.into_iter().map(range).collect::<Option<_>>().map(Self).ok_or("a range is not valid")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(ranks: &Ranks) -> usize {
        let bytes = postcard::to_stdvec(ranks).unwrap();
        assert_eq!(&postcard::from_bytes::<Ranks>(&bytes).unwrap(), ranks);
        bytes.len()
    }

    #[test]
    fn a_dead_host_is_short_on_the_wire_however_its_ranks_are_numbered() {
        assert_eq!(sent(&(8064..8192).collect()), 5);
        assert_eq!(sent(&(63..8192).step_by(64).collect()), 2 + 2 * 128);
    }

    #[test]
    fn empty_and_overflowing_ranges_are_refused() {
        assert!(Ranks::try_from(vec![(1, 0)]).is_err());
        assert!(Ranks::try_from(vec![(1, 1), (u32::MAX - 2, 1)]).is_err());
    }
}
