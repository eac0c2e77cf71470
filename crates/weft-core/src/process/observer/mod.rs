//! What a process notes about itself as it runs, for [`watch`](super::watch) to show the launcher.

mod profile;
mod waits;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use weft_pmi::watch::{Report, Watch};
use weft_transport::{Peer, ProcessName};

use self::profile::Recorder;
pub use self::waits::{Lister, Listing, Listings, Waits};
use crate::mutex::lock;

pub struct Observer {
    pub me: ProcessName,
    /// `None` under any other launcher.
    pub watch: Option<Watch>,
    pub recorder: Option<Mutex<Recorder>>,
    pub listings: Mutex<Listings>,
    /// Waits that something other than a message can end.
    pub outside_waits: AtomicU32,
    pub promised_one_caller: AtomicBool,
    pub allowed_many_callers: AtomicBool,
}

impl Observer {
    pub fn new(me: ProcessName, watch: Option<Watch>, began: Instant) -> Self {
        let is_timed =
            watch.as_ref().is_some_and(|watch| watch.wants_profile || watch.wants_timeline());
        Self {
            me,
            watch,
            recorder: is_timed.then(|| Mutex::new(Recorder::new(began))),
            listings: Mutex::default(),
            outside_waits: AtomicU32::new(0),
            promised_one_caller: AtomicBool::new(false),
            allowed_many_callers: AtomicBool::new(false),
        }
    }

    pub fn has_one_caller(&self) -> bool {
        self.promised_one_caller.load(Relaxed) && !self.allowed_many_callers.load(Relaxed)
    }

    /// Records a call that ends now.
    pub fn record(&self, name: &'static str, began: Instant) {
        if let (Some(recorder), Some(watch)) = (&self.recorder, &self.watch) {
            let ended = Instant::now();
            lock(recorder).record(name, began, ended, watch);
        }
    }

    /// Sends what is left of the timeline, and the profile.
    pub fn finish(&self, sent: Vec<(Peer, u64)>, job_size: usize) {
        let (Some(recorder), Some(watch)) = (&self.recorder, &self.watch) else { return };
        let mut recorder = lock(recorder);
        if watch.wants_profile {
            watch.report(&Report::Profile(recorder.profile(sent, job_size)));
        }
        recorder.send_timeline(watch, true);
    }
}
