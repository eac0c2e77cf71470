//! What the program's threads and the service thread share.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use weft_pmi::OutageWarning;
use weft_pmi::watch::Report;
use weft_transport::Peer;

use super::agents::Agents;
use super::alarm::Alarm;
use super::launcher::Launcher;
use super::lock::BiasedLock;
use super::observer::{Observer, Waits};
use crate::engine::{Engine, Notice};

/// How often to look for processes of other jobs that are no longer used, or have ended.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Copies of the transports' descriptors, which a thread can sleep on without the lock.
#[derive(Default)]
pub struct Descriptors {
    pub control: Vec<OwnedFd>,
    pub data: Vec<OwnedFd>,
}

/// Everything under the lock.
pub struct Shared {
    pub engine: Engine,
    pub agents: Agents,
    pub descriptors: Arc<Descriptors>,
    /// The program's threads that sleep, each with the engine's event count when it lay down.
    pub sleepers: Vec<(Arc<Alarm>, u64)>,
    pub spare_alarms: Vec<Arc<Alarm>>,
    pub waits: Waits,
    /// A rank whose death this one must notice, because the launcher may not.
    pub ward: Option<Peer>,
    next_sweep: Instant,
}

impl Shared {
    #[inline(always)]
    pub fn progress(&mut self) {
        self.engine.progress();
        self.agents.poll(&mut self.engine);
    }

    /// Whether [`Self::progress`] would surely do nothing.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.engine.requests().due_agents.is_empty() && self.engine.is_idle()
    }

    pub fn check_on_ward(&mut self) {
        if let Some(ward) = self.ward {
            self.engine.knock(ward);
        }
    }

    fn sweep_other_jobs(&mut self) {
        let now = Instant::now();
        if now >= self.next_sweep || self.engine.is_closing() {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.engine.close_unused();
        }
    }

    pub fn refresh_descriptors(&mut self) -> io::Result<()> {
        let fabric = self.engine.transport();
        self.descriptors =
            Arc::new(Descriptors { control: fabric.control_fds()?, data: fabric.data_fds()? });
        self.engine.note_event();
        Ok(())
    }

    pub fn close(&mut self) {
        self.engine.transport().close();
        self.descriptors = Arc::default();
        self.spare_alarms.clear();
    }

    #[inline(always)]
    fn wake_sleepers(&mut self) {
        if !self.sleepers.is_empty() {
            self.wake_outdated_sleepers();
        }
    }

    #[cold]
    fn wake_outdated_sleepers(&mut self) {
        let events = self.engine.events();
        self.sleepers
            .extract_if(.., |(_, seen)| *seen != events)
            .for_each(|(alarm, _)| alarm.ring());
    }
}

pub struct Core {
    lock: BiasedLock<Shared>,
    pub launcher: Arc<Launcher>,
    pub(super) observer: Observer,
    pub service_alarm: Alarm,
    /// Changes whenever the program drives progress. Threads may lose counts; only change matters.
    pub activity: AtomicU32,
    /// Peers may be waiting on an agent here, so the service thread steps in sooner.
    pub has_agents: AtomicBool,
    /// The program is in finalize and owes nothing more. The service thread answers for it.
    pub has_left: AtomicBool,
}

impl Core {
    pub(super) fn new(
        engine: Engine,
        launcher: Arc<Launcher>,
        observer: Observer,
    ) -> io::Result<Self> {
        let mut shared = Shared {
            engine,
            agents: Agents::default(),
            descriptors: Arc::default(),
            sleepers: Vec::new(),
            spare_alarms: vec![Arc::new(Alarm::new()?)],
            waits: Waits::default(),
            ward: None,
            next_sweep: Instant::now(),
        };
        shared.refresh_descriptors()?;
        Ok(Self {
            lock: BiasedLock::new(shared),
            launcher,
            observer,
            service_alarm: Alarm::new()?,
            activity: AtomicU32::new(0),
            has_agents: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
        })
    }

    /// For the program's threads.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut Shared) -> R) -> R {
        self.lock.with(
            #[inline(always)]
            |shared| {
                let result = work(shared);
                shared.wake_sleepers();
                result
            },
        )
    }

    /// For the service thread, which also closes the connections to other jobs.
    pub fn borrow<R>(&self, work: impl FnOnce(&mut Shared) -> R) -> R {
        self.lock.borrow(|shared| {
            if !self.has_left.load(Relaxed) {
                shared.sweep_other_jobs();
            }
            let result = work(shared);
            // A peer that has saved its state and gone must not cut this rank's checkpoint short.
            // The program meets the fault if it calls MPI again.
            let has_fault = shared.engine.notices().iter().any(|it| matches!(it, Notice::Fault(_)));
            if !(has_fault && self.launcher.is_grace_period()) {
                self.report_notices(&mut shared.engine);
            }
            shared.wake_sleepers();
            result
        })
    }

    #[inline(always)]
    pub fn note_activity(&self) {
        self.activity.store(self.activity.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn leave(&self) {
        self.has_left.store(true, Relaxed);
        self.service_alarm.ring();
    }

    #[inline(always)]
    pub fn report_notices(&self, engine: &mut Engine) {
        if !engine.notices().is_empty() {
            self.report(engine.notices());
        }
    }

    #[cold]
    fn report(&self, notices: &mut Vec<Notice>) {
        let has_left = self.has_left.load(Relaxed);
        let watch = self.observer.watch.as_ref().filter(|_| has_left);
        for notice in notices.drain(..) {
            match (notice, watch) {
                // Peers that close first look like paths that fail. Only an outage is news now.
                (Notice::Warning(text), _) if has_left && OutageWarning::parse(&text).is_none() => {
                }
                (Notice::Warning(text), Some(watch)) => watch.report(&Report::Warning(text)),
                (Notice::Warning(text), None) => self.launcher.warn(&text),
                (Notice::Fault(fault), Some(watch)) => {
                    watch.report(&Report::Abort(fault.0));
                    // SAFETY: always sound. Exit handlers are skipped, since they may call MPI.
                    unsafe { libc::_exit(1) }
                }
                (Notice::Fault(fault), None) => self.launcher.abort(1, &fault.0),
            }
        }
    }
}
