//! Passes on the signals that are meant for ranks, so that they get each once. No I/O.
//!
//! One signal from a scheduler may reach this host in several ways: through the head, through the
//! task of its step, and by being sent to every process, the ranks included. So signals are counted
//! for each way, and the ranks are owed the highest count.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::shutdown::{FORWARD_DELAY, Recipient};

/// The ways of one signal lie less far apart than this. After so long with none, counts start over.
const MAX_SKEW: Duration = Duration::from_secs(3);

struct Burst {
    /// By [`Recipient`].
    counts: [u32; 4],
    passed: u32,
    latest: Instant,
    due: Option<Instant>,
}

/// By signal.
#[derive(Default)]
pub(super) struct Passing(BTreeMap<i32, Burst>);

impl Passing {
    pub fn handle_signal(&mut self, signal: i32, recipient: Recipient, now: Instant) {
        self.0.retain(|_, burst| burst.due.is_some() || now < burst.latest + MAX_SKEW);
        let new = Burst { counts: [0; 4], passed: 0, latest: now, due: None };
        let burst = self.0.entry(signal).or_insert(new);
        burst.counts[recipient as usize] += 1;
        burst.latest = now;
        burst.due.get_or_insert(now + FORWARD_DELAY);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().filter_map(|burst| burst.due).min()
    }

    /// The signals to send to the ranks now.
    pub fn take_due(&mut self, now: Instant) -> Vec<i32> {
        let mut signals = Vec::new();
        for (&signal, burst) in &mut self.0 {
            let [head, relay, supervisor, agent] = burst.counts;
            // These two are in sessions of their own, so what reaches both went to every process.
            let direct = supervisor.min(agent);
            let owed = head.max(relay).max(supervisor).max(agent) - direct;
            if burst.due.take_if(|due| *due <= now).is_some() && owed > burst.passed {
                burst.passed = owed;
                signals.push(signal);
            }
        }
        signals
    }
}

#[cfg(test)]
mod tests {
    use super::Recipient::*;
    use super::*;

    /// How many signals are passed on, if they come at these milliseconds.
    fn passed(arrivals: &[(u64, Recipient)]) -> usize {
        let (mut passing, start) = (Passing::default(), Instant::now());
        let step = |millis| {
            let now = start + Duration::from_millis(millis);
            for &(_, recipient) in arrivals.iter().filter(|arrival| arrival.0 == millis) {
                passing.handle_signal(libc::SIGUSR1, recipient, now);
            }
            passing.take_due(now).len()
        };
        (0..10_000).map(step).sum()
    }

    #[test]
    fn a_signal_that_comes_in_several_ways_counts_once() {
        assert_eq!(passed(&[(0, Relay)]), 1);
        assert_eq!(passed(&[(0, Other), (1500, Relay)]), 1);
        assert_eq!(passed(&[(0, Other), (5, Relay), (6, Supervisor), (7, Agent)]), 0);
        assert_eq!(passed(&[(0, Agent), (1, Supervisor), (1500, Other)]), 0);
    }

    #[test]
    fn a_second_signal_is_passed_on_too() {
        assert_eq!(passed(&[(0, Other), (500, Other)]), 2);
        assert_eq!(passed(&[(0, Other), (1, Relay), (500, Relay), (501, Other)]), 2);
        assert_eq!(passed(&[(0, Other), (5000, Relay)]), 2);
        assert_eq!(passed(&[(0, Relay), (0, Supervisor), (0, Agent), (5000, Other)]), 1);
    }
}
