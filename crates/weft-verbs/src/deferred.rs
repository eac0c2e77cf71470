//! The jobs that [`System`](crate::System) has deferred.
//!
//! The queue is global, so that the check after each release of the transport's lock is one load.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::runtime::Job;

/// Changes only while the queue is locked.
static HAS_JOBS: AtomicBool = AtomicBool::new(false);

fn queue() -> MutexGuard<'static, VecDeque<Job>> {
    static QUEUE: Mutex<VecDeque<Job>> = Mutex::new(VecDeque::new());
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn push(job: Job) {
    let mut queue = queue();
    queue.push_back(job);
    HAS_JOBS.store(true, Relaxed);
}

/// True if a job that this thread has deferred is still queued. Other threads' jobs may be missed.
#[inline(always)]
pub fn has_jobs() -> bool {
    HAS_JOBS.load(Relaxed)
}

/// Takes the oldest job. Run it with the transport's lock released, and then poll the transport.
pub fn next_job() -> Option<Job> {
    let mut queue = queue();
    let job = queue.pop_front();
    HAS_JOBS.store(!queue.is_empty(), Relaxed);
    job
}
