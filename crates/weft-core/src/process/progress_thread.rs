//! A thread that waits inside MPI on the program's behalf. Unlike the service thread it makes
//! progress while the program does too, and it runs nonblocking collectives, with the user's operations.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::progress::Progress;
use crate::{Result, error};

/// Stops the thread when dropped, which must be before the process is finalized.
pub struct ProgressThread {
    progress: Progress,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(progress: &Progress) -> Result<Self> {
        // Otherwise its sleep would be taken for the program's, and so for a deadlock.
        progress.shared.observer.declare_callers(true);
        let stop = Arc::new(AtomicBool::new(false));
        let run = {
            let (progress, stop) = (progress.clone(), stop.clone());
            move || progress.wait_until(|| stop.load(Relaxed).then_some(()))
        };
        let thread = weft_limits::spawn_thread("weft-progress", run)
            .map_err(|error| error!(Other, "cannot start a progress thread: {error}"))?;
        Ok(Self { progress: progress.clone(), stop, thread: Some(thread) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.progress.wake_waiters();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
