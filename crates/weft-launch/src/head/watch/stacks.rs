//! Merges the stacks that the hosts send, and lays them out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::head::columns::ranges;
use crate::stacks::{Calls, STACKS_TIMEOUT, Stacks};
use crate::wire::RankId;

/// A reader that runs out of time is reported by its host. This is for a host that is silent.
pub(super) const ANSWER_TIMEOUT: Duration = STACKS_TIMEOUT.saturating_add(Duration::from_secs(1));
const MAX_RANGES: usize = 16;

/// The answers to one query for stacks.
pub(super) struct Gathered {
    stacks: Stacks,
    missing: BTreeSet<RankId>,
    pub deadline: Instant,
}

impl Gathered {
    pub fn new(ranks: impl IntoIterator<Item = RankId>) -> Self {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        Self { stacks: Stacks::new(), missing: ranks.into_iter().collect(), deadline }
    }

    pub fn add(&mut self, stacks: Stacks) {
        for (calls, ranks) in stacks {
            ranks.iter().for_each(|id| _ = self.missing.remove(id));
            self.stacks.entry(calls).or_default().extend(ranks);
        }
    }

    pub fn is_over(&self, now: Instant, is_live: impl Fn(RankId) -> bool) -> bool {
        self.deadline <= now || !self.missing.iter().any(|&id| is_live(id))
    }

    pub fn finish(mut self, is_live: impl Fn(RankId) -> bool) -> Stacks {
        self.missing.retain(|&id| is_live(id));
        if !self.missing.is_empty() {
            self.stacks.insert(Calls::unread("the host does not answer"), self.missing);
        }
        self.stacks
    }
}

/// Main threads come first, and the commonest stacks. Of more than `max_stacks`, the commonest and
/// the rarest are shown, since the cause of a hang is mostly the rank that is unlike the others.
pub(super) fn describe(stacks: &Stacks, max_stacks: usize) -> String {
    let mut all = Vec::from_iter(stacks);
    all.sort_by_key(|(_, ranks)| (std::cmp::Reverse(ranks.len()), ranks.first()));
    let (mut shown, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| it.0.is_of_main_thread);
    if let Some(excess) = shown.len().checked_sub(max_stacks) {
        shown.drain(max_stacks / 2..max_stacks / 2 + excess);
    }
    shown.extend(others.into_iter().take(max_stacks - shown.len()));
    let mut text = String::new();
    for (calls, ranks) in &shown {
        let whose = if calls.is_of_main_thread { "stack" } else { "another thread" };
        text += &format!("  {whose} of {}:\n", list(ranks));
        text.extend(calls.lines.iter().map(|line| format!("    {line}\n")));
    }
    if shown.len() < stacks.len() {
        text += &format!("  and {} more stacks\n", stacks.len() - shown.len());
    }
    text
}

/// Such as `rank 4`, or `3 ranks (0-1,7)`.
pub(in crate::head) fn list(ranks: &BTreeSet<RankId>) -> String {
    let ranks = Vec::from_iter(ranks);
    let of_job = |ranks: &[&RankId]| {
        let mut text = ranges(&Vec::from_iter(ranks.iter().map(|id| id.rank as usize)));
        if let Some((end, _)) = text.match_indices(',').nth(MAX_RANGES - 1) {
            text.replace_range(end.., ",...");
        }
        match ranks[0].job {
            0 => text,
            job => format!("{text} of spawned job {job}"),
        }
    };
    let jobs = Vec::from_iter(ranks.chunk_by(|a, b| a.job == b.job).map(of_job)).join("; ");
    if ranks.len() == 1 {
        format!("rank {jobs}")
    } else {
        format!("{} ranks ({jobs})", ranks.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(rank: u32) -> RankId {
        RankId { job: 0, rank }
    }

    fn at(line: String, ranks: impl IntoIterator<Item = u32>) -> Stacks {
        let calls = Calls { is_of_main_thread: true, lines: vec![line] };
        [(calls, ranks.into_iter().map(id).collect())].into()
    }

    #[test]
    fn the_hosts_of_a_large_job_merge_and_a_silent_one_is_named() {
        let mut gathered = Gathered::new((0..8192).map(id));
        gathered.add(at("compute".into(), [700]));
        for host in 0..63 {
            let ranks = (host * 128..(host + 1) * 128).filter(|&rank| rank != 700);
            gathered.add(at("MPI_Barrier".into(), ranks));
        }
        assert!(!gathered.is_over(Instant::now(), |_| true));
        assert!(gathered.is_over(Instant::now(), |id| id.rank < 8064));
        assert_eq!(
            describe(&gathered.finish(|_| true), 16),
            "  stack of 8063 ranks (0-699,701-8063):\n    MPI_Barrier\n  \
             stack of 128 ranks (8064-8191):\n    (no stack: the host does not answer)\n  \
             stack of rank 700:\n    compute\n"
        );
    }

    #[test]
    fn of_too_many_stacks_the_commonest_and_the_rarest_are_shown() {
        let of_size = |size: u32| at(format!("line {size}"), (0..size).map(|it| size + 100 * it));
        let text = describe(&(1..=40).flat_map(of_size).collect(), 4);
        let lines = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("    line ")));
        assert_eq!(lines, ["40", "39", "2", "1"]);
        assert!(text.contains(",1540,...):\n") && text.ends_with("and 36 more stacks\n"), "{text}");
    }
}
