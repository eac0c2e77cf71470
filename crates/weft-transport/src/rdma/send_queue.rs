//! A queue pair, and the room in its send queue.
//!
//! Requests are numbered from 1. Only some ask for a completion: often enough that a full queue
//! always has one coming. A completion implies those of the sends and writes before it, but only that of
//! a read implies those of earlier reads: Soft-iWARP completes a send as soon as TCP has taken it.

use std::collections::VecDeque;

use weft_verbs::{Buffer, Device, Error, Operation, SendRequest};

pub struct SendQueue<D: Device> {
    pub pair: D::QueuePair,
    posted: u64,
    completed: u64,
    /// The highest number that has had a completion.
    reported: u64,
    /// The numbers of the outstanding reads.
    reads: VecDeque<u64>,
    last_completed_read: u64,
    last_signalled: u64,
    depth: u64,
    inline_bytes: u32,
}

impl<D: Device> SendQueue<D> {
    pub fn new(pair: D::QueuePair, depth: u32, inline_bytes: u32) -> Self {
        Self {
            pair,
            posted: 0,
            completed: 0,
            reported: 0,
            reads: VecDeque::new(),
            last_completed_read: 0,
            last_signalled: 0,
            depth: depth.into(),
            inline_bytes,
        }
    }

    /// The number of the latest request.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// The number up to which all requests are known to be complete.
    #[inline]
    pub fn completed(&self) -> u64 {
        self.completed
    }

    pub fn last_completed_read(&self) -> u64 {
        self.last_completed_read
    }

    /// A number below the depth that no other outstanding request shares with the next one.
    #[inline]
    pub fn next_position(&self) -> usize {
        (self.posted % self.depth) as usize
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted - self.completed < self.depth
    }

    /// Transfers leave a quarter of the queue to messages.
    pub fn has_room_for_transfers(&self) -> bool {
        self.posted - self.completed < self.depth - self.depth / 4
    }

    pub fn awaits_completion(&self) -> bool {
        self.last_signalled > self.completed
    }

    pub fn outstanding_reads(&self) -> usize {
        self.reads.len()
    }

    /// Takes a request's successful completion.
    #[inline]
    pub fn complete(&mut self, number: u64) {
        if let Ok(position) = self.reads.binary_search(&number) {
            self.reads.drain(..=position);
            self.last_completed_read = number;
        }
        self.reported = self.reported.max(number);
        self.completed = self.reported.min(self.reads.front().map_or(u64::MAX, |read| read - 1));
    }

    /// Needs room, and a read must be `signalled`. Returns the request's number.
    ///
    /// # Safety
    /// The buffer stays registered until the request is complete, and unchanged until it has
    /// arrived, even if it is small enough to be sent inline: some devices ignore that flag.
    #[inline(always)]
    pub unsafe fn post(
        &mut self,
        device: &D,
        operation: Operation,
        buffer: Buffer,
        signalled: bool,
    ) -> Result<u64, Error> {
        self.post_with(
            operation,
            buffer,
            signalled,
            #[inline(always)]
            // SAFETY: `post_send` needs the buffer registered until completion, as this function does.
            |pair, request| unsafe { device.post_send(pair, request) },
        )
    }

    /// Like `post`, where `post` makes the call to the device.
    #[inline(always)]
    pub fn post_with(
        &mut self,
        operation: Operation,
        buffer: Buffer,
        signalled: bool,
        post: impl Fn(&mut D::QueuePair, &SendRequest) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let id = self.posted + 1;
        let signalled = signalled || id - self.last_signalled >= self.depth / 4;
        let is_read = matches!(operation, Operation::Read { .. });
        let inline = buffer.len <= self.inline_bytes && !is_read;
        let request = SendRequest { id, operation, buffer, inline, signalled };
        if let Err(error) = post(&mut self.pair, &request) {
            std::hint::cold_path();
            if !inline {
                return Err(error);
            }
            self.post_without_inline(request, post)?;
        }
        self.posted = id;
        if signalled {
            self.last_signalled = id;
        }
        if is_read {
            self.reads.push_back(id);
        }
        Ok(id)
    }

    /// Some devices grant an inline size and then refuse it.
    #[inline(never)]
    fn post_without_inline(
        &mut self,
        request: SendRequest,
        post: impl Fn(&mut D::QueuePair, &SendRequest) -> Result<(), Error>,
    ) -> Result<(), Error> {
        post(&mut self.pair, &SendRequest { inline: false, ..request })?;
        self.inline_bytes = request.buffer.len - 1;
        Ok(())
    }
}
