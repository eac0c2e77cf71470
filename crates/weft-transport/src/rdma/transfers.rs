//! The RDMA reads and writes of one connection, cut into work requests that both devices accept.
//!
//! A work request's own completion does not prove that its data has moved:
//!
//! - A write may not have left this host (iWARP), or may still be in the peer's adapter.
//! - Soft-RoCE completes a read as a success, with nothing read, when the response lacks its first
//!   packet, as after a link flap (Linux 6.1, `check_ack` in `rxe_comp.c`). It then flushes the rest.
//!
//! A later read that succeeds rules out both. Where no other follows, a flush is posted: a read of
//! the transfer's last byte.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use weft_cuda::Gpu;
use weft_verbs::{Buffer, Device, Error, Operation};

use super::memory::buffers::{Slot, Staging};
use super::memory::region::MemoryRegion;
use super::send_queue::SendQueue;
use super::stripes::TransferHandle;
use crate::link::Events;
use crate::memory::Memory;

/// Several times what the fastest link holds. More would only fill the switches' buffers, which on
/// Ethernet loses packets, and hold up the messages behind it.
const MOST_BYTES_IN_FLIGHT: usize = 4 << 20;

/// A transfer of up to this length delays the flush of the one before by about a round trip at most.
const SHORT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// A transfer as its caller sees it.
#[derive(Clone, Copy)]
pub struct TransferRequest {
    pub direction: Direction,
    pub local: Memory,
    pub remote: u64,
    pub remote_key: u32,
    /// The GPU that has the local memory, if it needs a flush to see what a read has brought.
    pub to_flush: Option<&'static Gpu>,
}

/// How the device reaches the local memory.
enum Backing {
    /// It has no region, and is copied through staging slots as they come free.
    Unstaged,
    Staged(Slot),
    /// The region may be pending.
    Registered(Arc<MemoryRegion>),
}

struct Transfer {
    request: TransferRequest,
    handle: TransferHandle,
    backing: Backing,
    posted_bytes: usize,
    /// The number of its latest work request.
    last: u64,
}

pub struct Transfers {
    waiting: VecDeque<Transfer>,
    posted: VecDeque<Transfer>,
    /// The latest of `posted`, until a read has been posted behind it.
    unflushed: Option<TransferRequest>,
    /// The number and the length of each outstanding work request.
    in_flight: VecDeque<(u64, u32)>,
    bytes_in_flight: usize,
    /// Counts the work requests that have completed.
    pub steps: u32,
    /// Reads beyond what the devices allow would hold up the messages behind them.
    most_reads: usize,
    most_request_bytes: usize,
    /// A byte to read into when only the answer matters.
    sink: Buffer,
}

impl Transfers {
    /// No transfer is possible before `start`.
    pub fn new(sink: Buffer) -> Self {
        Self {
            waiting: VecDeque::new(),
            posted: VecDeque::new(),
            unflushed: None,
            in_flight: VecDeque::new(),
            bytes_in_flight: 0,
            steps: 0,
            most_reads: 0,
            most_request_bytes: 0,
            sink,
        }
    }

    pub fn start(&mut self, most_reads: u8, most_request_bytes: u32) {
        self.most_reads = most_reads.into();
        self.most_request_bytes = most_request_bytes as usize;
    }

    pub fn are_possible(&self) -> bool {
        self.most_reads > 0
    }

    pub fn are_under_way(&self) -> bool {
        !(self.waiting.is_empty() && self.posted.is_empty())
    }

    pub fn are_posted(&self) -> bool {
        !(self.posted.is_empty() && self.in_flight.is_empty())
    }

    /// Queues a transfer, which is copied through staging slots if it has no `region`.
    ///
    /// # Safety
    /// The local memory lies in `region`, and stays valid for `direction` until the transfer ends.
    pub unsafe fn push(
        &mut self,
        request: TransferRequest,
        handle: TransferHandle,
        region: Option<Arc<MemoryRegion>>,
    ) {
        let backing = region.map_or(Backing::Unstaged, Backing::Registered);
        self.waiting.push_back(Transfer { request, handle, backing, posted_bytes: 0, last: 0 });
    }

    /// Posts as much as there is room for. If `more_may_follow`, short writes are not flushed yet, so
    /// that a run of them shares one flush. True if it has to be called again without waiting for a
    /// completion of this connection.
    pub fn advance<D: Device>(
        &mut self,
        device: &D,
        (queue, staging): (&mut SendQueue<D>, &mut Staging),
        more_may_follow: bool,
    ) -> Result<bool, Error> {
        while self.can_post(queue) {
            let next = self.next_buffer(staging);
            let is_followed = next.is_some() && self.waiting[0].request.is_short();
            if let Some(last) = self.unflushed.filter(|_| !is_followed) {
                let may_wait = last.direction == Direction::Write && last.is_short();
                if more_may_follow && may_wait && self.waiting.is_empty() {
                    return Ok(true);
                }
                let last_byte = last.remote + last.local.len() as u64 - 1;
                self.ping(device, queue, last_byte, last.remote_key)?;
                continue;
            }
            let Some(buffer) = next else { return Ok(!self.waiting.is_empty()) };
            if self.bytes_in_flight >= MOST_BYTES_IN_FLIGHT && self.unflushed.is_none() {
                break;
            }
            self.post(device, queue, buffer)?;
        }
        Ok(false)
    }

    /// Posts `buffer`, which is the next part of the oldest waiting transfer.
    fn post<D: Device>(
        &mut self,
        device: &D,
        queue: &mut SendQueue<D>,
        buffer: Buffer,
    ) -> Result<(), Error> {
        let transfer = &mut self.waiting[0];
        let TransferRequest { direction, local, remote, remote_key: key, .. } = transfer.request;
        let address = remote + transfer.posted_bytes as u64;
        let end = transfer.posted_bytes + buffer.len as usize;
        let (operation, signalled) = match direction {
            Direction::Read => (Operation::Read { address, key }, true),
            // The flush reports for the last part.
            Direction::Write => (Operation::Write { address, key }, end < local.len()),
        };
        // SAFETY: the transfer keeps its slot or region until a later read has completed, or the
        // queue pair has been shut.
        transfer.last = unsafe { queue.post(device, operation, buffer, signalled) }?;
        transfer.posted_bytes = end;
        self.in_flight.push_back((transfer.last, buffer.len));
        self.bytes_in_flight += buffer.len as usize;
        if end == local.len() {
            self.unflushed = Some(transfer.request);
            self.posted.extend(self.waiting.pop_front());
        } else if direction == Direction::Read {
            self.unflushed = None;
        }
        Ok(())
    }

    /// The local side of the next work request. `None` if there is none, or it waits for a slot or
    /// for a registration.
    fn next_buffer(&mut self, staging: &mut Staging) -> Option<Buffer> {
        let transfer = self.waiting.front_mut()?;
        let TransferRequest { local, .. } = transfer.request;
        let (start, key) = match &transfer.backing {
            Backing::Staged(slot) => (slot.buffer.address, slot.buffer.key),
            Backing::Registered(region) if !region.has_failed() => {
                let Poll::Ready(keys) = region.keys() else { return None };
                (local.addr() as u64, keys?.local)
            }
            // `fail_unreachable` ends it.
            _ if !local.is_host() => return None,
            Backing::Registered(_) | Backing::Unstaged => {
                let slot = staging.take(local.len())?;
                let rest = transfer.split_off(slot.buffer.len as usize);
                if transfer.request.direction == Direction::Write {
                    // SAFETY: the slot is unused, and `push` demands that the source stays readable.
                    unsafe { staging.fill(&slot, transfer.request.local) };
                }
                transfer.backing = Backing::Staged(slot);
                rest.into_iter().for_each(|rest| self.waiting.insert(1, rest));
                return self.next_buffer(staging);
            }
        };
        let len = (local.len() - transfer.posted_bytes).min(self.most_request_bytes) as u32;
        Some(Buffer { address: start + transfer.posted_bytes as u64, len, key })
    }

    /// Reads a byte of the peer's, which flushes every transfer before it. False if there is no room.
    pub fn ping<D: Device>(
        &mut self,
        device: &D,
        queue: &mut SendQueue<D>,
        address: u64,
        key: u32,
    ) -> Result<bool, Error> {
        if !self.can_post(queue) {
            return Ok(false);
        }
        // SAFETY: the sink is in the connection's page, which outlives the queue pair.
        unsafe { queue.post(device, Operation::Read { address, key }, self.sink, true) }?;
        self.unflushed = None;
        Ok(true)
    }

    /// Ends the transfers that a completed read has flushed.
    pub fn complete<D: Device>(
        &mut self,
        queue: &SendQueue<D>,
        staging: &mut Staging,
        events: &mut impl Events,
    ) {
        let (completed, flushed) = (queue.completed(), queue.last_completed_read());
        while let Some((_, len)) = self.in_flight.pop_front_if(|(number, _)| *number <= completed) {
            self.bytes_in_flight -= len as usize;
            self.steps = self.steps.wrapping_add(1);
        }
        while let Some(transfer) = self.posted.pop_front_if(|transfer| transfer.last < flushed) {
            transfer.end(true, staging, events);
        }
    }

    /// Ends the next transfers if they are of device memory that has no region. A copy to a slot
    /// would wait for the GPU under the engine's lock.
    pub fn fail_unreachable(&mut self, staging: &mut Staging, events: &mut impl Events) {
        let is_unreachable = |transfer: &mut Transfer| {
            !transfer.request.local.is_host()
                && !matches!(&transfer.backing, Backing::Registered(it) if !it.has_failed())
        };
        while let Some(transfer) = self.waiting.pop_front_if(is_unreachable) {
            transfer.end(false, staging, events);
        }
    }

    /// Ends every transfer. The queue pair must have been shut.
    pub fn fail(&mut self, staging: &mut Staging, events: &mut impl Events) {
        for transfer in self.posted.drain(..).chain(self.waiting.drain(..)) {
            transfer.end(false, staging, events);
        }
    }

    fn can_post<D: Device>(&self, queue: &SendQueue<D>) -> bool {
        queue.outstanding_reads() < self.most_reads && queue.has_room_for_transfers()
    }
}

impl TransferRequest {
    fn is_short(&self) -> bool {
        self.local.len() <= SHORT_BYTES
    }
}

impl Transfer {
    /// Leaves the first `len` bytes of a transfer that has not started, and returns any rest.
    fn split_off(&mut self, len: usize) -> Option<Self> {
        let mut request = self.request;
        self.request.local = request.local.split_off(len);
        request.remote += len as u64;
        (!request.local.is_empty()).then(|| Self {
            request,
            handle: self.handle.share(),
            backing: Backing::Unstaged,
            posted_bytes: 0,
            last: 0,
        })
    }

    fn end(self, succeeded: bool, staging: &mut Staging, events: &mut impl Events) {
        if let Backing::Staged(slot) = self.backing {
            if succeeded && self.request.direction == Direction::Read {
                // SAFETY: the device has filled the slot, and `push` demands that the destination
                // stays writable until the handle is completed below.
                unsafe { staging.empty(&slot, self.request.local) };
            }
            staging.give_back(slot);
        }
        let to_flush = self.request.to_flush.filter(|_| self.request.direction == Direction::Read);
        self.handle.complete(succeeded && to_flush.is_none_or(Gpu::flush_writes), events);
    }
}
