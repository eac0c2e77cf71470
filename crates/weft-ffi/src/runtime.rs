//! The one `Process` behind the C interface, and who is using it (MPI 5.0, chapter 11).
//!
//! The first of `MPI_Init` and `MPI_Session_init` starts it. A job can be joined only once, so in a
//! program that uses sessions, and may open another at any time, it runs until the program exits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use weft_core::process::Process;
use weft_core::{Result, error};
use weft_settings::Settings;

use crate::api::vendor::mpich::streams::finish_streams;
use crate::call::{PROCESS, Phase, not_running};
use crate::check;
use crate::other_abis::{self, Occasion};

struct State {
    /// `MPI_Init`, and each open session.
    users: usize,
    /// Set by the first session: the process that must finalize when it exits. A forked child of it
    /// must not.
    finalizes_at_exit: Option<u32>,
    is_closed: bool,
    /// Settings that a tool has written, which override the environment's.
    overrides: BTreeMap<String, String>,
}

static STATE: Mutex<State> = Mutex::new(State {
    users: 0,
    finalizes_at_exit: None,
    is_closed: false,
    overrides: BTreeMap::new(),
});

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    World,
    Session,
}

#[inline]
pub fn process() -> Result<&'static Arc<Process>> {
    started().ok_or_else(not_running)
}

#[inline]
pub fn started() -> Option<&'static Arc<Process>> {
    PROCESS.get()
}

/// Starts the process if need be, and keeps it running until the matching [`release`].
pub fn acquire(user: User, is_threaded: bool) -> Result<&'static Arc<Process>> {
    let mut state = state();
    if state.is_closed {
        return Err(error!(
            Other,
            "MPI_Finalize has left the job. To use MPI after it, open a session before it"
        ));
    }
    let process = match started() {
        Some(process) => process,
        None => {
            other_abis::check(Occasion::Called);
            end_on_panic();
            let process = Process::start(read_settings(&state.overrides)?)?;
            let process = PROCESS.get_or_init(|| process);
            if process.settings().launch.check {
                weft_check::start(process);
            }
            other_abis::check(Occasion::LoadedOrStarted);
            process
        }
    };
    if user == User::Session && state.finalizes_at_exit.replace(std::process::id()).is_none() {
        // SAFETY: the library is never unloaded, so the handler outlives the program.
        unsafe { libc::atexit(finalize_at_exit) };
    }
    state.users += 1;
    // Any thread may open a session at any time.
    process.observer.declare_callers(is_threaded || user == User::Session);
    let is_threaded = is_threaded
        || process.observer.times_calls()
        || weft_check::is_on()
        || Phase::Threaded.is_current();
    if is_threaded { Phase::Threaded } else { Phase::Running }.enter();
    Ok(process)
}

pub fn release() -> Result<()> {
    let mut state = state();
    state.users -= 1;
    if state.users > 0 {
        return Ok(());
    }
    state.is_closed = state.finalizes_at_exit.is_none();
    finish_streams();
    Phase::Finished.enter();
    if state.is_closed {
        drop(state);
        check::finalize(true);
        return process()?.finalize();
    }
    Ok(())
}

/// A program that exits with a session open has failed, and the launcher should see that it did.
extern "C" fn finalize_at_exit() {
    let Ok(mut state) = STATE.try_lock() else { return };
    if state.users == 0 && state.finalizes_at_exit == Some(std::process::id()) {
        state.is_closed = true;
        drop(state);
        check::finalize(false);
        if let Some(Err(error)) = started().map(|process| process.finalize()) {
            eprintln!("error: {error}");
        }
    }
}

/// A panic is a bug in Weft, after which its locks and queues cannot be trusted. Unwinding would
/// stop at the C boundary anyway, but would leave the job hanging if it began on the service thread.
fn end_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("error: Weft has hit a bug of its own, and ends this process");
        report(panic);
        std::process::abort();
    }));
}

fn read_settings(overrides: &BTreeMap<String, String>) -> Result<Settings> {
    Settings::with_overrides(std::env::vars_os(), overrides)
        .map_err(|problem| error!(Other, "{problem}"))
}

/// The settings in force, or those that would be if the process started now.
pub fn settings() -> Result<Settings> {
    match started() {
        Some(process) => Ok(process.settings().clone()),
        None => read_settings(&state().overrides),
    }
}

/// Changes a setting. `Ok(false)` means that it is too late: the process has started.
pub fn override_setting(name: &str, text: &str) -> Result<bool> {
    let mut state = state();
    if started().is_some() {
        return Ok(false);
    }
    let mut overrides = state.overrides.clone();
    overrides.insert(name.to_owned(), text.to_owned());
    read_settings(&overrides)?;
    state.overrides = overrides;
    Ok(true)
}
