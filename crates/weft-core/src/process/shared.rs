//! What the program's threads and the service thread share.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use weft_diagnostic::Scope;
use weft_pmi::watch::Report;
use weft_transport::{Peer, deferred};

use super::backoff::Contention;
use super::deaths::Deaths;
use super::hook_table::HookTable;
use super::launcher::Launcher;
use super::lock::{BiasedLock, Guarded};
use super::lookups::{Answer, Lookups};
use super::observer::Observer;
use super::sleepers::{Arming, Sleepers};
use super::tasks::Tasks;
use super::wakeup::Wakeup;
use crate::engine::{Diagnostic, Engine, Pattern};

/// How often to look for processes of other jobs that are no longer used, or have ended.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The longest sleep while a GPU works for a message, since nothing tells of the end.
const GPU_POLL: Duration = Duration::from_micros(100);

/// Enough to fill any path's buffers.
const TURNS_FOR_BACKLOG: usize = 64;

/// Copies of the transports' descriptors, which a thread can sleep on without the lock.
#[derive(Default)]
pub struct Descriptors {
    pub control: Vec<OwnedFd>,
    pub data: Vec<OwnedFd>,
}

/// Everything under the lock.
pub struct Locked {
    pub engine: Engine,
    pub hooks: HookTable,
    pub descriptors: Arc<Descriptors>,
    pub sleepers: Sleepers,
    arming: Arming,
    /// The patterns of the blocking probes in progress.
    pub probes: Vec<Pattern>,
    /// A rank whose death this one must notice, because the launcher may not.
    pub heartbeat_peer: Option<Peer>,
    /// Set by the service thread when it parks, and signalled when the program is back in MPI.
    pub entry_wakeup: Option<Arc<Wakeup>>,
    next_sweep: Instant,
    is_closed: bool,
}

impl Guarded for Locked {
    fn awaits_entry(&self) -> bool {
        self.entry_wakeup.is_some()
    }

    fn note_entry(&mut self) {
        if let Some(wakeup) = self.entry_wakeup.take() {
            // Otherwise a timer that this call starts would be up to an idle tick old already.
            self.engine.transport().set_time(Instant::now());
            wakeup.signal();
        }
    }
}

impl Locked {
    #[inline(always)]
    pub fn progress(&mut self) {
        self.engine.progress();
        self.hooks.poll(&mut self.engine);
    }

    /// Whether [`Self::progress`] would surely do nothing.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.engine.requests().due_hooks.is_empty() && self.engine.is_idle()
    }

    pub fn send_heartbeat(&mut self) {
        if let Some(peer) = self.heartbeat_peer {
            self.engine.send_heartbeat(peer);
        }
    }

    /// Has the transports make a data descriptor readable at their next event. Returns how much of
    /// `timeout` to sleep, or `None` if an event is waiting.
    pub fn arm(&mut self, timeout: Duration) -> Option<Duration> {
        let timeout = self.arming.arm(self.engine.events(), timeout);
        let timeout = if weft_cuda::is_busy() { timeout.min(GPU_POLL) } else { timeout };
        let is_idle = self.engine.transport().prepare_sleep();
        if !is_idle {
            self.arming.disarm();
        }
        is_idle.then_some(timeout)
    }

    /// Spares the peers the system call that wakes this process.
    pub fn disarm(&mut self) {
        self.arming.disarm();
        self.engine.transport().cancel_sleep();
    }

    /// Runs the transports' timers and control work. What they deliver meanwhile is an event, or a
    /// thread that is about to sleep in a probe would miss it.
    pub fn service(&mut self, now: Instant) {
        let (fabric, sink) = self.engine.transport_and_sink();
        if fabric.service(now, sink) {
            self.engine.note_event();
            self.send_backlog();
        }
    }

    pub fn resolve(&mut self, answers: Vec<Answer>) {
        for (peer, contact) in answers {
            self.engine.transport().resolve(peer, contact);
        }
        self.engine.note_event();
        self.send_backlog();
    }

    /// Sends what has waited for a contact or a connection, since the program may be computing.
    fn send_backlog(&mut self) {
        // One turn sends only so many frames to each peer.
        for _ in 0..TURNS_FOR_BACKLOG {
            if !self.engine.has_backlog() {
                break;
            }
            let events = self.engine.events();
            self.progress();
            if self.engine.events() == events {
                break;
            }
        }
    }

    /// Whether anything outstanding needs [`Self::service`] more often than once a second.
    pub fn has_short_timers(&mut self) -> bool {
        self.engine.has_backlog()
            || self.engine.is_closing()
            || self.engine.transport().has_short_timers()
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
        self.is_closed = true;
        self.engine.transport().close();
        self.engine.forget_teams();
        self.descriptors = Arc::default();
        self.sleepers.close();
    }

    /// Goes on with whatever has waited for a deferred job.
    fn resume(&mut self) {
        if !self.is_closed {
            self.progress();
        }
        self.wake_sleepers();
    }

    #[inline(always)]
    fn wake_sleepers(&mut self) {
        if !self.sleepers.is_empty() {
            self.sleepers.wake(self.engine.events());
        }
    }
}

pub struct Shared {
    lock: BiasedLock<Locked>,
    pub launcher: Arc<Launcher>,
    pub observer: Arc<Observer>,
    pub lookups: Arc<Lookups>,
    /// `None` without fault tolerance.
    pub deaths: Option<Deaths>,
    pub tasks: Tasks,
    pub contention: Contention,
    pub service_wakeup: Arc<Wakeup>,
    /// Changes whenever the program drives progress. Threads may lose counts; only change matters.
    pub activity: AtomicU32,
    /// Peers may be waiting on a hook here, so the service thread steps in sooner.
    pub has_hooks: AtomicBool,
    /// The program is in the last fence of `MPI_Finalize`, so only the service thread makes progress.
    pub is_finalizing: AtomicBool,
    /// It has entered that fence, or the one before it that a job with heartbeats takes.
    pub has_entered_fence: AtomicBool,
}

impl Shared {
    pub fn new(
        engine: Engine,
        launcher: Arc<Launcher>,
        observer: Arc<Observer>,
        lookups: Arc<Lookups>,
        service_wakeup: Arc<Wakeup>,
        is_fault_tolerant: bool,
    ) -> io::Result<Self> {
        let mut locked = Locked {
            engine,
            hooks: HookTable::default(),
            descriptors: Arc::default(),
            sleepers: Sleepers::new()?,
            arming: Arming::default(),
            probes: Vec::new(),
            heartbeat_peer: None,
            entry_wakeup: None,
            next_sweep: Instant::now(),
            is_closed: false,
        };
        locked.refresh_descriptors()?;
        Ok(Self {
            lock: BiasedLock::new(locked),
            deaths: is_fault_tolerant
                .then(|| Deaths::new(observer.clone(), service_wakeup.clone())),
            launcher,
            observer,
            lookups,
            tasks: Tasks::default(),
            contention: Contention::default(),
            service_wakeup,
            activity: AtomicU32::new(0),
            has_hooks: AtomicBool::new(false),
            is_finalizing: AtomicBool::new(false),
            has_entered_fence: AtomicBool::new(false),
        })
    }

    /// For the program's threads.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut Locked) -> R) -> R {
        let result = self.lock.with(
            #[inline(always)]
            |locked| {
                let result = work(locked);
                locked.wake_sleepers();
                result
            },
        );
        if deferred::has_jobs() {
            run_jobs(&|| self.lock.with(Locked::resume));
        }
        result
    }

    /// For the service thread, which also closes the connections to other jobs.
    pub fn borrow<R>(&self, work: impl FnOnce(&mut Locked) -> R) -> R {
        let result = self.lock.borrow(|locked| {
            if !self.is_finalizing.load(Relaxed) {
                locked.sweep_other_jobs();
            }
            let result = work(locked);
            // A peer that has saved its state and gone must not cut this rank's checkpoint short.
            // The program meets the fault if it calls MPI again.
            let has_fault =
                locked.engine.diagnostics().iter().any(|it| matches!(it, Diagnostic::Fault(_)));
            if !(has_fault && self.deaths.is_none() && self.launcher.is_grace_period()) {
                self.report_diagnostics(&mut locked.engine);
            }
            locked.wake_sleepers();
            result
        });
        run_jobs(&|| self.lock.borrow(Locked::resume));
        result
    }

    #[inline(always)]
    pub fn note_activity(&self) {
        self.activity.store(self.activity.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn begin_finalize(&self) {
        self.has_entered_fence.store(true, Relaxed);
        self.is_finalizing.store(true, Relaxed);
        self.service_wakeup.signal();
    }

    #[inline(always)]
    pub fn report_diagnostics(&self, engine: &mut Engine) {
        if !engine.diagnostics().is_empty() {
            self.report(engine);
        }
    }

    #[cold]
    fn report(&self, engine: &mut Engine) {
        let is_finalizing = self.is_finalizing.load(Relaxed);
        let watch = self.observer.watch.as_ref().filter(|it| is_finalizing && !it.is_with_monitor);
        for diagnostic in std::mem::take(engine.diagnostics()) {
            match (diagnostic, watch) {
                (Diagnostic::Fault(fault), _)
                    if self.deaths.as_ref().is_some_and(|it| it.suspect(engine, &fault)) => {}
                // Peers that close first look like paths that fail. Only an outage is news now.
                (Diagnostic::Warning(warning), _)
                    if is_finalizing && !matches!(warning.scope(), Scope::Outage { .. }) => {}
                (Diagnostic::Warning(warning), Some(watch)) => {
                    watch.report(&Report::Warning(warning))
                }
                (Diagnostic::Warning(warning), None) => self.launcher.warn(&warning),
                (Diagnostic::Fault(fault), Some(watch)) => {
                    watch.report(&Report::Abort(fault.to_string()));
                    super::launcher::exit(1)
                }
                (Diagnostic::Fault(fault), None) => self.launcher.abort(1, &fault.to_string()),
            }
        }
    }
}

/// Makes the registrations and deregistrations that the transport has deferred. The lock is not held.
#[cold]
fn run_jobs(resume: &dyn Fn()) {
    while let Some(job) = deferred::next_job() {
        job();
        resume();
    }
}
