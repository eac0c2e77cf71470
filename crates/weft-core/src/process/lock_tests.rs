//! The lock on real threads and the kernel's `membarrier`. `tests/loom` has its models.

use super::lock::BiasedLock;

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
    let can_bias = BiasedLock::new(()).is_biased();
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
