//! Shows Weft's launcher what this process is doing: where it waits, and where its time goes.
//!
//! Nothing here is on the path of a message. A thread notes its call only as it lies down to sleep,
//! the service thread answers the launcher's questions, and calls are timed only when asked for.

mod calls;
mod condition;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use weft_pmi::watch::{Activity, Report, Request};

pub(super) use self::calls::current_call;
pub use self::calls::{CallName, enter_call, leave_call, note_call};
use super::Process;
use super::observer::Lister;
use super::shared::Core;
use crate::engine::{Engine, Pattern};
use crate::mutex::lock;

/// A waiting thread is up for a moment between naps, so a rank that seems to run gets more looks.
const LOOKS: u32 = 3;
/// The most of its timeline that a rank loses if it is killed.
const TIMELINE_DELAY: Duration = Duration::from_millis(500);

/// What the service thread keeps from one tick to the next.
#[derive(Default)]
pub(super) struct Inquiries {
    /// The number of each, and the looks that it has had.
    open: Vec<(u64, u32)>,
    timeline_sent_at: Option<Instant>,
}

impl Inquiries {
    /// Call it on the service thread at every tick.
    pub fn tend(&mut self, core: &Core, now: Instant) {
        let Some(watch) = &core.observer.watch else { return };
        while let Some(request) = watch.next_request() {
            match request {
                Request::Inquiry(number) => self.open.push((number, 0)),
                Request::Outage => core.borrow(|shared| shared.engine.transport().note_outage()),
            }
        }
        if self.timeline_sent_at.is_none_or(|time| now - time >= TIMELINE_DELAY)
            && let Some(Ok(mut recorder)) = core.observer.recorder.as_ref().map(Mutex::try_lock)
        {
            recorder.send_timeline(watch, false);
            self.timeline_sent_at = Some(now);
        }
        if self.open.is_empty() {
            return;
        }
        let condition = core.borrow(|shared| condition::examine(core, shared));
        self.open.retain_mut(|(number, looks)| {
            *looks += 1;
            let looks_again = *looks < LOOKS && matches!(condition.activity, Activity::Running(_));
            if !looks_again {
                watch.report(&Report::Condition(*number, condition.clone()));
            }
            looks_again
        });
    }
}

/// While one exists, the process is not taken for deadlocked.
pub struct OutsideWait(Arc<Core>);

impl Drop for OutsideWait {
    fn drop(&mut self) {
        self.0.observer.outside_waits.fetch_sub(1, Relaxed);
    }
}

impl Process {
    /// Whether a binding has to tell of each call with [`enter_call`] and [`leave_call`].
    pub fn times_calls(&self) -> bool {
        self.core.observer.recorder.is_some()
    }

    /// Says whether the program may call MPI on one thread while it waits on another. If it ever
    /// may, or has not said, any thread that is not waiting rules a deadlock out.
    pub fn declare_callers(&self, are_many: bool) {
        let observer = &self.core.observer;
        let flag =
            if are_many { &observer.allowed_many_callers } else { &observer.promised_one_caller };
        flag.store(true, Relaxed);
    }

    /// Lets reports name a communicator, and the ranks in it.
    pub fn list_communicator(&self, lister: Lister) {
        if self.core.observer.watch.is_some() {
            lock(&self.core.observer.listings).add(lister);
        }
    }

    /// To be held while waiting for anything but a message: a socket, a disk, another program.
    pub fn outside_wait(&self) -> OutsideWait {
        self.core.observer.outside_waits.fetch_add(1, Relaxed);
        OutsideWait(self.core.clone())
    }

    /// Like [`Self::wait_for`], for a `check` that looks for a message and posts no receive.
    pub fn wait_for_message<T>(
        &self,
        pattern: Pattern,
        check: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        self.core.with(|shared| shared.waits.probes.push(pattern));
        let found = self.wait_for(check);
        self.core.with(|shared| {
            let probes = &mut shared.waits.probes;
            probes.iter().position(|other| *other == pattern).map(|place| probes.swap_remove(place))
        });
        found
    }
}
