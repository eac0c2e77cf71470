//! Notices that the program has loaded `libcuda.so.1`, which it may do at any time.
//!
//! The loader appends each object to a linked list. While the `l_next` of the last one is null,
//! nothing has been loaded, and that test is all that a program without CUDA pays.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use libloading::os::unix::{Library, RTLD_LAZY};
use weft_loader::Loaded;

use crate::driver::{Driver, SONAME};
use crate::foreign;

static NEVER: AtomicUsize = AtomicUsize::new(0);
static ALWAYS: AtomicUsize = AtomicUsize::new(1);

/// One of those two, or the `l_next` of an object that stays loaded.
static WATCHED: AtomicPtr<AtomicUsize> = AtomicPtr::new((&raw const NEVER).cast_mut());

/// How many objects the loader had added at the last search.
static SEARCHED: AtomicU64 = AtomicU64::new(0);

/// Without one, the list is watched only while that is cheap. A driver for remote GPUs needs none.
static HAS_GPU: AtomicBool = AtomicBool::new(false);

/// The last two are those of WSL and of Jetson.
const DEVICE_NODES: [&str; 3] = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"];

static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const c_void,
    next: AtomicUsize,
}

/// False only if no address can be a GPU's.
#[inline(always)]
pub fn may_be_loaded() -> bool {
    // SAFETY: the word is a static, or lies in the record of an object that is never unloaded.
    unsafe { &*WATCHED.load(Acquire) }.load(Relaxed) != 0
}

/// Whether a buffer may be in CUDA memory, given [`Options::is_enabled`](crate::Options::is_enabled).
pub fn is_enabled(setting: Option<bool>) -> bool {
    let is_loaded = || Loaded::find_map(|it| it.soname().filter(|&name| name == SONAME).map(drop));
    setting.unwrap_or_else(|| has_any(&DEVICE_NODES) || is_loaded().is_some())
}

fn has_any(nodes: &[&str]) -> bool {
    nodes.iter().any(|node| Path::new(node).exists())
}

pub(crate) fn start(setting: Option<bool>) {
    if setting != Some(false) {
        let has_gpu =
            setting.is_some() || has_any(&DEVICE_NODES) || has_any(&foreign::DEVICE_NODES);
        HAS_GPU.store(has_gpu, Relaxed);
        watch(&ALWAYS);
        search(|path| has_gpu || is_never_rebuilt(path));
    }
}

/// A program may unload a plug-in of its own to build it again, so none is held.
fn is_never_rebuilt(path: &Path) -> bool {
    ["/usr", "/lib", "/lib64"].iter().any(|system| path.starts_with(system))
        || path.iter().any(|part| part == "site-packages" || part == "lib-dynload")
}

/// The driver, if the program has loaded it.
pub(crate) fn driver() -> Option<&'static Driver> {
    if DRIVER.get().is_none()
        && may_be_loaded()
        && Loaded::generation()[0] != SEARCHED.load(Acquire)
    {
        search(is_never_rebuilt);
    }
    DRIVER.get()?.as_ref()
}

#[cold]
fn search(may_hold: impl Fn(&Path) -> bool) {
    let [added, _] = Loaded::generation();
    const NAMES: [&str; 3] = [SONAME, foreign::ROCM, foreign::LEVEL_ZERO];
    let (mut found, mut last) = (NAMES.map(|_| None), PathBuf::new());
    Loaded::for_each(|object| {
        object.path().clone_into(&mut last);
        if let Some(at) = object.soname().and_then(|name| NAMES.iter().position(|&it| name == it)) {
            found[at] = Some(last.clone());
        }
    });
    let [cuda, rocm, level_zero] = found;
    foreign::notice(rocm.as_deref().and_then(hold), level_zero.is_some());
    if let Some(library) = cuda.as_deref().and_then(hold) {
        DRIVER.get_or_init(|| Driver::bind(library).ok());
    } else if let Some(next) = may_hold(&last).then(|| link_after(&last)).flatten() {
        watch(next);
    } else if !HAS_GPU.load(Relaxed) {
        watch(&NEVER);
    }
    // Another thread may have found the driver meanwhile. It lies after whatever is watched then.
    if DRIVER.get().is_some() || foreign::is_loaded() {
        watch(&ALWAYS);
    }
    SEARCHED.store(added, Release);
}

fn watch(word: &'static AtomicUsize) {
    WATCHED.store(ptr::from_ref(word).cast_mut(), Release);
}

fn hold(path: &Path) -> Option<Library> {
    // SAFETY: with `RTLD_NOLOAD` no constructor runs.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

/// Keeps an object loaded for good, and gives its `l_next`.
fn link_after(path: &Path) -> Option<&'static AtomicUsize> {
    let (handle, mut map) = (hold(path)?.into_raw(), ptr::null::<LinkMap>());
    // SAFETY: the handle is open and never closed, so its record stays. The request stores a pointer.
    unsafe {
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        Some(&map.as_ref()?.next)
    }
}
