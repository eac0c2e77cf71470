//! How often the service thread looks whether the program has left MPI.
//!
//! A peer that waits on a hook here is answered after one to two intervals. Each look stalls a busy
//! rank for some microseconds, so the shortest interval is kept for programs that rely on it.

use std::time::{Duration, Instant};

/// How often the transports' timers run, and the interval where there is no hook.
pub const TICK: Duration = Duration::from_millis(50);

/// While other processes may be waiting on a hook.
pub const HOOK_TICK: Duration = Duration::from_millis(2);

/// While they are likely to. Two of these and a wake-up take under 1 ms.
const URGENT_TICK: Duration = Duration::from_micros(333);

/// How long that holds after the service thread has had to run a hook.
const AFTER_A_REQUEST: Duration = Duration::from_secs(10);

/// The same after a hook is added, or the program returns from a long computation, when nothing
/// shows yet what will follow.
const ON_TRIAL: Duration = Duration::from_millis(20);

pub struct Pace {
    /// Ranks that share cores wait longer than that for their turn anyway.
    is_oversubscribed: bool,
    urgent_until: Instant,
}

impl Pace {
    pub fn new(is_oversubscribed: bool, now: Instant) -> Self {
        Self { is_oversubscribed, urgent_until: now }
    }

    pub fn note_request(&mut self, now: Instant) {
        self.urgent_until = now + AFTER_A_REQUEST;
    }

    pub fn begin_trial(&mut self, now: Instant) {
        self.urgent_until = self.urgent_until.max(now + ON_TRIAL);
    }

    pub fn is_urgent(&self, has_hooks: bool, now: Instant) -> bool {
        has_hooks && now < self.urgent_until && !self.is_oversubscribed
    }

    pub fn interval(&self, has_hooks: bool, now: Instant) -> Duration {
        match (has_hooks, self.is_urgent(has_hooks, now)) {
            (_, true) => URGENT_TICK,
            (true, false) => HOOK_TICK,
            (false, false) => TICK,
        }
    }
}

#[test]
fn the_shortest_interval_needs_a_hook_a_core_and_a_recent_reason() {
    let start = Instant::now();
    let at = |milliseconds| start + Duration::from_millis(milliseconds);
    let (mut pace, mut crowded) = (Pace::new(false, start), Pace::new(true, start));
    pace.begin_trial(start);
    assert_eq!([at(19), at(20)].map(|now| pace.interval(true, now)), [URGENT_TICK, HOOK_TICK]);
    pace.note_request(at(100));
    pace.begin_trial(at(200));
    assert_eq!(
        [at(9000), at(11_000)].map(|now| pace.interval(true, now)),
        [URGENT_TICK, HOOK_TICK]
    );
    assert_eq!(pace.interval(false, at(300)), TICK);
    crowded.note_request(start);
    assert_eq!(crowded.interval(true, start), HOOK_TICK);
}
