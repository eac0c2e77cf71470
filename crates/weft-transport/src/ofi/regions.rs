//! Registers the program's memory, through the caches and the keys that verbs uses.

use std::ffi::c_int;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weft_cuda::gpudirect::Extent;
use weft_cuda::{Gpu, usage};
use weft_fabric::{Local, Offer, Region, Remote};
use weft_settings::Settings;
use weft_verbs::{Domain, Job, Keys, Monitor, Registration, Runtime, System, Verbs};

use crate::advice::Advice;
use crate::memory::Memory;
use crate::post::{Access, RemoteKey};
use crate::rdma::gpudirect::cache::GpuCache;
use crate::rdma::gpudirect::{REFUSED, WHAT};
use crate::rdma::memory::cache::{RegistrationCache, Target};
use crate::rdma::memory::region::{MemoryRegion, Registrar};
use crate::rdma::remote_keys::{RemoteKeys, SharedRegions};
use crate::rdma::sizes::most_user_bytes;
use crate::rdma::zero_copy::{READABLE, WINDOW};

/// There is only one.
const RAIL: u32 = 0;

/// From here, registering a buffer for one use beats copying it.
const WORTH_ONE_USE: usize = 1 << 20;

/// Enough for either end of a message.
const CACHED: weft_verbs::Access = weft_verbs::Access { local_write: true, ..READABLE };

pub struct Regions {
    domain: weft_fabric::Domain,
    host_domain: Arc<dyn Domain>,
    cache: RegistrationCache,
    gpu_cache: GpuCache,
    gpu_registrar: Arc<Registrar>,
    keys: RemoteKeys,
    has_rma: bool,
    pins: bool,
    needs_local: bool,
    /// Why all device memory is staged.
    gpu_obstacle: Option<&'static str>,
}

/// This process's end of a transfer.
pub struct Own {
    pub local: Local,
    pub region: Option<Arc<MemoryRegion>>,
    /// The GPU, if it must be flushed after the adapter has written to it.
    pub to_flush: Option<&'static Gpu>,
}

/// Runs each job at once, under the engine's lock, since a domain takes one thread at a time.
struct Inline(Arc<dyn Runtime>);

/// A domain, with the GPU whose memory it is given.
struct DomainFor(weft_fabric::Domain, Option<c_int>);

impl Runtime for Inline {
    fn defer(&self, job: Job) {
        job();
    }

    fn has_spare_core(&self) -> bool {
        false
    }

    fn join(&self, first: Job, second: Job) {
        first();
        second();
    }

    fn clock(&self) -> Duration {
        self.0.clock()
    }

    fn copy(&self, from: &[u8], to: &mut [u8]) {
        self.0.copy(from, to);
    }

    fn page_bytes(&self) -> usize {
        self.0.page_bytes()
    }

    fn start_monitor(&self) -> Option<Box<dyn Monitor>> {
        self.0.start_monitor()
    }
}

impl Domain for DomainFor {
    unsafe fn register(
        &self,
        start: *mut u8,
        len: usize,
        weft_verbs::Access { local_write, remote_read, remote_write, .. }: weft_verbs::Access,
    ) -> weft_verbs::Result<Registration> {
        let access = weft_fabric::Access { local_write, remote_read, remote_write };
        // SAFETY: the contract on the memory is the same. Every region is made and dropped by a job
        // of `Inline`, on the thread that has the link.
        match unsafe { self.0.register((start, len), access, self.1) } {
            Ok(region) => Ok(Registration::new(Keys { local: 0, remote: 0 }, region)),
            Err(weft_fabric::Error::Call { call, code }) => {
                Err(weft_verbs::Error { verb: call, errno: code })
            }
            Err(_) => Err(weft_verbs::Error { verb: "fi_mr_regattr", errno: libc::ELIBACC }),
        }
    }
}

/// Before Linux 5.12, pinned pages either go missing in a child or stop being the parent's.
pub fn may_pin_across_forks() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version = Vec::from_iter(release.split('.').map_while(|part| part.parse::<u32>().ok()));
    version[..] >= [5, 12][..] || weft_verbs::fork_is_safe() == Some(true)
}

fn region_of(region: &MemoryRegion) -> Option<&Region> {
    region.registration()?.owner()
}

/// The words of a remote key that hold the provider's key and its name for the first byte.
fn words_of(rkey: &mut RemoteKey) -> &mut [u32] {
    &mut rkey.key[1..5]
}

pub fn remote_of(rkey: &RemoteKey, offset: usize) -> Remote {
    let mut rkey = *rkey;
    let words = words_of(&mut rkey);
    let [key, start] = [0, 2].map(|at| u64::from(words[at]) | u64::from(words[at + 1]) << 32);
    Remote { address: start.wrapping_add(offset as u64), key }
}

impl Regions {
    pub fn new(
        domain: &weft_fabric::Domain,
        offer: &Offer,
        settings: &Settings,
        memlock: Option<u64>,
    ) -> Self {
        let (runtime, pins) = (Arc::new(Inline(System.runtime())), offer.pins_regions());
        let most_bytes = match pins {
            false => u64::MAX,
            true if may_pin_across_forks() => most_user_bytes(memlock),
            true => 0,
        };
        let has_cache = pins && settings.rdma.rdma_registration_cache;
        let gpu_obstacle = match (settings.gpu.gpu_direct, offer.takes_gpu_memory) {
            (false, _) => Some("WEFT_GPU_DIRECT is off"),
            (true, false) => Some("libfabric's provider takes no GPU memory"),
            (true, true) => None,
        };
        Self {
            domain: domain.clone(),
            host_domain: Arc::new(DomainFor(domain.clone(), None)),
            cache: RegistrationCache::new(runtime.clone(), most_bytes, has_cache),
            gpu_cache: GpuCache::default(),
            gpu_registrar: Registrar::new(runtime, u64::MAX),
            keys: RemoteKeys::default(),
            has_rma: offer.has_rma,
            pins,
            needs_local: offer.needs_local_regions(),
            gpu_obstacle,
        }
    }

    pub fn service(&mut self, now: Instant) {
        self.cache.service();
        if self.gpu_registrar.take_refusal() {
            self.gpu_cache.clear();
        }
        self.gpu_cache.service(now);
    }

    /// Whether a peer may be reading or writing, of which no completion tells.
    pub fn is_exposed(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn advise(&mut self, memory: Memory) -> Advice {
        if !self.has_rma {
            return Advice::COPY;
        } else if !memory.is_host() {
            return self.reach(memory).map_or(Advice::COPY, |_| Advice::READ);
        } else if !self.pins {
            return Advice::READ;
        }
        let may_register = self.cache.could_hold(memory.len());
        let is_reused = self.cache.note_use(RAIL, memory)
            || self.keys.windows.find(RAIL, memory).is_some()
            || (may_register && memory.len() >= WORTH_ONE_USE);
        Advice { is_reused, may_register, pieces: None, prefers_eager: !is_reused }
    }

    /// The allocations of device memory that the provider can take, and whether writes need a flush.
    fn reach(&mut self, memory: Memory) -> Option<(Extent, bool)> {
        let mut find = || {
            self.gpu_obstacle.map_or(Ok(()), Err)?;
            let start = memory.addr() as u64;
            let extent = Extent::of(start..start + memory.len().max(1) as u64)?;
            let needs_flush = extent.gpu.gpudirect_support()?.needs_flush;
            let is_refused =
                self.gpu_cache.find(RAIL, &extent, memory).is_some_and(|it| it.has_failed());
            if is_refused { Err(REFUSED) } else { Ok((extent, needs_flush)) }
        };
        find().inspect_err(|why| usage::count(WHAT, "staging", why)).ok()
    }

    /// # Safety
    /// The memory stays valid for `access` until the key is removed.
    pub unsafe fn expose(&mut self, memory: Memory, access: Access) -> Option<RemoteKey> {
        self.has_rma.then_some(())?;
        let extent = if memory.is_host() { None } else { Some(self.reach(memory)?.0) };
        let needed = if access == Access::ReadWrite { WINDOW } else { READABLE };
        let mut keys = std::mem::take(&mut self.keys);
        let rkey = keys.insert(RAIL..RAIL + 1, memory, access, |windows, _| {
            // SAFETY: the key's entry drops the region when it is removed.
            unsafe { self.find(windows, (memory, extent.as_ref()), needed) }
        });
        self.keys = keys;
        let mut rkey = rkey?;
        let Some(region) = self.keys.first_region(&rkey).and_then(region_of) else {
            self.keys.remove(&rkey);
            return None;
        };
        let Remote { address, key } = region.remote(memory.addr());
        let words = [key, key >> 32, address, address >> 32].map(|word| word as u32);
        words_of(&mut rkey).copy_from_slice(&words);
        Some(rkey)
    }

    pub fn withdraw(&mut self, rkey: &RemoteKey) {
        self.keys.remove(rkey);
    }

    /// Whether a transfer's own end is best copied through a send buffer, which holds `room` bytes.
    pub fn bounces(&self, memory: Memory, room: usize) -> bool {
        self.needs_local && memory.is_host() && memory.len() <= room
    }

    /// # Safety
    /// The memory stays valid for the transfer until the result is dropped.
    pub unsafe fn own(&mut self, memory: Memory, is_write: bool) -> Option<Own> {
        self.has_rma.then_some(())?;
        if let (Some(start), false) = (memory.host_start(), self.needs_local) {
            let local = Local::unregistered(start, memory.len());
            return Some(Own { local, region: None, to_flush: None });
        }
        let reached = if memory.is_host() { None } else { Some(self.reach(memory)?) };
        let needed =
            weft_verbs::Access { local_write: !is_write, ..weft_verbs::Access::LOCAL_READ };
        let (keys, extent) = (std::mem::take(&mut self.keys), reached.as_ref().map(|it| &it.0));
        // SAFETY: it has this function's contract.
        let region = unsafe { self.find(&keys.windows, (memory, extent), needed) };
        self.keys = keys;
        let local = region_of(region.as_ref()?)?.local(memory.addr() as *mut u8, memory.len());
        let to_flush = reached.and_then(|(extent, needs_flush)| needs_flush.then_some(extent.gpu));
        Some(Own { local, region, to_flush })
    }

    /// A region of the memory, which has an extent if it is a GPU's. One that lets peers write is new.
    ///
    /// # Safety
    /// The memory stays valid for `needed` until the result is dropped.
    unsafe fn find(
        &mut self,
        windows: &SharedRegions,
        (memory, extent): (Memory, Option<&Extent>),
        needed: weft_verbs::Access,
    ) -> Option<Arc<MemoryRegion>> {
        let may_share = !needed.remote_write;
        if let Some(window) = windows.find(RAIL, memory).filter(|_| may_share) {
            return Some(window);
        }
        let Some(extent) = extent else {
            let domain = &self.host_domain;
            let target = Target { rail: RAIL, domain, cached_access: CACHED, most_regions: None };
            // SAFETY: the cache has this function's contract.
            return unsafe {
                let cached = may_share.then(|| self.cache.get(target, memory)).flatten();
                // Read-only pages, and those that another library watches, cannot be cached.
                let cached = cached.filter(|region| !region.has_failed());
                cached.or_else(|| self.cache.get_uncached(target, memory, needed))
            };
        };
        let start = |whole: Memory, access| {
            let (gpu, address) = (extent.gpu, whole.addr());
            let domain = DomainFor(self.domain.clone(), Some(gpu.device));
            Some(self.gpu_registrar.start_with(whole, move || {
                gpu.synchronize_copies(address as u64);
                // SAFETY: the region is used only for buffers in the same allocations.
                Some(unsafe { domain.register(address as *mut u8, whole.len(), access) })
            }))
        };
        let region = match may_share {
            true => self.gpu_cache.get(RAIL, extent, memory, |whole| start(whole, CACHED)),
            false => start(memory, needed),
        };
        match region.as_ref()?.has_failed() {
            true => usage::count(WHAT, "staging", REFUSED),
            false => usage::count(WHAT, "GPUDirect by libfabric", ""),
        }
        region
    }
}
