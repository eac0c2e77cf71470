//! The members of a group that are not evenly spaced.

use std::sync::OnceLock;

use foldhash::HashMap;
use weft_transport::Peer;

use super::runs::Run;

/// A table of fewer members is small, and quicker than a search.
const MIN_COMPRESSED: usize = 4096;

/// The same members always take the same form.
#[derive(Debug)]
pub(super) struct List {
    /// Empty if there are `runs`.
    table: Box<[Peer]>,
    /// The reverse of `table`, built when it is first needed.
    ranks: OnceLock<HashMap<Peer, u32>>,
    /// Each with the rank of its first member. They ascend, so both look-ups are binary searches.
    runs: Box<[(u32, Run)]>,
    pub highest: Peer,
}

impl List {
    pub fn new(runs: Vec<Run>, size: usize) -> Self {
        let ascends = runs.iter().all(|run| run.stride > 0)
            && runs.windows(2).all(|pair| pair[0].last() < pair[1].first);
        let is_compressed = size >= MIN_COMPRESSED
            && ascends
            && runs.len() * size_of::<(u32, Run)>() <= size * size_of::<Peer>() / 2;
        let highest = Peer(runs.iter().map(|run| run.first.max(run.last())).max().unwrap_or(0));
        let mut list = Self { table: [].into(), ranks: OnceLock::new(), runs: [].into(), highest };
        if is_compressed {
            let place =
                |next: &mut u32, run: Run| Some((std::mem::replace(next, *next + run.len), run));
            list.runs = runs.into_iter().scan(0, place).collect();
        } else {
            list.table = runs.into_iter().flat_map(Run::iter).map(Peer).collect();
        }
        list
    }

    #[inline]
    pub fn peer(&self, rank: usize) -> Peer {
        self.table.get(rank).copied().unwrap_or_else(|| self.search(rank as u32))
    }

    #[inline(never)]
    fn search(&self, rank: u32) -> Peer {
        let (first, run) = self.runs[self.runs.partition_point(|&(first, _)| first <= rank) - 1];
        Peer(run.at(rank - first))
    }

    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        if self.runs.is_empty() {
            let ranks = self.ranks.get_or_init(|| self.table.iter().copied().zip(0..).collect());
            return ranks.get(&peer).map(|&rank| rank as usize);
        }
        let index = self.runs.partition_point(|(_, run)| run.first <= peer.0).checked_sub(1)?;
        let (first, run) = self.runs[index];
        let index = (peer.0 - run.first) / run.stride as u32;
        (index < run.len && run.at(index) == peer.0).then(|| (first + index) as usize)
    }

    #[cfg(test)]
    pub fn entries(&self) -> usize {
        self.table.len() + self.runs.len()
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.table == other.table && self.runs == other.runs
    }
}
