//! Shows Weft's launcher, or a [`monitor`], what this process is doing: where it waits, and where
//! its time goes.
//!
//! Nothing here is on the path of a message. A thread notes its call only as it goes to sleep,
//! the service thread answers the launcher's queries, and calls are timed only when asked for.

pub(super) mod crash;
pub(super) mod monitor;
mod rank_state;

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
pub(super) struct Queries {
    /// The number of each, and the samples taken for it.
    open: Vec<(u64, u32)>,
    timeline_sent_at: Option<Instant>,
}

impl Queries {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Call it on the service thread at every tick. Returns whether the launcher had sent anything.
    pub fn answer(&mut self, shared: &Shared, now: Instant, is_outside_mpi: bool) -> bool {
        let Some(watch) = &shared.observer.watch else { return false };
        let mut has_request = false;
        while let Some(request) = watch.next_request() {
            has_request = true;
            match request {
                Request::QueryState(number) => self.open.push((number, 0)),
                Request::Outage => shared.borrow(|locked| locked.engine.transport().note_outage()),
                Request::ReleaseSends => shared.observer.held_sends.release(),
                Request::Died(dead) => shared.deaths.as_ref().map_or((), |it| it.hear(dead, now)),
                Request::Passed(stage) => shared.deaths.iter().for_each(|it| it.pass(stage)),
                Request::AllAreWatched(_) => {}
                Request::EndDeadlock(code) => {
                    shared.launcher.abort(code.into(), "ending the deadlocked job")
                }
            }
        }
        if self.timeline_sent_at.is_none_or(|time| now - time >= TIMELINE_DELAY)
            && let Some(Ok(mut recorder)) = shared.observer.recorder.as_ref().map(Mutex::try_lock)
        {
            recorder.send_timeline(watch, false);
            self.timeline_sent_at = Some(now);
        }
        if self.open.is_empty() {
            return has_request;
        }
        let state = shared.borrow(|locked| rank_state::examine(shared, locked));
        self.open.retain_mut(|(number, samples)| {
            *samples += 1;
            let samples_again = !is_outside_mpi
                && *samples < SAMPLES
                && matches!(state.activity, Activity::Running(_));
            if !samples_again {
                watch.report(&Report::RankState(*number, state.clone()));
            }
            samples_again
        });
        has_request
    }
}
