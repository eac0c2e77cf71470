//! One warning for a network outage and one line for its end, however many channels and ranks see it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use weft_diagnostic::{Explanation, Label, Warning};
use weft_settings::launch::describe_wait;

use crate::tree::listed;
use crate::wire::RankId;

/// A change is shown once it has lasted this long. Hosts notice it at slightly different times, and
/// the reports of one that was cut off all come when it is over.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::head) struct Outage {
    /// Those whose channel to the launcher is silent, and `WEFT_HOST_TIMEOUT`.
    silent_hosts: BTreeSet<String>,
    host_timeout: u32,
    /// What each rank has reported, until it reports the end.
    reports: BTreeMap<RankId, Warning>,
    is_shown: bool,
    announced_at: Option<Instant>,
    due: Option<Instant>,
}

impl Outage {
    pub fn handle_silence(&mut self, host: String, host_timeout: u32, now: Instant) {
        self.silent_hosts.insert(host);
        self.host_timeout = host_timeout;
        self.schedule(now);
    }

    pub fn handle_heard(&mut self, host: &str, now: Instant) {
        self.silent_hosts.remove(host);
        self.schedule(now);
    }

    /// `None` if the rank no longer waits.
    pub fn handle_report(&mut self, rank: RankId, report: Option<Warning>, now: Instant) {
        match report {
            Some(report) => self.reports.insert(rank, report),
            None => self.reports.remove(&rank),
        };
        self.schedule(now);
    }

    fn schedule(&mut self, now: Instant) {
        let is_on = !(self.silent_hosts.is_empty() && self.reports.is_empty());
        self.due = (is_on != self.is_shown).then(|| self.due.unwrap_or(now + SETTLE));
    }

    /// True once a second while a channel is silent.
    pub fn take_announcement(&mut self, now: Instant) -> bool {
        let is_due = !self.silent_hosts.is_empty()
            && self.announced_at.is_none_or(|last| now >= last + Duration::from_secs(1));
        self.announced_at = self.announced_at.max(is_due.then_some(now));
        is_due
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// The text that is due by `time`, or with `None` at any time.
    pub fn take_due(&mut self, time: Option<Instant>) -> Option<Explanation> {
        self.due.take_if(|due| time.is_none_or(|time| *due <= time))?;
        self.is_shown = !self.is_shown;
        Some(match self.reports.values().next() {
            _ if !self.is_shown => Warning::OutageEnded { number: 1 }.explain(""),
            Some(report) if self.silent_hosts.is_empty() => {
                let count = self.reports.len();
                let extent = (count > 1).then(|| format!("{count} hosts report an outage"));
                report.explain("").with_each(Label::Extent, extent)
            }
            _ => Explanation::new(format!(
                "mpirun cannot reach {}; {}",
                listed(&Vec::from_iter(self.silent_hosts.iter().map(String::as_str))),
                describe_wait(self.host_timeout)
            ))
            .with(Label::Cause, "the network or the host is down"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(round: u64) -> Warning {
        let (from, to, number) = ("n00".to_owned(), "n01".to_owned(), round as u32);
        Warning::OutageBegan { from, to, rdma_failure: None, timeout_seconds: 300, number }
    }

    #[test]
    fn links_and_ranks_give_two_lines_for_each_outage() {
        let (mut outage, start) = (Outage::default(), Instant::now());
        let [near, far] = [0, 1].map(|rank| RankId { job: 0, rank });
        for round in 0..2 {
            let at = |seconds: u64| start + Duration::from_secs(1000 * round + seconds);
            (0..64).for_each(|host| outage.handle_silence(format!("n{host:02}"), 300, at(10)));
            assert_eq!(outage.take_due(Some(at(11))), None);
            let text = outage.take_due(Some(at(12))).unwrap().summary;
            assert!(text.starts_with("mpirun cannot reach n00, n01, n02, n03 and 60 more; "));
            outage.handle_report(near, Some(lost(round)), at(15));
            outage.handle_report(near, None, at(280));
            assert_eq!(outage.deadline(), None);
            (0..64).for_each(|host| outage.handle_heard(&format!("n{host:02}"), at(325)));
            outage.handle_report(far, Some(lost(round)), at(326));
            assert_eq!(outage.take_due(Some(at(328))), None);
            outage.handle_report(far, None, at(328));
            assert!(
                outage.take_due(Some(at(330))).unwrap().summary.starts_with("the outage is over")
            );
            assert_eq!(outage.take_due(None), None);
        }
    }
}
