//! A lock that costs its usual holder no locked instruction.
//!
//! The lock is biased to the thread that made it. That thread only stores to a flag and checks
//! that the bias still stands. Any other thread takes the bias away, and runs `membarrier`, which
//! supplies the fence that the owner left out. The service thread gives the bias back afterwards.
//! A second thread of the program ends it for good, and from then on this is a plain mutex. So
//! `MPI_THREAD_MULTIPLE` costs nothing until a second thread really calls.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier};

const NOBODY: usize = 0;

pub struct BiasedLock<T> {
    /// The thread that may skip the mutex. It changes only under the mutex.
    owner: AtomicUsize,
    owner_is_inside: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: `with` and `borrow` let one thread at a time reach the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    /// Make it before starting other threads: with them, registration takes milliseconds.
    pub fn new(value: T) -> Self {
        let can_bias = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        Self {
            owner: AtomicUsize::new(if can_bias { current_thread() } else { NOBODY }),
            owner_is_inside: AtomicBool::new(false),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    /// For the program's threads. `work` must not take this lock again.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _held = if self.enter_as_owner() { Held::Biased(self) } else { self.lock_mutex() };
        // SAFETY: either the owner is inside and nobody who takes the bias away goes on before it
        // has left, or the mutex is held and no other thread has the bias.
        work(unsafe { &mut *self.value.get() })
    }

    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = current_thread();
        if self.owner.load(Relaxed) != me {
            return false;
        }
        assert!(!self.owner_is_inside.load(Relaxed), "MPI was entered from inside MPI");
        self.owner_is_inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        let still_owner = self.owner.load(Acquire) == me;
        if !still_owner {
            self.owner_is_inside.store(false, Release);
        }
        still_owner
    }

    #[cold]
    fn lock_mutex(&self) -> Held<'_, T> {
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if self.owner.load(Relaxed) != current_thread() {
            self.take_bias();
        }
        Held::Locked { _guard: guard }
    }

    /// For the service thread, which leaves the bias as it found it.
    pub fn borrow<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let owner = self.take_bias();
        // SAFETY: the mutex is held and nobody has the bias.
        let result = work(unsafe { &mut *self.value.get() });
        self.owner.store(owner, Release);
        result
    }

    /// Waits until the owner is outside and must use the mutex, which the caller holds.
    fn take_bias(&self) -> usize {
        let owner = self.owner.load(Relaxed);
        if owner != NOBODY {
            self.owner.store(NOBODY, SeqCst);
            membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was registered");
            while self.owner_is_inside.load(Acquire) {
                // The owner may need this very core, and a yield would not always give it up.
                std::thread::sleep(std::time::Duration::from_micros(1));
            }
        }
        owner
    }
}

enum Held<'a, T> {
    Biased(&'a BiasedLock<T>),
    Locked { _guard: MutexGuard<'a, ()> },
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Held::Biased(lock) = self {
            lock.owner_is_inside.store(false, Release);
        }
    }
}

/// Different in all live threads, and never [`NOBODY`]. A thread-local in a shared library would
/// cost a call.
#[inline(always)]
fn current_thread() -> usize {
    let thread: usize;
    // SAFETY: these only read the thread pointer, which each platform's TLS ABI keeps there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread, options(nostack, pure, nomem, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            thread = libc::pthread_self() as usize;
        }
    }
    thread
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Loses counts unless the caller is alone.
    fn increment(count: &mut u64) {
        *count = std::hint::black_box(*count) + 1;
    }

    /// Counts on this thread for as long as `other` runs on a second one.
    fn race(other: impl FnOnce(&BiasedLock<u64>) + Send) -> (BiasedLock<u64>, u64) {
        let lock = BiasedLock::new(0);
        let mut own = 0;
        std::thread::scope(|scope| {
            let other = scope.spawn(|| other(&lock));
            while !other.is_finished() {
                lock.with(increment);
                own += 1;
            }
        });
        (lock, own)
    }

    #[test]
    fn a_borrower_excludes_the_owner_and_gives_the_bias_back() {
        let owner = BiasedLock::new(()).owner.into_inner();
        let (lock, own) = race(|lock| (0..500).for_each(|_| lock.borrow(increment)));
        assert_eq!(lock.with(|count| *count), own + 500);
        assert_eq!(lock.owner.into_inner(), owner);
    }

    #[test]
    fn a_second_thread_ends_the_bias() {
        let (lock, own) = race(|lock| (0..100_000).for_each(|_| lock.with(increment)));
        assert_eq!(lock.with(|count| *count), own + 100_000);
        assert_eq!(lock.owner.into_inner(), NOBODY);
    }
}
