//! Room for many descriptors, without harm to a program that uses `select`.

use std::os::fd::{OwnedFd, RawFd};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `select` takes only descriptors below this, which is why it is the usual soft limit.
pub const FD_SETSIZE: u64 = 1024;

/// Enough for any job. Some programs close every possible descriptor, and some containers allow a
/// billion.
pub const MANY_FILES: u64 = 1 << 20;

/// Raises the soft limit on open files to `wanted`, as far as the hard limit allows.
pub fn raise_open_files(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(wanted, |maximum| maximum.min(wanted));
    if current.is_some_and(|current| current < wanted) {
        // If a sandbox refuses, the limit is named when it is reached.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Renumbers `descriptor` if there is room, so that the program's own stay low enough for `select`.
pub fn above_select_range(descriptor: OwnedFd) -> OwnedFd {
    rustix::io::fcntl_dupfd_cloexec(&descriptor, FD_SETSIZE as RawFd).unwrap_or(descriptor)
}
