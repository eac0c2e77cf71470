//! The ranks of a job that have not exited.

use std::collections::BTreeMap;

/// Ranges of ranks, by their first and with their end. Until ranks exit there is one.
pub(super) struct Running(BTreeMap<u32, u32>);

impl Running {
    /// `size` is not 0.
    pub fn new(size: u32) -> Self {
        Self([(0, size)].into())
    }

    fn range_of(&self, rank: u32) -> Option<(u32, u32)> {
        let (&first, &end) = self.0.range(..=rank).next_back()?;
        (rank < end).then_some((first, end))
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.range_of(rank).is_some()
    }

    pub fn remove(&mut self, rank: u32) {
        if let Some((first, end)) = self.range_of(rank) {
            self.0.remove(&first);
            self.0.extend([(first, rank), (rank + 1, end)].into_iter().filter(|(a, b)| a < b));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.0.iter().flat_map(|(&first, &end)| first..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_leave_in_any_order() {
        let mut running = Running::new(6);
        [3, 0, 3, 5, 9].into_iter().for_each(|rank| running.remove(rank));
        assert_eq!(Vec::from_iter(running.iter()), [1, 2, 4]);
        assert!(running.contains(2) && !running.contains(3));
        [2, 1, 4].into_iter().for_each(|rank| running.remove(rank));
        assert!(running.is_empty());
    }
}
