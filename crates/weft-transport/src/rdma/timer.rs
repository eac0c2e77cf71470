//! Time limits for code that has no clock.

use std::time::{Duration, Instant};

/// A time-out that may fire late, but never early. It starts at its second check, because the time
/// given to the first may have been read before a call that blocked.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    limit: Duration,
    was_checked: bool,
    started: Option<Instant>,
}

impl Timer {
    pub fn new(limit: Duration) -> Self {
        Self { limit, was_checked: false, started: None }
    }

    pub fn is_up(&mut self, now: Instant) -> bool {
        std::mem::replace(&mut self.was_checked, true)
            && now.saturating_duration_since(*self.started.get_or_insert(now)) >= self.limit
    }

    pub fn shorten_to(&mut self, limit: Duration) {
        self.limit = self.limit.min(limit);
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.limit);
    }
}
