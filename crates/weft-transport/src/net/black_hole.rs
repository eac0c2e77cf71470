//! Tells an MTU black hole on a TCP path from an outage. No I/O.
//!
//! A switch port whose MTU is below the hosts' drops long frames and tells nobody. One stalled
//! connection looks the same in an outage. The difference is that a new connection, whose handshake
//! is short, is made at once, and stalls again on its first long segment. The third connection then
//! has segments that any path carries.

use std::time::{Duration, Instant};

use super::liveness::{INTERVAL, SILENT_CHECKS};
use super::os::Backlog;

/// IPv6 asks this of every link, and so tunnels leave room for it.
pub const SAFE_MTU: u32 = 1280;

/// The maximum segment size that keeps to [`SAFE_MTU`] under IPv6's and TCP's headers.
pub const SAFE_MSS: u32 = SAFE_MTU - 60;

/// A connection that follows a stall within this time shows that short packets pass.
const PROMPT: Duration = INTERVAL.saturating_mul(2);

/// More than a handshake and the short records after it.
const FEW_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Reconnect,
    /// Lower the segment size first.
    ClampAndReconnect,
}

/// What a new connection shows of the clamp that it was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Packets of this length are lost.
    BlackHole { mtu: u32 },
    /// Short packets did not pass either.
    Outage,
}

#[derive(Debug, Default)]
pub struct BlackHoleMonitor {
    /// Of the last check, if it found a backlog.
    bytes_acked: Option<u64>,
    /// Of the last check, if the backlog had not moved since the one before.
    stalled_at: Option<Instant>,
    stalled_checks: u8,
    /// This connection has promptly replaced one that stalled.
    is_retry: bool,
    /// The MTU at which the retry stalled too.
    lost_mtu: Option<u32>,
}

impl BlackHoleMonitor {
    /// `is_clamped` says that new connections have short segments already.
    pub fn check(
        &mut self,
        now: Instant,
        backlog: Option<Backlog>,
        is_clamped: bool,
    ) -> Option<Action> {
        let before = std::mem::replace(&mut self.bytes_acked, backlog.map(|it| it.bytes_acked));
        let stall = backlog.filter(|_| before == self.bytes_acked);
        self.stalled_at = stall.map(|_| now);
        self.stalled_checks = stall.map_or(0, |_| self.stalled_checks.saturating_add(1));
        let stall = stall?;
        if self.is_retry && stall.bytes_acked < FEW_BYTES {
            self.lost_mtu = Some(stall.mtu);
            return Some(Action::ClampAndReconnect);
        }
        // No sooner than a silent connection is given up, so that a short outage goes unnoticed.
        (is_clamped || self.stalled_checks >= SILENT_CHECKS).then_some(Action::Reconnect)
    }

    pub fn handle_connected(&mut self, now: Instant) -> Option<Finding> {
        let old = std::mem::take(self);
        self.is_retry = old.stalled_at.is_some_and(|at| now <= at + PROMPT);
        let mtu = old.lost_mtu?;
        Some(if self.is_retry { Finding::BlackHole { mtu } } else { Finding::Outage })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRESH: Option<Backlog> = Some(Backlog { mtu: 9000, bytes_acked: 300 });

    /// A monitor whose connection has stalled until it was given up, and the time of that.
    fn given_up() -> (BlackHoleMonitor, Instant) {
        let (mut monitor, now) = (BlackHoleMonitor::default(), Instant::now());
        for _ in 0..SILENT_CHECKS {
            assert_eq!(monitor.check(now, FRESH, false), None);
        }
        assert_eq!(monitor.check(now, FRESH, false), Some(Action::Reconnect));
        (monitor, now)
    }

    #[test]
    fn two_stalls_with_prompt_connections_after_them_are_a_black_hole() {
        for (delay, finding) in [(0, Finding::BlackHole { mtu: 9000 }), (20, Finding::Outage)] {
            let (mut monitor, now) = given_up();
            assert_eq!(monitor.handle_connected(now), None);
            assert_eq!(monitor.check(now, None, false), None);
            assert_eq!(monitor.check(now, FRESH, false), None);
            assert_eq!(monitor.check(now, FRESH, false), Some(Action::ClampAndReconnect));
            assert_eq!(monitor.handle_connected(now + Duration::from_secs(delay)), Some(finding));
        }
    }

    #[test]
    fn a_stall_after_an_outage_or_after_much_data_starts_afresh() {
        for (delay, bytes_acked) in [(20, 300), (0, 1 << 20)] {
            let (mut monitor, now) = given_up();
            let now = now + Duration::from_secs(delay);
            assert_eq!(monitor.handle_connected(now), None);
            for _ in 0..SILENT_CHECKS {
                let backlog = Some(Backlog { mtu: 9000, bytes_acked });
                assert_eq!(monitor.check(now, backlog, false), None);
            }
        }
    }

    #[test]
    fn a_backlog_that_moves_is_no_stall() {
        let (mut monitor, now) = (BlackHoleMonitor::default(), Instant::now());
        for bytes_acked in 0..=300 {
            assert_eq!(monitor.check(now, Some(Backlog { mtu: 9000, bytes_acked }), true), None);
        }
        assert_eq!(monitor.check(now, FRESH, true), Some(Action::Reconnect));
    }
}
