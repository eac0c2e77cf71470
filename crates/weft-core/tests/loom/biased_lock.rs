//! The engine's lock, between its owner, the service thread and a second thread of the program.

use std::sync::Arc;

use crate::lock::{BiasedLock, Guarded};
use crate::model;
use crate::sync::{MEMBARRIER, Membarrier};

#[derive(Default)]
struct Value {
    count: u32,
    awaits_entry: bool,
}

impl Guarded for Value {
    fn awaits_entry(&self) -> bool {
        self.awaits_entry
    }

    fn note_entry(&mut self) {
        self.awaits_entry = false;
    }
}

type Lock = BiasedLock<Value>;

/// Takes the lock, and returns how often.
type Thread = fn(&Lock) -> u32;

fn program(lock: &Lock) -> u32 {
    lock.with(|value| {
        assert!(!value.awaits_entry, "an entry went unreported");
        value.count += 1;
    });
    1
}

fn service(lock: &Lock) -> u32 {
    lock.borrow(|value| (value.count, value.awaits_entry) = (value.count + 1, false));
    1
}

fn park(lock: &Lock) -> u32 {
    lock.borrow(|value| (value.count, value.awaits_entry) = (value.count + 1, true));
    1
}

fn program_twice(lock: &Lock) -> u32 {
    program(lock) + program(lock)
}

fn service_twice(lock: &Lock) -> u32 {
    service(lock) + service(lock)
}

fn check(owner: Thread, others: &'static [Thread], stays_biased: bool) {
    model(move || {
        let lock = Arc::new(Lock::new(Value::default()));
        let spawn = |&thread: &Thread| {
            let lock = lock.clone();
            loom::thread::spawn(move || thread(&lock))
        };
        let threads: Vec<_> = others.iter().map(spawn).collect();
        let own = owner(&lock);
        let theirs: u32 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        assert_eq!(lock.with(|value| value.count), own + theirs);
        assert_eq!(lock.is_biased(), stays_biased);
    });
}

#[test]
fn the_service_thread_excludes_the_owner_and_restores_the_bias() {
    check(program_twice, &[service_twice], true);
}

#[test]
fn a_second_thread_turns_it_into_a_mutex() {
    check(program_twice, &[program_twice], false);
}

#[test]
fn the_service_thread_does_not_restore_a_bias_that_has_ended() {
    check(program, &[service, program], false);
}

#[test]
fn a_suspended_bias_reports_the_next_entry_and_comes_back() {
    check(program_twice, &[|lock| park(lock) + park(lock)], true);
    check(program_twice, &[|lock| park(lock) + service(lock)], true);
}

#[test]
fn a_second_thread_ends_a_suspended_bias() {
    check(program, &[park, program], false);
}

#[test]
fn without_membarrier_it_is_a_mutex_from_the_start() {
    MEMBARRIER.set(Membarrier::Refused);
    check(program_twice, &[service], false);
}

#[test]
#[should_panic = "Causality violation"]
fn the_model_catches_a_missing_membarrier() {
    MEMBARRIER.set(Membarrier::Missing);
    check(program, &[service], true);
}
