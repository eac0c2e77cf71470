//! Messages over a pair of descriptors, with neither direction ever blocking.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest message is a fence's data: some hundred bytes for each rank.
const LARGEST_MESSAGE: usize = 1 << 30;
const READ_SIZE: usize = 1 << 17;
const BEAT: Duration = Duration::from_secs(1);

/// Bytes on their way into a non-blocking descriptor.
#[derive(Debug)]
pub(crate) struct Outbox {
    pub fd: OwnedFd,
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

/// One end of a channel in the launch tree. A message is a length and its encoding.
#[derive(Debug)]
pub(crate) struct Link {
    input: OwnedFd,
    received: Vec<u8>,
    consumed: usize,
    pub output: Outbox,
    next_beat: Instant,
    /// Silence is counted in our own beats and not by the clock. When a scheduler suspends a whole
    /// job, neither end wakes up to find the other overdue.
    silent_beats: u32,
    patience: Option<u32>,
}

impl Link {
    pub fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&input, true)?;
        Ok(Self {
            input,
            received: Vec::new(),
            consumed: 0,
            output: Outbox::new(output)?,
            next_beat: Instant::now() + BEAT,
            silent_beats: 0,
            patience: None,
        })
    }

    /// The seconds for which the other end may be silent.
    pub fn set_patience(&mut self, patience: Option<u32>) {
        self.patience = patience;
    }

    /// When [`Link::keep_alive`] is next due.
    pub fn next_beat(&self) -> Instant {
        self.next_beat
    }

    /// Sends `beat` if it is time. False if the other end has been silent for too long.
    pub fn keep_alive(&mut self, beat: &impl Serialize) -> bool {
        let now = Instant::now();
        if now >= self.next_beat {
            (self.next_beat, self.silent_beats) = (now + BEAT, self.silent_beats.saturating_add(1));
            if self.output.is_empty() {
                self.send(beat);
            }
        }
        self.patience.is_none_or(|patience| self.silent_beats <= patience)
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_stdvec(message).expect("messages are plain data");
        self.output.push(&(bytes.len() as u32).to_le_bytes());
        self.output.push(&bytes);
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        [PollFd::new(&self.input, PollFlags::IN)].into_iter().chain(self.output.interest())
    }

    /// Reads once. False when the other end has gone.
    pub fn fill(&mut self) -> bool {
        self.received.drain(..std::mem::take(&mut self.consumed));
        self.received.reserve(READ_SIZE);
        let outcome = rustix::io::read(&self.input, spare_capacity(&mut self.received));
        if matches!(outcome, Ok(1..)) {
            self.silent_beats = 0;
        }
        matches!(outcome, Ok(1..) | Err(Errno::AGAIN | Errno::INTR))
    }

    /// Text that precedes the messages. An endless line is cut, so that it cannot fill memory.
    pub fn next_line(&mut self) -> Option<String> {
        let rest = &self.received[self.consumed..];
        let newline = rest.iter().position(|&byte| byte == b'\n');
        let end = newline.or((rest.len() > READ_SIZE).then_some(READ_SIZE / 2))?;
        self.consumed += end + 1;
        Some(String::from_utf8_lossy(&rest[..end]).into_owned())
    }

    pub fn next_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let garbled = || io::Error::other("the channel carried something that is not a message");
        let Some((length, rest)) = self.received[self.consumed..].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > LARGEST_MESSAGE {
            return Err(garbled());
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.consumed += size_of::<u32>() + length;
        postcard::from_bytes(body).map(Some).map_err(|_| garbled())
    }
}
