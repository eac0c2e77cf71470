//! The records that need no lock on the engine.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use weft_pmi::watch::Watch;
use weft_transport::{Peer, ProcessName};

use super::held_sends::HeldSends;
use super::listings::{Lister, Listings};
use super::profile::Recorder;
use crate::mutex::lock;

pub struct Observer {
    pub(in crate::process) me: ProcessName,
    /// `None` if neither Weft's launcher nor a monitor watches.
    pub(in crate::process) watch: Option<Watch>,
    pub(in crate::process) recorder: Option<Mutex<Recorder>>,
    pub(in crate::process) listings: Mutex<Listings>,
    /// Waits that something other than a message can end.
    pub(in crate::process) external_waits: AtomicU32,
    pub held_sends: HeldSends,
    promised_one_caller: AtomicBool,
    allowed_many_callers: AtomicBool,
}

/// While one exists, the process is not reported as deadlocked.
pub struct ExternalWait(Arc<Observer>);

impl Drop for ExternalWait {
    fn drop(&mut self) {
        self.0.external_waits.fetch_sub(1, Relaxed);
    }
}

impl Observer {
    pub(in crate::process) fn new(me: ProcessName, watch: Option<Watch>, began: Instant) -> Self {
        let is_timed =
            watch.as_ref().is_some_and(|watch| watch.wants_profile || watch.wants_timeline());
        Self {
            me,
            watch,
            recorder: is_timed.then(|| Mutex::new(Recorder::new(began))),
            listings: Mutex::default(),
            external_waits: AtomicU32::new(0),
            held_sends: HeldSends::default(),
            promised_one_caller: AtomicBool::new(false),
            allowed_many_callers: AtomicBool::new(false),
        }
    }

    /// Whether a binding has to report each call with `enter_call` and `leave_call`.
    pub fn times_calls(&self) -> bool {
        self.recorder.is_some()
    }

    /// Says whether the program may call MPI on one thread while it waits on another. If it ever
    /// may, or has not said, any thread that is not waiting rules a deadlock out.
    pub fn declare_callers(&self, are_many: bool) {
        let flag = if are_many { &self.allowed_many_callers } else { &self.promised_one_caller };
        flag.store(true, Relaxed);
    }

    /// Lets reports name a communicator, and the ranks in it.
    pub fn list_communicator(&self, lister: Lister) {
        if self.watch.is_some() {
            lock(&self.listings).add(lister);
        }
    }

    /// To be held while waiting for anything but a message: a socket, a disk, another program.
    pub fn external_wait(self: &Arc<Self>) -> ExternalWait {
        self.external_waits.fetch_add(1, Relaxed);
        ExternalWait(self.clone())
    }

    pub(in crate::process) fn has_one_caller(&self) -> bool {
        self.promised_one_caller.load(Relaxed) && !self.allowed_many_callers.load(Relaxed)
    }

    /// Records a call that ends now.
    pub(in crate::process) fn record(&self, name: &'static str, began: Instant) {
        if let (Some(recorder), Some(watch)) = (&self.recorder, &self.watch) {
            let ended = Instant::now();
            lock(recorder).record(name, began, ended, watch);
        }
    }

    /// Counts a run of a collective algorithm: its operation, its name, and among which ranks.
    #[cold]
    pub fn count_algorithm(&self, names: [&'static str; 3]) {
        if let Some(recorder) = &self.recorder {
            lock(recorder).count_algorithm(names);
        }
    }

    /// Sends what is left of the timeline, and the profile.
    pub(in crate::process) fn finish(&self, sent: Vec<(Peer, u64)>, job_size: usize) {
        let (Some(recorder), Some(watch)) = (&self.recorder, &self.watch) else { return };
        let mut recorder = lock(recorder);
        if watch.wants_profile {
            watch.report_profile(recorder.profile(sent, job_size));
        }
        recorder.send_timeline(watch, true);
    }
}
