//! The progress loop, and what a thread does while nothing happens: spin, yield, then sleep.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Process;
use super::alarm::Alarm;
use super::requests::Pending;
use super::tasks::poll_once;
use super::watch::current_call;
use crate::datatype::Buffer;
use crate::engine::{Completion, Engine, LONGEST_DIRECT, Pattern, Status};

/// Polls between yields on a core that nobody else wants.
const SPINS: u32 = 1000;
/// Polls before a blocking receive is posted. They outlast a round trip between two cores.
const DIRECT_SPINS: u32 = 200;
/// A thread sleeps after this many yields or this much time, whichever comes first. By then a
/// wake-up adds little to the wait.
const YIELDS: u32 = 200;
const WAKEFUL: Duration = Duration::from_millis(10);
/// A yield that takes this long has let another process run.
const SHARED_CORE: Duration = Duration::from_micros(2);
/// And this long, one that computes. A sleeper gets the core back from that sooner than a yielder.
const BUSY_CORE: Duration = Duration::from_millis(1);
/// A turn costs no more than a look at this many requests.
const REQUESTS_FOR_A_TURN: usize = 32;
const NAPS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

/// Whether other processes want this core. It is measured, not configured, so it holds under any
/// launcher, binding or cgroup.
#[derive(Default)]
pub struct Crowding {
    /// Quick yields still needed before the core counts as ours.
    doubt: AtomicU32,
    /// Tests in a row that saw the event count at `tested_at`.
    fruitless_tests: AtomicU32,
    tested_at: AtomicU32,
}

impl Crowding {
    #[inline(always)]
    fn spins(&self) -> u32 {
        if self.doubt.load(Relaxed) == 0 { SPINS } else { 0 }
    }

    #[inline(always)]
    fn note_test(&self, events: u64) {
        let is_fruitless = self.tested_at.load(Relaxed) == events as u32;
        let mut count = if is_fruitless { self.fruitless_tests.load(Relaxed) + 1 } else { 0 };
        if count > self.spins().max(4) {
            self.give_way();
            count = 0;
        }
        self.tested_at.store(events as u32, Relaxed);
        self.fruitless_tests.store(count, Relaxed);
    }

    /// Yields the core, and says when that began and how long it took.
    #[cold]
    fn give_way(&self) -> (Instant, Duration) {
        let start = Instant::now();
        std::thread::yield_now();
        let taken = start.elapsed();
        let doubt =
            if taken > SHARED_CORE { 8 } else { self.doubt.load(Relaxed).saturating_sub(1) };
        self.doubt.store(doubt, Relaxed);
        (start, taken)
    }
}

/// How long one wait has seen nothing happen.
struct Patience {
    events: u64,
    spins: u32,
    yields: u32,
    first_yield: Option<Instant>,
    nap: Duration,
}

impl Patience {
    #[inline(always)]
    fn new(events: u64) -> Self {
        Self { events, spins: 0, yields: 0, first_yield: None, nap: NAPS.0 }
    }
}

impl Process {
    /// One turn of the progress loop. `check` sees the engine right after it.
    #[inline(always)]
    fn turn<T>(&self, check: impl FnOnce(&mut Engine) -> T) -> (T, u64) {
        let core = &*self.core;
        core.note_activity();
        let (found, events) = core.with(
            #[inline(always)]
            |shared| {
                shared.progress();
                core.report_notices(&mut shared.engine);
                (check(&mut shared.engine), shared.engine.events())
            },
        );
        if self.tasks.any() {
            self.run_tasks(events);
        }
        (found, events)
    }

    #[inline(never)]
    fn run_tasks(&self, events: u64) {
        self.tasks.run(|request, outcome| self.finish(request, outcome));
        // Another thread may have seen news, found no tasks because we had them, and lain down.
        self.with_engine(|engine| {
            if engine.events() != events {
                engine.note_event();
            }
        });
    }

    /// Makes progress without waiting.
    pub fn progress(&self) {
        self.test_for(|_| None::<()>);
    }

    /// Takes more turns for as long as things happen, before a look at `requests` requests. One turn
    /// completes only so many, and a look after each would take quadratic time.
    #[inline]
    pub fn catch_up(&self, requests: usize) {
        for _ in 0..requests / REQUESTS_FOR_A_TURN {
            let before = self.with_engine(|engine| engine.events());
            if self.turn_quietly() == before {
                return;
            }
        }
    }

    /// Makes progress once, and then runs `check` with the engine locked. A program that does so
    /// in a loop to no end gives way to others as a waiter does.
    #[inline]
    pub fn test_for<T>(&self, check: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let (found, events) = self.turn(check);
        if found.is_none() {
            self.crowding.note_test(events);
        }
        found
    }

    /// Takes the place of [`Self::progress`], at half its cost, if that would find nothing to do
    /// and `is_waiting` says yes. Otherwise it does nothing, and answers false.
    #[inline(always)]
    pub fn tests_in_vain(&self, is_waiting: impl FnOnce(Pending) -> bool) -> bool {
        let events = self.core.with(
            #[inline(always)]
            |shared| {
                let is_in_vain = is_waiting(Pending(shared.engine.requests())) && shared.is_idle();
                is_in_vain.then(|| shared.engine.events())
            },
        );
        let Some(events) = events.filter(|_| !self.tasks.any()) else { return false };
        self.core.note_activity();
        self.crowding.note_test(events);
        true
    }

    /// Drives progress until `check`, which runs with the engine locked, finds something.
    #[inline(always)]
    pub fn wait_for<T>(&self, mut check: impl FnMut(&mut Engine) -> Option<T>) -> T {
        let mut patience = Patience::new(0);
        let mut found = self.with_engine(
            #[inline(always)]
            |engine| check(engine),
        );
        loop {
            if let Some(found) = found {
                return found;
            }
            let events;
            (found, events) = self.turn(
                #[inline(always)]
                |engine| check(engine),
            );
            if found.is_none() {
                self.pause(&mut patience, events);
            }
        }
    }

    /// A blocking receive.
    ///
    /// # Safety
    /// `data` is valid for writes.
    #[inline(always)]
    pub unsafe fn recv(&self, data: Buffer, pattern: &Pattern) -> Completion {
        if data.len() <= LONGEST_DIRECT
            && let Some(into) = data.contiguous()
            // SAFETY: the caller's promise.
            && let Some(status) = unsafe { self.recv_directly(into, data.len(), pattern) }
        {
            return Completion::of(status, pattern.context);
        }
        // SAFETY: the caller's promise.
        unsafe { self.post_and_wait(data, pattern) }
    }

    /// Waits a little for a short message. `None` if the receive has to be posted after all.
    ///
    /// # Safety
    /// `into` is valid for `capacity` bytes of writes.
    #[inline(never)]
    unsafe fn recv_directly(
        &self,
        into: *mut u8,
        capacity: usize,
        pattern: &Pattern,
    ) -> Option<Status> {
        let core = &*self.core;
        core.note_activity();
        let mut spins = self.crowding.spins().min(DIRECT_SPINS);
        while !self.tasks.any() {
            let received = core.with(
                #[inline(always)]
                |shared| {
                    if !shared.engine.can_receive_directly() {
                        spins = 0;
                        return None;
                    }
                    // SAFETY: the caller's promise.
                    let received = unsafe { shared.engine.progress_into(into, capacity, pattern) };
                    shared.agents.poll(&mut shared.engine);
                    core.report_notices(&mut shared.engine);
                    received
                },
            );
            if received.is_some() {
                return received;
            }
            spins = spins.checked_sub(1)?;
            std::hint::spin_loop();
        }
        None
    }

    /// # Safety
    /// `data` is valid for writes.
    #[inline(never)]
    unsafe fn post_and_wait(&self, data: Buffer, pattern: &Pattern) -> Completion {
        // SAFETY: the receive ends before this call does.
        self.wait_unnamed(unsafe { self.irecv(data, *pattern) })
    }

    /// Drives progress until `check` finds something.
    #[inline]
    pub fn wait_until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut patience = Patience::new(0);
        loop {
            if let Some(found) = check() {
                return found;
            }
            self.turn_and_pause(&mut patience);
        }
    }

    /// One turn with nothing to check. Gives the engine's event count.
    fn turn_quietly(&self) -> u64 {
        self.turn(|_| ()).1
    }

    fn turn_and_pause(&self, patience: &mut Patience) {
        self.pause(patience, self.turn_quietly());
    }

    /// Polls `future` on this stack, and drives progress until it is ready.
    #[inline]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_until(|| poll_once(future.as_mut()))
    }

    /// Rests only if nothing has happened since the turn before, which the caller has checked.
    #[inline(always)]
    fn pause(&self, patience: &mut Patience, events: u64) {
        if events != patience.events {
            *patience = Patience::new(events);
        } else if patience.spins < self.crowding.spins() {
            patience.spins += 1;
            std::hint::spin_loop();
        } else {
            self.rest(patience);
        }
    }

    #[cold]
    fn rest(&self, patience: &mut Patience) {
        if patience.yields >= YIELDS {
            self.sleep(patience.events, patience.nap);
            patience.nap = (patience.nap * 4).min(NAPS.1);
            return;
        }
        let (start, taken) = self.crowding.give_way();
        if taken > BUSY_CORE || start - *patience.first_yield.get_or_insert(start) > WAKEFUL {
            (patience.spins, patience.yields) = (SPINS, YIELDS);
        } else {
            (patience.spins, patience.yields) = (0, patience.yields + 1);
        }
    }

    /// Sleeps until the engine's event count may have left `events`, or for `limit`.
    fn sleep(&self, events: u64, limit: Duration) {
        let Some((alarm, descriptors)) = self.core.with(|shared| {
            if shared.engine.events() != events || !shared.engine.transport().prepare_sleep() {
                return None;
            }
            let alarm = shared.spare_alarms.pop().or_else(|| Alarm::new().ok().map(Arc::new))?;
            shared.waits.note_nap(&alarm, current_call(), limit == NAPS.0);
            shared.sleepers.push((alarm.clone(), events));
            Some((alarm, shared.descriptors.clone()))
        }) else {
            return;
        };
        let was_called = alarm.sleep(descriptors.data.iter(), limit) != 0;
        self.core.with(|shared| {
            shared.sleepers.retain(|(other, _)| !Arc::ptr_eq(other, &alarm));
            shared.spare_alarms.push(alarm);
            // A peer rings once, so other sleepers have to get up and ask again.
            if was_called && shared.engine.transport().silence() {
                shared.engine.note_event();
            }
            if shared.sleepers.is_empty() {
                shared.engine.transport().stay_awake();
            }
        });
    }
}
