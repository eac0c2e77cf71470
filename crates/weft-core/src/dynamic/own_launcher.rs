//! Spawning from a process that Weft's `mpirun` did not start: it runs an `mpirun` of its own.
//!
//! The two jobs still end as they would under one launcher. If the children fail, the parent
//! aborts; if the parent dies, the children are ended; and the parent's finalize waits for them.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::Signal;
use weft_pmi::Spawn;

use crate::mutex::lock;
use crate::process::Process;
use crate::{Result, error};

/// The threads that watch this process's own launchers. Each ends when its launcher does.
#[derive(Default)]
pub struct OwnLaunchers(Mutex<Vec<JoinHandle<io::Result<i32>>>>);

impl OwnLaunchers {
    /// Starts `job`, and waits until it `has_connected`.
    pub(super) fn launch(
        &self,
        process: &Arc<Process>,
        job: &Spawn,
        has_connected: impl Fn() -> bool,
    ) -> Result<()> {
        let program = weft_settings::tree::program().ok_or_else(|| {
            error!(Spawn, "cannot find bin/weft in the tree that holds Weft's library")
        })?;
        // Whoever sets this first decides whether a failure is the spawn's, or a running job's.
        let is_decided = Arc::new(AtomicBool::new(false));
        let watch = {
            let (process, is_decided, description) =
                (process.clone(), is_decided.clone(), job.encode());
            move || {
                let outcome = run(&program, &description);
                if let (true, &Ok(status @ 1..)) = (is_decided.swap(true, SeqCst), &outcome) {
                    process.abort(status, "a job that this process spawned has failed");
                }
                outcome
            }
        };
        let failed = |cause: io::Error| {
            error!(Spawn, "cannot start Weft's launcher: {}", weft_limits::explain(&cause))
        };
        let watcher = std::thread::Builder::new()
            .name("weft-spawn".to_owned())
            .spawn(watch)
            .map_err(failed)?;
        process.progress.wait_until(|| (has_connected() || is_decided.load(SeqCst)).then_some(()));
        if is_decided.swap(true, SeqCst) {
            let status = watcher.join().expect("the watcher does not panic").map_err(failed)?;
            return Err(error!(
                Spawn,
                "the new job ended with status {status} before it called MPI_Init"
            ));
        }
        let mut watchers = lock(&self.0);
        watchers.retain(|watcher| !watcher.is_finished());
        watchers.push(watcher);
        Ok(())
    }

    /// Waits until the jobs that this process launched have ended.
    pub fn wait(&self, process: &Process) {
        let watchers = std::mem::take(&mut *lock(&self.0));
        process.progress.wait_until(|| watchers.iter().all(JoinHandle::is_finished).then_some(()));
    }
}

/// Returns the launcher's exit status. The kernel ties the launcher's life to the calling thread,
/// with SIGKILL: after SIGTERM the children would have a grace period, which a crash does not allow.
fn run(program: &Path, description: &str) -> io::Result<i32> {
    let mut command = Command::new(program);
    command.arg(Spawn::FLAG).stdin(Stdio::piped());
    // SAFETY: the closure only makes a system call.
    unsafe {
        command
            .pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    let mut launcher = command.spawn()?;
    if let Some(mut input) = launcher.stdin.take() {
        // If the launcher has gone, its status tells.
        let _ = input.write_all(description.as_bytes());
    }
    // A program that reaps its own children may have taken the status first.
    Ok(launcher.wait().map_or(0, |status| status.code().unwrap_or(1)))
}
