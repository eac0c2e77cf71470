//! How the ranks of a team are spread over hosts.

use std::ops::Range;

use foldhash::HashMap;

use crate::group::Group;
use crate::process::HostMap;

/// The ranks of a team sorted by host, which is the same on all of them.
///
/// Hosts are numbered in the order of their lowest ranks. A rank's *position* is its index in the
/// list of host 0's ranks, then host 1's, and so on.
pub struct Hierarchy {
    /// The first position of each host, and then the size of the team.
    starts: Box<[u32]>,
    /// Absent if each host's ranks are consecutive, so that positions are ranks.
    permutation: Option<Permutation>,
}

struct Permutation {
    ranks: Box<[u32]>,
    positions: Box<[u32]>,
}

/// Where a rank is: its host, and its index among that host's ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub host: usize,
    pub local: usize,
}

/// Some of a team's ranks, as a map from an index to a rank.
#[derive(Clone, Copy)]
pub enum Subset {
    /// The ranks of the host whose first position this is.
    Host(usize),
    /// One leader for each host: its first rank, except that this one leads its own host.
    Leaders(Location),
}

impl Hierarchy {
    /// `group` is all of one job. `None` where two levels would gain nothing: on one host, or with
    /// one rank on each.
    pub fn of(group: &Group, map: &HostMap) -> Option<Self> {
        let (mut numbers, mut sizes) = (HashMap::default(), Vec::<u32>::new());
        let (mut previous, mut number, mut runs) = (None, 0, 0);
        for host in group.peers().map(|peer| map.host_of(peer)) {
            if previous.replace(host) != Some(host) {
                runs += 1;
                number = *numbers.entry(host).or_insert_with(|| {
                    sizes.push(0);
                    sizes.len() - 1
                });
            }
            sizes[number] += 1;
        }
        if !(2..group.size()).contains(&sizes.len()) {
            return None;
        }
        let mut starts = vec![0];
        sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1] + size));
        let permutation = (runs > sizes.len()).then(|| {
            let (mut next, mut ranks) = (starts.clone(), vec![0; group.size()]);
            let place = |(peer, rank)| {
                let next = &mut next[numbers[&map.host_of(peer)]];
                ranks[*next as usize] = rank;
                std::mem::replace(next, *next + 1)
            };
            let positions = group.peers().zip(0..).map(place).collect();
            Permutation { ranks: ranks.into(), positions }
        });
        Some(Self { starts: starts.into(), permutation })
    }

    pub(super) fn hosts(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether host order is rank order, which an operation that does not commute needs.
    pub(super) fn is_consecutive(&self) -> bool {
        self.permutation.is_none()
    }

    pub(super) fn positions_of(&self, host: usize) -> Range<usize> {
        self.starts[host] as usize..self.starts[host + 1] as usize
    }

    pub(super) fn rank_at(&self, position: usize) -> usize {
        self.permutation.as_ref().map_or(position, |it| it.ranks[position] as usize)
    }

    pub(super) fn locate(&self, rank: usize) -> Location {
        let position = self.permutation.as_ref().map_or(rank as u32, |it| it.positions[rank]);
        let host = self.starts.partition_point(|&start| start <= position) - 1;
        Location { host, local: (position - self.starts[host]) as usize }
    }

    /// The rank of the member of `subset` that has this index.
    #[inline(never)]
    pub(super) fn member(&self, subset: &Subset, index: usize) -> usize {
        self.rank_at(match *subset {
            Subset::Host(first) => first + index,
            Subset::Leaders(root) if root.host == index => self.starts[index] as usize + root.local,
            Subset::Leaders(_) => self.starts[index] as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use weft_pmi::Mapping;

    use super::*;
    use crate::Peer;

    fn hierarchy(blocks: &str, peers: &[u32]) -> Option<Hierarchy> {
        let map = HostMap::new(Mapping::parse(&format!("(vector,{blocks})")).unwrap(), 1);
        Hierarchy::of(&peers.iter().copied().map(Peer).collect(), &map)
    }

    fn members(hierarchy: &Hierarchy, subset: Subset, size: usize) -> Vec<usize> {
        (0..size).map(|index| hierarchy.member(&subset, index)).collect()
    }

    #[test]
    fn ranks_in_blocks_need_no_table() {
        let blocks = hierarchy("(0,1,3),(1,2,1)", &[0, 1, 2, 3, 4]).unwrap();
        assert!(blocks.is_consecutive());
        assert_eq!(members(&blocks, Subset::Leaders(Location::default()), 3), [0, 3, 4]);
        assert_eq!(members(&blocks, Subset::Leaders(blocks.locate(2)), 3), [2, 3, 4]);
    }

    #[test]
    fn hosts_are_numbered_by_their_first_rank_in_the_team() {
        let cyclic = hierarchy("(0,2,1)", &[5, 4, 3, 2, 0]).unwrap();
        assert!(!cyclic.is_consecutive());
        assert_eq!(
            (cyclic.positions_of(1), cyclic.locate(3)),
            (2..5, Location { host: 1, local: 1 })
        );
        assert_eq!(members(&cyclic, Subset::Host(2), 3), [1, 3, 4]);
        assert_eq!(members(&cyclic, Subset::Leaders(Location::default()), 2), [0, 1]);
    }

    #[test]
    fn one_host_or_one_rank_on_each_has_one_level() {
        assert!(hierarchy("(0,2,4)", &[4, 5, 6]).is_none());
        assert!(hierarchy("(0,2,4)", &[0, 4]).is_none());
    }
}
