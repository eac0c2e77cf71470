use proptest::prelude::*;

use super::*;
use crate::ErrorClass;

fn group(peers: &[u32]) -> Group {
    peers.iter().copied().map(Peer).collect()
}

fn members(group: &Group) -> Vec<u32> {
    group.peers().map(|peer| peer.0).collect()
}

/// Short lists, so that evenly spaced ones turn up often.
fn distinct() -> impl Strategy<Value = Vec<u32>> {
    proptest::sample::subsequence((0..8).collect::<Vec<u32>>(), 0..=6).prop_shuffle()
}

proptest! {
    #[test]
    fn operations_agree_with_plain_lists(a in distinct(), b in distinct()) {
        let (left, right) = (group(&a), group(&b));
        prop_assert_eq!(&members(&left), &a);
        for peer in 0..10 {
            prop_assert_eq!(left.rank_of(Peer(peer)), a.iter().position(|&p| p == peer));
        }
        let (both, only_a): (Vec<u32>, Vec<u32>) = a.iter().partition(|p| b.contains(p));
        let either: Vec<u32> =
            a.iter().chain(b.iter().filter(|p| !a.contains(p))).copied().collect();
        prop_assert_eq!(left.intersection(&right), group(&both));
        prop_assert_eq!(members(&left.difference(&right)), only_a);
        prop_assert_eq!(members(&left.union(&right)), either);
        prop_assert_eq!(left.prefix(2), group(&a[..a.len().min(2)]));
        let expected = match both.len() == a.len().max(b.len()) {
            _ if a == b => Comparison::Identical,
            true => Comparison::Similar,
            false => Comparison::Unequal,
        };
        prop_assert_eq!(left.compare(&right), expected);
    }
}

#[test]
fn ranges_run_both_ways_and_may_overshoot() {
    let all = Group::range(Peer(10), 8);
    assert_eq!(members(&all.include_ranges(&[[7, 0, -3]]).unwrap()), [17, 14, 11]);
    assert_eq!(
        members(&all.include_ranges(&[[1, 8, 2], [4, 4, -1]]).unwrap()),
        [11, 13, 15, 17, 14]
    );
    assert_eq!(members(&all.exclude_ranges(&[[0, 6, 2], [1, 1, 1]]).unwrap()), [13, 15, 17]);
    assert_eq!(all.include_ranges(&[[3, 3, i32::MAX]]).unwrap(), group(&[13]));
    assert_eq!(all.include_ranges(&[]).unwrap(), Group::EMPTY);
}

#[test]
fn a_range_of_a_huge_group_lists_nothing() {
    let world = Group::range(Peer(0), i32::MAX as usize);
    let odd = world.include_ranges(&[[1, i32::MAX - 1, 2]]).unwrap();
    assert_eq!(odd.size(), (1 << 30) - 1);
    assert_eq!(odd.rank_of(Peer(2_000_000_001)), Some(1_000_000_000));
    assert_eq!(odd.rank_of(Peer(2_000_000_000)), None);
}

#[test]
fn a_large_group_with_few_gaps_lists_only_its_runs() {
    let world = Group::range(Peer(0), 200_000);
    let planes = world.derive(world.peers().filter(|peer| peer.0 / 1000 % 10 == 3));
    for (group, most_entries) in [(world.exclude(&[7, 150_000]).unwrap(), 3), (planes, 20)] {
        let Members::Listed(list) = &group.members else { panic!("it is not evenly spaced") };
        assert!(list.entries() <= most_entries, "{}", list.entries());
        let listed = members(&group);
        for peer in 0..200_010 {
            assert_eq!(group.rank_of(Peer(peer)), listed.binary_search(&peer).ok());
        }
        assert_eq!(group, group.peers().collect());
        assert!(group.is_within(200_000) && !group.is_within(190_000));
    }
    assert_eq!(world.exclude(&[7, 150_000]).unwrap().peer(149_999), Peer(150_001));
}

#[test]
fn bad_ranks_are_named() {
    let all = Group::range(Peer(0), 4);
    let error = all.include(&[1, 4]).unwrap_err();
    assert_eq!(error.message(), "ranks[1] is 4, but the group has 4 ranks");
    assert_eq!(all.exclude(&[2, 2]).unwrap_err().class(), ErrorClass::Rank);
    let class = |ranges: &[RankRange]| all.include_ranges(ranges).unwrap_err().class();
    assert_eq!(class(&[[0, 3, 0]]), ErrorClass::Arg);
    assert_eq!(class(&[[0, 3, -1]]), ErrorClass::Arg);
    assert_eq!(class(&[[0, 2, 1], [2, 3, 1]]), ErrorClass::Arg);
    assert_eq!(class(&[[0, 4, 1]]), ErrorClass::Rank);
    assert_eq!(class(&[[i32::MIN, i32::MAX, 1]]), ErrorClass::Rank);
}
