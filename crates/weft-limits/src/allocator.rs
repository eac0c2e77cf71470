//! Names the limit behind a failed allocation, after which Rust aborts with only its size.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Cursor, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Limit;

static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);

/// The system's allocator, with one note for the process if it fails under a limit.
pub struct Allocator;

impl Allocator {
    /// For a program. Rust's runtime panics if it cannot map a new thread's signal stack, and then
    /// deadlocks if the backtrace finds no memory either. glibc aborts if it has none for that
    /// thread's destructors.
    pub fn name_limits_on_crash() {
        extern "C" fn on_abort(signal: libc::c_int) {
            name_limits();
            // SAFETY: both calls are async-signal-safe, and take no pointer.
            unsafe { (libc::signal(signal, libc::SIG_DFL), libc::raise(signal)) };
        }

        if Limit::on_memory().next().is_some() {
            std::panic::set_hook(Box::new(|panic| {
                let _ = writeln!(io::stderr(), "error: Weft {panic}{}", crate::memory_limits());
                HAS_SPOKEN.store(true, Relaxed);
            }));
            // SAFETY: the handler takes no lock and allocates nothing.
            unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t) };
        }
    }
}

// SAFETY: each method hands its arguments to `System`, and returns its result unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc::alloc` is never given a size of zero, which is all that `System` needs.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc::alloc_zeroed` is never given a size of zero.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from `System`, through this type.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System` with this layout, through this type.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(always)]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        name_limits();
    }
    block
}

/// Allocates nothing, and writes once so that the lines of several ranks do not mix.
#[cold]
#[inline(never)]
fn name_limits() {
    if Limit::on_memory().next().is_none() || HAS_SPOKEN.swap(true, Relaxed) {
        return;
    }
    let mut text = Cursor::new([0; 256]);
    let _ = write!(text, "note: Weft could not allocate memory");
    let _ = Limit::on_memory().try_for_each(|limit| write!(text, "{limit}"));
    let _ = writeln!(text);
    let _ = rustix::io::write(io::stderr(), &text.get_ref()[..text.position() as usize]);
}
