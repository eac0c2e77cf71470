//! A thread that takes one of two registrations, so that they run on two cores.

use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::thread::{self, Thread};
use std::time::Instant;

use super::background::in_background;
use crate::runtime::{HELPER_SPIN, Job};

/// The job on offer. The helper keeps the lock while it runs one.
static OFFER: Mutex<Option<Job>> = Mutex::new(None);

fn try_lock() -> Option<MutexGuard<'static, Option<Job>>> {
    match OFFER.try_lock() {
        Ok(offer) => Some(offer),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Polls, because waking from a sleep would take a good part of a registration's time.
fn lock() -> MutexGuard<'static, Option<Job>> {
    loop {
        match try_lock() {
            Some(offer) => return offer,
            None => thread::yield_now(),
        }
    }
}

/// The caller takes `second` back if the helper has not started it, so a busy core costs nothing.
pub fn join(first: Job, second: Job) {
    static HELPER: OnceLock<Option<Thread>> = OnceLock::new();
    let helper = HELPER.get_or_init(|| in_background("weft-register", serve).ok());
    // One caller at a time, so that the job on offer is its own.
    static TURN: Mutex<()> = Mutex::new(());
    let Ok(_turn) = TURN.try_lock() else {
        return [first, second].into_iter().for_each(|job| job());
    };
    *lock() = Some(second);
    helper.iter().for_each(Thread::unpark);
    first();
    let left = lock().take();
    left.into_iter().for_each(|job| job());
}

fn serve() {
    loop {
        let mut idle_since = Instant::now();
        loop {
            if let Some(mut offer) = try_lock() {
                if let Some(job) = offer.take() {
                    job();
                    idle_since = Instant::now();
                } else if idle_since.elapsed() >= HELPER_SPIN {
                    break;
                }
            }
            thread::yield_now();
        }
        thread::park();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use super::*;

    #[test]
    fn two_jobs_overlap_and_have_both_ended_on_return() {
        for pause in [Duration::ZERO, Duration::ZERO, HELPER_SPIN * 100] {
            thread::sleep(pause);
            let ((started, has_started), (ended, has_ended)) = (channel(), channel());
            let first = move || has_started.recv_timeout(Duration::from_secs(20)).unwrap();
            let second = move || {
                started.send(()).unwrap();
                thread::sleep(Duration::from_millis(5));
                ended.send(()).unwrap();
            };
            join(Box::new(first), Box::new(second));
            assert_eq!(has_ended.try_recv(), Ok(()));
        }
    }
}
