//! Shows Weft's launcher what this process is doing: where it waits, and where its time goes.
//!
//! Nothing here is on the path of a message. A thread notes its call only as it goes to sleep,
//! the service thread answers the launcher's questions, and calls are timed only when asked for.

mod condition;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use weft_pmi::watch::{Activity, Report, Request};

use super::shared::Shared;

/// A waiting thread is awake for a moment between sleeps, so a rank that seems to run is sampled again.
const SAMPLES: u32 = 3;
/// The most of its timeline that a rank loses if it is killed.
const TIMELINE_DELAY: Duration = Duration::from_millis(500);

/// What the service thread keeps from one tick to the next.
#[derive(Default)]
pub(super) struct Inquiries {
    /// The number of each, and the samples taken for it.
    open: Vec<(u64, u32)>,
    timeline_sent_at: Option<Instant>,
}

impl Inquiries {
    /// Call it on the service thread at every tick.
    pub fn answer(&mut self, shared: &Shared, now: Instant) {
        let Some(watch) = &shared.observer.watch else { return };
        while let Some(request) = watch.next_request() {
            match request {
                Request::QueryState(number) => self.open.push((number, 0)),
                Request::Outage => shared.borrow(|locked| locked.engine.transport().note_outage()),
            }
        }
        if self.timeline_sent_at.is_none_or(|time| now - time >= TIMELINE_DELAY)
            && let Some(Ok(mut recorder)) = shared.observer.recorder.as_ref().map(Mutex::try_lock)
        {
            recorder.send_timeline(watch, false);
            self.timeline_sent_at = Some(now);
        }
        if self.open.is_empty() {
            return;
        }
        let condition = shared.borrow(|locked| condition::examine(shared, locked));
        self.open.retain_mut(|(number, samples)| {
            *samples += 1;
            let samples_again =
                *samples < SAMPLES && matches!(condition.activity, Activity::Running(_));
            if !samples_again {
                watch.report(&Report::RankState(*number, condition.clone()));
            }
            samples_again
        });
    }
}
