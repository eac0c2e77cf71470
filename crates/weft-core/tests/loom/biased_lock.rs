//! The engine's lock, between its owner, the service thread and a second thread of the program.

use std::sync::Arc;

use crate::lock::BiasedLock;
use crate::model;
use crate::sync::{MEMBARRIER, Membarrier};

type Lock = BiasedLock<u32>;

/// Takes the lock, and returns how often.
type Thread = fn(&Lock) -> u32;

fn program(lock: &Lock) -> u32 {
    lock.with(|count| *count += 1);
    1
}

fn service(lock: &Lock) -> u32 {
    lock.borrow(|count| *count += 1);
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
        let lock = Arc::new(Lock::new(0));
        let spawn = |&thread: &Thread| {
            let lock = lock.clone();
            loom::thread::spawn(move || thread(&lock))
        };
        let threads: Vec<_> = others.iter().map(spawn).collect();
        let own = owner(&lock);
        let theirs: u32 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        assert_eq!(lock.with(|count| *count), own + theirs);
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
