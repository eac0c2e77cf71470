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
const BEAT: Duration = Duration::from_secs(1);
/// The beats of silence that count as an outage.
pub(super) const LONG_SILENCE: u32 = 10;

/// One end of a channel in the launch tree.
#[derive(Debug)]
pub(crate) struct Link {
    input: OwnedFd,
    pub inbox: Inbox,
    pub output: Outbox,
    /// This host's name, if its output is merged with that of others in a [`step`].
    pub name_in_step: Option<String>,
    next_beat: Instant,
    /// Silence is counted in our own beats and not by the clock. When a scheduler suspends a whole
    /// job, neither end wakes up to find the other overdue.
    beats: u32,
    heard_at: u32,
}

impl Link {
    pub fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&input, true)?;
        Ok(Self {
            input,
            inbox: Inbox::default(),
            output: Outbox::new(output)?,
            name_in_step: None,
            next_beat: Instant::now() + BEAT,
            beats: 0,
            heard_at: 0,
        })
    }

    pub fn beats(&self) -> u32 {
        self.beats
    }

    pub fn silent_beats(&self) -> u32 {
        self.beats - self.heard_at
    }

    /// When [`Link::keep_alive`] is next due.
    pub fn next_beat(&self) -> Instant {
        self.next_beat
    }

    /// Sends `beat` if it is time.
    pub fn keep_alive(&mut self, beat: &impl Serialize) {
        let now = Instant::now();
        if now >= self.next_beat {
            (self.next_beat, self.beats) = (now + BEAT, self.beats.saturating_add(1));
            if self.output.is_empty() {
                self.send(beat);
            }
        }
    }

    pub fn send(&mut self, message: &impl Serialize) {
        self.send_bytes(&frame(message));
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        match &self.name_in_step {
            Some(name) => self.output.push(step::enclose(name, bytes).as_bytes()),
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
            self.heard_at = self.beats;
        }
        matches!(outcome, Ok(1..) | Err(Errno::AGAIN | Errno::INTR))
    }
}
