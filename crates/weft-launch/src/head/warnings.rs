//! Warnings from ranks, each shown once however many ranks give it.

mod outage;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use weft_diagnostic::{Explanation, Scope, Warning};

pub(super) use self::outage::Outage;
use self::pairs::Pairs;
use super::columns::ranges;
use crate::placement::{HostId, HostTable};
use crate::wire::{JobId, RankId};

/// A warning that names its senders, or their hosts, is held until no new one has come for this long.
const QUIET: Duration = Duration::from_secs(10);
const MAX_HOSTS: usize = 8;

struct Gathering {
    senders: BTreeMap<HostId, BTreeSet<usize>>,
    job_size: usize,
    due: Instant,
}

#[derive(Default)]
pub(super) struct Warnings {
    shown: BTreeSet<Warning>,
    gatherings: BTreeMap<(JobId, Warning), Gathering>,
    pairs: Pairs,
    pub outage: Outage,
}

impl Warnings {
    /// Returns the lines to show now, if there are any.
    pub fn add(
        &mut self,
        warning: Warning,
        from: RankId,
        host: HostId,
        job_size: usize,
    ) -> Option<String> {
        let now = Instant::now();
        match warning.scope() {
            Scope::Outage { begins } => {
                self.outage.handle_report(from, begins.then_some(warning), now)
            }
            Scope::HostPair { hosts, cause } => self.pairs.add(warning, hosts, cause, now),
            Scope::Job if !self.shown.insert(warning.clone()) => {}
            Scope::Job | Scope::Unmerged => {
                // A port's recovery must not be printed before its loss.
                let all = self.pairs.take_due(None).into_iter().chain([warning.explain("")]);
                return Some(all.map(line).collect::<Vec<_>>().join("\n"));
            }
            Scope::Senders => {
                let due = now + QUIET;
                let new = Gathering { senders: BTreeMap::new(), job_size, due };
                let gathering = self.gatherings.entry((from.job, warning)).or_insert(new);
                gathering.senders.entry(host).or_default().insert(from.rank as usize);
                gathering.due = due;
            }
        }
        None
    }

    pub fn deadline(&self) -> Option<Instant> {
        let gatherings = self.gatherings.values().map(|gathering| gathering.due);
        gatherings.chain(self.pairs.deadline()).chain(self.outage.deadline()).min()
    }

    /// The lines that are due by `time`; all of them if it is `None`.
    pub fn take_due(&mut self, time: Option<Instant>, host_table: &HostTable) -> Vec<String> {
        let due =
            self.gatherings.extract_if(.., |_, held| time.is_none_or(|time| held.due <= time));
        due.map(|((_, warning), held)| warning.explain(&held.describe(host_table)))
            .chain(self.pairs.take_due(time))
            .chain(self.outage.take_due(time))
            .map(line)
            .collect()
    }
}

impl Gathering {
    /// Such as `8 of 16 ranks (4-7 on node1; 12-15 on node2)`.
    fn describe(&self, host_table: &HostTable) -> String {
        let place = |(&host, ranks): (&HostId, &BTreeSet<usize>)| {
            format!(
                "{} on {}",
                ranges(&Vec::from_iter(ranks.iter().copied())),
                host_table.name(host)
            )
        };
        let mut places: Vec<_> = self.senders.iter().take(MAX_HOSTS).map(place).collect();
        if self.senders.len() > MAX_HOSTS {
            places.push(format!("and on {} more hosts", self.senders.len() - MAX_HOSTS));
        }
        let count: usize = self.senders.values().map(BTreeSet::len).sum();
        format!("{count} of {} ranks ({})", self.job_size, places.join("; "))
    }
}

fn line(explanation: Explanation) -> String {
    format!("warning: {}", explanation.to_string().trim_end())
}
