//! Leaves no process behind.
//!
//! The keeper and its child, the agent, are both subreapers: an orphan becomes the child of the
//! nearer one that lives, whatever session or group it has moved to. Whichever of the two is
//! killed, the other ends everything below. Only a process's own children are signalled, because
//! their ids cannot be reused until it has reaped them.

use std::io;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::system::{describe_signal, follow_parent};

/// Forks. Returns `None` in the agent, and in the keeper the status to exit with.
///
/// # Safety
/// The process must have a single thread.
pub(super) unsafe fn split() -> io::Result<Option<u8>> {
    let keeper = process::getpid();
    process::set_parent_process_death_signal(None)?;
    // SAFETY: restores the default action. If SIGCHLD were ignored, exit statuses would be lost.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    stand_apart(c"weft-keeper");
    // A scheduler sends the signals that are meant for ranks to every process of a job. These are
    // caught and not ignored, because ranks would inherit that.
    for signal in [libc::SIGUSR1, libc::SIGUSR2] {
        signal_hook::flag::register(signal, Default::default())?;
    }
    // SAFETY: with a single thread, the child may go on as an ordinary process.
    let agent = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        pid => Pid::from_raw(pid),
    };
    if agent.is_none() {
        stand_apart(c"weft-agent");
        return follow_parent(keeper, Signal::TERM).map(|()| None);
    }
    let status = rustix::io::retry_on_intr(|| process::waitpid(agent, WaitOptions::empty()))?;
    kill_descendants();
    let status = status.map(|(_, status)| status);
    if let Some(signal) = status.and_then(|status| status.terminating_signal()) {
        return Err(io::Error::other(format!("killed by {}", describe_signal(signal))));
    }
    Ok(Some(status.and_then(|status| status.exit_status()).unwrap_or(1) as u8))
}

/// Steps out of the way of signals meant for `mpirun`, by group or by name. A sandbox may refuse
/// any of this, and jobs still run then.
fn stand_apart(name: &std::ffi::CStr) {
    let _ = process::setsid();
    let _ = process::set_child_subreaper(Some(process::getpid()));
    let _ = rustix::thread::set_name(name);
}

/// Kills children, and the orphans that they leave, until there are none.
fn kill_descendants() {
    while !matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
        let generation = children();
        if generation.is_empty() {
            return;
        }
        let killed: Vec<_> = generation
            .into_iter()
            .filter(|&child| process::kill_process(child, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return;
        }
        for child in killed {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

/// The children of this process, adopted ones included.
pub(super) fn children() -> Vec<Pid> {
    let me = process::getpid().as_raw_nonzero().to_string();
    // A /proc from another pid namespace gives numbers that mean other processes here.
    if !std::fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == me.as_str()) {
        return Vec::new();
    }
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The state and the parent follow the command's name, which may hold anything.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        (str::from_utf8(after_name).ok()?.split_whitespace().nth(1)? == me).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
