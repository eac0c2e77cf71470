//! What a thread does while nothing happens: spin, yield, then sleep.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Polls between yields on a core that no other process wants.
pub const SPINS: u32 = 1000;
/// A thread sleeps after this many yields or this much time, whichever comes first. By then a
/// wake-up adds little to the wait.
const MAX_YIELDS: u32 = 200;
const MAX_YIELD_TIME: Duration = Duration::from_millis(10);
/// A yield that takes this long has let another process run.
const SHARED_CORE: Duration = Duration::from_micros(2);
/// And this long, one that computes. A sleeper preempts that sooner than a thread that yields.
const BUSY_CORE: Duration = Duration::from_millis(1);
/// Fast yields in a row after which the core counts as uncontended again.
const FAST_YIELDS: u32 = 8;
const FIRST_TIMEOUT: Duration = Duration::from_millis(1);
const MAX_TIMEOUT: Duration = Duration::from_millis(100);

/// Whether other processes want this core. It is measured, not configured, so it holds under any
/// launcher, binding or cgroup.
#[derive(Default)]
pub struct Contention {
    fast_yields_needed: AtomicU32,
    /// Tests in a row that failed at the event count `tested_at`.
    failed_tests: AtomicU32,
    tested_at: AtomicU32,
}

impl Contention {
    /// How many polls to spin for before a yield.
    #[inline(always)]
    pub fn spins(&self) -> u32 {
        if self.fast_yields_needed.load(Relaxed) == 0 { SPINS } else { 0 }
    }

    #[inline(always)]
    pub fn note_failed_test(&self, events: u64) {
        let is_repeat = self.tested_at.load(Relaxed) == events as u32;
        let mut count = if is_repeat { self.failed_tests.load(Relaxed) + 1 } else { 0 };
        if count > self.spins().max(4) {
            self.timed_yield();
            count = 0;
        }
        self.tested_at.store(events as u32, Relaxed);
        self.failed_tests.store(count, Relaxed);
    }

    /// Returns when the yield began and how long it took.
    #[cold]
    fn timed_yield(&self) -> (Instant, Duration) {
        let start = Instant::now();
        std::thread::yield_now();
        let taken = start.elapsed();
        let needed = self.fast_yields_needed.load(Relaxed).saturating_sub(1);
        self.fast_yields_needed
            .store(if taken > SHARED_CORE { FAST_YIELDS } else { needed }, Relaxed);
        (start, taken)
    }
}

pub enum Pause {
    Yielded,
    Sleep { timeout: Duration, is_first: bool },
}

/// How far one wait has backed off since the last event.
pub struct Backoff {
    yields: u32,
    first_yield: Option<Instant>,
    timeout: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { yields: 0, first_yield: None, timeout: FIRST_TIMEOUT }
    }

    /// Yields, or tells the caller to sleep.
    pub fn pause(&mut self, contention: &Contention) -> Pause {
        if self.yields >= MAX_YIELDS {
            let timeout = self.timeout;
            self.timeout = (timeout * 4).min(MAX_TIMEOUT);
            return Pause::Sleep { timeout, is_first: timeout == FIRST_TIMEOUT };
        }
        let (start, taken) = contention.timed_yield();
        let is_over =
            taken > BUSY_CORE || start - *self.first_yield.get_or_insert(start) > MAX_YIELD_TIME;
        self.yields = if is_over { MAX_YIELDS } else { self.yields + 1 };
        if self.yields == MAX_YIELDS {
            super::flag_wait::announce_sleep();
        }
        Pause::Yielded
    }
}
