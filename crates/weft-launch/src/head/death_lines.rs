//! The lines that name deaths. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::watch::list_ranks;
use crate::wire::RankId;

/// How long a line waits for deaths of the same kind.
const DELAY: Duration = Duration::from_millis(100);
/// More deaths than this on one host, at one time and of one cause, share a line.
const MAX_LINES: usize = 8;

#[derive(Default)]
pub(crate) struct DeathLines {
    /// By host and cause.
    held: BTreeMap<(String, String), BTreeSet<RankId>>,
    due: Option<Instant>,
}

impl DeathLines {
    /// `cause` follows the name of one rank, as in "was killed by signal 9".
    pub fn add(&mut self, id: RankId, host: &str, cause: &str) {
        self.held.entry((host.to_owned(), cause.to_owned())).or_default().insert(id);
        self.due.get_or_insert_with(|| Instant::now() + DELAY);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// Those that are due by `time`, or with `None` all.
    pub fn take_due(&mut self, time: Option<Instant>) -> Vec<String> {
        let mut lines = Vec::new();
        if self.due.take_if(|due| time.is_none_or(|time| *due <= time)).is_some() {
            for ((host, cause), ranks) in std::mem::take(&mut self.held) {
                if ranks.len() > MAX_LINES {
                    lines
                        .push(format!("warning: each of {} on {host} {cause}", list_ranks(&ranks)));
                } else {
                    lines.extend(
                        ranks.iter().map(|id| format!("warning: rank {id} on {host} {cause}")),
                    );
                }
            }
        }
        lines
    }

    /// The line for ranks that die together. Only the first line of `cause` is shown.
    pub fn for_all(ranks: &BTreeSet<RankId>, cause: &str) -> Option<String> {
        let cause = cause.lines().next().filter(|_| !ranks.is_empty())?;
        Some(format!("warning: {cause}; the job loses {}", list_ranks(ranks)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_deaths_get_a_line_each_and_many_share_one() {
        let mut lines = DeathLines::default();
        for rank in 0..130 {
            lines.add(RankId { job: 0, rank }, if rank < 128 { "a" } else { "b" }, "died");
        }
        assert_eq!(
            lines.take_due(None),
            [
                "warning: each of 128 ranks (0-127) on a died",
                "warning: rank 128 on b died",
                "warning: rank 129 on b died"
            ]
        );
    }
}
