//! Threads for calls that block.

use std::thread::Thread;

use crate::error::{Error, Result};

/// Runs a call that may block for seconds on a thread of its own.
pub fn in_background(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let builder = std::thread::Builder::new().name(name.to_owned());
    let thread = weft_limits::with_signals_blocked(|| builder.spawn(work));
    thread.map(|handle| handle.thread().clone()).map_err(|error| Error {
        verb: "pthread_create",
        errno: error.raw_os_error().unwrap_or(libc::EAGAIN),
    })
}
