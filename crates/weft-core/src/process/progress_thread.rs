//! A thread that waits inside MPI on the program's behalf. Unlike the service thread it never
//! stands back, and it runs nonblocking collectives, with the user's operations.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::Process;
use crate::{Result, error};

/// Stops the thread when dropped, which must be before the process is finalized.
pub struct ProgressThread {
    process: Arc<Process>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(process: &Arc<Process>) -> Result<Self> {
        // Otherwise its sleep would be taken for the program's, and so for a deadlock.
        process.declare_callers(true);
        let stop = Arc::new(AtomicBool::new(false));
        let run = {
            let (process, stop) = (process.clone(), stop.clone());
            move || process.wait_until(|| stop.load(Relaxed).then_some(()))
        };
        let builder = std::thread::Builder::new().name("weft-progress".to_owned());
        let thread = weft_limits::with_signals_blocked(|| builder.spawn(run))
            .map_err(|error| error!(Other, "cannot start a progress thread: {error}"))?;
        Ok(Self { process: process.clone(), stop, thread: Some(thread) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.process.with_engine(|engine| engine.note_event());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
