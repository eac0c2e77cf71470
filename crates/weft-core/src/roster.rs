//! Tells whether a process that shares some memory with this one has died.
//!
//! A thread that waits for a latch may hold the engine's lock, and then cannot hear of a death from
//! the launcher. So it asks the kernel. Each process locks a byte of the memory's file. Such a lock
//! ends only with its process: a stopped one keeps it, a child does not inherit it, and it needs no pid.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use crate::mutex::Sharers;

/// The default is for private memory, and for a job that no process outlives.
#[derive(Default)]
pub struct Roster {
    /// 0 for a process that is never taken for dead.
    me: u32,
    /// This process's only descriptor of the file, since closing any would end the lock.
    file: Option<OwnedFd>,
}

impl Roster {
    /// `index` differs between the processes that map `file`.
    pub fn join(file: OwnedFd, index: usize, is_tolerant: bool) -> io::Result<Self> {
        if !is_tolerant {
            return Ok(Self::default());
        }
        let me = index as u32 + 1;
        control(&file, libc::F_SETLK, me)?;
        Ok(Self { me, file: Some(file) })
    }

    pub fn is_tolerant(&self) -> bool {
        self.file.is_some()
    }
}

impl Sharers for Roster {
    #[inline(always)]
    fn me(&self) -> u32 {
        self.me
    }

    fn has_died(&self, other: u32) -> bool {
        // A process's own lock does not show.
        let file = self.file.as_ref().filter(|_| other != 0 && other != self.me);
        let found = file.and_then(|file| control(file, libc::F_GETLK, other).ok());
        found.is_some_and(|lock| lock.l_type == libc::F_UNLCK as i16)
    }
}

fn control(file: &OwnedFd, command: i32, byte: u32) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: byte.into(),
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to an `flock`, and touch nothing else.
    let code = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    if code == -1 { Err(io::Error::last_os_error()) } else { Ok(lock) }
}
