//! Starts the library's threads, which the program should not notice.

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// A thread that takes none of the program's signals.
///
/// ThreadSanitizer sees the thread's calls into libc but not Weft's locks, and would report each as
/// a race. So it is told to ignore them.
pub fn spawn_thread(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let begin = annotation(c"AnnotateIgnoreWritesBegin");
    let end = begin.and_then(|_| annotation(c"AnnotateIgnoreWritesEnd"));
    let run = move || {
        let annotate = |call: Option<Annotation>| call.map(|call| call(c"".as_ptr(), 0));
        annotate(begin);
        work();
        annotate(end);
    };
    with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(run))
}

/// It takes a file and a line. ThreadSanitizer ignores reads along with writes.
type Annotation = extern "C" fn(*const c_char, c_int);

fn annotation(name: &CStr) -> Option<Annotation> {
    // SAFETY: the name is a C string. The result is null, or a function with that signature.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}

/// A new thread inherits the mask, so there is no moment at which it could take a signal.
fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = work();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}
