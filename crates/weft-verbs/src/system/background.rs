//! Threads for calls that block.

use std::thread::Thread;

use crate::error::{Error, Result};

/// Runs a call that may block for seconds on a thread of its own.
pub fn in_background(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let thread = weft_limits::spawn_thread(name, work);
    thread.map(|handle| handle.thread().clone()).map_err(|error| Error {
        verb: "pthread_create",
        errno: error.raw_os_error().unwrap_or(libc::EAGAIN),
    })
}
