//! Time limits for code that has no clock.

use std::time::{Duration, Instant};

/// A wait that starts when it is first checked. It may run long, but never short.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    limit: Duration,
    started: Option<Instant>,
}

impl Timer {
    pub fn new(limit: Duration) -> Self {
        Self { limit, started: None }
    }

    pub fn is_up(&mut self, now: Instant) -> bool {
        now.saturating_duration_since(*self.started.get_or_insert(now)) >= self.limit
    }

    pub fn restart(&mut self) {
        self.started = None;
    }
}
