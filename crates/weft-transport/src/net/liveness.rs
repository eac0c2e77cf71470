//! Tells a dead path from a peer that is busy or stopped. No I/O.
//!
//! No check needs the peer's process to respond. A TCP connection is judged by the segments from
//! the peer's kernel, and a link only while the peer's process shows over TCP that it is running.

use std::time::{Duration, Instant};

/// The time between checks.
pub const INTERVAL: Duration = Duration::from_secs(2);

/// Both kernels send a keepalive on a connection that is in use, and has been idle for this long.
pub const KEEPALIVE: Duration = Duration::from_secs(4);

/// Keepalives stop once a connection has carried nothing for this long, so an idle job is silent.
/// A path that dies under traffic is still noticed at both ends.
pub const KEEPALIVE_LINGER: Duration = Duration::from_secs(16);

/// Checks in a row that find no segment. That is time for two keepalives to go unanswered.
pub const SILENT_CHECKS: u8 = 5;

/// Replies in a row that show no progress on the link. A device times out sooner, and says why.
const STALLED_ANSWERS: u8 = 4;

/// When to warn of a peer that acknowledges nothing. It is still waited for.
pub const ACK_WARNING_TIME: Duration = Duration::from_secs(60);

/// Time that passes only while this process runs. After a SIGSTOP, all its time-outs would
/// otherwise fire at once.
#[derive(Debug, Default)]
pub struct Clock(Option<(Instant, Instant)>);

impl Clock {
    const LONGEST_STEP: Duration = Duration::from_secs(1);

    pub fn advance(&mut self, real: Instant) -> Instant {
        let (last_real, own) = self.0.get_or_insert((real, real));
        *own += real.saturating_duration_since(*last_real).min(Self::LONGEST_STEP);
        *last_real = real;
        *own
    }

    pub fn now(&self) -> Option<Instant> {
        self.0.map(|(_, own)| own)
    }
}

/// Detects a TCP connection on which not even an acknowledgement arrives.
///
/// The kernel ends an idle one by itself, but retransmits data for a quarter of an hour.
/// `TCP_USER_TIMEOUT` does not help, since it also ends a connection whose peer merely does not
/// read.
#[derive(Debug, Default)]
pub struct KeepaliveMonitor {
    segments: Option<u32>,
    checks: u8,
}

impl KeepaliveMonitor {
    /// Takes the number of segments received so far, if the kernel says. True if the path is dead.
    pub fn check(&mut self, segments: Option<u32>) -> bool {
        let is_same = std::mem::replace(&mut self.segments, segments) == segments;
        self.checks = if is_same && segments.is_some() { self.checks.saturating_add(1) } else { 0 };
        self.checks >= SILENT_CHECKS
    }

    /// Whether a keepalive is overdue.
    pub fn is_overdue(&self) -> bool {
        INTERVAL * self.checks.into() > KEEPALIVE
    }
}

/// Detects a link that makes no progress and reports no error.
#[derive(Debug, Default)]
pub struct StallMonitor {
    /// Our acknowledged frames and the link's steps at the last check.
    ours: (u32, u32),
    their_steps: u32,
    is_asking: bool,
    answers: u8,
}

impl StallMonitor {
    /// True if the peer is to be asked for its progress. A stopped one is asked only once.
    pub fn check(&mut self, is_waiting: bool, ours: (u32, u32)) -> bool {
        if std::mem::replace(&mut self.ours, ours) != ours || !is_waiting {
            self.answers = 0;
            return false;
        }
        !std::mem::replace(&mut self.is_asking, true)
    }

    /// True if the link is dead. Our frames may be queued behind the peer's transfers, so their
    /// progress counts too.
    pub fn handle_answer(&mut self, ours: (u32, u32), their_steps: u32) -> bool {
        let has_moved = std::mem::replace(&mut self.their_steps, their_steps) != their_steps;
        if std::mem::take(&mut self.is_asking) && ours == self.ours {
            self.answers = if has_moved { 1 } else { self.answers.saturating_add(1) };
        }
        self.answers >= STALLED_ANSWERS
    }
}

/// Says when a pair that has no connection needs one, to ask whether the peer is running.
#[derive(Debug, Default)]
pub struct SilenceMonitor {
    /// As in [`StallMonitor`], if something was awaited at the last check.
    ours: Option<(u32, u32)>,
    pub is_silent: bool,
}

impl SilenceMonitor {
    pub fn check(&mut self, is_waiting: bool, ours: (u32, u32)) {
        let before = std::mem::replace(&mut self.ours, is_waiting.then_some(ours));
        self.is_silent = is_waiting && before == Some(ours);
    }
}

/// Detects a peer whose kernel and device respond, and whose process does not.
#[derive(Debug, Default)]
pub struct AckTimer {
    /// As in [`StallMonitor`].
    ours: (u32, u32),
    time: Duration,
}

impl AckTimer {
    /// True once, when frames have waited for [`ACK_WARNING_TIME`].
    pub fn check(&mut self, is_waiting: bool, ours: (u32, u32)) -> bool {
        let has_moved = std::mem::replace(&mut self.ours, ours) != ours;
        self.time = if is_waiting && !has_moved { self.time + INTERVAL } else { Duration::ZERO };
        self.time == ACK_WARNING_TIME
    }
}
