//! The layout of the memory that a team's ranks on one host share, and one rank's view of it.
//!
//! Each rank has a page of flags and a ring of blocks, which only it writes. Pages are touched on
//! first use, so they lie in their writer's NUMA node, and small calls cost one page a rank.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use weft_transport::SharedMemory;

use super::setup::Permit;
use super::tree::{Domains, Tree};
use crate::process::{Health, Progress};

/// A prime, so that calls of any number of steps go through all of them.
pub const CELLS: usize = 61;
pub const INLINE: usize = 48;
pub const BLOCKS: usize = 16;
pub const BLOCK: usize = 16 << 10;

pub const LONGEST_POST: usize = BLOCKS / 2 * BLOCK;

/// A header has the length in its low half, then the first block, and these.
pub const IS_LAST: u64 = 1 << 62;
pub const HAS_FAILED: u64 = 1 << 63;

/// One post. A short payload comes with its stamp, in one transfer of a cache line.
#[repr(C, align(64))]
pub struct Cell {
    /// The step that the rest belongs to.
    pub stamp: AtomicU64,
    pub header: AtomicU64,
    pub payload: UnsafeCell<[u8; INLINE]>,
}

#[repr(C, align(64))]
pub struct Line(pub AtomicU64);

#[repr(C, align(4096))]
pub struct Flags {
    pub cells: [Cell; CELLS],
    /// The last step whose posts the rank has finished reading.
    pub released: Line,
    /// Bit `r % 64` is set by a rank `r` that is going to sleep until one of these flags changes.
    pub sleepers: Line,
    /// Only the first rank's is used: one more than the number of the call at which any rank first
    /// announced a GPU. These two are the only words with several writers.
    first_gpu_call: Line,
}

const STRIDE: usize = size_of::<Flags>() + BLOCKS * BLOCK;

/// The last post in a cell or a block, and the ranks that may still be reading it.
#[derive(Default)]
pub struct Lease {
    pub step: AtomicU64,
    pub first_reader: AtomicU32,
    pub end_of_readers: AtomicU32,
}

/// One rank's view. A team's blocking calls come one at a time, so the counters here need no
/// locked instruction.
pub struct Arena {
    _mapping: Arc<SharedMemory>,
    /// The start of the mapping, or of `stand_in` once there is one.
    base: AtomicPtr<u8>,
    stand_in: OnceLock<Vec<u8>>,
    pub(super) health: Arc<Health>,
    /// Absent in the simulator.
    pub(super) progress: Option<Progress>,
    pub(super) _permit: Option<Permit>,
    /// Its subtrees are runs of ranks, in the order of a reduction.
    pub(in crate::collective) ordered: Tree,
    /// It follows the caches wherever the ranks are.
    pub(in crate::collective) nearest: Tree,
    /// The last step that has been handed out.
    pub(super) step: AtomicU64,
    /// What each rank is known to have released, and a step that all have.
    pub(super) released: Box<[AtomicU64]>,
    pub(super) released_by_all: AtomicU64,
    pub(super) cells: [Lease; CELLS],
    pub(super) blocks: [Lease; BLOCKS],
    pub(super) next_block: AtomicU32,
    /// The bytes since the last pause.
    pub(super) moved: AtomicU64,
    pub(super) has_gpu_ranks: AtomicBool,
}

impl Arena {
    /// The bytes that a host's ranks map.
    pub fn size(ranks: usize) -> usize {
        ranks * STRIDE
    }

    /// The view of `rank`, on a host whose ranks run in `domains`.
    ///
    /// # Safety
    /// `mapping` was all zeros, and nothing uses it but one arena for each of these ranks.
    pub unsafe fn new(mapping: Arc<SharedMemory>, rank: usize, domains: &[Domains]) -> Self {
        assert!(mapping.size() >= Self::size(domains.len()), "the mapping is too small");
        Self {
            base: AtomicPtr::new(mapping.address()),
            _mapping: mapping,
            stand_in: OnceLock::new(),
            health: Arc::default(),
            progress: None,
            _permit: None,
            ordered: Tree::in_rank_order(domains, rank),
            nearest: Tree::by_distance(domains, rank),
            step: AtomicU64::new(0),
            released: domains.iter().map(|_| AtomicU64::new(0)).collect(),
            released_by_all: AtomicU64::new(0),
            cells: std::array::from_fn(|_| Lease::default()),
            blocks: Default::default(),
            next_block: AtomicU32::new(0),
            moved: AtomicU64::new(0),
            has_gpu_ranks: AtomicBool::new(false),
        }
    }

    /// For a broken team. The call in progress runs to its end in private memory, where every flag
    /// is set. So it waits for no one, and overwrites nothing that a rank which has yet to hear the
    /// news still reads.
    #[cold]
    pub fn leave(&self) {
        self.stand_in.get_or_init(|| {
            let (ranks, align) = (self.released.len(), align_of::<Flags>());
            let mut memory = vec![0; Self::size(ranks) + align];
            let start = memory.as_mut_ptr();
            self.base.store(start.wrapping_add(start.align_offset(align)), Relaxed);
            for flags in (0..ranks).map(|rank| self.flags(rank)) {
                flags.released.0.store(u64::MAX, Relaxed);
                for cell in &flags.cells {
                    cell.stamp.store(u64::MAX, Relaxed);
                    cell.header.store(IS_LAST | HAS_FAILED, Relaxed);
                }
            }
            memory
        });
    }

    pub fn announce_gpu(&self, call: u32) {
        let Line(first) = &self.flags(0).first_gpu_call;
        if first.load(Relaxed) == 0 {
            _ = first.compare_exchange(0, u64::from(call) + 1, Release, Relaxed);
        }
    }

    /// Once true, it stays so, since the numbers of calls wrap.
    pub fn has_gpu_ranks(&self, is_earlier: impl Fn(u32) -> bool) -> bool {
        let first = self.flags(0).first_gpu_call.0.load(Acquire).checked_sub(1);
        if first.is_some_and(|call| is_earlier(call as u32)) {
            self.has_gpu_ranks.store(true, Relaxed);
        }
        self.has_gpu_ranks.load(Relaxed)
    }

    #[inline(always)]
    fn area(&self, rank: usize) -> *mut u8 {
        assert!(rank < self.released.len());
        self.base.load(Relaxed).wrapping_add(rank * STRIDE)
    }

    #[inline(always)]
    pub(super) fn flags(&self, rank: usize) -> &Flags {
        // SAFETY: a rank's area lies in the mapping or its stand-in, at a multiple of 4096 bytes. Any bits are valid
        // flags, and all that others may write is atomic or in an `UnsafeCell`.
        unsafe { &*self.area(rank).cast() }
    }

    #[inline(always)]
    pub(super) fn block(&self, rank: usize, block: usize) -> *mut u8 {
        self.area(rank).wrapping_add(size_of::<Flags>() + block * BLOCK)
    }
}
