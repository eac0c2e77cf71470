//! What every entry point does first and last.

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use weft_core::process::{CallName, Observer, Process, enter_call, leave_call, note_call};
use weft_core::{Error, Result, error};

use crate::other_abis::{self, Occasion};

/// Where the library is in its life. One byte answers both questions that every call asks: may it
/// run, and can other threads be inside MPI?
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Unstarted,
    Running,
    /// Running with `MPI_THREAD_MULTIPLE`, or with calls being timed or checked. Each takes the slow way in.
    Threaded,
    Finished,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Unstarted as u8);

/// Set by `runtime`, when the process starts.
pub(crate) static PROCESS: OnceLock<Arc<Process>> = OnceLock::new();

impl Phase {
    #[inline]
    pub fn is_current(self) -> bool {
        PHASE.load(Ordering::Acquire) == self as u8
    }

    pub fn enter(self) {
        PHASE.store(self as u8, Ordering::Release);
    }
}

thread_local! {
    static IN_USE: RefCell<Vec<Arc<dyn Any + Send + Sync>>> = const { RefCell::new(Vec::new()) };
}

/// Keeps `object` alive until this thread's current call returns. With `MPI_THREAD_MULTIPLE`, one
/// thread may free a handle while another is still blocked in a call that uses it.
pub fn keep_for_call(object: Arc<dyn Any + Send + Sync>) {
    // The list is gone only in a call made by an exit handler or a thread's destructor.
    let _ = IN_USE.try_with(|objects| objects.borrow_mut().push(object));
}

/// One call into the library, from its entry to its return.
pub struct Call {
    /// How many objects the calls further up this thread's stack keep, if any are kept.
    kept_by_callers: Option<usize>,
}

impl Call {
    /// Begins a call that needs MPI to be running, and leaves its name for the report of a hang.
    #[inline]
    pub fn begin(name: CallName) -> Result<Self> {
        if Phase::Running.is_current() {
            note_call(name);
            return Ok(Self { kept_by_callers: None });
        }
        Self::begin_slowly(name)
    }

    #[inline(never)]
    fn begin_slowly(name: CallName) -> Result<Self> {
        if Phase::Threaded.is_current() {
            Ok(Self::begin_any_time(name))
        } else {
            Err(not_running())
        }
    }

    /// Begins a call that is allowed before MPI starts and after it ends.
    pub fn begin_any_time(name: CallName) -> Self {
        let kept = || IN_USE.try_with(|objects| objects.borrow().len()).ok();
        let kept_by_callers = Phase::Threaded.is_current().then(kept).flatten();
        match kept_by_callers {
            Some(_) => enter_call(name, observer()),
            None => note_call(name),
        }
        Self { kept_by_callers }
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if let Some(len) = self.kept_by_callers {
            end_slowly(len);
        }
    }
}

fn observer() -> Option<&'static Observer> {
    PROCESS.get().map(|process| &*process.observer)
}

/// Releases what this call has kept beyond the first `len` objects.
#[inline(never)]
fn end_slowly(len: usize) {
    leave_call(observer());
    // One at a time, so that the list is not borrowed while a destructor runs.
    while let Some(object) =
        IN_USE.with_borrow_mut(|objects| if objects.len() > len { objects.pop() } else { None })
    {
        drop(object);
    }
}

#[cold]
pub fn not_running() -> Error {
    other_abis::check(Occasion::Called);
    if Phase::Finished.is_current() {
        error!(Other, "called after MPI was finalized")
    } else {
        error!(Other, "called before MPI_Init or MPI_Session_init")
    }
}
