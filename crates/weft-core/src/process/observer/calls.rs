//! Which MPI call the program is in. A language binding says so, since only it knows the names.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Instant;

use super::state::Observer;

/// A reference to a reference, so that it is one word.
pub type CallName = &'static &'static str;

static LATEST: AtomicPtr<&'static str> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Clone, Copy)]
struct Outermost {
    name: CallName,
    began: Option<Instant>,
    /// How many calls its callbacks have under way.
    nested: u32,
}

thread_local! {
    static OUTERMOST: Cell<Option<Outermost>> = const { Cell::new(None) };
}

/// All that is needed while one thread calls MPI and no call is timed.
#[inline(always)]
pub fn note_call(name: CallName) {
    LATEST.store(std::ptr::from_ref(name).cast_mut(), Relaxed);
}

/// For every other case. [`leave_call`] must follow on the same thread.
pub fn enter_call(name: CallName, observer: Option<&Observer>) {
    OUTERMOST.set(Some(match OUTERMOST.get() {
        Some(call) => Outermost { nested: call.nested + 1, ..call },
        None => {
            // A program reads the clock to time its own work.
            let is_clock = *name == "MPI_Wtime";
            // Threads that poll with one call would otherwise fight over the cache line.
            if !is_clock && !std::ptr::eq(LATEST.load(Relaxed), name) {
                note_call(name);
            }
            let is_timed = !is_clock && observer.is_some_and(Observer::times_calls);
            Outermost { name, began: is_timed.then(Instant::now), nested: 0 }
        }
    }));
}

pub fn leave_call(observer: Option<&Observer>) {
    match (OUTERMOST.take(), observer) {
        (Some(call @ Outermost { nested: 1.., .. }), _) => {
            OUTERMOST.set(Some(Outermost { nested: call.nested - 1, ..call }));
        }
        (Some(Outermost { name, began: Some(began), .. }), Some(observer)) => {
            observer.record(name, began);
        }
        _ => {}
    }
}

/// The latest call that was noted, or nothing.
pub fn latest_call() -> &'static str {
    // SAFETY: only `note_call` stores here, and what it stores is a static reference.
    unsafe { LATEST.load(Relaxed).as_ref() }.copied().unwrap_or_default()
}

/// The call that this thread is in.
pub fn current_call() -> &'static str {
    OUTERMOST.get().map_or_else(latest_call, |call| *call.name)
}
