//! A lock that costs its usual holder no locked instruction.
//!
//! The lock is biased to the thread that made it. That thread only stores to a flag and checks
//! that the bias still stands. Any other thread revokes the bias, and runs `membarrier`, which
//! supplies the fence that the owner left out. The service thread restores the bias afterwards.
//! A second thread of the program ends it for good, and from then on this is a plain mutex. So
//! `MPI_THREAD_MULTIPLE` costs nothing until a second thread really calls.
//!
//! The service thread may also leave the bias suspended. The owner's next entry then takes the slow
//! path, which reports it and restores the bias. So the fast path needs no check for that.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sync::{
    AtomicBool, AtomicUsize, Mutex, MutexGuard, UnsafeCell, current_thread, heavy_fence,
    light_fence, register_heavy_fence, sleep,
};

const NOBODY: usize = 0;

/// A value that may want to know of the program's next entry into the lock.
pub trait Guarded {
    fn awaits_entry(&self) -> bool;

    /// Called at the first entry after [`Self::awaits_entry`] was true, and maybe at others.
    fn note_entry(&mut self);
}

pub struct BiasedLock<T> {
    /// The thread that may skip the mutex. It changes only under the mutex.
    owner: AtomicUsize,
    owner_is_inside: AtomicBool,
    /// Holds the owner while its bias is suspended.
    mutex: Mutex<usize>,
    value: UnsafeCell<T>,
}

// SAFETY: `with` and `borrow` let one thread at a time reach the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T: Guarded> BiasedLock<T> {
    /// Make it before starting other threads: with them, registration takes milliseconds.
    pub fn new(value: T) -> Self {
        let can_bias = register_heavy_fence();
        Self {
            owner: AtomicUsize::new(if can_bias { current_thread() } else { NOBODY }),
            owner_is_inside: AtomicBool::new(false),
            mutex: Mutex::new(NOBODY),
            value: UnsafeCell::new(value),
        }
    }

    /// For the program's threads. `work` must not take this lock again.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _held = if self.enter_as_owner() { Held::Biased(self) } else { self.lock_mutex() };
        // SAFETY: either the owner is inside and no thread that revokes the bias goes on before it
        // has left, or the mutex is held and no other thread has the bias.
        self.value.with_mut(
            #[inline(always)]
            |value| work(unsafe { &mut *value }),
        )
    }

    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = current_thread();
        if self.owner.load(Relaxed) != me {
            return false;
        }
        assert!(!self.owner_is_inside.load(Relaxed), "MPI was entered from inside MPI");
        self.owner_is_inside.store(true, Relaxed);
        light_fence();
        let still_owner = self.owner.load(Acquire) == me;
        if !still_owner {
            self.owner_is_inside.store(false, Release);
        }
        still_owner
    }

    #[cold]
    fn lock_mutex(&self) -> Held<'_, T> {
        let mut suspended = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let me = current_thread();
        if self.owner.load(Relaxed) != me {
            self.revoke_bias();
        }
        if std::mem::replace(&mut *suspended, NOBODY) == me {
            self.owner.store(me, Relaxed);
        }
        // SAFETY: the mutex is held and no other thread has the bias.
        self.value.with_mut(|value| unsafe { &mut *value }.note_entry());
        Held::Locked { _guard: suspended }
    }

    /// For the service thread, which restores the bias unless the value then awaits an entry.
    pub fn borrow<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut suspended = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if *suspended == NOBODY {
            *suspended = self.revoke_bias();
        }
        let (result, awaits_entry) = self.value.with_mut(|value| {
            // SAFETY: the mutex is held and nobody has the bias.
            let value = unsafe { &mut *value };
            (work(value), value.awaits_entry())
        });
        if !awaits_entry {
            self.owner.store(std::mem::replace(&mut *suspended, NOBODY), Release);
        }
        result
    }

    #[cfg(test)]
    pub fn is_biased(&self) -> bool {
        self.owner.load(Relaxed) == current_thread()
    }

    /// Waits until the owner is outside and must use the mutex, which the caller holds.
    fn revoke_bias(&self) -> usize {
        let owner = self.owner.load(Relaxed);
        if owner != NOBODY {
            self.owner.store(NOBODY, Relaxed);
            heavy_fence();
            while self.owner_is_inside.load(Acquire) {
                // The owner may need this very core, and a yield would not always give it up.
                sleep(Duration::from_micros(1));
            }
        }
        owner
    }
}

enum Held<'a, T> {
    Biased(&'a BiasedLock<T>),
    Locked { _guard: MutexGuard<'a, usize> },
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Held::Biased(lock) = self {
            lock.owner_is_inside.store(false, Release);
        }
    }
}
