//! A datagram queue pair and its buffers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{ptr, slice};

use weft_verbs::{
    Access, Completion, DatagramBinding, Device, Error, GRH_BYTES, Operation, RemoteQueuePair,
    Runtime, Status,
};

use crate::link::Events;
use crate::rdma::memory::buffers::{LOCAL_WRITE, Pinned, Slot, Staging};
use crate::rdma::receives::{OWN_RECEIVE, Receives};
use crate::rdma::send_queue::SendQueue;
use crate::rdma::sizes::DatagramSizes;
use crate::rdma::timer::Timer;

/// Each place in the send queue has a cell of this length, so that short datagrams touch few pages.
const CELL_BYTES: usize = 256;

/// A send needs no answer, so one that takes this long is stuck, and holds up all behind it.
/// Soft-RoCE tries for ever to send a packet that the interface's queue refuses.
const STALL_TIME: Duration = Duration::from_secs(1);

/// The fields are dropped in order: the queue pair stops before its buffers go.
pub struct DatagramQueue<D: Device> {
    sends: SendQueue<D>,
    pub number: u32,
    /// False from a failure until `start`. One failed send stops all that follow.
    pub is_running: bool,
    receives: Receives,
    /// The most bytes in a datagram that a receive buffer holds.
    mtu: usize,
    /// The latest complete request at the last check, and the time since that changed.
    stall: (u64, Timer),
    cells: Pinned,
    staging: Staging,
    /// Staging slots, each with the number of the request that sends it.
    staged: VecDeque<(u64, Slot)>,
}

impl<D: Device> DatagramQueue<D> {
    /// Nothing passes before `start`.
    pub fn new(
        (device, runtime): (&D, Arc<dyn Runtime>),
        (sends, number): (SendQueue<D>, u32),
        sizes: DatagramSizes,
        mtu: usize,
        access: Access,
    ) -> Result<Self, Error> {
        let (domain, buffer_bytes) = (&**device.domain(), (GRH_BYTES + mtu).next_multiple_of(64));
        let mut receives = Receives::new(OWN_RECEIVE, buffer_bytes, sizes.receives / 32, access);
        receives.grow(domain, sizes.receives)?;
        Ok(Self {
            sends,
            number,
            is_running: false,
            receives,
            mtu,
            stall: (0, Timer::new(STALL_TIME)),
            cells: Pinned::new(domain, sizes.send_depth as usize * CELL_BYTES, LOCAL_WRITE)?,
            staging: Staging::new(domain, runtime, sizes.staging_slots, LOCAL_WRITE)?,
            staged: VecDeque::with_capacity(sizes.staging_slots as usize),
        })
    }

    /// Starts afresh, and loses what was under way. The completion queue must have been drained since
    /// `stop`, so that it has room for everything again.
    pub fn start(&mut self, device: &D, at: DatagramBinding) -> Result<(), Error> {
        device.start_datagrams(&mut self.sends.pair, at)?;
        self.complete_sends(self.sends.posted());
        self.receives.reclaim();
        self.refill(device)?;
        self.is_running = true;
        Ok(())
    }

    #[cold]
    pub fn stop(&mut self, device: &D) {
        if std::mem::take(&mut self.is_running) {
            // `start` resets it in any case.
            let _ = device.shut(&mut self.sends.pair);
        }
    }

    /// Stops a queue pair that is stuck. The completion queue must have been drained.
    pub fn watch(&mut self, device: &D, now: Instant) {
        let (completed, timer) = &mut self.stall;
        if std::mem::replace(completed, self.sends.completed()) != *completed
            || !self.sends.awaits_completion()
        {
            timer.restart();
        } else if timer.is_up(now) {
            self.stop(device);
        }
    }

    /// The numbers of the latest request, and of the latest that is known to be complete.
    pub fn progress(&self) -> (u64, u64) {
        (self.sends.posted(), self.sends.completed())
    }

    /// False if there is no room. A datagram that the device refuses counts as lost.
    ///
    /// # Safety
    /// The handle lives until `progress` shows the request as complete, or `self` is dropped.
    #[inline]
    pub unsafe fn send(
        &mut self,
        device: &D,
        to: (&D::AddressHandle, RemoteQueuePair),
        parts: &[&[u8]],
    ) -> bool {
        let len = parts.iter().map(|part| part.len()).sum();
        assert!((1..=self.mtu).contains(&len), "a datagram of {len} B");
        if !self.is_running || !self.sends.has_room() {
            return false;
        }
        let buffer = if len <= CELL_BYTES {
            self.cells.buffer(self.sends.next_position() * CELL_BYTES, len)
        } else {
            let Some(slot) = self.staging.take(len) else { return false };
            let buffer = slot.buffer;
            self.staged.push_back((self.sends.posted() + 1, slot));
            buffer
        };
        let mut at = buffer.address as *mut u8;
        for part in parts {
            // SAFETY: the buffer has the parts' length, and its last request is complete.
            at = unsafe {
                ptr::copy_nonoverlapping(part.as_ptr(), at, part.len());
                at.add(part.len())
            };
        }
        // SAFETY: the buffer is not used again until the request is complete, and stays registered
        // as long as the queue pair. This function requires as much of the handle.
        let post = |pair: &mut _, request: &_| unsafe { device.post_datagram(pair, request, to) };
        if self.sends.post_with(Operation::Send, buffer, len > CELL_BYTES, post).is_err() {
            self.staged
                .pop_back_if(|(number, _)| *number > self.sends.posted())
                .into_iter()
                .for_each(|(_, slot)| self.staging.give_back(slot));
            self.stop(device);
        }
        true
    }

    #[inline]
    pub fn handle(&mut self, device: &D, completion: &Completion, events: &mut impl Events) {
        let id = completion.id();
        let is_receive = id & OWN_RECEIVE != 0;
        if if is_receive { !self.receives.has(id) } else { id <= self.sends.completed() } {
            // It is from before `start`.
        } else if completion.status() != Status::SUCCESS {
            self.stop(device);
        } else if !is_receive {
            self.complete_sends(id);
        } else if let Some(start) = self.receives.complete(id) {
            let len = completion.received_bytes().saturating_sub(GRH_BYTES).min(self.mtu);
            // SAFETY: the buffer holds a GRH and an MTU, and is posted again only below.
            events.datagram(unsafe { slice::from_raw_parts(start.add(GRH_BYTES), len) });
            if self.receives.needs_refill() && self.is_running && self.refill(device).is_err() {
                self.stop(device);
            }
        }
    }

    fn complete_sends(&mut self, number: u64) {
        self.sends.complete(number);
        while let Some((_, slot)) = self.staged.pop_front_if(|(sent, _)| *sent <= number) {
            self.staging.give_back(slot);
        }
    }

    fn refill(&mut self, device: &D) -> Result<(), Error> {
        let pair = &mut self.sends.pair;
        // SAFETY: the buffers are registered, and nobody reads them until they complete.
        self.receives.refill(|empty| unsafe { device.post_receives(pair, empty) })
    }
}
