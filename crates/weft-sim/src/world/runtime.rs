//! A rank's deferred jobs, its clock, its memory monitor and its registrations.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use weft_verbs::{
    Access, Domain, Error, HELPER_SPIN, Job, Keys, Monitor, Registration, Result, Runtime,
};

use super::{Seat, World};
use crate::rdma::Registered;
use crate::rdma::costs::{COPY, HAND_OFF, MONITOR_CHECK, MONITOR_WATCH, Resource, WAKE_UP};

impl Seat {
    pub fn has_jobs(&self) -> bool {
        self.world().jobs.get(&self.rank).is_some_and(|jobs| !jobs.is_empty())
    }

    /// Runs the oldest deferred job on the rank's core, as a process does once it has released the
    /// engine's lock. False if there is none.
    pub fn run_job(&self) -> bool {
        let job = self.world().jobs.get_mut(&self.rank).and_then(|jobs| jobs.pop_front());
        let Some(job) = job else { return false };
        self.world().is_in_job = true;
        job();
        self.world().is_in_job = false;
        true
    }

    /// A job holds its world, so a world with jobs would never be freed.
    pub fn run_all_jobs(&self) {
        while self.run_job() {}
    }

    fn spend(&self, time: Duration) {
        let World { site, rdma, .. } = &mut *self.world();
        if rdma.profiles[self.host].costs.is_some() {
            rdma.clocks.occupy(&[Resource::Core(self.rank)], site.now, time);
        }
    }

    pub(super) fn note_slow_call(&self) {
        let mut world = self.world();
        world.slow_calls_under_lock += usize::from(!world.is_in_job);
    }
}

impl Runtime for Seat {
    fn defer(&self, job: Job) {
        self.world().jobs.entry(self.rank).or_default().push_back(job);
    }

    fn has_spare_core(&self) -> bool {
        self.world().rdma.profiles[self.host].has_spare_core
    }

    /// Calls charge the rank's core, so its clock stands in for the spare one during `second`.
    fn join(&self, first: Job, second: Job) {
        let (core, spare) = (Resource::Core(self.rank), Resource::SpareCore(self.rank));
        let start = self.clock();
        let is_asleep = start > self.world().rdma.clocks.free_at(spare) + HELPER_SPIN;
        first();
        let first_end = self.clock();
        self.world().rdma.clocks.set(core, start + if is_asleep { WAKE_UP } else { HAND_OFF });
        second();
        let second_end = self.clock();
        let clocks = &mut self.world().rdma.clocks;
        clocks.set(spare, second_end);
        clocks.set(core, first_end.max(second_end + HAND_OFF));
    }

    fn clock(&self) -> Duration {
        let world = self.world();
        world.rdma.clocks.free_at(Resource::Core(self.rank)).max(world.site.now)
    }

    fn copy(&self, from: &[u8], to: &mut [u8]) {
        self.spend(COPY.of(from.len() as u64));
        to.copy_from_slice(from);
    }

    /// So that a run does not depend on where the real allocator puts its buffers.
    fn page_bytes(&self) -> usize {
        1
    }

    fn start_monitor(&self) -> Option<Box<dyn Monitor>> {
        self.note_slow_call();
        let has_monitor = self.world().rdma.profiles[self.host].has_monitor;
        has_monitor.then(|| Box::new(self.clone()) as _)
    }
}

impl Monitor for Seat {
    /// Each buffer counts as a mapping of its own, which is the dearest case.
    fn watch(&mut self, pages: Range<usize>) -> bool {
        self.note_slow_call();
        self.spend(MONITOR_WATCH);
        self.world().rdma.is_watchable(pages)
    }

    fn is_settled(&mut self) -> bool {
        self.spend(MONITOR_CHECK);
        true
    }

    fn take_changes(&mut self, changed: &mut dyn FnMut(Range<usize>)) {
        let changes = self.world().rdma.changes.remove(&self.rank);
        changes.into_iter().flatten().for_each(changed);
    }
}

struct SimDomain {
    seat: Seat,
    context: usize,
}

/// Deregisters a key when it is dropped.
struct Owner(Seat, u32);

pub(super) fn new_domain(seat: &Seat, context: usize) -> Arc<dyn Domain> {
    Arc::new(SimDomain { seat: seat.clone(), context })
}

impl Domain for SimDomain {
    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        self.seat.note_slow_call();
        let (World { site, rdma: wire, .. }, len) = (&mut *self.seat.world(), len as u64);
        let pinned = wire.pinned_bytes.entry(self.seat.rank).or_default();
        if wire.profiles[self.seat.host].memlock.is_some_and(|limit| *pinned + len > limit) {
            return Err(Error { verb: "ibv_reg_mr", errno: libc::ENOMEM });
        }
        *pinned += len;
        wire.peak_pinned_bytes = wire.peak_pinned_bytes.max(*pinned);
        wire.registrations += 1;
        wire.charge(site, self.context, |costs| costs.register.of(len));
        let (key, context) = (wire.next_number(), self.context);
        wire.memory
            .insert(key, Registered { context, start: start as u64, len, access, is_stale: false });
        Ok(Registration::new(Keys { local: key, remote: key }, Owner(self.seat.clone(), key)))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.note_slow_call();
        let World { site, rdma: wire, .. } = &mut *self.0.world();
        let memory = wire.memory.remove(&self.1).unwrap();
        wire.charge(site, memory.context, |costs| costs.deregister.of(memory.len));
        *wire.pinned_bytes.entry(self.0.rank).or_default() -= memory.len;
    }
}
