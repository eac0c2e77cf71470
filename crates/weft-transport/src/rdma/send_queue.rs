//! A queue pair, and the room in its send queue.
//!
//! Requests are numbered from 1 and complete in order, so one completion frees all the requests
//! before it. Only some ask for a completion: often enough that a full queue always has one coming.

use weft_verbs::{Buffer, Device, Error, Operation, SendRequest};

pub struct SendQueue<D: Device> {
    pub pair: D::QueuePair,
    posted: u64,
    completed: u64,
    last_signalled: u64,
    depth: u64,
    inline_bytes: u32,
}

impl<D: Device> SendQueue<D> {
    pub fn new(pair: D::QueuePair, depth: u32, inline_bytes: u32) -> Self {
        Self { pair, posted: 0, completed: 0, last_signalled: 0, depth: depth.into(), inline_bytes }
    }

    /// The number of the latest request.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// The number of the latest request that is known to be complete.
    #[inline]
    pub fn completed(&self) -> u64 {
        self.completed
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

    #[inline]
    pub fn complete(&mut self, number: u64) {
        self.completed = number;
    }

    /// Needs room. Returns the request's number.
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
        let id = self.posted + 1;
        let signalled = signalled || id - self.last_signalled >= self.depth / 4;
        let inline =
            buffer.len <= self.inline_bytes && !matches!(operation, Operation::Read { .. });
        let request = SendRequest { id, operation, buffer, inline, signalled };
        // SAFETY: the caller's promise.
        unsafe {
            if let Err(error) = device.post_send(&mut self.pair, &request) {
                std::hint::cold_path();
                if !inline {
                    return Err(error);
                }
                self.post_without_inline(device, SendRequest { inline: false, ..request })?;
            }
        }
        self.posted = id;
        if signalled {
            self.last_signalled = id;
        }
        Ok(id)
    }

    /// Some devices grant an inline size and then refuse it.
    ///
    /// # Safety
    /// As for [`Self::post`].
    #[inline(never)]
    unsafe fn post_without_inline(
        &mut self,
        device: &D,
        request: SendRequest,
    ) -> Result<(), Error> {
        self.inline_bytes = 0;
        // SAFETY: the caller's promise.
        unsafe { device.post_send(&mut self.pair, &request) }
    }
}
