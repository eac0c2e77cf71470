//! The growth on many hosts, in a table whose length does not depend on their number.

use std::collections::BTreeMap;

use crate::names::Kind;
use crate::reading::Reading;

#[derive(Default)]
pub struct Summary {
    hosts: usize,
    counters: BTreeMap<(Kind, String), Total>,
}

#[derive(Default)]
struct Total {
    growth: u64,
    places: usize,
    /// The largest growth, and where it was.
    most: (u64, String),
}

impl Summary {
    pub const HEADINGS: [&str; 5] = ["counter", "meaning", "growth", "ports", "most on"];

    pub fn add(&mut self, host: &str, growth: &Reading) {
        self.hosts += 1;
        for (place, counts) in &growth.0 {
            for (kind, name, by) in counts.events() {
                let total = self.counters.entry((kind, name.to_owned())).or_default();
                (total.growth, total.places) = (total.growth.saturating_add(by), total.places + 1);
                if by > total.most.0 {
                    total.most = (by, format!("{host} {place}"));
                }
            }
        }
    }

    /// Whether no host has been added.
    pub fn is_empty(&self) -> bool {
        self.hosts == 0
    }

    /// One for each counter that grew, with losses first.
    pub fn rows(&self) -> Vec<[String; 5]> {
        let row = |((kind, name), total): (&(Kind, String), &Total)| {
            let Total { growth, places, most: (most, place) } = total;
            let most = format!("{place} ({most})");
            [name.clone(), kind.to_string(), growth.to_string(), places.to_string(), most]
        };
        self.counters.iter().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_sum_and_the_worst_port() {
        let mut summary = Summary::default();
        for (host, pauses, errors) in [("a", 7, 0), ("b", 1, 900), ("c", 0, 4)] {
            let counts =
                [("rx_prio3_pause", pauses), ("packet_seq_err", errors), ("tx_packets", 5)];
            let counts = counts.map(|(name, by)| (name.to_owned(), by)).into_iter().collect();
            summary.add(host, &Reading([("eth0".to_owned(), counts)].into()));
        }
        assert_eq!(
            summary.rows(),
            [
                ["packet_seq_err", "sequence errors", "904", "2", "b eth0 (900)"],
                ["rx_prio3_pause", "pauses", "8", "2", "a eth0 (7)"]
            ]
        );
    }
}
