//! The service thread: timers, look-ups, connection set-up, and asynchronous progress.
//!
//! It always sleeps on the listeners and device events. It runs no callback of the user's and takes
//! no signal. The rest depends on its [`Mode`].

use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use weft_pmi::watch::Watch;

use super::deaths::Deaths;
use super::lookups::Answer;
use super::pace::{HOOK_TICK, Pace, TICK};
use super::shared::{Descriptors, Locked, Shared};
use super::tick;
use super::watch::Queries;

/// The tick of a parked thread with nothing outstanding. The launcher may ask a rank what it does
/// once a second, and then that wake-up serves for both.
const IDLE_TICK: Duration = Duration::from_millis(1050);

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Stops the thread when dropped.
pub struct Service {
    shared: Arc<Shared>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    pub fn start(shared: Arc<Shared>, is_oversubscribed: bool) -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let descriptors = shared.with(|locked| locked.descriptors.clone());
        let run = {
            let (shared, stop) = (shared.clone(), stop.clone());
            move || {
                let mut service = ServiceLoop::new(&shared, descriptors, is_oversubscribed);
                let serve = AssertUnwindSafe(|| service.run(&stop));
                if catch_unwind(serve).is_err() {
                    shared.launcher.abort(1, "Weft's service thread met an internal error");
                }
            }
        };
        let thread = Some(weft_limits::spawn_thread("weft-service", run)?);
        Ok(Self { shared, stop, thread })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.shared.service_wakeup.signal();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// The program makes its own progress.
    Sampling,
    /// The program made none between two samples, so this thread drives the engine, and sleeps on
    /// the data paths too.
    Driving,
    /// Driving, after a while with no activity. The program's next entry into the lock wakes this
    /// thread, so it takes no more samples.
    Parked,
}

/// Which descriptors ended a sleep.
struct Ready {
    control: bool,
    data: bool,
    launcher: bool,
}

struct ServiceLoop<'a> {
    shared: &'a Shared,
    descriptors: Arc<Descriptors>,
    mode: Mode,
    pace: Pace,
    /// The program's activity count at the last sample.
    activity: u32,
    sampled_at: Instant,
    active_at: Instant,
    served_at: Instant,
    /// From `served_at` to the next [`Self::serve`], unless a descriptor is readable sooner.
    timeout: Duration,
    heartbeat_at: Instant,
    /// A socket whose other end has closed is readable for ever.
    has_lost_launcher: bool,
}

impl<'a> ServiceLoop<'a> {
    fn new(shared: &'a Shared, descriptors: Arc<Descriptors>, is_oversubscribed: bool) -> Self {
        let now = Instant::now();
        Self {
            shared,
            descriptors,
            mode: Mode::Sampling,
            pace: Pace::new(is_oversubscribed, now),
            activity: 0,
            sampled_at: now,
            active_at: now,
            served_at: now,
            timeout: TICK,
            heartbeat_at: now,
            has_lost_launcher: false,
        }
    }

    fn run(&mut self, stop: &AtomicBool) {
        let (mut queries, mut answered_at) = (Queries::default(), Instant::now());
        loop {
            let ready = self.sleep();
            if stop.load(Relaxed) {
                return;
            }
            weft_cuda::sweep();
            let answers = self.look_up();
            let now = Instant::now();
            let starts_driving = self.sample(now);
            let has_data = ready.data && self.mode != Mode::Sampling;
            let is_due = now - self.served_at >= self.timeout;
            let has_input = has_data || ready.control || ready.launcher || !answers.is_empty();
            let parks = self.mode == Mode::Driving && self.may_park(now);
            let deaths = self.shared.deaths.as_ref();
            let deaths = deaths.filter(|deaths| deaths.deadline().is_some_and(|due| due <= now));
            if starts_driving || parks || is_due || has_input || deaths.is_some() {
                self.shared.borrow(|locked| {
                    let hook_polls = locked.hooks.polls();
                    locked.service(now);
                    if !answers.is_empty() {
                        locked.resolve(answers);
                    }
                    if let Some(deaths) = deaths {
                        deaths.advance(&mut locked.engine, now);
                        locked.progress();
                    }
                    self.serve(locked, now, ready.control);
                    if locked.hooks.polls() != hook_polls {
                        self.pace.note_request(now);
                    }
                });
            }
            let is_parked = self.mode == Mode::Parked;
            if ready.launcher || now - answered_at >= TICK || (is_parked && queries.any_open()) {
                answered_at = now;
                let has_request = queries.answer(self.shared, now, is_parked);
                self.has_lost_launcher |= ready.launcher && !has_request;
                if let Some(deaths) = self.shared.deaths.as_ref().filter(|_| self.has_lost_launcher)
                {
                    deaths.lose_launcher();
                }
            }
        }
    }

    /// A rank that finalizes only answers, and may have left its launcher.
    fn look_up(&self) -> Vec<Answer> {
        let Shared { lookups, is_finalizing, .. } = self.shared;
        if is_finalizing.load(Relaxed) { Vec::new() } else { lookups.take_answers() }
    }

    fn sampling_interval(&self) -> Duration {
        self.pace.interval(self.shared.has_hooks.load(Relaxed), self.sampled_at)
    }

    fn sleep(&mut self) -> Ready {
        let mut deadline = self.served_at + self.timeout;
        if self.mode != Mode::Parked {
            deadline = deadline.min(self.sampled_at + self.sampling_interval());
        }
        let deaths = self.shared.deaths.as_ref();
        deadline = deaths.and_then(Deaths::deadline).map_or(deadline, |due| due.min(deadline));
        let Descriptors { control, data } = &*self.descriptors;
        let data = if self.mode == Mode::Sampling { &[] } else { &data[..] };
        let needs_launcher =
            (self.mode == Mode::Parked || deaths.is_some()) && !self.has_lost_launcher;
        let launcher = self.shared.observer.watch.as_ref().filter(|_| needs_launcher);
        let all = control.iter().chain(data).map(AsFd::as_fd).chain(launcher.map(AsFd::as_fd));
        let timeout = deadline.saturating_duration_since(Instant::now());
        let woken = self.shared.service_wakeup.sleep(all, timeout);
        let any_of = |first: usize, count: usize| woken.readable >> first & ((1 << count) - 1) != 0;
        let ready = Ready {
            control: any_of(0, control.len()),
            data: any_of(control.len(), data.len()),
            launcher: any_of(control.len() + data.len(), 1),
        };
        // A hook has been added, or the program is back.
        if woken.is_signalled {
            let now = Instant::now();
            if self.mode != Mode::Parked || now - self.active_at >= TICK {
                self.pace.begin_trial(now);
            }
            if self.mode == Mode::Parked {
                self.note_activity(now);
            }
        }
        ready
    }

    /// The program is in MPI. This thread leaves the lock to it for a tick.
    fn note_activity(&mut self, now: Instant) {
        if self.mode == Mode::Parked {
            (self.served_at, self.sampled_at) = (now, now);
            self.activity = self.shared.activity.load(Relaxed);
        }
        (self.mode, self.active_at, self.timeout) = (Mode::Sampling, now, TICK);
    }

    /// Follows the program's activity. True if this thread has just begun to drive.
    fn sample(&mut self, now: Instant) -> bool {
        let is_finalizing = self.shared.is_finalizing.load(Relaxed);
        let activity = self.shared.activity.load(Relaxed);
        let is_active = activity != self.activity && !is_finalizing;
        if is_active {
            self.note_activity(now);
        }
        let is_due = now - self.sampled_at >= self.sampling_interval();
        if is_due {
            self.sampled_at = tick::start(now, self.sampling_interval());
            self.activity = activity;
        }
        let starts_driving = self.mode == Mode::Sampling && !is_active && (is_due || is_finalizing);
        if starts_driving {
            self.mode = Mode::Driving;
        }
        starts_driving
    }

    fn serve(&mut self, locked: &mut Locked, now: Instant, control_is_ready: bool) {
        self.descriptors = locked.descriptors.clone();
        // A thread that sleeps inside MPI watches the data paths itself.
        if !locked.sleepers.is_empty() {
            self.note_activity(now);
        }
        // Heartbeats count as events, and would hide a deadlock from the monitors.
        let is_watched = self.shared.observer.watch.as_ref().is_some_and(Watch::all_are_watched);
        if now - self.heartbeat_at >= HEARTBEAT_INTERVAL && !is_watched {
            self.heartbeat_at = now;
            locked.send_heartbeat();
        }
        let is_driving = self.mode != Mode::Sampling;
        if (is_driving && locked.engine.transport().clear_doorbell()) || control_is_ready {
            locked.engine.note_event();
        }
        if is_driving && self.may_park(now) {
            self.mode = Mode::Parked;
        }
        locked.entry_wakeup =
            (self.mode == Mode::Parked).then(|| self.shared.service_wakeup.clone());
        self.timeout = if is_driving { self.drive(locked) } else { TICK };
        self.served_at = if self.timeout == TICK { tick::start(now, TICK) } else { now };
    }

    fn may_park(&self, now: Instant) -> bool {
        // Frequent samples soon cost more than the wake-up that ends the parking.
        let is_urgent = self.pace.is_urgent(self.shared.has_hooks.load(Relaxed), now);
        let is_idle = now - self.active_at >= if is_urgent { HOOK_TICK } else { TICK };
        // Calls that take no lock still add to a timeline, which is sent by the clock.
        let has_timeline =
            self.shared.observer.watch.as_ref().is_some_and(|it| it.wants_timeline());
        is_idle && !has_timeline && !self.shared.is_finalizing.load(Relaxed)
    }

    /// Makes progress, and returns how long to sleep.
    fn drive(&self, locked: &mut Locked) -> Duration {
        let events = locked.engine.events();
        locked.progress();
        if locked.engine.events() != events || weft_transport::deferred::has_jobs() {
            return Duration::ZERO;
        }
        match locked.arm(IDLE_TICK) {
            Some(IDLE_TICK) if self.mode != Mode::Parked || locked.has_short_timers() => TICK,
            timeout => timeout.unwrap_or(Duration::ZERO),
        }
    }
}
