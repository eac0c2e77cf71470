//! Keeps device memory registered between messages.
//!
//! Nothing reports that the program has freed it, and addresses recur. So a region is found by the
//! buffer ids of its allocations, which never do. It keeps freed memory alive, so it is soon dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weft_cuda::Allocation;
use weft_cuda::gpudirect::Extent;

use crate::memory::{Memory, Pointer};
use crate::rdma::memory::region::MemoryRegion;

/// A cached region reaches out to multiples of this, within its allocations, so that neighbouring
/// buffers share it. A whole allocation could fill the GPU's BAR.
const GRAIN: u64 = 2 << 20;

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 2 << 30;
const IDLE: Duration = Duration::from_secs(2);

struct Entry {
    rail: u32,
    buffer_ids: Vec<u64>,
    /// One that has failed stays too, so that it is not tried for each message.
    region: Arc<MemoryRegion>,
    /// Since when `service` has found it unused.
    idle_since: Option<Instant>,
}

/// The least recently used entry comes first.
#[derive(Default)]
pub struct GpuCache(Vec<Entry>);

impl GpuCache {
    pub fn find(
        &mut self,
        rail: u32,
        extent: &Extent,
        memory: Memory,
    ) -> Option<Arc<MemoryRegion>> {
        let index = self.0.iter().rposition(|entry| {
            entry.rail == rail
                && entry.buffer_ids == extent.buffer_ids
                && entry.region.contains(memory)
        })?;
        let region = self.0[index].region.clone();
        if !region.has_failed() {
            self.0[index].idle_since = None;
            self.0[index..].rotate_left(1);
        }
        Some(region)
    }

    /// The region that holds a buffer. After a miss, `start` registers the memory that it is given.
    pub fn get(
        &mut self,
        rail: u32,
        extent: &Extent,
        memory: Memory,
        start: impl FnOnce(Memory) -> Option<Arc<MemoryRegion>>,
    ) -> Option<Arc<MemoryRegion>> {
        if let Some(region) = self.find(rail, extent, memory) {
            return Some(region);
        }
        let (first, end) = (memory.addr() as u64, (memory.addr() + memory.len()) as u64);
        let first = (first / GRAIN * GRAIN).max(extent.range.start);
        let len = (end.next_multiple_of(GRAIN).min(extent.range.end) - first) as usize;
        self.make_room(len);
        let region = start(Memory::new(Pointer::cuda(first), len))?;
        self.insert(rail, extent, region.clone());
        Some(region)
    }

    /// Call it before a region of `len` bytes is started, so that those which go are unpinned first.
    fn make_room(&mut self, len: usize) {
        self.0.retain(|entry| {
            let now_there = Allocation::of(entry.region.memory.addr() as u64);
            now_there.is_some_and(|it| it.buffer_id == entry.buffer_ids[0])
        });
        let mut bytes = len + self.0.iter().map(|entry| entry.region.memory.len()).sum::<usize>();
        while !self.0.is_empty() && (bytes > MOST_BYTES || self.0.len() >= MOST_ENTRIES) {
            bytes -= self.0.remove(0).region.memory.len();
        }
    }

    /// The region lies in `extent`, and starts in its first allocation.
    fn insert(&mut self, rail: u32, extent: &Extent, region: Arc<MemoryRegion>) {
        self.0.push(Entry {
            rail,
            buffer_ids: extent.buffer_ids.clone(),
            region,
            idle_since: None,
        });
    }

    pub fn service(&mut self, now: Instant) {
        self.0.retain_mut(|entry| {
            let is_in_use = Arc::strong_count(&entry.region) > 1;
            is_in_use || now < *entry.idle_since.get_or_insert(now) + IDLE
        });
    }

    /// Unpins all that no transfer uses.
    pub fn clear(&mut self) {
        self.0.retain(|entry| entry.region.has_failed());
    }

    pub fn leave(&mut self, rail: u32) {
        self.0.retain(|entry| entry.rail != rail);
    }
}
