//! Ends a Slurm step in which a rank has died.
//!
//! Slurm's PMI server takes no notice of a task that dies, and by default neither does `srun`, so
//! the other ranks would wait until the job's time is up. A rank therefore leaves a shell behind
//! that holds its PMI socket, and asks for an abort if the rank dies without disarming it. No signal
//! handler could do that after SIGKILL, which is what the kernel sends when memory runs out. Once
//! Slurm is ending the job, the other ranks are left to checkpoint.

use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::{Mutex, PoisonError};

use rustix::io::FdFlags;
use rustix::net::SendFlags;

/// The shell that waits is no child of the rank, whose own `wait` must not meet it.
const SCRIPT: &str = r#"trap '' USR1 USR2 ALRM XCPU PIPE; exec 3<&0
{ read -r _ <&3 || is_ending || echo 'cmd=abort exitcode=1'; } &"#;

/// The process that has a watchdog, and what it prints if it exits. `srun` names a task that a signal
/// has killed, but not one that exits with 0. The shell cannot print it: it does not know
/// whether its rank was the first to end.
static EXIT_MESSAGE: Mutex<Option<(u32, String)>> = Mutex::new(None);

/// Runs after the program's exit handlers, any of which may still finalize.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = print_exit_message;

extern "C" fn print_exit_message() {
    if let Ok(Some((pid, text))) = EXIT_MESSAGE.try_lock().as_deref()
        && *pid == std::process::id()
    {
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

fn set_exit_message(words: Option<(u32, String)>) {
    *EXIT_MESSAGE.lock().unwrap_or_else(PoisonError::into_inner) = words;
}

/// To drop it is to end the job.
#[derive(Debug)]
pub(crate) struct Watchdog(UnixStream);

impl Watchdog {
    /// `who` names the rank in the message.
    pub fn start(pmi_socket: BorrowedFd, who: &str) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = crate::slurm::shell(SCRIPT);
        command.arg("weft-watchdog");
        command.stdin(OwnedFd::from(theirs)).stdout(pmi_socket.try_clone_to_owned()?);
        let inherited = open_descriptors();
        // SAFETY: the closure only makes system calls, so it takes no lock and allocates nothing
        // after the fork. `fcntl` fails harmlessly for a number that is not open.
        unsafe {
            // The shell must not keep open a pipe that the program means to close.
            command.pre_exec(move || {
                for &fd in &inherited {
                    let _ = rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(fd), FdFlags::CLOEXEC);
                }
                Ok(())
            });
        }
        // This fails if the program reaps its children by itself.
        let _ = command.spawn()?.wait();
        let text = format!("error: {who} exited without calling MPI_Finalize\n");
        set_exit_message(Some((std::process::id(), text)));
        Ok(Self(ours))
    }

    pub fn disarm(self) {
        set_exit_message(None);
        let _ = rustix::net::send(&self.0, b"\n", SendFlags::NOSIGNAL);
    }
}

/// All but the standard streams.
pub fn open_descriptors() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&fd| fd > 2)
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    /// All that the launcher reads before the watchdog has exited.
    fn heard_after(end: fn(Watchdog)) -> String {
        let (launcher, rank) = UnixStream::pair().unwrap();
        launcher.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        end(Watchdog::start(rank.as_fd(), "a rank of this test").unwrap());
        drop(rank);
        io::read_to_string(launcher).unwrap()
    }

    #[test]
    fn it_aborts_the_job_unless_it_is_disarmed() {
        assert_eq!(heard_after(drop), "cmd=abort exitcode=1\n");
        assert_eq!(heard_after(Watchdog::disarm), "");
    }
}
