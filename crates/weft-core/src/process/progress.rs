//! The progress loop. Every blocking call waits in [`Progress::wait`].

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::AsFd;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::backoff::{Backoff, Pause, SPINS};
use super::observer::current_call;
use super::shared::Shared;
use super::tasks::poll_once;
use crate::Result;
use crate::engine::{Engine, Request, Status};

/// What a waiter has found, or else the engine's event count.
pub(super) type Turn<T> = ControlFlow<T, u64>;

/// A turn costs no more than checking this many requests.
const REQUESTS_FOR_A_TURN: usize = 32;

/// Access to the engine for the program's threads.
#[derive(Clone)]
pub struct Progress {
    pub(super) shared: Arc<Shared>,
}

impl Progress {
    /// Repeats `step`, which takes one turn. While the event count stands still, the thread spins,
    /// then yields, then sleeps.
    #[inline(always)]
    pub(super) fn wait<T>(&self, mut step: impl FnMut() -> Turn<T>) -> T {
        let (mut seen, mut spins, mut backoff) = (0, 0, None);
        loop {
            match step() {
                Break(found) => return found,
                Continue(events) if events != seen => (seen, spins, backoff) = (events, 0, None),
                Continue(_) if spins < self.shared.contention.spins() => {
                    spins += 1;
                    std::hint::spin_loop();
                }
                Continue(events) => spins = self.back_off(&mut backoff, events),
            }
        }
    }

    /// One turn: `poll`, the hooks that are due and `check` under the lock, and then the tasks.
    #[inline(always)]
    pub(super) fn turn<P, T>(
        &self,
        poll: impl FnOnce(&mut Engine) -> P,
        check: impl FnOnce(&mut Engine, P) -> Option<T>,
    ) -> Turn<T> {
        let shared = &*self.shared;
        shared.note_activity();
        let (found, events) = shared.with(
            #[inline(always)]
            |locked| {
                let polled = poll(&mut locked.engine);
                locked.hooks.poll(&mut locked.engine);
                shared.report_diagnostics(&mut locked.engine);
                (check(&mut locked.engine, polled), locked.engine.events())
            },
        );
        if shared.tasks.any() {
            self.run_tasks(events);
        }
        found.map_or(Continue(events), Break)
    }

    /// One turn with nothing to check. Returns the event count.
    #[inline(never)]
    fn plain_turn(&self) -> u64 {
        let Continue(events) = self.turn(Engine::progress, |_, ()| None::<Infallible>);
        events
    }

    /// Drives progress until `check`, which runs with the engine locked, finds something.
    #[inline(always)]
    pub fn wait_for<T>(&self, mut check: impl FnMut(&mut Engine) -> Option<T>) -> T {
        if let Some(found) = self.with_engine(
            #[inline(always)]
            |engine| check(engine),
        ) {
            return found;
        }
        self.wait(
            #[inline(always)]
            || {
                self.turn(
                    Engine::progress,
                    #[inline(always)]
                    |engine, ()| check(engine),
                )
            },
        )
    }

    /// Drives progress until `check`, which runs without the lock, finds something.
    #[inline(always)]
    pub fn wait_until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        self.wait(
            #[inline(always)]
            || check().map_or_else(|| Continue(self.plain_turn()), Break),
        )
    }

    /// Polls `future` on this stack, and drives progress until it is ready.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_until(
            #[inline(always)]
            || poll_once(future.as_mut()),
        )
    }

    /// Makes progress without waiting.
    pub fn poll(&self) {
        self.test(|_| None::<()>);
    }

    /// Takes one turn, with `check` under the lock. A program that tests in a loop yields to other
    /// processes as a waiter does.
    #[inline]
    pub fn test<T>(&self, check: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        match self.turn(Engine::progress, |engine, ()| check(engine)) {
            Break(found) => Some(found),
            Continue(events) => {
                self.shared.contention.note_failed_test(events);
                None
            }
        }
    }

    /// Replaces [`Self::poll`], at half its cost, if that would find nothing to do and `is_waiting`
    /// returns true. Otherwise it does nothing, and returns false.
    #[inline(always)]
    pub(super) fn poll_if_idle(&self, is_waiting: impl FnOnce(&mut Engine) -> bool) -> bool {
        let shared = &*self.shared;
        let events = shared.with(
            #[inline(always)]
            |locked| {
                (is_waiting(&mut locked.engine) && locked.is_idle()).then(|| locked.engine.events())
            },
        );
        let Some(events) = events.filter(|_| !shared.tasks.any()) else { return false };
        shared.note_activity();
        shared.contention.note_failed_test(events);
        true
    }

    /// Takes more turns for as long as they make progress, before a scan of `requests` requests.
    /// One turn completes only so many, and a scan after each would take quadratic time.
    #[inline]
    pub fn catch_up(&self, requests: usize) {
        for _ in 0..requests / REQUESTS_FOR_A_TURN {
            let before = self.with_engine(|engine| engine.events());
            if self.plain_turn() == before {
                return;
            }
        }
    }

    /// Runs `work` with the engine locked. It must not wait, nor take the lock again.
    #[inline(always)]
    pub fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.shared.with(
            #[inline(always)]
            |locked| work(&mut locked.engine),
        )
    }

    /// Makes every waiter check again, after a change that the engine knows nothing of.
    pub fn wake_waiters(&self) {
        self.with_engine(Engine::note_event);
    }

    /// Completes a request that the engine does not drive.
    pub(super) fn complete(&self, request: Request, outcome: Result<Status>) {
        self.with_engine(|engine| {
            match outcome {
                Ok(status) => engine.requests()[request].completion.status = status,
                Err(error) => engine.note_error(request, error),
            }
            engine.requests().complete(request);
            engine.note_event();
        });
    }

    #[inline(never)]
    fn run_tasks(&self, events: u64) {
        self.shared.tasks.run(|request, outcome| self.complete(request, outcome));
        // Another thread may have seen an event, found no tasks because we held them, and slept.
        self.with_engine(|engine| {
            if engine.events() != events {
                engine.note_event();
            }
        });
    }

    /// Yields or sleeps, and returns the count at which spinning resumes.
    #[cold]
    fn back_off(&self, backoff: &mut Option<Backoff>, events: u64) -> u32 {
        match backoff.get_or_insert_with(Backoff::new).pause(&self.shared.contention) {
            Pause::Yielded => 0,
            Pause::Sleep { timeout, is_first } => {
                self.sleep(events, timeout, is_first);
                SPINS
            }
        }
    }

    /// Sleeps until the engine's event count may have left `events`, or for `timeout`.
    fn sleep(&self, events: u64, timeout: Duration, is_first: bool) {
        let Some((wakeup, descriptors, timeout)) = self.shared.with(|locked| {
            if locked.engine.events() != events {
                return None;
            }
            let timeout = locked.arm(timeout)?;
            let wakeup = locked.sleepers.add(events, current_call(), is_first)?;
            Some((wakeup, locked.descriptors.clone(), timeout))
        }) else {
            return;
        };
        let is_readable =
            wakeup.sleep(descriptors.data.iter().map(AsFd::as_fd), timeout).readable != 0;
        self.shared.with(|locked| {
            locked.sleepers.remove(wakeup);
            // A peer rings the doorbell once, so the other sleepers have to wake and arm it again.
            if is_readable && locked.engine.transport().clear_doorbell() {
                locked.engine.note_event();
            }
            // After a time-out the transports stay armed: see `Arming`.
            if locked.sleepers.is_empty() && (is_readable || locked.engine.events() != events) {
                locked.disarm();
            }
        });
    }
}
