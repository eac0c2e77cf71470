//! Named in `LD_PRELOAD`, this library gives a process Weft where `LD_LIBRARY_PATH` does not: against
//! an old-style RPATH, a full path, a wheel's private copy, and a script that resets the variable.
//! It does so with [aliases](weft_loader::Alias), at the [`start`] of a process, before a
//! [`dlopen`], and before an [`exec`] within a job.
//!
//! It is in every process of a job, and of a shell after `weft env`, so it must leave no trace: it
//! needs no library but libc, and never calls `malloc`.
//!
//! The loader's own hook, `LD_AUDIT`, cannot be used. Even an empty auditor makes glibc lay out
//! thread-local storage before it has seen the program's libraries, which breaks allocators and
//! sanitizers, and makes `__libc_freeres` free a wild pointer under valgrind and heaptrack.

mod allocator;
mod dlopen;
mod environment;
mod exec;
mod machine;
mod start;

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering};

use weft_loader::{Libraries, Loaded, PRELOAD, Refusal, Refused, files};

fn is_this(object: Loaded) -> bool {
    object.addresses().contains(&(is_this as *const () as usize))
}

/// This library's file.
fn own_path() -> &'static Path {
    let path =
        Loaded::find_map(|object| is_this(object).then(|| std::ptr::from_ref(object.path())));
    // SAFETY: a preloaded library and its name are never unloaded.
    path.map_or(Path::new(""), |path| unsafe { &*path })
}

/// The tree that the library at `own_path` is part of.
fn libraries(own_path: &Path) -> Libraries<'_> {
    let depth = Path::new(PRELOAD).iter().count();
    Libraries { prefix: own_path.ancestors().nth(depth).unwrap_or(Path::new("/")) }
}

fn program() -> PathBuf {
    files::read_link("/proc/self/exe").unwrap_or_default()
}

/// The definition of a function that this library's own comes before.
struct Next(&'static str, AtomicPtr<c_void>);

impl Next {
    const fn named(name: &'static str) -> Self {
        Self(name, AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Unlike `dlsym`, this never allocates.
    fn get(&self) -> *mut c_void {
        if self.1.load(Ordering::Relaxed).is_null() {
            let mut is_past_this = false;
            let found = Loaded::find_map(|object| {
                let found = object.definition(self.0).filter(|_| is_past_this);
                is_past_this |= is_this(object);
                found
            });
            self.1.store(found.unwrap_or(0) as *mut c_void, Ordering::Relaxed);
        }
        self.1.load(Ordering::Relaxed)
    }
}

fn refuse(Refused { binary, refusal }: Refused) -> ! {
    let name = binary.to_string_lossy();
    let message = format!("error: cannot run {} on Weft: {refusal}\n", name.escape_debug());
    // SAFETY: the descriptor is only written to. Exit handlers must not run inside the loader.
    unsafe {
        let _ = rustix::io::write(std::os::fd::BorrowedFd::borrow_raw(2), message.as_bytes());
        libc::_exit(Refusal::STATUS.into())
    }
}

/// AddressSanitizer's shared runtime stops if any library is loaded before it, lest that one define
/// `malloc`. This one does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
