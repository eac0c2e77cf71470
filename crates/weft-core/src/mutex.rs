//! Locking a mutex, and a latch for shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sync::{AtomicBool, spin_loop, yield_now};

/// Ignores poison: the panic that caused it has been reported, and a second would only hide it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A spin lock that processes can share. All zeros is a free one.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicBool);

impl Latch {
    /// Attempts between yields. The holder may have lost its core.
    const SPINS: u32 = 100;

    /// Runs `work`, which must be short, while nobody else holds the latch.
    #[inline(always)]
    pub fn hold<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut attempts = 0u32;
        while self.0.load(Relaxed)
            || self.0.compare_exchange(false, true, Acquire, Relaxed).is_err()
        {
            attempts = attempts.wrapping_add(1);
            if attempts.is_multiple_of(Self::SPINS) {
                yield_now();
            } else {
                spin_loop();
            }
        }
        let result = work();
        self.0.store(false, Release);
        result
    }
}
