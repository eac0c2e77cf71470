//! An `eventfd` that one thread sleeps on, and another signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use smallvec::SmallVec;

pub struct Wakeup(OwnedFd);

/// What ended a sleep.
pub struct Woken {
    pub is_signalled: bool,
    /// Bit `i` stands for the other descriptor `i`.
    pub readable: u32,
}

impl Wakeup {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn signal(&self) {
        // This fails only when the counter is full, and then it is signalled already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Sleeps until it is signalled, one of `others` is readable, or `timeout` has passed.
    pub fn sleep<'a>(
        &'a self,
        others: impl Iterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> Woken {
        let watch = |fd: BorrowedFd<'a>| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut watched: SmallVec<[PollFd; 8]> =
            std::iter::once(self.0.as_fd()).chain(others).map(watch).collect();
        // A Unix signal only ends the sleep early.
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        let readable = |fd: &PollFd| !fd.revents().is_empty();
        let is_signalled = readable(&watched[0]);
        if is_signalled {
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
        let readable =
            watched[1..].iter().rev().fold(0, |bits, fd| bits << 1 | u32::from(readable(fd)));
        Woken { is_signalled, readable }
    }
}
