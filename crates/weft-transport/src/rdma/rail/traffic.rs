//! The data path of a rail.

use std::slice;

use weft_verbs::{Completion, Device, Status};

use super::{ConnectionEvent, POLL_BATCH, Rail};
use crate::link::{BATCH_BYTES, Batch, Events, LINK_HEADER_BYTES};
use crate::memory::Memory;
use crate::rdma::connection::{Connection, ConnectionError, Kind, State};
use crate::rdma::memory::buffers::buffer;
use crate::rdma::receives::{OWN_RECEIVE, SHARED_RECEIVE};

/// A second rail counts as unused after this many empty polls, and then gets one turn in so many.
const IDLE_POLLS: u32 = 1 << 14;
const IDLE_TURN: u32 = 16;

impl<D: Device> Rail<D> {
    /// A batch that a failing connection swallows counts as sent, like one lost on the wire.
    ///
    /// # Safety
    /// As for [`Link::send`](crate::link::Link::send).
    #[inline(always)]
    pub unsafe fn send(&mut self, index: usize, batch: Batch) -> bool {
        debug_assert!((LINK_HEADER_BYTES..=BATCH_BYTES).contains(&batch.len));
        let connection = &mut self.connections[index];
        if !connection.can_send() {
            return false;
        }
        let Some(key) = self.slabs.key(&batch) else {
            // SAFETY: both functions demand the same of the batch.
            return unsafe { self.send_unregistered(index, batch) };
        };
        let buffer = buffer(batch.start, batch.len, key);
        // SAFETY: the batch starts with the link's header and is left alone until it has arrived.
        // `slabs` keeps its registration for the life of the rail.
        let sent = unsafe { connection.send(&self.device, Kind::Batch, buffer, false) };
        self.check(index, sent);
        true
    }

    /// # Safety
    /// As for [`Self::send`].
    #[inline(never)]
    unsafe fn send_unregistered(&mut self, index: usize, batch: Batch) -> bool {
        // SAFETY: the batch lies in a slab of the pool that outlives this rail.
        if unsafe { self.slabs.register(&self.registrar, self.device.domain(), &batch) } {
            // SAFETY: both functions demand the same of the batch.
            return unsafe { self.send(index, batch) };
        }
        let Some(slot) = self.staging.take(batch.len) else {
            self.connections[index].note_local_wait();
            return false;
        };
        // SAFETY: the slot is unused, and the batch is in a slab that the pool keeps mapped.
        unsafe { self.staging.fill(&slot, Memory::host(batch.start, batch.len)) };
        let sent = self.connections[index].send_staged(&self.device, slot);
        self.check(index, sent);
        true
    }

    pub fn send_copy(&mut self, index: usize, bytes: &[u8]) -> bool {
        let connection = &mut self.connections[index];
        if !connection.can_send() {
            return false;
        }
        let sent = connection.send_copy(&self.device, Kind::Batch, bytes, false);
        self.check(index, sent);
        true
    }

    /// Counts a turn, and says whether to leave this rail out of it. One that is probably unused is
    /// then seldom polled, so that it adds little to an empty poll.
    #[inline(always)]
    pub fn skips_turn(&mut self) -> bool {
        let Some(polls) = &mut self.idle_polls else { return false };
        *polls = polls.checked_add(1).unwrap_or(IDLE_POLLS);
        *polls > IDLE_POLLS && *polls % IDLE_TURN != 0 && self.unhandled == 0
    }

    /// True if anything completed.
    #[inline(always)]
    pub fn poll(&mut self, events: &mut impl Events) -> bool {
        if self.unhandled == 0 {
            self.find_completions();
        }
        let count = std::mem::take(&mut self.unhandled);
        for position in 0..count {
            if !self.handle_fast(position, events) {
                self.handle(self.found[position], events);
            }
        }
        if !self.held_up.is_empty() {
            self.fail_unreachable(events);
            self.advance_held_up();
        }
        count > 0
    }

    /// False if `poll` has work.
    pub fn prepare_sleep(&mut self) -> bool {
        self.advance_held_up();
        if self.unhandled == 0 {
            self.device.clear_wakeups();
            if let Err(error) = self.completions.arm(&self.device) {
                self.fail_device(error.into());
            }
            // What completed before the arming wakes nobody.
            self.find_completions();
        }
        self.unhandled == 0 && !self.has_events()
    }

    #[inline]
    fn find_completions(&mut self) {
        match self.completions.poll(&self.device, &mut self.found) {
            Ok(count) => self.unhandled = count,
            Err(error) => self.fail_device(error.into()),
        }
    }

    /// Handles a message on the same open connection as the completion before. False for all else.
    #[inline(always)]
    fn handle_fast(&mut self, position: usize, events: &mut impl Events) -> bool {
        let (completion, index) = (&self.found[position % POLL_BATCH], self.latest);
        let Some(connection) = self.connections.get_mut(index) else { return false };
        if completion.status() != Status::SUCCESS
            || completion.queue_pair() != connection.number
            || completion.id() & (OWN_RECEIVE | SHARED_RECEIVE) == 0
            || !connection.is_open()
        {
            return false;
        }
        let shared = self.shared.as_mut().map(|shared| &mut shared.receives);
        let Some(receives) = shared.or(connection.receives.as_mut()) else { return false };
        let Some(start) = receives.complete(completion.id()) else { return false };
        let needs_refill = receives.needs_refill();
        // SAFETY: the device has finished with the buffer, which is posted again only below.
        let delivered = deliver(connection, unsafe { message(start, completion) }, events);
        if needs_refill || delivered != Ok(None) || connection.credits.must_repay() {
            self.follow_up(Some(index), delivered);
        }
        true
    }

    #[inline(never)]
    fn handle(&mut self, completion: Completion, events: &mut impl Events) {
        let mut ports = self.datagram_ports.iter_mut();
        if let Some(port) = ports.find(|port| port.queue.number == completion.queue_pair()) {
            self.idle_polls = self.idle_polls.map(|_| 0);
            return port.queue.handle(&self.device, &completion, events);
        }
        let (id, status) = (completion.id(), completion.status());
        let index = self.by_number.get(&completion.queue_pair()).copied();
        self.latest = index.unwrap_or(self.latest);
        let index =
            index.filter(|&index| !matches!(self.connections[index].state, State::Released(_)));
        // A shared buffer comes back whatever has become of the connection that took it.
        let receives = match index {
            _ if id & SHARED_RECEIVE != 0 => {
                self.shared.as_mut().map(|shared| &mut shared.receives)
            }
            Some(index) if id & OWN_RECEIVE != 0 => self.connections[index].receives.as_mut(),
            _ => None,
        };
        let received = receives.and_then(|receives| receives.complete(id));
        let outcome = match (index.map(|index| &mut self.connections[index]), received) {
            (None, _) => Ok(None),
            _ if status == Status::FLUSHED => Err(ConnectionError::Closed),
            _ if status != Status::SUCCESS => Err(ConnectionError::Completion(status)),
            (Some(connection), Some(start)) => {
                // SAFETY: the device has finished with the buffer, which is posted again only below.
                deliver(connection, unsafe { message(start, &completion) }, events)
            }
            (Some(connection), None) => {
                connection.complete(id, &mut self.staging, events);
                // It advances behind the connections that already wait for the freed slots.
                index.into_iter().for_each(|index| self.hold_up(index));
                Ok(None)
            }
        };
        self.follow_up(index, outcome);
    }

    /// Reports how a completion was handled, and gives emptied buffers and their credits back.
    #[inline(never)]
    fn follow_up(
        &mut self,
        index: Option<usize>,
        outcome: Result<Option<ConnectionEvent>, ConnectionError>,
    ) {
        match (index, outcome) {
            (Some(index), Ok(Some(event))) => self.notify(index, event),
            (Some(index), Err(error)) => self.fail(index, error),
            _ => {}
        }
        if let Some(Err(error)) = self.shared.as_mut().map(|shared| shared.refill(&self.device)) {
            self.fail_device(error.into());
        }
        if let Some(index) = index {
            if let Some(shared) = &mut self.shared {
                let connection = &mut self.connections[index];
                let senders = shared.senders.note(&mut connection.last_period);
                connection.credits.resize(shared.receives.share_of(senders));
            }
            let replenished = self.connections[index].replenish(&self.device);
            self.check(index, replenished);
        }
    }
}

/// # Safety
/// `start` is the buffer of the receive that `completion` reports, and is not posted meanwhile.
#[inline(always)]
unsafe fn message<'a>(start: *const u8, completion: &Completion) -> &'a [u8] {
    // SAFETY: every receive buffer has `BATCH_BYTES`, and the device leaves it alone until it is
    // posted again.
    unsafe { slice::from_raw_parts(start, completion.received_bytes().min(BATCH_BYTES)) }
}

#[inline(always)]
fn deliver<D: Device>(
    connection: &mut Connection<D>,
    message: &[u8],
    events: &mut impl Events,
) -> Result<Option<ConnectionEvent>, ConnectionError> {
    let kind = connection.receive(message)?;
    if kind == Kind::Batch {
        events.batch(connection.peer, message);
    }
    Ok((kind == Kind::LargeProbe).then_some(ConnectionEvent::Probed))
}
