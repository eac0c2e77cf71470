//! Memory regions that are registered and deregistered outside the engine's lock.
//!
//! A registration takes from tens of microseconds to seconds, and a deregistration 10 ms on some
//! adapters. So each is a job of the [`Runtime`], and a region is pending until its job has run.
//! Jobs start in order, so a region that was dropped to make room is unpinned before the next is pinned.
//! A process with a spare core makes two registrations at a time, or two deregistrations.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Poll;

use weft_verbs::{Access, Domain, Error, Job, Keys, Registration, Runtime};

use crate::memory::Memory;

/// Makes regions, up to a limit on their bytes.
pub struct Registrar {
    pub runtime: Arc<dyn Runtime>,
    most_bytes: u64,
    used_bytes: AtomicU64,
    has_met_limit: AtomicBool,
    calls: Mutex<VecDeque<(Call, Job)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Register,
    Deregister,
}

/// Registered once its job has run, and until it is dropped.
pub struct MemoryRegion {
    /// Holds `None` if the registration has failed.
    outcome: OnceLock<Option<Registration>>,
    pub memory: Memory,
    registrar: Arc<Registrar>,
}

impl Registrar {
    pub fn new(runtime: Arc<dyn Runtime>, most_bytes: u64) -> Arc<Self> {
        let (used_bytes, has_met_limit, calls) = Default::default();
        Arc::new(Self { runtime, most_bytes, used_bytes, has_met_limit, calls })
    }

    pub fn could_hold(&self, len: usize) -> bool {
        len as u64 <= self.most_bytes
    }

    pub fn has_room_for(&self, len: usize) -> bool {
        len as u64 <= self.most_bytes.saturating_sub(self.used_bytes.load(Relaxed))
    }

    /// Whether the kernel has refused to pin more since the last call. Its limit also counts what
    /// other libraries have pinned.
    pub fn take_refusal(&self) -> bool {
        self.has_met_limit.load(Relaxed) && self.has_met_limit.swap(false, Relaxed)
    }

    /// Starts a registration, which fails unless its job first finds `precondition` true. The
    /// caller has seen that there is room.
    ///
    /// # Safety
    /// The memory is valid for `access`, and has the pages that it had when the job ran, whenever a
    /// request uses the region's keys.
    pub unsafe fn start(
        self: &Arc<Self>,
        domain: &Arc<dyn Domain>,
        memory: Memory,
        access: Access,
        precondition: impl FnOnce() -> bool + Send + 'static,
    ) -> Arc<MemoryRegion> {
        let domain = domain.clone();
        self.start_with(memory, move || {
            let start = memory.start().expect_host();
            // SAFETY: this function's contract on the use of the keys is that of `register`.
            precondition().then(|| unsafe { domain.register(start, memory.len(), access) })
        })
    }

    /// Starts a job in which `register` registers all of `memory`, unless it declines.
    pub fn start_with(
        self: &Arc<Self>,
        memory: Memory,
        register: impl FnOnce() -> Option<Result<Registration, Error>> + Send + 'static,
    ) -> Arc<MemoryRegion> {
        self.used_bytes.fetch_add(memory.len() as u64, Relaxed);
        let region =
            Arc::new(MemoryRegion { outcome: OnceLock::new(), memory, registrar: self.clone() });
        let wanted = Arc::downgrade(&region);
        self.defer(
            Call::Register,
            Box::new(move || {
                let Some(region) = wanted.upgrade() else { return };
                let outcome = register();
                if let Some(Err(Error { errno: libc::ENOMEM, .. })) = outcome {
                    region.registrar.has_met_limit.store(true, Relaxed);
                }
                region.outcome.get_or_init(|| outcome.and_then(Result::ok));
            }),
        );
        region
    }

    fn defer(self: &Arc<Self>, call: Call, job: Job) {
        self.calls().push_back((call, job));
        let registrar = self.clone();
        self.runtime.defer(Box::new(move || registrar.make_next_calls()));
    }

    /// There are as many jobs as calls, so after a pair the last job finds none.
    fn make_next_calls(&self) {
        let mut calls = self.calls();
        let Some((call, first)) = calls.pop_front() else { return };
        let second = calls.pop_front_if(|(next, _)| *next == call && self.runtime.has_spare_core());
        drop(calls);
        match second {
            Some((_, second)) => self.runtime.join(first, second),
            None => first(),
        }
    }

    fn calls(&self) -> MutexGuard<'_, VecDeque<(Call, Job)>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MemoryRegion {
    /// Ready with `None` if the registration has failed.
    pub fn keys(&self) -> Poll<Option<Keys>> {
        let keys = |outcome: &Option<Registration>| Some(outcome.as_ref()?.keys);
        self.outcome.get().map_or(Poll::Pending, |outcome| Poll::Ready(keys(outcome)))
    }

    /// `None` while it is pending, or if it has failed.
    pub fn registration(&self) -> Option<&Registration> {
        self.outcome.get()?.as_ref()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.keys(), Poll::Ready(None))
    }

    pub fn contains(&self, part: Memory) -> bool {
        let whole = self.memory;
        whole.addr() <= part.addr() && part.addr() + part.len() <= whole.addr() + whole.len()
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        self.registrar.used_bytes.fetch_sub(self.memory.len() as u64, Relaxed);
        if let Some(Some(registration)) = self.outcome.take() {
            self.registrar.defer(Call::Deregister, Box::new(move || drop(registration)));
        }
    }
}
