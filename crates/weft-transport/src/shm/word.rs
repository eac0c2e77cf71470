//! The words that processes share.

use std::sync::atomic::Ordering::{self, Relaxed};

/// The atomic operations that shared memory uses, so that tests can put loom's in their place.
pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn swap(&self, value: u64, order: Ordering) -> u64;
    fn fetch_or(&self, bits: u64, order: Ordering) -> u64;
    fn fetch_and(&self, bits: u64, order: Ordering) -> u64;
    /// A failure is relaxed.
    fn compare_exchange(&self, old: u64, new: u64, order: Ordering) -> Result<u64, u64>;
}

macro_rules! impl_word {
    ($atomic:ty) => {
        impl Word for $atomic {
            #[inline(always)]
            fn load(&self, order: Ordering) -> u64 {
                self.load(order)
            }

            #[inline(always)]
            fn store(&self, value: u64, order: Ordering) {
                self.store(value, order);
            }

            #[inline(always)]
            fn swap(&self, value: u64, order: Ordering) -> u64 {
                self.swap(value, order)
            }

            #[inline(always)]
            fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
                self.fetch_or(bits, order)
            }

            #[inline(always)]
            fn fetch_and(&self, bits: u64, order: Ordering) -> u64 {
                self.fetch_and(bits, order)
            }

            #[inline(always)]
            fn compare_exchange(&self, old: u64, new: u64, order: Ordering) -> Result<u64, u64> {
                self.compare_exchange(old, new, order, Relaxed)
            }
        }
    };
}

impl_word!(std::sync::atomic::AtomicU64);
#[cfg(test)]
impl_word!(loom::sync::atomic::AtomicU64);

/// Two lines, because processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// One end's request to be woken by the other.
#[derive(Default)]
#[repr(transparent)]
pub struct Sleeper<W>(W);

impl<W: Word> Sleeper<W> {
    pub fn set(&self, asleep: bool) {
        self.0.store(asleep.into(), Relaxed);
    }

    /// Whether the request still stands.
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Whether to wake this end; true once for each request.
    ///
    /// A fence here would be a locked instruction in every send. Without one the two ends of a ring
    /// can miss each other for as long as a store waits in a store buffer. So the first sleep after
    /// a request has a short time limit, and the request stands through the longer ones.
    #[inline(always)]
    pub fn needs_waking(&self) -> bool {
        self.is_set() && self.0.swap(0, Relaxed) != 0
    }
}
