//! Blocks of pinned and of device memory. Allocating or freeing either can wait for the whole GPU, so
//! they are kept for reuse.

use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::driver::{HOST_ALLOC_PORTABLE_MAPPED, Status};
use crate::{Address, Gpu, lock, usage};

const SMALLEST_BLOCK: usize = 4 << 10;
/// The driver's granularity. Smaller blocks are cut from one allocation of this size.
const SMALLEST_SLAB: usize = 2 << 20;
/// Blocks are powers of two up to this size, and multiples of it beyond.
const LARGE: usize = 64 << 20;
const MOST_PINNED: usize = 128 << 20;
/// What each pool keeps however long it is idle.
const KEPT: usize = 16 << 20;

/// Memory that has not been used for this long goes back to the program.
pub(crate) const IDLE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pinned,
    Device,
}

/// One allocation, cut into equal blocks.
struct Slab {
    base: Address,
    block_len: usize,
    free: Vec<Address>,
    /// Since when the sweeps have found it unused.
    idle_since: Option<Instant>,
}

impl Slab {
    fn len(&self) -> usize {
        self.block_len.max(SMALLEST_SLAB)
    }

    fn is_free(&self) -> bool {
        self.free.len() * self.block_len == self.len()
    }
}

#[derive(Default)]
struct Pool {
    slabs: Vec<Slab>,
    /// The last length that the driver refused, and when.
    refused: Option<(usize, Instant)>,
}

impl Pool {
    fn len(&self) -> usize {
        self.slabs.iter().map(Slab::len).sum()
    }
}

#[derive(Default)]
pub(crate) struct Pools([Mutex<Pool>; 2]);

/// No work on it may be left when it is dropped.
struct Block {
    gpu: &'static Gpu,
    kind: Kind,
    address: Address,
}

impl Block {
    fn take(gpu: &'static Gpu, kind: Kind, len: usize, budget: usize) -> Option<Self> {
        let block_len = match len {
            ..=LARGE => len.next_power_of_two().max(SMALLEST_BLOCK),
            _ => len.checked_next_multiple_of(LARGE)?,
        };
        let mut pool = lock(&gpu.pools.0[kind as usize]);
        let fits = |slab: &Slab| slab.block_len == block_len && !slab.free.is_empty();
        if !pool.slabs.iter().any(fits) {
            let len = block_len.max(SMALLEST_SLAB);
            if pool.refused.is_some_and(|(refused, at)| len >= refused && at.elapsed() < IDLE)
                || pool.len().saturating_add(len) > budget
            {
                return None;
            }
            let allocated = gpu.allocate(kind, len).inspect_err(|status| {
                pool.refused = Some((len, Instant::now()));
                let what = if kind == Kind::Pinned { "pinned memory" } else { "work space" };
                usage::count(what, "ordinary host memory", status.name());
            });
            let base = allocated.ok()?;
            let free = (base..base + len as u64).step_by(block_len).collect();
            pool.slabs.push(Slab { base, block_len, free, idle_since: None });
        }
        let slab = pool.slabs.iter_mut().find(|slab| fits(slab))?;
        slab.idle_since = None;
        Some(Self { gpu, kind, address: slab.free.pop()? })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = lock(&self.gpu.pools.0[self.kind as usize]);
        let holds = |slab: &&mut Slab| self.address.wrapping_sub(slab.base) < slab.len() as u64;
        pool.slabs.iter_mut().find(holds).expect("a slab in use is kept").free.push(self.address);
    }
}

impl Gpu {
    fn allocate(&self, kind: Kind, len: usize) -> Result<Address, Status> {
        let (_current, mut device, mut host) = (self.enter(), 0, ptr::null_mut());
        // SAFETY: each call stores one address.
        unsafe {
            match kind {
                Kind::Device => {
                    (self.driver.cuMemAlloc_v2)(&mut device, len).result().map(|()| device)
                }
                Kind::Pinned => {
                    (self.driver.cuMemHostAlloc)(&mut host, len, HOST_ALLOC_PORTABLE_MAPPED)
                        .result()
                        .map(|()| host as Address)
                }
            }
        }
    }

    pub(crate) fn trim_pools(&self, is_final: bool) {
        for kind in [Kind::Pinned, Kind::Device] {
            let mut pool = lock(&self.pools.0[kind as usize]);
            let mut kept = 0;
            let idle: Vec<_> = (pool.slabs)
                .extract_if(.., |slab| {
                    let is_kept = kept + slab.len() <= KEPT && !is_final;
                    kept += if is_kept { slab.len() } else { 0 };
                    !is_kept
                        && slab.is_free()
                        && (is_final
                            || slab.idle_since.get_or_insert_with(Instant::now).elapsed() >= IDLE)
                })
                .collect();
            drop(pool);
            for Slab { base, .. } in idle {
                let _current = self.enter();
                // SAFETY: no block of the slab is in use.
                _ = unsafe {
                    match kind {
                        Kind::Device => (self.driver.cuMemFree_v2)(base),
                        Kind::Pinned => (self.driver.cuMemFreeHost)(base as *mut c_void),
                    }
                };
            }
        }
    }
}

/// Device memory that IPC can share. No work on it may be left when it is dropped.
pub struct DeviceBlock(Block);

impl DeviceBlock {
    /// `None` if the GPU has no room.
    pub fn new(gpu: &'static Gpu, len: usize) -> Option<Self> {
        Block::take(gpu, Kind::Device, len, usize::MAX).map(Self)
    }

    pub fn address(&self) -> Address {
        self.0.address
    }
}

/// Host memory, which is pinned if there is any. No work on it may be left when it is dropped.
pub struct HostBlock {
    address: Address,
    len: usize,
    pinned: Option<Block>,
    _ordinary: Vec<u8>,
}

impl HostBlock {
    pub fn new(gpu: &'static Gpu, len: usize) -> Self {
        let pinned = Block::take(gpu, Kind::Pinned, len, MOST_PINNED);
        let mut ordinary = vec![0; if pinned.is_some() { 0 } else { len }];
        let address = pinned.as_ref().map_or(ordinary.as_mut_ptr() as Address, |it| it.address);
        Self { address, len, pinned, _ordinary: ordinary }
    }

    /// For a use that ordinary memory cannot serve, so it may exceed the pool's budget.
    pub fn pinned(gpu: &'static Gpu, len: usize) -> Option<Self> {
        let block = Block::take(gpu, Kind::Pinned, len, usize::MAX)?;
        Some(Self { address: block.address, len, pinned: Some(block), _ordinary: Vec::new() })
    }

    /// Its address, and whether kernels can reach it.
    pub fn place(&self) -> (Address, bool) {
        (self.address, self.pinned.is_some())
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// # Safety
    /// The GPU has no work left that writes it.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns that many bytes, and nothing changes them.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }

    /// # Safety
    /// The GPU has no work left on it.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block owns that many bytes, and nothing else uses them.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }
}
