//! A host's ranks as a tree of caches, NUMA nodes and packages.
//!
//! Each level divides its members into groups. A group's first member *leads* it, and is a member
//! of the next level. The top level is one group. All ranks build the same tree.

use std::ops::Range;

/// The most members of a group. A core can have about this many cache misses under way.
pub const RADIX: usize = 16;

/// The package, the NUMA node and the last-level cache that a rank is confined to. Each is any
/// number that tells them apart, and unbound ranks all have the same.
pub type Domains = [u32; 3];

/// Whether two members are in one domain.
type IsNear<'a> = &'a dyn Fn(usize, usize) -> bool;

/// A level that leaves more than one member in this many is not worth its step.
const LEAST_GAIN: usize = 3;

/// One rank's path through the tree.
pub struct Tree {
    /// From the bottom, the group that the rank is in or below.
    pub groups: Box<[Group]>,
    /// How many of them it leads, the top one aside.
    pub led: usize,
}

pub struct Group {
    pub members: Box<[u32]>,
    /// Where the ranks below the group come in the tree's order.
    pub span: Range<usize>,
}

impl Group {
    /// The ranks below each member, in a tree that is in rank order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + Send {
        let starts = self.members.iter().map(|&rank| rank as usize);
        starts.clone().zip(starts.skip(1).chain([self.span.end])).map(|(start, end)| start..end)
    }
}

/// Where the pairwise order last joins the subtrees that start at `firsts`: the index of the first
/// on the right. See `algorithm::pairing`.
#[inline]
pub fn split_point(firsts: impl Iterator<Item = usize>) -> usize {
    let seams = firsts.enumerate().skip(1);
    seams.max_by_key(|&(_, first)| first.trailing_zeros()).map_or(0, |(index, _)| index)
}

impl Tree {
    /// Each group is a subtree of the pairwise order, so no topology changes a reduction's bits.
    pub fn in_rank_order(domains: &[Domains], rank: usize) -> Self {
        fn divide(members: &[usize], is_near: IsNear<'_>) -> Vec<usize> {
            if members.len() <= RADIX && members.iter().all(|&it| is_near(members[0], it)) {
                return vec![members[0]];
            }
            let (left, right) = members.split_at(split_point(members.iter().copied()));
            [divide(left, is_near), divide(right, is_near)].concat()
        }
        Self::build(domains, (0..domains.len()).collect(), rank, divide)
    }

    /// For calls in which order does not matter.
    pub fn by_distance(domains: &[Domains], rank: usize) -> Self {
        let mut order: Vec<_> = (0..domains.len()).collect();
        order.sort_by_key(|&rank| domains[rank]);
        Self::build(domains, order, rank, |members, is_near| {
            let evenly = |all: &[usize]| all.len().div_ceil(all.len().div_ceil(RADIX));
            let near = members.chunk_by(|&one, &other| is_near(one, other));
            near.flat_map(|all| all.iter().copied().step_by(evenly(all))).collect()
        })
    }

    /// Members are indices into `order`. `divide` gives the leaders of groups of near members.
    fn build(
        domains: &[Domains],
        order: Vec<usize>,
        rank: usize,
        divide: fn(&[usize], IsNear<'_>) -> Vec<usize>,
    ) -> Self {
        let me = order.iter().position(|&it| it == rank).expect("the rank is on its host");
        let (mut members, mut groups) = ((0..order.len()).collect::<Vec<_>>(), Vec::new());
        while groups.is_empty() || members.len() > 1 {
            let within = |depth: usize| {
                let domain = |index: usize| &domains[order[index]][..depth];
                divide(&members, &|one, other| domain(one) == domain(other))
            };
            // Ranks go through their cache first. Above that, the fewest levels win.
            let is_top = members.len() <= if groups.is_empty() { RADIX / 2 } else { RADIX };
            let mut nearest = (1..=3).rev().filter(|_| !is_top).map(within);
            let leaders = nearest.find(|it| it.len() * LEAST_GAIN <= members.len());
            let leaders = leaders.unwrap_or_else(|| within(0));
            let next = leaders.partition_point(|&leader| leader <= me);
            let span = leaders[next - 1]..leaders.get(next).copied().unwrap_or(order.len());
            let own = members.iter().filter(|it| span.contains(it)).map(|&it| order[it] as u32);
            groups.push(Group { members: own.collect(), span });
            members = leaders;
        }
        let below_top = &groups[..groups.len() - 1];
        let led = below_top.iter().take_while(|it| it.members[0] as usize == rank).count();
        Self { groups: groups.into(), led }
    }

    #[inline(always)]
    pub fn top(&self) -> usize {
        self.groups.len() - 1
    }

    /// `None` for a member of the top group.
    #[inline(always)]
    pub fn parent(&self) -> Option<usize> {
        (self.led < self.top()).then(|| self.groups[self.led].members[0] as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of four NUMA nodes of two caches of eight cores.
    fn core(number: usize) -> Domains {
        [64, 16, 8].map(|cores| (number / cores) as u32)
    }

    fn members(tree: &Tree) -> Vec<Vec<u32>> {
        tree.groups.iter().map(|group| group.members.to_vec()).collect()
    }

    #[test]
    fn ranks_meet_in_their_cache_first() {
        let domains: Vec<_> = (0..128).map(core).collect();
        for tree in [Tree::in_rank_order(&domains, 19), Tree::by_distance(&domains, 19)] {
            let expected = [Vec::from_iter(16..24), Vec::from_iter((0..128).step_by(8))];
            assert_eq!((members(&tree), tree.parent()), (expected.into(), Some(16)));
        }
    }

    #[test]
    fn more_caches_than_a_group_holds_meet_in_their_package() {
        let domains: Vec<_> = (0..192u32).map(|core| [core / 96, core / 96, core / 8]).collect();
        let tree = Tree::by_distance(&domains, 96);
        assert_eq!(members(&tree)[1..], [Vec::from_iter((96..192).step_by(8)), vec![0, 96]]);
        assert_eq!((tree.led, tree.parent()), (2, None));
    }

    #[test]
    fn only_the_tree_by_distance_follows_a_cyclic_binding() {
        let domains: Vec<_> = (0..32).map(|rank| core(rank % 2 * 64 + rank / 2)).collect();
        assert_eq!(members(&Tree::by_distance(&domains, 3))[0], [1, 3, 5, 7, 9, 11, 13, 15]);
        assert_eq!(members(&Tree::in_rank_order(&domains, 3))[0], Vec::from_iter(0..16));
    }

    #[test]
    fn groups_in_rank_order_are_subtrees_of_the_pairwise_order() {
        for (size, cache) in (1..140).flat_map(|size| [1, 6, 8, 28, 1000].map(|it| (size, it))) {
            let domains: Vec<_> = (0..size).map(|rank| [0, 0, (rank / cache) as u32]).collect();
            let depth = Tree::in_rank_order(&domains, 0).groups.len();
            for rank in (0..size).step_by(5) {
                let tree = Tree::in_rank_order(&domains, rank);
                assert_eq!((tree.groups.len(), &tree.groups[tree.top()].span), (depth, &(0..size)));
                for Group { members, span } in &tree.groups {
                    let aligned = span.len().next_power_of_two();
                    assert!(members.len() <= RADIX && span.contains(&rank));
                    assert!(
                        span.start % aligned == 0 && (span.len() == aligned || span.end == size)
                    );
                }
            }
        }
    }
}
