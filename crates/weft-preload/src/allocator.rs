//! Memory that owes nothing to `malloc`. The program's allocator may not be ready when this library
//! runs, a profiler would count the calls, and between `fork` and `exec` no lock may be taken.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{self, MapFlags, ProtFlags};

/// Only the pages that are used cost anything.
const ARENA_BYTES: usize = 1 << 20;

/// One block, in the upper half of the state. The lower half counts the bytes in use.
const BLOCK: u64 = 1 << 32;

/// Hands out its bytes in order, and starts again when all blocks are back. Past its end, each block
/// is a mapping.
struct Arena {
    bytes: UnsafeCell<[u8; ARENA_BYTES]>,
    state: AtomicU64,
}

// SAFETY: `state` gives each byte to one block at a time.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; _]), state: AtomicU64::new(0) };

// SAFETY: live blocks are disjoint, and aligned as asked: nothing here asks for more than a page.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.bytes.get().cast::<u8>();
        let start_after = |state: u64| {
            (base.addr() + (state % BLOCK) as usize).next_multiple_of(layout.align()) - base.addr()
        };
        let taken = self.state.fetch_update(Ordering::AcqRel, Ordering::Acquire, |state| {
            let end = start_after(state) + layout.size();
            (end <= ARENA_BYTES).then(|| state - state % BLOCK + BLOCK + end as u64)
        });
        if let Ok(before) = taken {
            return base.wrapping_add(start_after(before));
        }
        let (access, anywhere) = (ProtFlags::READ | ProtFlags::WRITE, std::ptr::null_mut());
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let mapped =
            unsafe { mm::mmap_anonymous(anywhere, layout.size(), access, MapFlags::PRIVATE) };
        mapped.unwrap_or(anywhere).cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(self.bytes.get().addr()) >= ARENA_BYTES {
            // SAFETY: a block outside the arena is a mapping of this size.
            let _ = unsafe { mm::munmap(block.cast(), layout.size()) };
            return;
        }
        let _ = self.state.fetch_update(Ordering::AcqRel, Ordering::Acquire, |state| {
            Some(if state < 2 * BLOCK { 0 } else { state - BLOCK })
        });
    }
}
