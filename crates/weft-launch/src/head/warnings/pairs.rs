//! Merges the warnings that pairs of hosts give for one cause.
//!
//! One bad host makes a warning with every other, and one bad switch with every pair. The first is
//! shown whole, with a line that lists the other pairs under the hosts that they have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use weft_diagnostic::{Cause, Explanation, Label, Warning};

use super::{MAX_HOSTS, QUIET};

/// Pairs meet a fault only when they talk. For this long after the last, one more that has a host
/// which was named for the same cause is not reported.
const SAME_FAULT: Duration = Duration::from_secs(600);

/// A job that has stalled for a black hole has waited long enough. Pairs that stalled together find it
/// within this time of each other.
const AFTER_STALL: Duration = Duration::from_secs(4);

const MAX_GROUPS: usize = 3;

type Pair = [String; 2];

struct Held {
    cause: Cause,
    first: Warning,
    pairs: BTreeSet<Pair>,
    due: Instant,
}

#[derive(Default)]
pub(super) struct Pairs {
    /// In order of arrival.
    held: Vec<Held>,
    seen: BTreeSet<(Cause, Pair)>,
    /// By cause and host: when a pair with that host last gave it.
    named: BTreeMap<(Cause, String), Instant>,
}

impl Pairs {
    pub fn add(&mut self, warning: Warning, pair: Pair, cause: Cause, now: Instant) {
        if !self.seen.insert((cause.clone(), pair.clone())) {
            return;
        }
        for host in &pair {
            let last = self.named.get_mut(&(cause.clone(), host.clone()));
            if let Some(last) = last.filter(|last| now < **last + SAME_FAULT) {
                *last = now;
                return;
            }
        }
        let has_stalled = cause == Cause::TcpBlackHole;
        let due = now + if has_stalled { AFTER_STALL } else { QUIET };
        match self.held.iter_mut().find(|held| held.cause == cause) {
            Some(held) => {
                held.pairs.insert(pair);
                if !has_stalled {
                    held.due = due;
                }
            }
            None => self.held.push(Held { cause, first: warning, pairs: [pair].into(), due }),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.held.iter().map(|held| held.due).min()
    }

    /// The texts that are due by `time`, and all that came before them. With `None`, all.
    pub fn take_due(&mut self, time: Option<Instant>) -> Vec<Explanation> {
        let last = self.held.iter().rposition(|held| time.is_none_or(|time| held.due <= time));
        let mut texts = Vec::new();
        for Held { cause, first, pairs, due } in self.held.drain(..last.map_or(0, |last| last + 1))
        {
            let groups = group(&pairs);
            for (host, partners) in &groups {
                // Of a lone pair, either may be to blame.
                let suspects = partners.iter().filter(|_| partners.len() == 1).chain([host]);
                self.named.extend(suspects.map(|&host| ((cause.clone(), host.to_owned()), due)));
            }
            let count = pairs.len();
            let extent = (count > 1).then(|| format!("{count} pairs of hosts: {}", list(&groups)));
            texts.push(first.explain("").with_each(Label::Extent, extent));
        }
        texts
    }
}

/// Lists each pair once, under a host, starting with the host that is in most of them.
fn group(pairs: &BTreeSet<Pair>) -> Vec<(&str, BTreeSet<&str>)> {
    let mut partners = BTreeMap::<&str, BTreeSet<&str>>::new();
    for [a, b] in pairs {
        partners.entry(a).or_default().insert(b);
        partners.entry(b).or_default().insert(a);
    }
    let mut groups = Vec::new();
    while let Some((&host, _)) = partners.iter().rev().max_by_key(|(_, all)| all.len()) {
        let all = partners.remove(host).unwrap_or_default();
        partners.retain(|_, others| !others.remove(host) || !others.is_empty());
        groups.push((host, all));
    }
    groups
}

/// Such as `node7 with node1, node2; node8 with node1`.
fn list(groups: &[(&str, BTreeSet<&str>)]) -> String {
    let describe = |(host, partners): &(&str, BTreeSet<&str>)| {
        let names = partners.iter().take(MAX_HOSTS).copied().collect::<Vec<_>>().join(", ");
        match partners.len().saturating_sub(MAX_HOSTS) {
            0 => format!("{host} with {names}"),
            more => format!("{host} with {names} and {more} more"),
        }
    };
    let (shown, rest) = groups.split_at(groups.len().min(MAX_GROUPS));
    let rest = (!rest.is_empty()).then(|| "and others".to_owned());
    shown.iter().map(describe).chain(rest).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use weft_diagnostic::Scope;

    use super::*;

    fn add(pairs: &mut Pairs, cause: &str, [a, b]: [u32; 2], now: Instant) {
        let hosts = [a.min(b), a.max(b)].map(|host| format!("n{host:02}"));
        let warning = Warning::TcpFallback { hosts, reason: cause.into(), cause: cause.into() };
        let Scope::HostPair { hosts, cause } = warning.scope() else {
            panic!("it is about a pair")
        };
        pairs.add(warning, hosts, cause, now);
    }

    fn texts(pairs: &mut Pairs, time: Option<Instant>) -> Vec<String> {
        pairs.take_due(time).iter().map(Explanation::to_string).collect()
    }

    #[test]
    fn later_pairs_do_not_delay_the_word_of_a_black_hole() {
        let (mut pairs, now) = (Pairs::default(), Instant::now());
        for second in 0..3 {
            let hosts = ["a".to_owned(), format!("n{second}")];
            let warning = Warning::TcpBlackHole { hosts: hosts.clone(), mtu: 9000, safe_mtu: 1280 };
            pairs.add(warning, hosts, Cause::TcpBlackHole, now + Duration::from_secs(second));
        }
        let texts = texts(&mut pairs, Some(now + AFTER_STALL));
        assert!(texts[0].ends_with("3 pairs of hosts: a with n0, n1, n2"), "{texts:?}");
    }

    #[test]
    fn each_cause_gives_one_warning_that_names_the_common_host() {
        let (mut pairs, now) = (Pairs::default(), Instant::now());
        for host in (0..64).filter(|&host| host != 7) {
            (0..2).for_each(|_| add(&mut pairs, "silent", [host, 7], now));
        }
        add(&mut pairs, "partition", [1, 2], now);
        assert_eq!(texts(&mut pairs, Some(now)), [""; 0]);
        let deadline = pairs.deadline();
        assert_eq!(
            texts(&mut pairs, deadline),
            [
                "n00 and n07 use TCP, not RDMA: silent\n  extent   63 pairs of hosts: n07 with n00, \
                 n01, n02, n03, n04, n05, n06, n08 and 55 more",
                "n01 and n02 use TCP, not RDMA: partition"
            ]
        );
    }

    #[test]
    fn a_dead_switch_gives_one_short_warning() {
        let (mut pairs, now) = (Pairs::default(), Instant::now());
        (0..64).for_each(|a| (0..a).for_each(|b| add(&mut pairs, "silent", [a, b], now)));
        let [text] = &texts(&mut pairs, None)[..] else { panic!("not one warning") };
        assert!(text.contains("2016 pairs of hosts: n00 with n01,") && text.len() < 300, "{text}");
    }

    #[test]
    fn a_late_pair_is_news_unless_one_of_its_hosts_has_just_been_named() {
        let (mut pairs, now) = (Pairs::default(), Instant::now());
        let mut shows = |pair, seconds| {
            add(&mut pairs, "silent", pair, now + Duration::from_secs(seconds));
            pairs.take_due(None).len()
        };
        let shown = [([1, 7], 0), ([2, 7], 500), ([3, 7], 1000), ([2, 3], 1000), ([4, 7], 2000)];
        assert_eq!(shown.map(|(pair, seconds)| shows(pair, seconds)), [1, 0, 0, 1, 1]);
        assert_eq!(shows([1, 7], 9000), 0);
    }
}
