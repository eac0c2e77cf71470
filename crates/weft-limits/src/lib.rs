//! The limits that the system puts on a process: raising them, and naming the one that was reached.

mod affinity;
mod allocator;
mod cgroup;
mod descriptors;
mod thread;

use std::{fmt, io};

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub use affinity::Affinity;
pub use allocator::Allocator;
pub use descriptors::{FD_SETSIZE, MANY_FILES, above_select_range, raise_open_files};
pub use thread::spawn_thread;

/// A resource limit of this process that is not infinite. It is shown as a line of an error.
#[derive(Clone, Copy)]
struct Limit(Resource, u64);

impl Limit {
    fn of(resource: Resource) -> Option<Self> {
        getrlimit(resource).current.map(|value| Self(resource, value))
    }

    fn on_memory() -> impl Iterator<Item = Self> {
        [Resource::As, Resource::Data].into_iter().filter_map(Self::of)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self(resource, value) = *self;
        let (flag, unit, what) = match resource {
            Resource::As => ("v", 1024, "KiB of address space"),
            Resource::Data => ("d", 1024, "KiB of data"),
            Resource::Fsize => ("f", 1024, "KiB in one file, and shared memory counts as a file"),
            Resource::Nproc => ("u", 1, "processes and threads for this user"),
            _ => ("n", 1, "open files"),
        };
        write!(formatter, "\n  limit    `ulimit -{flag}` allows {} {what}", value / unit)
    }
}

/// Whether a call has failed for lack of descriptors or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

/// The text of `error`, and its [`advice`].
pub fn explain(error: &io::Error) -> String {
    format!("{error}{}", advice(error))
}

/// Lines that name the limits which can cause `error`, and the fix. `EAGAIN` is taken for the
/// failure to start a process or a thread.
pub fn advice(error: &io::Error) -> String {
    let (limits, fix) = match Errno::from_io_error(error) {
        Some(Errno::MFILE) => (
            line(Resource::Nofile),
            "raise the hard limit (`ulimit -Hn`): in limits.conf, or with LimitNOFILE= for the \
             batch daemon",
        ),
        Some(Errno::NFILE) => (String::new(), "raise the sysctl fs.file-max"),
        Some(Errno::FBIG) if file_size_limit().is_some() => {
            (line(Resource::Fsize), "raise that limit")
        }
        Some(Errno::NOMEM) => match memory_limits() {
            limits if limits.is_empty() => {
                (limits, "free some memory, or raise the sysctl vm.max_map_count")
            }
            limits => (limits, "raise the limit, or use less memory in each process"),
        },
        // A thread's stack counts as memory.
        Some(Errno::AGAIN) => (
            cgroup::task_limit().unwrap_or_default() + &line(Resource::Nproc) + &memory_limits(),
            "raise the limit that is reached, or start fewer ranks on each host",
        ),
        _ => return String::new(),
    };
    format!("{limits}\n  fix      {fix}")
}

/// Lines that name the limits which can have killed a child of this process with `signal`.
pub fn behind_signal(signal: i32) -> String {
    match signal {
        libc::SIGXFSZ => line(Resource::Fsize),
        libc::SIGABRT | libc::SIGSEGV => memory_limits(),
        _ => String::new(),
    }
}

fn line(resource: Resource) -> String {
    Limit::of(resource).map(|limit| limit.to_string()).unwrap_or_default()
}

/// A line for each limit on this process's memory. It is empty if there is none.
pub fn memory_limits() -> String {
    Limit::on_memory().map(|limit| limit.to_string()).collect()
}

/// In bytes. To grow a file past it raises SIGXFSZ, which ends the process.
pub fn file_size_limit() -> Option<u64> {
    getrlimit(Resource::Fsize).current
}

/// Makes a write past that limit fail with `EFBIG` instead. The signal is caught and not ignored,
/// because children would inherit that.
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    // SAFETY: a handler that does nothing is safe at any point.
    unsafe { libc::signal(libc::SIGXFSZ, do_nothing as *const () as libc::sighandler_t) };
}
