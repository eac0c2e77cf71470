//! Comparing groups and making new ones. Every operation is linear in its input or better.

use foldhash::{HashSet, HashSetExt};

use super::{Group, Members};
use crate::{Peer, Result, error};

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    /// Different communicators over identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// First rank, last rank and stride, laid out as in `MPI_Group_range_incl`.
pub type RankRange = [i32; 3];

impl Group {
    pub fn compare(&self, other: &Group) -> Comparison {
        if self == other {
            Comparison::Identical
        } else if self.size == other.size && self.is_subset(other) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    pub fn is_subset(&self, other: &Group) -> bool {
        self == other || self.peers().all(|peer| other.contains(peer))
    }

    pub fn is_disjoint(&self, other: &Group) -> bool {
        !self.peers().any(|peer| other.contains(peer))
    }

    /// The rank in `other` of this group's member `rank`.
    pub fn translate(&self, rank: usize, other: &Group) -> Option<usize> {
        other.rank_of(self.peer(rank))
    }

    /// This group, then the members that only `other` has.
    pub fn union(&self, other: &Group) -> Group {
        let peers = self.peers().chain(other.peers().filter(|&peer| !self.contains(peer)));
        Self::from_iter(peers).made_from(&[self, other])
    }

    pub fn intersection(&self, other: &Group) -> Group {
        self.derive(self.peers().filter(|&peer| other.contains(peer)))
    }

    pub fn difference(&self, other: &Group) -> Group {
        self.derive(self.peers().filter(|&peer| !other.contains(peer)))
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        self.check_ranks(ranks)?;
        Ok(self.derive(ranks.iter().map(|&rank| self.peer(rank as usize))))
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Group> {
        Ok(self.difference(&self.include(ranks)?))
    }

    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Group> {
        if let ([range @ [first, _, step]], Members::Strided { stride, .. }) =
            (ranges, &self.members)
        {
            let len = self.range_len(0, *range)?;
            let group = Self::strided(self.peer(*first as usize), stride * i64::from(*step), len);
            return Ok(group.made_from(&[self]));
        }
        let mut seen = HashSet::new();
        let mut peers = Vec::new();
        for (index, &range @ [first, _, step]) in ranges.iter().enumerate() {
            for count in 0..self.range_len(index, range)? {
                let rank = first + step * count as i32;
                if !seen.insert(rank) {
                    return Err(error!(Arg, "ranges[{index}] names rank {rank} a second time"));
                }
                peers.push(self.peer(rank as usize));
            }
        }
        Ok(self.derive(peers))
    }

    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Group> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    /// The first `len` members.
    pub fn prefix(&self, len: usize) -> Group {
        match self.members {
            _ if len >= self.size => self.clone(),
            Members::Strided { stride, .. } => {
                Self::strided(self.peer(0), stride, len).made_from(&[self])
            }
            Members::Listed(_) => self.derive(self.peers().take(len)),
        }
    }

    /// The group of these distinct members.
    pub fn derive(&self, peers: impl IntoIterator<Item = Peer>) -> Group {
        Self::from_iter(peers).made_from(&[self])
    }

    fn has_rank(&self, rank: i64) -> bool {
        (0..self.size as i64).contains(&rank)
    }

    fn check_ranks(&self, ranks: &[i32]) -> Result<()> {
        let size = self.size;
        let mut seen = HashSet::with_capacity(ranks.len().min(size));
        for (index, &rank) in ranks.iter().enumerate() {
            if !self.has_rank(rank.into()) {
                return Err(error!(
                    Rank,
                    "ranks[{index}] is {rank}, but the group has {size} ranks"
                ));
            }
            if !seen.insert(rank) {
                return Err(error!(Rank, "ranks[{index}] names rank {rank} a second time"));
            }
        }
        Ok(())
    }

    /// How many ranks a range names. Only those must exist: `last` itself may be stepped over.
    fn range_len(&self, index: usize, range: RankRange) -> Result<usize> {
        let [first, last, stride] = range.map(i64::from);
        let named = || format!("ranges[{index}] is ({first}, {last}, {stride})");
        if stride == 0 {
            return Err(error!(Arg, "{}, but a stride cannot be 0", named()));
        }
        if (last - first).signum() == -stride.signum() {
            return Err(error!(Arg, "{}, whose stride leads away from its last rank", named()));
        }
        let steps = (last - first) / stride;
        if !self.has_rank(first) || !self.has_rank(first + steps * stride) {
            return Err(error!(Rank, "{}, but the group has {} ranks", named(), self.size));
        }
        Ok(steps as usize + 1)
    }
}
