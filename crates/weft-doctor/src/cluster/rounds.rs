//! A round-robin tournament: no host is in two measurements at once, and all pairs meet once.

/// Each pair has its hosts in the order of `hosts`.
pub fn of_disjoint_pairs(hosts: &[usize]) -> impl Iterator<Item = Vec<[usize; 2]>> {
    // The last seat stays put while the others turn. With an odd number of hosts it is empty.
    let turning = hosts.len().next_multiple_of(2).saturating_sub(1);
    let round = move |round: usize| {
        let pair = |step: usize| {
            let a = (round + step) % turning;
            let b = if step == 0 { turning } else { (round + turning - step) % turning };
            Some([*hosts.get(a.min(b))?, *hosts.get(a.max(b))?])
        };
        (0..=turning / 2).filter_map(pair).collect()
    };
    (0..turning).map(round)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn all_pairs_meet_once_and_no_host_is_twice_in_a_round() {
        for count in 0..20usize {
            let hosts: Vec<_> = (0..count).map(|host| 3 * host).collect();
            let rounds: Vec<_> = of_disjoint_pairs(&hosts).collect();
            assert!(rounds.len() <= count);
            for round in &rounds {
                assert_eq!(round.iter().flatten().collect::<BTreeSet<_>>().len(), 2 * round.len());
            }
            let mut met = rounds.concat();
            met.sort();
            let all = hosts.iter().flat_map(|&a| hosts.iter().map(move |&b| [a, b]));
            assert_eq!(met, all.filter(|[a, b]| a < b).collect::<Vec<_>>());
        }
    }
}
