//! The primitives of the hand-made locks. `tests/loom` compiles those locks again, with Loom's
//! primitives under the same names.

pub use std::hint::spin_loop;
pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread::{sleep, yield_now};

use rustix::thread::{MembarrierCommand, membarrier};

/// Attempts at a latch between yields. The holder may have lost its core.
pub const SPINS: u32 = 100;

/// Hands its pointer to a closure, so that Loom's can see where an access ends.
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// False if the kernel refuses [`heavy_fence`]. With other threads running it takes milliseconds.
pub fn register_heavy_fence() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

/// The free half of an asymmetric fence: a full fence against [`heavy_fence`], and against no other.
#[inline(always)]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Makes every running thread of the process execute a full fence.
pub fn heavy_fence() {
    membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was registered");
}

/// Different in all live threads, and never zero. A thread-local in a shared library would
/// cost a call.
#[inline(always)]
pub fn current_thread() -> usize {
    let thread: usize;
    // SAFETY: these only read the thread pointer, which each platform's TLS ABI keeps there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread, options(nostack, pure, nomem, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            thread = libc::pthread_self() as usize;
        }
    }
    thread
}
