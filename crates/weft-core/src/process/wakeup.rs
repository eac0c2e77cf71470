//! An `eventfd` that one thread sleeps on, and another signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use smallvec::SmallVec;

pub struct Wakeup(OwnedFd);

impl Wakeup {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn signal(&self) {
        // This fails only when the counter is full, and then it is signalled already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Sleeps until it is signalled, one of `others` is readable, or `timeout` has passed. Bit `i`
    /// of the result says that `others[i]` is readable.
    pub fn sleep<'a>(
        &'a self,
        others: impl Iterator<Item = &'a OwnedFd>,
        timeout: Duration,
    ) -> u32 {
        let watch = |fd: BorrowedFd<'a>| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut watched: SmallVec<[PollFd; 8]> =
            std::iter::once(&self.0).chain(others).map(|fd| watch(fd.as_fd())).collect();
        // A signal only ends the sleep early.
        let _ = rustix::event::poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        let readable = |fd: &PollFd| !fd.revents().is_empty();
        if readable(&watched[0]) {
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
        watched[1..].iter().rev().fold(0, |bits, fd| bits << 1 | u32::from(readable(fd)))
    }
}
