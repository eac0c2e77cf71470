//! The RDMA reads and writes of one connection, cut into pieces that both devices accept.
//!
//! A request's own completion does not prove that its data has moved:
//!
//! - A write may not have left this host (iWARP), or may still be in the peer's adapter.
//! - Soft-RoCE completes a read as a success, with nothing read, when the response lacks its first
//!   packet, as after a link flap (Linux 6.1, `check_ack` in `rxe_comp.c`). It then flushes the rest.
//!
//! A later read that succeeds rules out both, so a transfer ends with a read of its last byte.

use std::collections::VecDeque;
use std::sync::Arc;

use weft_verbs::{Buffer, Device, Error, Operation};

use super::memory::{MemoryRegion, Slot, Staging};
use super::send_queue::SendQueue;
use super::stripes::TransferHandle;
use crate::copy::move_bytes;
use crate::link::Events;

/// Several times what the fastest link holds. More would only fill the switches' buffers, which on
/// Ethernet loses packets, and hold up the messages behind it.
const MOST_BYTES_IN_FLIGHT: usize = 4 << 20;

/// A read of up to this length holds up the one before it by about a round trip at most.
const SHORT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// A transfer as its caller sees it.
#[derive(Clone, Copy, Debug)]
pub struct TransferRequest {
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
    pub remote: u64,
    pub remote_key: u32,
}

// SAFETY: the caller lends the local memory to the transfer, whichever thread ends it.
unsafe impl Send for TransferRequest {}

/// What the device uses in place of the local memory, or to reach it.
pub enum Backing<D: Device> {
    Staged(Slot, Buffer),
    Registered(Arc<MemoryRegion<D>>),
}

struct Transfer<D: Device> {
    request: TransferRequest,
    handle: TransferHandle,
    backing: Backing<D>,
    posted_bytes: usize,
    /// The number of the request whose completion ends it, once that is known.
    last: u64,
}

pub struct Transfers<D: Device> {
    waiting: VecDeque<Transfer<D>>,
    posted: VecDeque<Transfer<D>>,
    /// The number and the length of each outstanding piece.
    pieces: VecDeque<(u64, u32)>,
    bytes_in_flight: usize,
    /// It wraps.
    pub pieces_moved: u32,
    /// Reads beyond what the devices allow would hold up the messages behind them.
    most_reads: usize,
    piece_bytes: usize,
    /// A byte to read into when only the answer matters.
    sink: Buffer,
}

impl<D: Device> Transfers<D> {
    /// No transfer is possible before `start`.
    pub fn new(sink: Buffer) -> Self {
        Self {
            waiting: VecDeque::new(),
            posted: VecDeque::new(),
            pieces: VecDeque::new(),
            bytes_in_flight: 0,
            pieces_moved: 0,
            most_reads: 0,
            piece_bytes: 0,
            sink,
        }
    }

    pub fn start(&mut self, most_reads: u8, piece_bytes: u32) {
        (self.most_reads, self.piece_bytes) = (most_reads.into(), piece_bytes as usize);
    }

    pub fn are_possible(&self) -> bool {
        self.most_reads > 0
    }

    pub fn are_under_way(&self) -> bool {
        !(self.waiting.is_empty() && self.posted.is_empty())
    }

    pub fn push(&mut self, request: TransferRequest, handle: TransferHandle, backing: Backing<D>) {
        self.waiting.push_back(Transfer { request, handle, backing, posted_bytes: 0, last: 0 });
    }

    /// Posts as much as there is room for.
    pub fn advance(&mut self, device: &D, queue: &mut SendQueue<D>) -> Result<(), Error> {
        while self.can_post(queue)
            && let Some(transfer) = self.waiting.front()
        {
            let TransferRequest { direction, len, remote, remote_key: key, .. } = transfer.request;
            let (offset, piece) = (transfer.posted_bytes, transfer.piece(self.piece_bytes));
            if piece.len == 0 {
                // Any later request confirms a read, so a stream of short ones needs no others.
                let last = queue.posted() + 1;
                let is_followed = self.waiting.get(1).is_some_and(Transfer::is_short_read);
                if direction == Direction::Write || !is_followed {
                    self.ping(device, queue, remote + len as u64 - 1, key)?;
                }
                self.posted.extend(self.waiting.pop_front().map(|all| Transfer { last, ..all }));
                continue;
            }
            if self.bytes_in_flight >= MOST_BYTES_IN_FLIGHT {
                break;
            }
            let (address, end) = (remote + offset as u64, offset + piece.len as usize);
            let (operation, signalled) = match direction {
                Direction::Read => (Operation::Read { address, key }, true),
                // The read that follows the last piece reports for it.
                Direction::Write => (Operation::Write { address, key }, end < len),
            };
            // SAFETY: the backing is kept until a later request is complete.
            let number = unsafe { queue.post(device, operation, piece, signalled) }?;
            self.pieces.push_back((number, piece.len));
            self.bytes_in_flight += piece.len as usize;
            self.waiting[0].posted_bytes = end;
        }
        Ok(())
    }

    /// Reads a byte of the peer's, to see whether its device answers. False if there is no room.
    pub fn ping(
        &mut self,
        device: &D,
        queue: &mut SendQueue<D>,
        address: u64,
        key: u32,
    ) -> Result<bool, Error> {
        if !self.can_post(queue) {
            return Ok(false);
        }
        // SAFETY: the sink lives as long as the connection.
        unsafe { queue.post(device, Operation::Read { address, key }, self.sink, true) }?;
        Ok(true)
    }

    /// Ends the transfers whose requests are all numbered `completed` or lower.
    pub fn complete(&mut self, completed: u64, staging: &mut Staging<D>, events: &mut impl Events) {
        while let Some((_, len)) = self.pieces.pop_front_if(|(number, _)| *number <= completed) {
            self.bytes_in_flight -= len as usize;
            self.pieces_moved = self.pieces_moved.wrapping_add(1);
        }
        while let Some(transfer) = self.posted.pop_front_if(|transfer| transfer.last <= completed) {
            transfer.end(true, staging, events);
        }
    }

    /// Ends every transfer. The queue pair must have been shut.
    pub fn fail(&mut self, staging: &mut Staging<D>, events: &mut impl Events) {
        for transfer in self.posted.drain(..).chain(self.waiting.drain(..)) {
            transfer.end(false, staging, events);
        }
    }

    fn can_post(&self, queue: &SendQueue<D>) -> bool {
        queue.outstanding_reads() < self.most_reads && queue.has_room_for_transfers()
    }
}

impl<D: Device> Transfer<D> {
    fn is_short_read(&self) -> bool {
        self.request.direction == Direction::Read && self.request.len <= SHORT_BYTES
    }

    /// The local side of the next piece, which is empty once all are posted.
    fn piece(&self, most_bytes: usize) -> Buffer {
        let (start, key) = match &self.backing {
            Backing::Staged(_, buffer) => (buffer.address, buffer.key),
            Backing::Registered(memory) => (self.request.local as u64, memory.keys.local),
        };
        let len = (self.request.len - self.posted_bytes).min(most_bytes) as u32;
        Buffer { address: start + self.posted_bytes as u64, len, key }
    }

    fn end(self, succeeded: bool, staging: &mut Staging<D>, events: &mut impl Events) {
        let TransferRequest { direction, local, len, .. } = self.request;
        match self.backing {
            Backing::Staged(slot, buffer) => {
                if succeeded && direction == Direction::Read {
                    // SAFETY: the device has filled the slot, and the caller still lends `local`.
                    unsafe { move_bytes(buffer.address as *const u8, local, len) };
                }
                staging.give_back(slot);
            }
            Backing::Registered(memory) => drop(memory),
        }
        self.handle.complete(succeeded, events);
    }
}
