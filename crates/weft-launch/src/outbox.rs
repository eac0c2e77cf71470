//! Writing that never blocks.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

/// Bytes on their way into a non-blocking descriptor.
#[derive(Debug)]
pub(crate) struct Outbox {
    fd: OwnedFd,
    queue: VecDeque<u8>,
}

impl Outbox {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self { fd, queue: VecDeque::new() })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.queue.extend(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Writes what fits. After an error the rest is dropped.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.queue.is_empty() {
            match rustix::io::write(&self.fd, self.queue.as_slices().0) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(errno) => {
                    self.queue.clear();
                    return Err(errno.into());
                }
            }
        }
        Ok(())
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        (!self.is_empty()).then(|| PollFd::new(&self.fd, PollFlags::OUT))
    }
}
