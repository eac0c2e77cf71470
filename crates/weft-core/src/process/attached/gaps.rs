//! The free space of a buffer that the program has attached.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// No two gaps touch.
#[derive(Default)]
pub struct Gaps {
    ends: BTreeMap<usize, usize>,
    /// The length and the start of each.
    by_len: BTreeSet<(usize, usize)>,
    /// The end of what was taken last.
    cursor: usize,
}

impl Gaps {
    /// Goes round the buffer while messages leave in order, as the standard's model does (MPI 5.0,
    /// section 3.6.2). Otherwise it uses the longest gap.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let next =
            self.ends.range(..=self.cursor).next_back().filter(|(_, end)| **end > self.cursor);
        let gaps = next.map(|(&start, &end)| (end - start, start)).into_iter();
        let (_, start) = gaps.chain(self.by_len.last().copied()).find(|&(room, _)| room >= len)?;
        let end = self.remove(start)?;
        self.cursor = start + len;
        self.add(self.cursor..end);
        Some(start)
    }

    pub fn add(&mut self, Range { mut start, end }: Range<usize>) {
        if start == end {
            return;
        }
        let end = self.remove(end).unwrap_or(end);
        if let Some((&before, &its_end)) = self.ends.range(..start).next_back()
            && its_end == start
        {
            self.remove(before);
            start = before;
        }
        self.ends.insert(start, end);
        self.by_len.insert((end - start, start));
    }

    fn remove(&mut self, start: usize) -> Option<usize> {
        self.ends.remove(&start).inspect(|end| _ = self.by_len.remove(&(end - start, start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_is_used_in_a_circle_and_gaps_merge() {
        let mut gaps = Gaps::default();
        gaps.add(100..200);
        assert_eq!([40, 30].map(|len| gaps.take(len)), [Some(100), Some(140)]);
        gaps.add(100..140);
        assert_eq!([20, 41, 40].map(|len| gaps.take(len)), [Some(170), None, Some(100)]);
        [170..190, 100..140, 140..170].into_iter().for_each(|range| gaps.add(range));
        assert_eq!([100, 1].map(|len| gaps.take(len)), [Some(100), None]);
    }
}
