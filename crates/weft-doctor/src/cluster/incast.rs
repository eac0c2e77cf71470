//! Many hosts send to one, which overloads its switch port as pairs never do. No I/O.

use serde::Serialize;

use super::matrix::{METRICS, Role};
use super::{Intake, Quality, Report};
use crate::finding::{Finding, Level};
use crate::words::{count, figure, list};

/// Two senders overload a port.
const FEWEST_HOSTS: usize = 3;
const MOST_HOSTS: usize = 16;

/// With flow control a receiver keeps most of its rate, and without it far less.
const LEAST_SHARE: f64 = 0.5;

/// One job, in which each host receives in turn.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Incast {
    /// Places in [`Report::hosts`].
    pub hosts: Vec<usize>,
    /// What each of them received. Empty if the job failed.
    pub received: Vec<Intake>,
    /// The job's warnings and errors.
    pub messages: Vec<String>,
}

/// Groups of about equal size, of the hosts that have worked with each other. Hosts stay in order,
/// so that a group mostly shares a switch.
pub fn groups(report: &Report) -> Vec<Vec<usize>> {
    let mut sound: Vec<usize> = Vec::new();
    for host in (0..report.hosts.len()).filter(|&host| report.hosts[host].odd.is_none()) {
        let is_bad =
            |&other: &usize| report.pair(host, other).is_some_and(|it| it.quality > Quality::Slow);
        if !sound.iter().any(is_bad) {
            sound.push(host);
        }
    }
    let groups = if sound.len() < FEWEST_HOSTS { 0 } else { sound.len().div_ceil(MOST_HOSTS) };
    let end = |group| group * sound.len() / groups;
    (0..groups).map(|group| sound[end(group)..end(group + 1)].to_vec()).collect()
}

/// One host's turn.
pub struct Turn<'a> {
    pub host: &'a str,
    pub senders: usize,
    pub intake: &'a Intake,
    /// The median rate that it has received from one sender.
    pub alone: f64,
}

impl Turn<'_> {
    pub fn share(&self) -> f64 {
        self.intake.mean / self.alone
    }

    pub fn describe(&self) -> String {
        let Self { host, senders, intake, alone } = self;
        let (together, share) = (figure(intake.mean), 100.0 * self.share());
        format!(
            "{host} receives {together} MB/s from {senders} hosts, {share:.0}% of its {} MB/s from one",
            figure(*alone)
        )
    }
}

impl Report {
    /// The worst first.
    pub(super) fn incast_turns(&self) -> Vec<Turn<'_>> {
        let [_, bandwidth] = METRICS;
        let mut turns = Vec::new();
        for Incast { hosts, received, .. } in &self.incasts {
            for (&to, intake) in hosts.iter().zip(received) {
                let alone = self.median(bandwidth, to, Role::Receiver);
                let (host, senders) = (&*self.hosts[to].name, hosts.len() - 1);
                turns.extend(alone.map(|alone| Turn { host, senders, intake, alone }));
            }
        }
        turns.sort_by(|a, b| a.share().total_cmp(&b.share()));
        turns
    }
}

pub fn findings(report: &Report) -> Vec<Finding> {
    const FIX: &str = "on every switch port, enable PFC or ECN marking for Weft's priority; the counters that grew show what is missing";
    let failed = report.incasts.iter().filter(|incast| incast.received.is_empty()).map(|incast| {
        let names: Vec<_> = incast.hosts.iter().map(|&host| &*report.hosts[host].name).collect();
        Finding::new(Level::Fault, "incast-failed", "a job fails when many hosts send to one")
            .seen(format!("among {}", list(&names)))
            .seen_all(incast.messages.clone())
            .fix(FIX)
    });
    let turns = report.incast_turns();
    let wrong = turns.iter().filter_map(|turn| {
        Some(super::verify::wrong_data().seen(format!(
            "to {} in an incast: {}",
            turn.host,
            turn.intake.wrong_data.as_ref()?
        )))
    });
    let slow: Vec<_> =
        turns.iter().filter(|turn| turn.share() < LEAST_SHARE).map(Turn::describe).collect();
    let summary = format!(
        "the rate collapses when many hosts send to one, at {}",
        count(slow.len(), "receiver")
    );
    let slow = (!slow.is_empty()).then(|| {
        Finding::new(Level::Warning, "incast-slow", summary)
            .seen_all(slow)
            .cause("packets are dropped and resent, or the hosts are busy. Gathers and all-to-alls suffer alike")
            .fix(FIX)
    });
    failed.chain(wrong).chain(slow).collect()
}
