//! The messages between this process and one peer.

use std::collections::VecDeque;
use std::ptr;
use std::time::Instant;

use weft_verbs::{Buffer, Device, Error, Operation, Status};
use zerocopy::TryFromBytes;

use super::credits::Credits;
use super::memory::buffers::{PAGE_BYTES, Page, Slot, Staging};
use super::receives::Receives;
use super::send_queue::SendQueue;
use super::timer::Timer;
use super::transfers::Transfers;
use super::watchdog::Watchdog;
use crate::link::{COPY_BYTES, Events, LINK_HEADER_BYTES};
use crate::peer::Peer;

/// A connection's page holds a cell for each place in the send queue, for messages that live
/// nowhere else, and in its last byte the sink for reads. The large probe is sent from all of it.
const FIRST_CELL: usize = 64;
const SMALL_PROBE_BYTES: usize = COPY_BYTES;

/// The first byte of a message. The last two of its header are the credits that it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    Batch,
    Credits,
    SmallProbe,
    LargeProbe,
}

/// Why a connection has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectionError {
    #[error("the connection was closed or lost")]
    Closed,
    #[error("{0}")]
    Completion(Status),
    #[error(transparent)]
    Verb(#[from] Error),
    #[error("the device reported a fatal error")]
    Device,
    #[error("the port went down")]
    PortDown,
    #[error("the peer's device stopped answering")]
    Silence,
    #[error("the peer sent a malformed message")]
    Malformed,
}

impl ConnectionError {
    /// The same words for all the ways in which a dead path shows, since ranks that share the path
    /// see different ones, and the user is to be told once.
    pub fn symptom(self) -> String {
        match self {
            Self::Closed
            | Self::PortDown
            | Self::Silence
            | Self::Completion(Status::RETRIES_EXCEEDED) => "it stopped answering".to_owned(),
            other => other.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum State {
    Open,
    /// Shut, but what arrived before is still delivered.
    Failed,
    /// Shut and forgotten. It lingers so that its completions, which may hold shared receive
    /// buffers, are seen before the queue pair is destroyed.
    Released(Timer),
}

pub struct Connection<D: Device> {
    pub peer: Peer,
    pub number: u32,
    pub port: u8,
    pub state: State,
    pub credits: Credits,
    /// For [`Senders`](super::credits::Senders).
    pub last_period: u32,
    pub queue: SendQueue<D>,
    /// `None` with a shared receive queue.
    pub receives: Option<Receives>,
    pub transfers: Transfers,
    /// Whether it is in its rail's list of those that the next poll advances.
    pub is_held_up: bool,
    pub watchdog: Option<Watchdog>,
    /// Counts the waits for a registration, or for staging slots that are all with other peers,
    /// which may be stopped. Such a wait is no fault of this path.
    pub local_waits: u32,
    /// The completion queue, and the entries of it that this connection may fill.
    pub reservation: (usize, u32),
    /// Staging slots, each with the number of the request that sends it.
    staged: VecDeque<(u64, Slot)>,
    /// The number of the request that sent the small probe. The large one is the next.
    first_probe: Option<u64>,
    page: Page,
}

impl<D: Device> Connection<D> {
    pub fn new(
        (peer, number, port): (Peer, u32, u8),
        queue: SendQueue<D>,
        window: u16,
        page: Page,
    ) -> Self {
        Self {
            peer,
            number,
            port,
            state: State::Open,
            credits: Credits::new(window),
            last_period: 0,
            queue,
            receives: None,
            transfers: Transfers::new(page.buffer(PAGE_BYTES - 1, 1)),
            is_held_up: false,
            watchdog: None,
            local_waits: 0,
            reservation: (0, 0),
            staged: VecDeque::new(),
            first_probe: None,
            page,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    /// Whether it waits for completions that others depend on.
    pub fn has_transfers(&self) -> bool {
        self.transfers.are_under_way() || !self.staged.is_empty()
    }

    /// Notes a wait for a slot or a registration. It counts only if no request of this connection
    /// is outstanding, since that one may hold the slot and have lost its completion.
    pub fn note_local_wait(&mut self) {
        let is_local = self.staged.is_empty() && !self.transfers.are_posted();
        self.local_waits = self.local_waits.wrapping_add(is_local.into());
    }

    /// The address and key of a byte that the peer's watchdog may read.
    pub fn ping_target(&self) -> (u64, u32) {
        (self.page.buffer(0, 1).address, self.page.keys.remote)
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        self.credits.can_send() && self.queue.has_room() && self.is_open()
    }

    /// Needs `can_send`, or for [`Kind::Credits`] only room in the queue.
    ///
    /// # Safety
    /// The buffer starts with a header that may be overwritten, and stays as it then is until the
    /// peer has received it. It stays registered as long as the connection.
    #[inline(always)]
    pub unsafe fn send(
        &mut self,
        device: &D,
        kind: Kind,
        buffer: Buffer,
        signalled: bool,
    ) -> Result<u64, Error> {
        let credits =
            if kind == Kind::Credits { self.credits.repay() } else { self.credits.spend() };
        let [low, high] = credits.to_le_bytes();
        // SAFETY: this function requires a header that may be overwritten, and a buffer that stays
        // registered and unchanged for as long as `post` needs.
        unsafe {
            (buffer.address as *mut [u8; LINK_HEADER_BYTES]).write([kind as u8, 0, low, high]);
            self.queue.post(device, Operation::Send, buffer, signalled)
        }
    }

    /// Like `send`, for up to [`COPY_BYTES`].
    pub fn send_copy(
        &mut self,
        device: &D,
        kind: Kind,
        bytes: &[u8],
        signalled: bool,
    ) -> Result<u64, Error> {
        assert!((LINK_HEADER_BYTES..=COPY_BYTES).contains(&bytes.len()));
        let cell =
            self.page.buffer(FIRST_CELL + self.queue.next_position() * COPY_BYTES, bytes.len());
        // SAFETY: the cell's last request is complete, and it is not used again until this one is.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), cell.address as *mut u8, bytes.len());
            self.send(device, kind, cell, signalled)
        }
    }

    /// Sends a batch that has been copied to a staging slot, and keeps the slot until it has gone.
    pub fn send_staged(&mut self, device: &D, slot: Slot) -> Result<u64, Error> {
        let buffer = slot.buffer;
        self.staged.push_back((self.queue.posted() + 1, slot));
        // SAFETY: the slot is ours until the request is complete.
        unsafe { self.send(device, Kind::Batch, buffer, true) }
    }

    /// Sends a small message, and then one that fills a packet. They are the first that cost
    /// credits, and the smallest window has two.
    pub fn send_probes(&mut self, device: &D, mtu: u32) -> Result<(), Error> {
        if self.first_probe.is_some() || !self.can_send() {
            return Ok(());
        }
        let small = self.send_copy(device, Kind::SmallProbe, &[0; SMALL_PROBE_BYTES], true)?;
        self.first_probe = Some(small);
        // SAFETY: only the header of a probe means anything, and nothing else uses those bytes.
        unsafe { self.send(device, Kind::LargeProbe, self.page.buffer(0, mtu as usize), true) }?;
        Ok(())
    }

    /// How many of the two probes the device has finished sending.
    pub fn probes_sent(&self) -> u64 {
        self.first_probe
            .map_or(0, |first| (self.queue.completed() + 1).saturating_sub(first).min(2))
    }

    /// Accounts for a message from the peer.
    #[inline(always)]
    pub fn receive(&mut self, message: &[u8]) -> Result<Kind, ConnectionError> {
        let &[kind, _, low, high] = message.first_chunk().ok_or(ConnectionError::Malformed)?;
        let kind = Kind::try_read_from_bytes(&[kind]).map_err(|_| ConnectionError::Malformed)?;
        let is_valid = self.credits.receive(u16::from_le_bytes([low, high]), kind != Kind::Credits);
        if is_valid { Ok(kind) } else { Err(ConnectionError::Malformed) }
    }

    /// Posts emptied buffers again, and only then returns their credits if the peer needs them.
    pub fn replenish(&mut self, device: &D) -> Result<(), Error> {
        if !self.is_open() {
            return Ok(());
        }
        if let Some(receives) = &mut self.receives {
            let pair = &mut self.queue.pair;
            // SAFETY: the buffers are registered, and nobody reads them until they complete.
            receives.refill(|empty| unsafe { device.post_receives(pair, empty) })?;
        }
        if self.credits.must_repay() && self.queue.has_room() {
            self.send_copy(device, Kind::Credits, &[0; LINK_HEADER_BYTES], false)?;
        }
        Ok(())
    }

    /// Handles a request's successful completion.
    pub fn complete(&mut self, number: u64, staging: &mut Staging, events: &mut impl Events) {
        // After a failure it would count for the request that failed. `release_buffers` ends the rest.
        if !self.is_open() {
            return;
        }
        self.queue.complete(number);
        let completed = self.queue.completed();
        while let Some((_, slot)) = self.staged.pop_front_if(|(sent, _)| *sent <= completed) {
            staging.give_back(slot);
        }
        self.transfers.complete(&self.queue, staging, events);
    }

    pub fn watch(&mut self, device: &D, now: Instant) -> Result<(), ConnectionError> {
        let Some(watchdog) = &mut self.watchdog else { return Ok(()) };
        let is_alive = watchdog.check(now, device, &mut self.queue, &mut self.transfers)?;
        if is_alive { Ok(()) } else { Err(ConnectionError::Silence) }
    }

    /// Gives back the staging slots, and ends the transfers. The queue pair must have been shut.
    pub fn release_buffers(&mut self, staging: &mut Staging, events: &mut impl Events) {
        self.staged.drain(..).for_each(|(_, slot)| staging.give_back(slot));
        self.transfers.fail(staging, events);
    }

    /// Lets `destroy` have the queue pair, and then does as `release_buffers` with whatever is left.
    pub fn end(
        mut self,
        destroy: impl FnOnce(D::QueuePair),
        staging: &mut Staging,
        events: &mut impl Events,
    ) -> Page {
        destroy(self.queue.pair);
        self.staged.drain(..).for_each(|(_, slot)| staging.give_back(slot));
        self.transfers.fail(staging, events);
        self.page
    }
}
