//! What a process knows of the parts of a window, by rank.

use foldhash::HashMap;

use super::parts::Part;

/// In a large window, only the parts that are mapped here are listed.
pub struct PartTable {
    /// Those of consecutive ranks, from `first`.
    dense: Vec<Part>,
    first: usize,
    scattered: HashMap<usize, Part>,
    /// Stands for each part that is not listed. It has the greatest of their sizes, so the target
    /// has the last word on whether an access is in range.
    unlisted: Part,
}

/// One part for each rank.
impl From<Vec<Part>> for PartTable {
    fn from(dense: Vec<Part>) -> Self {
        Self { dense, first: 0, scattered: HashMap::default(), unlisted: Part::unmapped(0, 1) }
    }
}

impl PartTable {
    /// `listed` ascends by rank, and is not empty.
    pub(super) fn sparse(listed: Vec<(usize, Part)>, unlisted: Part) -> Self {
        let (first, last) = (listed[0].0, listed[listed.len() - 1].0);
        let (dense, scattered) = match last - first < listed.len() {
            true => (listed.into_iter().map(|(_, part)| part).collect(), HashMap::default()),
            false => (Vec::new(), listed.into_iter().collect()),
        };
        Self { dense, first, scattered, unlisted }
    }

    #[inline(always)]
    pub(super) fn get(&self, rank: usize) -> &Part {
        self.dense.get(rank.wrapping_sub(self.first)).unwrap_or_else(|| self.search(rank))
    }

    #[inline(never)]
    fn search(&self, rank: usize) -> &Part {
        self.scattered.get(&rank).unwrap_or(&self.unlisted)
    }

    pub(super) fn is_listed(&self, rank: usize) -> bool {
        !std::ptr::eq(self.get(rank), &self.unlisted)
    }

    /// # Panics
    /// If the part is not listed.
    pub(super) fn get_mut(&mut self, rank: usize) -> &mut Part {
        let dense = self.dense.get_mut(rank.wrapping_sub(self.first));
        dense.or_else(|| self.scattered.get_mut(&rank)).expect("the part is listed")
    }

    /// In no order.
    pub(super) fn listed_ranks(&self) -> impl Iterator<Item = usize> {
        (self.first..self.first + self.dense.len()).chain(self.scattered.keys().copied())
    }
}
