//! Loom's primitives under the names of `src/sync.rs`, and a model of `membarrier`.
//!
//! `membarrier` makes each other thread run a full fence at some point during the call. That point
//! is before or after any given compiler fence of the thread. So either the caller then sees all
//! that the thread did before its compiler fence, or the thread sees, after it, all that the caller
//! did before the call. One word for each thread, which both fences swap, gives exactly that. A
//! `SeqCst` fence would give too much: it also orders light fences among themselves.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;

pub use loom::cell::UnsafeCell;
pub use loom::hint::spin_loop;
pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
pub use loom::sync::{Mutex, MutexGuard};
pub use loom::thread::yield_now;

/// More would only repeat states.
pub const SPINS: u32 = 1;

const THREADS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Membarrier {
    Works,
    Refused,
    /// A planted bug: the call succeeds, and orders nothing.
    Missing,
}

std::thread_local! {
    /// Loom runs all threads of a model on the thread of its test.
    pub static MEMBARRIER: Cell<Membarrier> = const { Cell::new(Membarrier::Works) };
}

loom::lazy_static! {
    static ref FENCE_WORDS: [AtomicUsize; THREADS] = Default::default();
    /// Not Loom's atomic, since numbering the threads is no part of the model.
    static ref THREADS_SEEN: std::sync::atomic::AtomicUsize = Default::default();
}

loom::thread_local! {
    static THREAD_INDEX: usize = THREADS_SEEN.fetch_add(1, Relaxed);
}

pub fn current_thread() -> usize {
    THREAD_INDEX.with(|index| index + 1)
}

pub fn register_heavy_fence() -> bool {
    // A lazy static orders its users after its maker, so make both before there are threads.
    let _ = (&*FENCE_WORDS, &*THREADS_SEEN);
    MEMBARRIER.get() != Membarrier::Refused
}

pub fn light_fence() {
    FENCE_WORDS[current_thread() - 1].swap(0, AcqRel);
}

pub fn heavy_fence() {
    assert!(MEMBARRIER.get() != Membarrier::Refused, "membarrier was not registered");
    if MEMBARRIER.get() == Membarrier::Works {
        let others = (0..THREADS).filter(|&index| index != current_thread() - 1);
        others.for_each(|index| _ = FENCE_WORDS[index].swap(0, AcqRel));
    }
}

pub fn sleep(_: Duration) {
    yield_now();
}
