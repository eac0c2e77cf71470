//! GPUDirect RDMA: the adapter reads and writes a GPU's memory in place.
//!
//! Whatever is refused here, the layer above stages through pinned memory.

mod access;
pub mod cache;
mod self_test;

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use weft_cuda::gpudirect::Extent;
use weft_cuda::{Gpu, usage};
use weft_verbs::inventory::Protocol;
use weft_verbs::{Access, Runtime, Verbs};

use self::access::Route;
use self::cache::GpuCache;
use self::self_test::SelfTest;
use super::memory::region::{MemoryRegion, Registrar};
use super::rails::Rails;
use super::wireup::Lane;
use crate::memory::Memory;

/// For `--report`.
pub const WHAT: &str = "between hosts";
pub const REFUSED: &str = "the adapter refused the buffer";

/// Empty while the self-test runs.
type Verdict = Arc<OnceLock<Result<Route, &'static str>>>;

pub struct GpuDirect {
    is_allowed: bool,
    /// By rail and GPU.
    verdicts: BTreeMap<(u32, c_int), Verdict>,
    cache: GpuCache,
    /// Device memory does not count as locked memory.
    registrar: Arc<Registrar>,
}

/// A buffer in device memory that some of a peer's lanes can reach.
pub struct Reachable {
    memory: Memory,
    extent: Extent,
    /// By rail. It is not empty.
    routes: Vec<(u32, Route)>,
}

impl Reachable {
    pub fn is_on(&self, rail: u32) -> bool {
        self.route(rail).is_some()
    }

    /// The GPU, if it must be flushed after the adapter has written to it.
    pub fn to_flush(&self) -> Option<&'static Gpu> {
        self.routes[0].1.needs_flush.then_some(self.extent.gpu)
    }

    pub fn count_use(&self) {
        usage::count(WHAT, self.routes[0].1.way.name(), "");
    }

    fn route(&self, rail: u32) -> Option<Route> {
        self.routes.iter().find(|(number, _)| *number == rail).map(|&(_, route)| route)
    }
}

impl GpuDirect {
    pub fn new(runtime: Arc<dyn Runtime>, is_allowed: bool) -> Self {
        let (verdicts, cache) = Default::default();
        let registrar = Registrar::new(runtime, u64::MAX);
        Self { is_allowed, verdicts, cache, registrar }
    }

    /// `None` if no lane can reach the memory now. It starts the self-tests that are missing.
    pub fn reach<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lanes: &[Lane],
        memory: Memory,
    ) -> Option<Reachable> {
        self.try_reach(rails, lanes, memory)
            .inspect_err(|why| usage::count(WHAT, "staging", why))
            .ok()
    }

    fn try_reach<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lanes: &[Lane],
        memory: Memory,
    ) -> Result<Reachable, &'static str> {
        if !self.is_allowed {
            return Err("WEFT_GPU_DIRECT is off");
        }
        let start = memory.addr() as u64;
        let extent = Extent::of(start..start + memory.len().max(1) as u64)?;
        let (mut routes, mut obstacle) = (Vec::new(), None);
        for lane in lanes {
            let rail = lane.id.rail();
            let verdict = self.verdict(rails, lane, extent.gpu);
            let is_refused =
                self.cache.find(rail, &extent, memory).is_some_and(|it| it.has_failed());
            match if is_refused { Err(REFUSED) } else { verdict } {
                Ok(route) => routes.push((rail, route)),
                Err(why) => obstacle = obstacle.or(Some(why)),
            }
        }
        if routes.is_empty() {
            return Err(obstacle.unwrap_or("the pair has no connection"));
        }
        Ok(Reachable { memory, extent, routes })
    }

    fn verdict<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lane: &Lane,
        gpu: &'static Gpu,
    ) -> Result<Route, &'static str> {
        if lane.own_end().address.protocol == Protocol::Iwarp {
            return Err("there is no self-test for iWARP");
        }
        let start_self_test = || {
            let (device, end) = (rails[lane.id].device().clone(), lane.own_end().clone());
            let force_grh = lane.proposal.config.workarounds.force_grh;
            let (test, verdict) = (SelfTest { gpu, device, end, force_grh }, Verdict::default());
            let outcome = verdict.clone();
            // Not on a thread of its own, which the program could overtake to reset the context.
            rails.runtime.defer(Box::new(move || _ = outcome.set(test.run())));
            verdict
        };
        let verdict =
            self.verdicts.entry((lane.id.rail(), gpu.device)).or_insert_with(start_self_test);
        verdict.get().copied().unwrap_or(Err("the self-test is under way"))
    }

    /// A region for either end of a message, which is new and pending after a miss.
    ///
    /// # Safety
    /// The buffer stays allocated until the result is dropped.
    pub unsafe fn cached<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lane: &Lane,
        buffer: &Reachable,
    ) -> Option<Arc<MemoryRegion>> {
        let (rail, Reachable { memory, extent, .. }) = (lane.id.rail(), buffer);
        let access = rails[lane.id].target(rail).cached_access;
        self.cache.get(rail, extent, *memory, |whole| {
            // SAFETY: a later caller gets the region only for a buffer in the same allocations.
            unsafe { start(&self.registrar, rails, lane, (buffer, whole), access) }
        })
    }

    /// A pending region of exactly the buffer.
    ///
    /// # Safety
    /// As for [`Self::cached`].
    pub unsafe fn uncached<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lane: &Lane,
        buffer: &Reachable,
        access: Access,
    ) -> Option<Arc<MemoryRegion>> {
        // SAFETY: the keys are reached only through the result, during whose life the buffer stays.
        unsafe { start(&self.registrar, rails, lane, (buffer, buffer.memory), access) }
    }

    pub fn service(&mut self, now: Instant) {
        // The GPU's BAR is full.
        if self.registrar.take_refusal() {
            self.cache.clear();
        }
        self.cache.service(now);
    }

    /// Forgets a rail that has been closed.
    pub fn leave(&mut self, rail: u32) {
        self.cache.leave(rail);
        self.verdicts.retain(|&(number, _), _| number != rail);
    }
}

/// # Safety
/// `whole` is in the same allocations whenever a request uses the region's keys.
unsafe fn start<V: Verbs>(
    registrar: &Arc<Registrar>,
    rails: &Rails<V>,
    lane: &Lane,
    (buffer, whole): (&Reachable, Memory),
    access: Access,
) -> Option<Arc<MemoryRegion>> {
    let (Route { way, .. }, gpu) = (buffer.route(lane.id.rail())?, buffer.extent.gpu);
    let domain = rails[lane.id].target(lane.id.rail()).domain.clone();
    let range = whole.addr() as u64..(whole.addr() + whole.len()) as u64;
    Some(registrar.start_with(whole, move || {
        // SAFETY: it has this function's contract on the use of the keys.
        let outcome = unsafe { way.register((gpu, &*domain), range, access) };
        Some(outcome.inspect_err(|_| usage::count(WHAT, "staging", REFUSED)))
    }))
}
