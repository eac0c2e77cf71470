//! Messages over a pair of descriptors, with neither direction ever blocking.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use serde::Serialize;

use super::inbox::{Inbox, frame};
use super::step;
use crate::outbox::Outbox;

const READ_SIZE: usize = 1 << 17;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// This many missed heartbeats count as an outage.
pub(super) const OUTAGE_THRESHOLD: u32 = 10;

/// One end of a channel in the launch tree.
#[derive(Debug)]
pub(crate) struct Channel {
    input: OwnedFd,
    pub inbox: Inbox,
    pub output: Outbox,
    /// This host's name, if its output is merged with that of others in a [`step`].
    pub name_in_step: Option<String>,
    next_heartbeat: Instant,
    /// Silence is counted in our own heartbeats and not by the clock. When a scheduler suspends a
    /// whole job, neither end times the other out on resuming.
    heartbeats: u32,
    last_received: u32,
}

impl Channel {
    pub fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&input, true)?;
        Ok(Self {
            input,
            inbox: Inbox::default(),
            output: Outbox::new(output)?,
            name_in_step: None,
            next_heartbeat: Instant::now() + HEARTBEAT_INTERVAL,
            heartbeats: 0,
            last_received: 0,
        })
    }

    pub fn heartbeats(&self) -> u32 {
        self.heartbeats
    }

    pub fn missed_heartbeats(&self) -> u32 {
        self.heartbeats - self.last_received
    }

    /// When [`Channel::send_heartbeat`] is next due.
    pub fn next_heartbeat(&self) -> Instant {
        self.next_heartbeat
    }

    /// Sends `heartbeat` if it is time.
    pub fn send_heartbeat(&mut self, heartbeat: &impl Serialize) {
        let now = Instant::now();
        if now >= self.next_heartbeat {
            (self.next_heartbeat, self.heartbeats) =
                (now + HEARTBEAT_INTERVAL, self.heartbeats.saturating_add(1));
            if self.output.is_empty() {
                self.send(heartbeat);
            }
        }
    }

    pub fn send(&mut self, message: &impl Serialize) {
        self.send_bytes(&frame(message));
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        match &self.name_in_step {
            Some(name) => self.output.push(step::encode(name, bytes).as_bytes()),
            None => self.output.push(bytes),
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        [PollFd::new(&self.input, PollFlags::IN)].into_iter().chain(self.output.interest())
    }

    /// Reads once. False when the other end has gone.
    pub fn fill(&mut self) -> bool {
        let unread = self.inbox.unread();
        unread.reserve(READ_SIZE);
        let outcome = rustix::io::read(&self.input, spare_capacity(unread));
        if matches!(outcome, Ok(1..)) {
            self.last_received = self.heartbeats;
        }
        matches!(outcome, Ok(1..) | Err(Errno::AGAIN | Errno::INTR))
    }
}
