//! The thread that is awake while the rank computes.
//!
//! It always sleeps on the listeners, timers and device events. When the program has stayed out
//! of MPI for a whole tick, it sleeps on the data paths too and drives the engine in the program's
//! place, until the program is back. It runs no callback of the user's and takes no signal.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::shared::{Descriptors, Locked, Shared};
use super::watch::Inquiries;

/// The transports' timers run this often. Rare enough to be no noise to a computing rank.
const TICK: Duration = Duration::from_millis(50);

/// The tick while other processes may be waiting on a hook here.
const ATTENTIVE_TICK: Duration = Duration::from_millis(2);

const PAUSE_BETWEEN_KNOCKS: Duration = Duration::from_secs(1);

/// Stops the thread when dropped.
pub struct Service {
    shared: Arc<Shared>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    pub fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let descriptors = shared.with(|locked| locked.descriptors.clone());
        let run = {
            let (shared, stop) = (shared.clone(), stop.clone());
            move || {
                let serve = AssertUnwindSafe(|| Watch::new(&shared, descriptors).run(&stop));
                if catch_unwind(serve).is_err() {
                    shared.launcher.abort(1, "Weft's service thread met an internal error");
                }
            }
        };
        let builder = std::thread::Builder::new().name("weft-service".to_owned());
        let thread = Some(weft_limits::with_signals_blocked(|| builder.spawn(run))?);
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

struct Watch<'a> {
    shared: &'a Shared,
    descriptors: Arc<Descriptors>,
    /// The program's activity count at the last look.
    activity: u32,
    stands_in: bool,
    has_more_work: bool,
    knocked_at: Instant,
}

impl<'a> Watch<'a> {
    fn new(shared: &'a Shared, descriptors: Arc<Descriptors>) -> Self {
        Self {
            shared,
            descriptors,
            activity: 0,
            stands_in: false,
            has_more_work: false,
            knocked_at: Instant::now(),
        }
    }

    fn run(&mut self, stop: &AtomicBool) {
        let (mut looked_at, mut served_at) = (Instant::now(), Instant::now());
        let (mut inquiries, mut tended_at) = (Inquiries::default(), Instant::now());
        while !stop.load(Relaxed) {
            let tick = if self.shared.has_hooks.load(Relaxed) { ATTENTIVE_TICK } else { TICK };
            let (control_is_ready, data_is_ready) =
                self.sleep(tick.saturating_sub(looked_at.elapsed()));
            let now = Instant::now();
            let is_tick = now - looked_at >= tick;
            let stood_in = self.stands_in;
            let activity = self.shared.activity.load(Relaxed);
            self.stands_in = self.shared.is_finalizing.load(Relaxed)
                || (activity == self.activity && (stood_in || is_tick));
            if is_tick {
                (looked_at, self.activity) = (now, activity);
            }
            let has_data_work =
                self.stands_in && (!stood_in || data_is_ready || self.has_more_work);
            if !stop.load(Relaxed) && (control_is_ready || has_data_work || now - served_at >= TICK)
            {
                served_at = now;
                self.shared.borrow(|locked| self.serve(locked, now, control_is_ready));
            }
            if now - tended_at >= TICK {
                tended_at = now;
                inquiries.answer(self.shared, now);
            }
        }
    }

    /// Says whether a control descriptor and whether a data descriptor is readable.
    fn sleep(&self, limit: Duration) -> (bool, bool) {
        let Descriptors { control, data } = &*self.descriptors;
        let data = if self.stands_in { &data[..] } else { &[] };
        let limit = if self.stands_in && self.has_more_work { Duration::ZERO } else { limit };
        let readable = self.shared.service_wakeup.sleep(control.iter().chain(data), limit);
        (readable & ((1 << control.len()) - 1) != 0, readable >> control.len() != 0)
    }

    fn serve(&mut self, locked: &mut Locked, now: Instant, control_is_ready: bool) {
        self.descriptors = locked.descriptors.clone();
        // A thread that sleeps inside MPI watches the data paths itself.
        self.stands_in &= locked.sleepers.is_empty();
        if now - self.knocked_at >= PAUSE_BETWEEN_KNOCKS {
            self.knocked_at = now;
            locked.send_heartbeat();
        }
        let (fabric, sink) = locked.engine.transport_and_sink();
        let rang = self.stands_in && fabric.silence();
        if fabric.service(now, sink) || control_is_ready || rang {
            locked.engine.note_event();
        }
        if self.stands_in {
            let events = locked.engine.events();
            locked.progress();
            self.has_more_work =
                locked.engine.events() != events || !locked.engine.transport().prepare_sleep();
        }
    }
}
