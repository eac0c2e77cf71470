//! The agent's supervisor, which makes sure that no process outlives the job.
//!
//! The supervisor and its child, the agent, are both subreapers: an orphan becomes the child of the
//! nearer one that lives, whatever session or group it has moved to. Whichever of the two is
//! killed, the other ends everything below. Only a process's own children are signalled, because
//! their ids cannot be reused until it has reaped them.

use std::io::{self, PipeReader, PipeWriter, Read, Write};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use crate::system::{self, Signals, describe_signal};
use crate::wire::{PASSED_SIGNALS, TERMINATING_SIGNALS};

pub(super) enum Side {
    /// With the status to exit with.
    Supervisor(u8),
    Agent(Supervisor),
}

/// The agent's end of a pipe, with a byte for each signal that the supervisor gets.
pub(super) struct Supervisor(PipeReader);

impl Supervisor {
    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.0, PollFlags::IN)
    }

    /// `None` once the supervisor has died.
    pub fn take_signals(&mut self) -> Option<Vec<i32>> {
        let mut bytes = Vec::new();
        let is_open = self.0.read_to_end(&mut bytes).is_err();
        is_open.then(|| bytes.into_iter().map(i32::from).collect())
    }
}

/// Forks, and returns in both processes.
///
/// # Safety
/// The process must have a single thread.
pub(super) unsafe fn split() -> io::Result<Side> {
    process::set_parent_process_death_signal(None)?;
    // SAFETY: restores the default action. If SIGCHLD were ignored, exit statuses would be lost.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // A signal that reaches both supervisor and agent is taken to have reached the ranks. So the
    // supervisor's name must not match `pkill weft`.
    detach(c"rank-supervisor");
    // Until each process has its own handlers.
    system::change_mask(libc::SIG_BLOCK, &[&TERMINATING_SIGNALS[..], &PASSED_SIGNALS].concat());
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    // SAFETY: with a single thread, the child may go on as an ordinary process.
    let agent = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        pid => Pid::from_raw(pid),
    };
    if agent.is_none() {
        detach(c"weft-agent");
        return Ok(Side::Agent(Supervisor(reader)));
    }
    drop(reader);
    let status = wait_for(agent, writer)?;
    kill_descendants();
    if let Some(signal) = status.terminating_signal() {
        return Err(io::Error::other(format!("killed by {}", describe_signal(signal))));
    }
    Ok(Side::Supervisor(status.exit_status().unwrap_or(1) as u8))
}

fn wait_for(agent: Option<Pid>, mut pipe: PipeWriter) -> io::Result<WaitStatus> {
    let mut signals = Signals::catch_all()?;
    loop {
        for signal in signals.take().into_iter().filter(|&signal| signal != libc::SIGCHLD) {
            let _ = pipe.write_all(&[signal as u8]);
        }
        if let Some((_, status)) = process::waitpid(agent, WaitOptions::NOHANG)? {
            return Ok(status);
        }
        system::wait(&mut [signals.interest()], None)?;
    }
}

/// Becomes a subreaper in a session of its own, out of reach of signals that are sent to `mpirun`
/// by group or by name. A sandbox may refuse any of this, and jobs still run then.
fn detach(name: &std::ffi::CStr) {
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
    if !std::fs::read_link("/proc/self").is_ok_and(|channel| channel.as_os_str() == me.as_str()) {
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
