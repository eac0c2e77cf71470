//! What the threads that wait, and the communicators that they wait on, have made known.

use std::sync::Arc;

use weft_pmi::watch::Stillness;

use crate::engine::{Context, Pattern};
use crate::group::Group;
use crate::process::alarm::Alarm;

/// A communicator as a report names it.
pub struct Listing {
    pub context: Context,
    /// The group that a source is a rank of.
    pub sources: Group,
    pub name: String,
}

/// Gives `None` once its communicator is gone.
pub type Lister = Box<dyn Fn() -> Option<Listing> + Send>;

#[derive(Default)]
pub struct Listings {
    listers: Vec<Lister>,
    /// How many were left by the last sweep.
    kept: usize,
}

impl Listings {
    pub fn add(&mut self, lister: Lister) {
        if self.listers.len() > 2 * self.kept + 16 {
            self.listers.retain(|lister| lister().is_some());
            self.kept = self.listers.len();
        }
        self.listers.push(lister);
    }

    pub fn contexts(&self) -> impl Iterator<Item = Context> {
        self.listers.iter().filter_map(|lister| Some(lister()?.context))
    }

    pub fn find(&self, context: Context) -> Option<Listing> {
        self.listers
            .iter()
            .filter_map(|lister| lister())
            .find(|found| found.context == context.base())
    }
}

/// Kept under the engine's lock.
#[derive(Default)]
pub struct Waits {
    /// The call of the thread that last slept on each alarm.
    calls: Vec<(Arc<Alarm>, &'static str)>,
    begun: u64,
    naps: u64,
    /// What blocking probes look for. They have no request to show it.
    pub probes: Vec<Pattern>,
}

impl Waits {
    /// Notes that a thread lies down in `call`, for the first time since anything happened or again.
    pub fn note_nap(&mut self, alarm: &Arc<Alarm>, call: &'static str, is_first: bool) {
        self.calls.retain(|(other, _)| !Arc::ptr_eq(other, alarm));
        self.calls.push((alarm.clone(), call));
        self.begun += u64::from(is_first);
        self.naps += 1;
    }

    pub fn call_of(&self, alarm: &Arc<Alarm>) -> &'static str {
        let found = self.calls.iter().find(|(other, _)| Arc::ptr_eq(other, alarm));
        found.map(|&(_, call)| call).filter(|call| !call.is_empty()).unwrap_or("(a call)")
    }

    pub fn stillness(&self, events: u64) -> Stillness {
        Stillness { mark: events.wrapping_add(self.begun), naps: self.naps }
    }
}
