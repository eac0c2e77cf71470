//! Small system services that the head and the agent share.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::wire::{PASSED_SIGNALS, TERMINATING_SIGNALS};

/// Signals as events that a poll loop can wait for.
pub(crate) struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    /// Catches SIGCHLD, and every signal that may come to a job from outside.
    pub fn catch_all() -> io::Result<Self> {
        Self::catch(&[&[libc::SIGCHLD][..], &TERMINATING_SIGNALS, &PASSED_SIGNALS].concat())
    }

    /// Catches `signals`, except a SIGHUP that `nohup` has set to be ignored.
    pub fn catch(signals: &[i32]) -> io::Result<Self> {
        let wanted =
            signals.iter().filter(|&&signal| signal != libc::SIGHUP || !is_ignored(signal));
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, wanted)?;
        // The mask is inherited, and some parents leave signals blocked.
        change_mask(libc::SIG_UNBLOCK, signals);
        Ok(Self(delivery))
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(self.0.get_read(), PollFlags::IN)
    }

    pub fn take(&mut self) -> Vec<i32> {
        self.0.pending().collect()
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only reads the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks or unblocks `signals` in the calling thread.
pub(crate) fn change_mask(how: i32, signals: &[i32]) {
    // SAFETY: the set is initialized by `sigemptyset` before any other use.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}

/// A local socket with an abstract name has no permissions, so each end checks the other's user.
pub(crate) fn is_own_user(socket: &impl AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// The process at the other end of a local socket, by its id in this process's namespace.
pub(crate) fn peer_pid(socket: &impl AsFd) -> Option<i32> {
    rustix::net::sockopt::socket_peercred(socket).ok().map(|peer| peer.pid.as_raw_pid())
}

/// Such as `signal 11 (SIGSEGV)`.
pub(crate) fn describe_signal(signal: i32) -> String {
    match signal_hook::low_level::signal_name(signal) {
        Some(name) => format!("signal {signal} ({name})"),
        None => format!("signal {signal}"),
    }
}

/// Sleeps until a descriptor is ready, a signal comes or the deadline passes.
pub(crate) fn wait(interests: &mut [PollFd], deadline: Option<Instant>) -> io::Result<()> {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match rustix::event::poll(interests, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Has `command` run in a session of its own. If it `is_remote`, such as ssh, it dies with this process.
pub(crate) fn detach_child(command: &mut Command, is_remote: bool) {
    let parent = rustix::process::getpid();
    // SAFETY: the closure only makes system calls, so it takes no lock and allocates nothing after
    // the fork. To ignore a signal installs no handler.
    unsafe {
        command.pre_exec(move || {
            // Away from the terminal, Ctrl-C cannot cut the channel and ssh cannot wait for a
            // password.
            rustix::process::setsid()?;
            if !is_remote {
                return Ok(());
            }
            // A scheduler sends these to every process of a job, and ssh leaves them ignored.
            for signal in [libc::SIGINT, libc::SIGTERM].into_iter().chain(PASSED_SIGNALS) {
                libc::signal(signal, libc::SIG_IGN);
            }
            follow_parent(parent, Signal::KILL)
        });
    }
}

/// Has `signal` sent to this process when `parent` dies. Safe between fork and exec.
pub(crate) fn follow_parent(parent: Pid, signal: Signal) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(signal))?;
    // The parent may have died before the request was in place.
    if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
}
