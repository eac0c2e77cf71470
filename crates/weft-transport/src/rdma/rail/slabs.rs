//! The registrations of the send pool's slabs on one rail.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use weft_verbs::Domain;

use crate::link::{Batch, SLAB_BYTES};
use crate::memory::Memory;
use crate::rdma::memory::buffers::LOCAL_WRITE;
use crate::rdma::memory::region::{MemoryRegion, Registrar};
use crate::rdma::timer::Timer;

/// After a refusal, so that not every send tries again.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Slabs {
    /// By slab: its local key, once it is registered.
    keys: Vec<Option<u32>>,
    regions: Vec<Option<Arc<MemoryRegion>>>,
    pause: Option<Timer>,
}

impl Slabs {
    #[inline(always)]
    pub fn key(&self, batch: &Batch) -> Option<u32> {
        *self.keys.get(batch.slab)?
    }

    /// Takes the registration of a batch's slab one step on. True once it has a key.
    ///
    /// # Safety
    /// The batch's slab stays mapped for as long as this lives.
    pub unsafe fn register(
        &mut self,
        registrar: &Arc<Registrar>,
        domain: &Arc<dyn Domain>,
        batch: &Batch,
    ) -> bool {
        let count = self.keys.len().max(batch.slab + 1);
        self.keys.resize(count, None);
        self.regions.resize(count, None);
        let region = &mut self.regions[batch.slab];
        match region.as_ref().map(|region| region.keys()) {
            None if self.pause.is_none() && registrar.has_room_for(SLAB_BYTES) => {
                let slab = Memory::host(batch.slab_start, SLAB_BYTES);
                // SAFETY: the slab outlives `self`, which alone gives out the region's key.
                *region = Some(unsafe { registrar.start(domain, slab, LOCAL_WRITE, || true) });
            }
            None | Some(Poll::Pending) => {}
            Some(Poll::Ready(None)) => (*region, self.pause) = (None, Some(Timer::new(PAUSE))),
            Some(Poll::Ready(Some(keys))) => self.keys[batch.slab] = Some(keys.local),
        }
        self.key(batch).is_some()
    }

    pub fn service(&mut self, now: Instant) {
        self.pause.take_if(|pause| pause.is_up(now));
    }
}
