//! Sets of ranks, as they travel between ranks and their launcher.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A rank of any job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcId {
    pub job: u64,
    pub rank: u32,
}

/// Some ranks of one job. It always fits a packet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankSet {
    pub job: u64,
    pub ranges: Vec<Range<u32>>,
}

impl RankSet {
    const MAX_RANGES: usize = 256;
    pub(crate) const MAX_PACKET_SIZE: usize = 10 * Self::MAX_RANGES + 16;

    pub fn of_job(job: u64, size: u32) -> Self {
        Self { job, ranges: std::iter::once(0..size).collect() }
    }

    /// The fewest sets that hold `ranks`.
    pub fn pack(ranks: impl IntoIterator<Item = ProcId>) -> Vec<Self> {
        let mut sets: Vec<Self> = Vec::new();
        for ProcId { job, rank } in BTreeSet::from_iter(ranks) {
            let range = rank..rank.saturating_add(1);
            match sets.last_mut().filter(|set| set.job == job).map(|set| &mut set.ranges) {
                Some(ranges) if ranges[ranges.len() - 1].end == rank => {
                    ranges.last_mut().expect("no set is empty").end = range.end
                }
                Some(ranges) if ranges.len() < Self::MAX_RANGES => ranges.push(range),
                _ => sets.push(Self { job, ranges: Vec::from([range]) }),
            }
        }
        sets
    }

    pub fn iter(&self) -> impl Iterator<Item = ProcId> + Clone {
        self.ranges.iter().cloned().flatten().map(|rank| ProcId { job: self.job, rank })
    }

    pub fn contains(&self, id: ProcId) -> bool {
        id.job == self.job && self.ranges.iter().any(|range| range.contains(&id.rank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::Request;

    #[test]
    fn any_ranks_come_back_from_sets_that_fit_a_packet() {
        let block = (128..256).map(|rank| ProcId { job: 1, rank });
        let scattered = (0..600).map(|n| ProcId { job: u64::MAX, rank: (1 << 30) + 64 * n });
        let ranks = Vec::from_iter(block.chain(scattered));
        let sets = RankSet::pack(ranks.iter().rev().copied());
        assert_eq!(Vec::from_iter(sets.iter().map(|set| set.ranges.len())), [1, 256, 256, 88]);
        assert_eq!(Vec::from_iter(sets.iter().flat_map(RankSet::iter)), ranks);
        let packet = postcard::to_stdvec(&Request::Died(sets[1].clone())).unwrap();
        assert!(packet.len() <= RankSet::MAX_PACKET_SIZE);
    }
}
