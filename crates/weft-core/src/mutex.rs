//! Locking a mutex, and a latch for shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sync::{AtomicU32, SPINS, spin_loop, yield_now};

/// Ignores poison: the panic that caused it has been reported, and a second would only hide it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The processes that share a [`Latch`].
pub trait Sharers {
    /// This process's number, of less than 30 bits.
    fn me(&self) -> u32;

    /// True only if the process with that number will never run again.
    fn has_died(&self, other: u32) -> bool;
}

/// A spin lock that processes can share, and that outlives its holder. All zeros is a free one.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicU32);

impl Latch {
    /// A held latch has its holder's number above these two bits.
    const HELD: u32 = 1;
    const MAY_TEAR: u32 = 2;
    /// For good: a holder has died in work that may tear.
    const TORN: u32 = Self::MAY_TEAR;

    /// Runs `work`, which must be short, while nobody else holds the latch. `may_tear` says that what
    /// the latch guards is unusable if the process dies in the midst. After such a death, it gives `None`.
    #[inline(always)]
    pub fn hold<T>(
        &self,
        sharers: &impl Sharers,
        may_tear: bool,
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        let held = sharers.me() << 2 | Self::HELD | if may_tear { Self::MAY_TEAR } else { 0 };
        if !self.try_take(held) {
            self.wait(sharers, held)?;
        }
        let result = work();
        self.0.store(0, Release);
        Some(result)
    }

    #[inline(always)]
    fn try_take(&self, held: u32) -> bool {
        self.0.load(Relaxed) == 0 && self.0.compare_exchange(0, held, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn wait(&self, sharers: &impl Sharers, held: u32) -> Option<()> {
        loop {
            for _ in 0..SPINS {
                spin_loop();
                if self.try_take(held) {
                    return Some(());
                }
            }
            let word = Some(self.0.load(Relaxed)).filter(|&word| word != Self::TORN)?;
            if word != 0 && sharers.has_died(word >> 2) {
                // It fails if another waiter has done this.
                let _ = self.0.compare_exchange(word, word & Self::TORN, Relaxed, Relaxed);
            }
            yield_now();
        }
    }
}
