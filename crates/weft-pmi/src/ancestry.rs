//! Which process has started the ranks of this host, whatever wrappers stand in between.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::process::Pid;

/// The process that made the PMI socket. `None` if it is outside this pid namespace.
pub(crate) fn peer_pid(socket: BorrowedFd) -> Option<Pid> {
    // rustix has no way to return the 0 that stands for such a process.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` has `len` writable bytes. After a failure it is unchanged.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    Pid::from_raw(peer.pid)
}

/// The nearest ancestor that was not started with this process's value of `variable`.
pub(crate) fn origin_of(variable: &str) -> Option<Pid> {
    let entry = [variable.as_bytes(), b"=", std::env::var_os(variable)?.as_bytes()].concat();
    let read =
        |pid: &Pid, file| std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok();
    let parent = |pid: &Pid| {
        let status = String::from_utf8_lossy(&read(pid, "status")?).into_owned();
        Pid::from_raw(
            status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?,
        )
    };
    let has_entry = |pid: &Pid| {
        read(pid, "environ").is_some_and(|all| all.split(|&byte| byte == 0).any(|it| it == entry))
    };
    std::iter::successors(rustix::process::getppid(), parent).find(|pid| !has_entry(pid))
}
