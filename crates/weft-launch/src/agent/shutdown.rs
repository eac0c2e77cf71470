//! The shutdown of one host: which signal its processes get, and when. No I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGTERM};

use crate::wire::KILL_DELAY;

/// A scheduler that signals every process of a job has reached them all after this long.
pub(super) const FORWARD_DELAY: Duration = Duration::from_millis(200);
/// SIGKILL is sent again and again, because each death may leave new orphans.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// A process that outlasts SIGKILL by this much is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// The process that got a signal from outside the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recipient {
    /// The head, a rank, or a process on another host.
    Other,
    Relay,
    Supervisor,
    Agent,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Pass on a signal from outside. The ranks may checkpoint, and their exits are reported.
    Forward(i32),
    End(i32),
    /// End with SIGKILL, because the grace period is over.
    Expire,
}

struct Request {
    /// `None` once it has been handled.
    due: Option<Instant>,
    has_reached_supervisor: bool,
    has_reached_agent: bool,
}

#[derive(Default)]
pub(super) struct Shutdown {
    pub grace_period: Duration,
    /// By signal.
    requests: BTreeMap<i32, Request>,
    grace_ends: Option<Instant>,
    /// A scheduler may kill the head as it signals the job, which must not shorten the grace period.
    outlives_head: bool,
    head_lost_at: Option<Instant>,
    /// The next signal that allows no checkpoint, and its time.
    forced: Option<(i32, Instant)>,
    first_kill: Option<Instant>,
}

impl Shutdown {
    pub fn has_begun(&self) -> bool {
        self.grace_ends.is_some() || self.is_forced()
    }

    pub fn is_forced(&self) -> bool {
        self.forced.is_some()
    }

    pub fn has_kill_timed_out(&self, now: Instant) -> bool {
        self.first_kill.is_some_and(|time| now > time + KILL_TIMEOUT)
    }

    /// Begins the grace period.
    pub fn terminate(&mut self, signal: i32, recipient: Recipient, now: Instant) {
        let due = now + FORWARD_DELAY;
        self.grace_ends.get_or_insert(due + self.grace_period);
        let new =
            Request { due: Some(due), has_reached_supervisor: false, has_reached_agent: false };
        let request = self.requests.entry(signal).or_insert(new);
        request.has_reached_supervisor |= recipient == Recipient::Supervisor;
        request.has_reached_agent |= recipient == Recipient::Agent;
        self.outlives_head |= recipient != Recipient::Other;
    }

    pub fn lose_head(&mut self, now: Instant) {
        self.head_lost_at.get_or_insert(now);
        if !self.has_begun() {
            self.terminate(SIGTERM, Recipient::Other, now);
        }
    }

    /// Sends `signal` at once, and SIGKILL soon after.
    pub fn force(&mut self, signal: i32, now: Instant) {
        if signal == SIGKILL || !self.is_forced() {
            self.forced = Some((signal, now));
        }
    }

    fn end_without_head(&self) -> Option<Instant> {
        self.head_lost_at.filter(|_| !self.outlives_head).map(|time| time + KILL_DELAY)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let requests = self.requests.values().filter_map(|request| request.due);
        let unforced = || requests.chain(self.grace_ends).chain(self.end_without_head()).min();
        self.forced.map(|(_, at)| at).or_else(unforced)
    }

    pub fn next_step(&mut self, now: Instant) -> Option<Step> {
        if let Some((signal, at)) = self.forced {
            return (at <= now).then(|| self.sent(signal, now)).map(|()| Step::End(signal));
        }
        for (&signal, request) in &mut self.requests {
            // Supervisor and agent are in sessions of their own, so a signal that reaches both went
            // to every process. A second one would kill a rank whose handler runs only once.
            let ranks_have_it = request.has_reached_supervisor && request.has_reached_agent;
            if request.due.take_if(|due| *due <= now).is_some() && !ranks_have_it {
                return Some(Step::Forward(signal));
            }
        }
        self.deadline().filter(|&time| time <= now)?;
        self.sent(SIGKILL, now);
        Some(Step::Expire)
    }

    fn sent(&mut self, signal: i32, now: Instant) {
        if signal == SIGKILL {
            self.first_kill.get_or_insert(now);
        }
        let pause = if signal == SIGKILL { KILL_INTERVAL } else { KILL_DELAY };
        self.forced = Some((SIGKILL, now + pause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first two steps after `cause`, each with its time in milliseconds.
    fn steps(cause: impl Fn(&mut Shutdown, Instant)) -> Vec<(u128, Step)> {
        let mut shutdown =
            Shutdown { grace_period: Duration::from_secs(30), ..Shutdown::default() };
        let start = Instant::now();
        cause(&mut shutdown, start);
        let turn = || shutdown.deadline().map(|now| (now - start, shutdown.next_step(now)));
        let steps = std::iter::from_fn(turn);
        steps.filter_map(|(time, step)| Some((time.as_millis(), step?))).take(2).collect()
    }

    fn signalled(recipients: &[Recipient], loses_head: bool) -> Vec<(u128, Step)> {
        steps(|shutdown, now| {
            if loses_head {
                shutdown.lose_head(now);
            }
            recipients.iter().for_each(|&recipient| shutdown.terminate(SIGTERM, recipient, now));
        })
    }

    #[test]
    fn ranks_get_a_signal_once_and_then_the_grace_period() {
        use Recipient::*;
        for some in [&[Other][..], &[Agent, Other], &[Supervisor], &[Relay, Other]] {
            assert_eq!(
                signalled(some, false),
                [(200, Step::Forward(SIGTERM)), (30_200, Step::Expire)]
            );
        }
        assert_eq!(signalled(&[Other, Supervisor, Agent], false)[0], (30_200, Step::Expire));
    }

    #[test]
    fn only_a_signal_to_this_host_outlasts_the_head() {
        assert_eq!(signalled(&[], true), [(200, Step::Forward(SIGTERM)), (2000, Step::Expire)]);
        assert_eq!(signalled(&[Recipient::Other], true)[1], (2000, Step::Expire));
        assert_eq!(signalled(&[Recipient::Relay], true)[1], (30_200, Step::Expire));
    }

    #[test]
    fn a_failure_ends_the_grace_period() {
        let steps = steps(|shutdown, now| {
            shutdown.terminate(SIGTERM, Recipient::Other, now);
            shutdown.force(SIGTERM, now);
        });
        assert_eq!(steps, [(0, Step::End(SIGTERM)), (2000, Step::End(SIGKILL))]);
    }
}
