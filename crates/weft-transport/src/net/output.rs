//! The sending half of a connection: frames, bulk data and other records, never one inside another.

use std::io::{self, IoSlice};
use std::slice;

use zerocopy::IntoBytes;

use super::bulk::Bulk;
use super::os::Socket;
use super::record::{Class, Header};
use super::sequence::Sequencer;
use crate::memory::Memory;

/// The most pieces in one system call.
const MAX_PARTS: usize = 32;

/// The most system calls in one flush, so that one peer cannot keep the others waiting.
const MAX_WRITES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushed {
    All,
    /// The socket may have room for more.
    Some,
    /// The socket is full.
    Blocked,
}

/// On the wire come the rest of a half-sent batch, `head`, `body`, `records`, and then new frames.
#[derive(Debug)]
pub struct Output {
    /// What is left of a batch of frames that the socket took only part of.
    batch_rest: usize,
    /// The record that announces `body`.
    head: Vec<u8>,
    body: Memory,
    /// The registration that `body` belongs to, if it is one of ours.
    registration: Option<u64>,
    records: Vec<u8>,
    /// All the bytes that the socket has taken.
    pub written: u64,
}

impl Output {
    pub fn new() -> Self {
        Self {
            batch_rest: 0,
            head: vec![],
            body: Memory::EMPTY,
            registration: None,
            records: vec![],
            written: 0,
        }
    }

    pub fn push(&mut self, header: Header, body: &[u8]) {
        self.records.extend_from_slice(header.as_bytes());
        self.records.extend_from_slice(body);
    }

    #[inline]
    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether the user's memory is being sent.
    pub fn has_body(&self) -> bool {
        !self.body.is_empty()
    }

    /// Stops using the memory of `registration`. What has been announced must still be sent.
    pub fn deregister(&mut self, registration: u64) {
        if self.registration.take_if(|sending| *sending == registration).is_some()
            && !self.body.is_empty()
        {
            let rest = self.body.split_off(usize::MAX);
            // SAFETY: the memory is valid until this call returns.
            let rest = unsafe { rest.bytes() }.expect("TCP registers only host memory");
            self.head.extend_from_slice(rest);
        }
    }

    /// Writes what it can. `frames` is `None` while they take another path.
    pub fn flush(
        &mut self,
        socket: &dyn Socket,
        mut frames: Option<&mut Sequencer>,
        bulk: &mut Bulk,
    ) -> io::Result<Flushed> {
        for _ in 0..MAX_WRITES {
            let has_frames = frames.as_ref().is_some_and(|frames| frames.unsent_bytes() > 0);
            let has_chunk = !self.head.is_empty() || !self.body.is_empty();
            if !has_frames && !has_chunk && self.records.is_empty() {
                let Some(chunk) = bulk.next_chunk() else { return Ok(Flushed::All) };
                self.head.extend_from_slice(chunk.header.as_bytes());
                self.head.extend_from_slice(chunk.span.as_bytes());
                self.body = chunk.memory;
                let is_answer = chunk.header.class() == Ok(Class::ReadData);
                self.registration = is_answer.then_some(chunk.span.registration.get());
            }
            if !self.write(socket, frames.as_deref_mut())? {
                return Ok(Flushed::Blocked);
            }
        }
        Ok(Flushed::Some)
    }

    /// One system call. True if the socket took all that it was offered.
    fn write(&mut self, socket: &dyn Socket, frames: Option<&mut Sequencer>) -> io::Result<bool> {
        let mut parts = [IoSlice::new(&[]); MAX_PARTS];
        let mut count = 0;
        let mut add = |start: *const u8, len: usize| {
            if len > 0 {
                // SAFETY: each part is one of our vectors, a send buffer that is kept until it is
                // acknowledged, or user memory whose registration or write has not ended.
                parts[count] = IoSlice::new(unsafe { slice::from_raw_parts(start, len) });
                count += 1;
            }
        };
        let mut batches = frames.iter().flat_map(|frames| frames.unsent());
        if self.batch_rest > 0 {
            add(batches.next().expect("a half-sent batch is held").start, self.batch_rest);
        } else {
            add(self.head.as_ptr(), self.head.len());
            add(self.body.start().expect_host(), self.body.len());
            add(self.records.as_ptr(), self.records.len());
            batches.by_ref().take(MAX_PARTS - 3).for_each(|batch| add(batch.start, batch.len));
        }
        drop(batches);
        let offered: usize = parts[..count].iter().map(|part| part.len()).sum();
        let sent = socket.send(&parts[..count])?;
        self.written += sent as u64;

        let mut rest = sent;
        if self.batch_rest > 0 {
            self.batch_rest -= sent;
        } else {
            rest -= self.head.drain(..rest.min(self.head.len())).len();
            rest -= self.body.split_off(rest).len();
            rest -= self.records.drain(..rest.min(self.records.len())).len();
            if sent < offered && rest > 0 {
                let mut ends =
                    frames.iter().flat_map(|frames| frames.unsent()).scan(0, |end, batch| {
                        *end += batch.len;
                        Some(*end)
                    });
                self.batch_rest = ends.find(|&end| end >= rest).expect("they were offered") - rest;
            }
        }
        if let Some(frames) = frames {
            frames.advance(rest);
        }
        Ok(sent == offered)
    }
}
