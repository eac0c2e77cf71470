//! The lock and the wait, on real threads and the real kernel. `tests/loom` has the lock's models.

use std::time::Duration;

use weft_settings::Settings;

use super::Process;
use super::lock::{BiasedLock, Guarded};

impl Guarded for u64 {
    fn awaits_entry(&self) -> bool {
        false
    }

    fn note_entry(&mut self) {}
}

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
    let can_bias = BiasedLock::new(0).is_biased();
    let (lock, own) = race(|lock| (0..500).for_each(|_| lock.borrow(increment)));
    assert_eq!(lock.with(|count| *count), own + 500);
    assert_eq!(lock.is_biased(), can_bias);
}

#[test]
fn a_second_thread_ends_the_bias() {
    let (lock, own) = race(|lock| (0..100_000).for_each(|_| lock.with(increment)));
    assert_eq!(lock.with(|count| *count), own + 100_000);
    assert!(!lock.is_biased());
}

#[test]
fn a_sleep_is_long_only_if_the_transports_have_stayed_armed() {
    const LONG: Duration = Duration::from_secs(1);
    let process = Process::start(Settings::default()).unwrap();
    // The service thread would arm the transports too.
    drop(process.service.lock().unwrap().take());
    let shared = &process.progress.shared;
    let arm = || shared.with(|locked| locked.arm(LONG)).unwrap();
    let sleeps = || shared.with(|locked| locked.sleepers.quiescence(0).wakeups);

    process.progress.wait_until(|| (sleeps() >= 2).then_some(()));
    assert_eq!(arm(), LONG, "a time-out has disarmed the transports");
    process.progress.wake_waiters();
    assert!(arm() < LONG, "an event may have used up a doorbell");
    assert_eq!(arm(), LONG);
    shared.with(|locked| locked.disarm());
    assert!(arm() < LONG);
}
