//! Notices a `fork` whose child lacks some of the program's memory.
//!
//! Where the kernel does not copy pinned pages, libibverbs hides them from the child, along with
//! whatever shares them. A fork belongs to the whole process, and so does this state.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

static REGISTRATIONS: AtomicUsize = AtomicUsize::new(0);
static HAS_FORKED: AtomicBool = AtomicBool::new(false);

/// Lives as long as a registration of the program's memory.
pub struct Hidden(());

impl Hidden {
    pub fn count() -> Self {
        REGISTRATIONS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        REGISTRATIONS.fetch_sub(1, Ordering::Relaxed);
    }
}

pub fn watch() {
    extern "C" fn before_fork() {
        HAS_FORKED.fetch_or(REGISTRATIONS.load(Ordering::Relaxed) > 0, Ordering::Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler touches only atomics, and the C library forgets it if ours is unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), None, None) });
}

/// The launcher puts all who send this in the place of `{ranks}`.
pub fn take_warning() -> Option<String> {
    HAS_FORKED.swap(false, Ordering::Relaxed).then(|| {
        "fork was called by {ranks} while memory was in use for RDMA; the child crashes if it \
         touches those pages\n  \
         cause    the kernel does not copy pinned pages, or libibverbs is too old to say so\n  \
         fix      use posix_spawn, or fork while no large message or window is open; or upgrade to \
         Linux 5.12 and rdma-core 35"
            .to_owned()
    })
}
