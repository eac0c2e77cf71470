//! The entries for one target: turns them into active messages and transfers, and completes them.

use std::collections::VecDeque;
use std::task::Waker;

use weft_transport::{Memory, RemoteKey, Rma, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::entry::{Entry, QueuedOperation};
use super::loss::{Loss, Lost};
use super::remote_key::{KeyCache, KeyState};
use crate::ErrorClass;
use crate::datatype::{Buffer, Datatype, RetainedBuffer};
use crate::engine::{Engine, Request};
use crate::window::action::FRAGMENT_BYTES;
use crate::window::state::wire::{ACK, Header, Lane, Opcode, Owner, SPOILED, Wire};

/// Bounds the memory that the fragments of large operations take.
const MAX_IN_FLIGHT: usize = 256;

/// A small transfer holds a registered buffer, which the transport shares among all peers.
const MAX_SMALL_TRANSFERS: usize = 16;

/// Bounds the memory that waiting entries take.
const MAX_WAITING: usize = 256;

/// Where a processor does the transfers, one below this length costs more than the copies it saves.
const LARGE_BYTES: usize = 16 << 10;

/// A send or a receive that has not completed.
struct Message {
    ticket: u64,
    request: Request,
    /// The memory that the request uses, unless that is the program's.
    bytes: Vec<u8>,
    kind: MessageKind,
}

enum MessageKind {
    Send,
    /// A reply that needs nothing done.
    Reply,
    /// A reply to unpack at this offset.
    Unpack(RetainedBuffer, usize),
    Grant,
    RemoteKey,
}

/// A read or write that has not completed.
struct Transfer {
    ticket: u64,
    request: Request,
    operation: QueuedOperation,
}

pub struct Queue {
    rank: usize,
    waiting: VecDeque<(u64, Entry)>,
    messages: VecDeque<Message>,
    transfers: VecDeque<Transfer>,
    /// The tasks that wait for tickets, in the tickets' order.
    wakers: VecDeque<(u64, Waker)>,
    awaits_grant: bool,
    /// Active messages have been sent since the last that has a reply.
    is_unconfirmed: bool,
    /// The derived datatype that the target holds for us.
    datatype_at_target: Option<Datatype>,
    key: KeyCache,
    pub may_have_key: bool,
    pub was_refused: bool,
    pub lost: Option<Lost>,
    /// The ticket of the latest flush, lock or unlock, whose call reports all losses up to it.
    flushed: u64,
}

/// What starting one entry needs.
struct Step<'a, T> {
    engine: &'a mut Engine<T>,
    wire: &'a mut Wire,
    ticket: u64,
}

/// How the next operation travels.
enum Protocol {
    Transfer(RemoteKey),
    ActiveMessage,
    RequestKey,
    Wait,
}

impl Queue {
    pub fn new(rank: usize) -> Self {
        Self {
            rank,
            waiting: VecDeque::new(),
            messages: VecDeque::new(),
            transfers: VecDeque::new(),
            wakers: VecDeque::new(),
            awaits_grant: false,
            is_unconfirmed: false,
            datatype_at_target: None,
            key: KeyCache::new(),
            may_have_key: false,
            was_refused: false,
            lost: None,
            flushed: 0,
        }
    }

    pub fn push(&mut self, ticket: u64, entry: Entry) {
        if matches!(entry, Entry::Flush | Entry::Unlock | Entry::Lock(_)) {
            self.flushed = ticket;
        }
        self.waiting.push_back((ticket, entry));
    }

    pub fn lose(&mut self, from: u64, loss: Loss) -> &mut Lost {
        let lost = self.lost.get_or_insert(Lost { loss, from, until: 0 });
        lost.from = lost.from.min(from);
        lost
    }

    /// The entry with this ticket has come to nothing. The first `loss` stands.
    #[cold]
    fn fail(&mut self, ticket: u64, loss: Loss) {
        let lost = self.lose(ticket, loss);
        lost.until = lost.until.max(ticket);
    }

    pub fn is_congested(&self) -> bool {
        self.waiting.len() > MAX_WAITING
    }

    /// Whether every entry up to `ticket` is complete at the origin.
    pub fn is_complete(&self, ticket: u64) -> bool {
        self.waiting.front().is_none_or(|&(first, _)| first > ticket)
            // A request for the key is followed by another message or waited for by its entry.
            && (self.messages.iter())
                .all(|it| it.ticket > ticket || matches!(it.kind, MessageKind::RemoteKey))
            && self.transfers.iter().all(|it| it.ticket > ticket || !it.operation.copy.is_empty())
    }

    pub fn wake_when_complete(&mut self, ticket: u64, waker: &Waker) {
        let place = self.wakers.partition_point(|&(other, _)| other <= ticket);
        self.wakers.insert(place, (ticket, waker.clone()));
    }

    /// Whether a flush would have nothing to do or to report.
    pub fn is_idle(&self) -> bool {
        self.waiting.len() + self.messages.len() + self.transfers.len() == 0
            && !self.is_unconfirmed
            && !self.was_refused
            && self.lost.is_none_or(|lost| lost.until <= self.flushed)
    }

    /// Does all that can be done without waiting, and has the window polled once there is more.
    pub fn poll(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) {
        loop {
            self.complete_messages(engine, wire);
            self.complete_transfers(engine, wire);
            if self.awaits_grant || self.messages.len() >= MAX_IN_FLIGHT {
                break;
            }
            let Some((ticket, entry)) = self.waiting.pop_front() else { break };
            if let Err(blocked) = self.start(&mut Step { engine, wire, ticket }, entry) {
                self.waiting.push_front((ticket, blocked));
                break;
            }
        }
        while self.wakers.front().is_some_and(|&(ticket, _)| self.is_complete(ticket)) {
            self.wakers.pop_front().expect("it has a front").1.wake();
            engine.note_event();
        }
    }

    /// Gives back an entry that must wait for a request which `poll` has already tested.
    #[expect(clippy::result_large_err, reason = "the entry is only moved back into the queue")]
    fn start(&mut self, step: &mut Step<impl Transport>, entry: Entry) -> Result<(), Entry> {
        match entry {
            // The transport does not order messages after its transfers, and one may yet fail.
            Entry::Unlock | Entry::Flush | Entry::ReturnKey if !self.transfers.is_empty() => {
                return Err(entry);
            }
            Entry::Operation(_) | Entry::Lock(_) | Entry::Unlock | Entry::Flush
                if self.lost.is_some() =>
            {
                self.is_unconfirmed = false;
                self.fail(step.ticket, Loss::Died);
            }
            Entry::Operation(operation) => match self.protocol(step, &operation) {
                Protocol::Transfer(key) => self.start_transfer(step, &key, operation),
                Protocol::ActiveMessage => self.send_fragment(step, operation),
                Protocol::RequestKey => {
                    (self.key.state, self.may_have_key) = (KeyState::Requested, true);
                    self.request(step, Opcode::RemoteKey, MessageKind::RemoteKey);
                    self.put_back(step.ticket, operation);
                }
                Protocol::Wait => return Err(Entry::Operation(operation)),
            },
            Entry::Unlock => self.request(step, Opcode::Unlock, MessageKind::Reply),
            Entry::Flush if self.is_unconfirmed => {
                self.request(step, Opcode::Flush, MessageKind::Reply)
            }
            Entry::Flush => {}
            Entry::Lock(request) => {
                self.request(step, Opcode::Lock(request), MessageKind::Grant);
                self.awaits_grant = true;
            }
            Entry::Released => self.send(step, Header::new(Opcode::Released), |_| ()),
            Entry::ReturnKey => {
                if std::mem::take(&mut self.may_have_key) {
                    self.request(step, Opcode::ReturnKey, MessageKind::Reply);
                }
            }
            Entry::Left => self.send(step, Header::new(Opcode::Left), |_| ()),
        }
        Ok(())
    }

    /// A small operation never waits for a key, since an active message takes no longer.
    fn protocol(
        &mut self,
        step: &mut Step<impl Transport>,
        operation: &QueuedOperation,
    ) -> Protocol {
        if !operation.is_transferable {
            return Protocol::ActiveMessage;
        }
        let rma = step.engine.transport().capabilities(step.wire.peer(self.rank)).rma;
        self.key.handle_path(rma);
        let is_large = operation.len >= LARGE_BYTES;
        if !is_large && rma != Rma::Rdma {
            return Protocol::ActiveMessage;
        }
        let max_transfers = if is_large { MAX_IN_FLIGHT } else { MAX_SMALL_TRANSFERS };
        match &mut self.key.state {
            KeyState::Known(key) if self.transfers.len() < max_transfers => {
                Protocol::Transfer(*key)
            }
            KeyState::Known(_) => Protocol::Wait,
            // The target deregisters the old key when it makes a new one.
            KeyState::Unknown(0) if self.transfers.is_empty() => Protocol::RequestKey,
            KeyState::Unknown(0) | KeyState::Requested if is_large => Protocol::Wait,
            KeyState::Requested => Protocol::ActiveMessage,
            KeyState::Unknown(backoff) => {
                *backoff = backoff.saturating_sub(1);
                Protocol::ActiveMessage
            }
        }
    }

    fn start_transfer(
        &mut self,
        Step { engine, wire, ticket }: &mut Step<impl Transport>,
        key: &RemoteKey,
        mut operation: QueuedOperation,
    ) {
        operation.copy_if_small(wire);
        let (peer, offset) = (wire.peer(self.rank), operation.displacement);
        let local = operation.local_memory();
        // SAFETY: the memory is the operation's copy, which `transfers` keeps until the request
        // completes, or else the program's buffer, whose ticket is not complete until then.
        let started = unsafe {
            if operation.action.fetches() {
                engine.read(peer, key, offset, local)
            } else {
                engine.write(peer, key, offset, local)
            }
        };
        match started {
            Some(request) => {
                self.transfers.push_back(Transfer { ticket: *ticket, request, operation })
            }
            None => {
                self.key.handle_transfer(false);
                self.put_back(*ticket, operation);
            }
        }
    }

    fn send_fragment(&mut self, step: &mut Step<impl Transport>, mut operation: QueuedOperation) {
        operation.copy_if_on_device();
        let header = operation.header();
        if header.datatype == Header::DERIVED {
            self.send_datatype(step, &operation.datatype);
        }
        let (offset, len) = (operation.sent, header.len as usize);
        self.send(step, header, |message| operation.append_data(len, message));
        if operation.action.fetches() {
            match operation.result.get().as_contiguous() {
                Some(result) => {
                    let into = Buffer::from_memory(result.slice(offset..offset + len));
                    // SAFETY: the result is lent to the operation, whose ticket is not complete
                    // until this reply is.
                    unsafe { self.receive_reply(step, into, Vec::new(), MessageKind::Reply) };
                }
                None => {
                    let kind = MessageKind::Unpack(operation.result.clone(), offset);
                    self.buffer_reply(step, len, kind);
                }
            }
        }
        (operation.sent, operation.is_transferable) = (offset + len, false);
        if operation.sent < operation.len {
            self.put_back(step.ticket, operation);
        } else {
            step.wire.recycle(operation.copy);
        }
    }

    /// Returns an operation to its place in the queue.
    fn put_back(&mut self, ticket: u64, operation: QueuedOperation) {
        let place = self.waiting.partition_point(|&(other, _)| other < ticket);
        self.waiting.insert(place, (ticket, Entry::Operation(operation)));
    }

    fn send_datatype(&mut self, step: &mut Step<impl Transport>, datatype: &Datatype) {
        if self.datatype_at_target.as_ref().is_some_and(|held| held.is(datatype)) {
            return;
        }
        self.datatype_at_target = Some(datatype.clone());
        let mut serialized = Vec::new();
        datatype.serialize(&mut serialized);
        let mut header = Header::new(Opcode::Datatype);
        for fragment in serialized.chunks(FRAGMENT_BYTES) {
            self.send(step, header, |message| message.extend_from_slice(fragment));
            header.offset += fragment.len() as u64;
        }
    }

    /// Sends a message that has no data, and expects its reply.
    fn request(&mut self, step: &mut Step<impl Transport>, opcode: Opcode, reply: MessageKind) {
        self.send(step, Header::new(opcode), |_| ());
        let len = if opcode == Opcode::RemoteKey { size_of::<RemoteKey>() } else { ACK.len() };
        self.buffer_reply(step, len, reply);
    }

    fn send(
        &mut self,
        Step { engine, wire, ticket }: &mut Step<impl Transport>,
        header: Header,
        append_data: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut bytes = wire.buffer();
        bytes.extend_from_slice(header.as_bytes());
        append_data(&mut bytes);
        // SAFETY: `messages` keeps the bytes until the request has completed.
        let pending = unsafe { wire.send(engine, (Lane::ActiveMessage, self.rank, 0), bytes) };
        if let Some((request, bytes)) = pending {
            self.messages.push_back(Message {
                ticket: *ticket,
                request,
                bytes,
                kind: MessageKind::Send,
            });
        }
        self.is_unconfirmed = true;
    }

    /// Receives the reply to the last message in a buffer of `len` bytes.
    fn buffer_reply(&mut self, step: &mut Step<impl Transport>, len: usize, kind: MessageKind) {
        let mut bytes = step.wire.buffer();
        bytes.resize(len, 0);
        let into = Buffer::from_memory(Memory::from_mut_slice(&mut bytes));
        // SAFETY: `into` is the memory of `bytes`, which does not move with the vector.
        unsafe { self.receive_reply(step, into, bytes, kind) };
    }

    /// # Safety
    /// `into` is the memory of `bytes`, or stays valid until the step's ticket is complete.
    unsafe fn receive_reply(
        &mut self,
        Step { engine, wire, ticket }: &mut Step<impl Transport>,
        into: Buffer,
        bytes: Vec<u8>,
        kind: MessageKind,
    ) {
        // SAFETY: until the request completes, `messages` keeps `bytes` and the ticket incomplete.
        let request = unsafe { wire.receive(engine, (Lane::Reply, Some(self.rank)), into) };
        self.messages.push_back(Message { ticket: *ticket, request, bytes, kind });
        self.is_unconfirmed = false;
    }

    fn complete_messages(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) {
        let owner = Owner::Queue(self.rank);
        while let Some(ended) =
            self.messages.front().and_then(|message| wire.test(engine, message.request, owner))
        {
            let Message { ticket, bytes, kind, .. } =
                self.messages.pop_front().expect("it has ended");
            let len = ended.as_ref().map_or(0, |status| status.bytes);
            let is_refused = len == 0 && !matches!(kind, MessageKind::Send);
            match ended {
                Err(error) if error.class() == ErrorClass::ProcFailed => {
                    self.fail(ticket, Loss::Died)
                }
                Ok(status) if is_refused && status.tag == SPOILED => {
                    self.fail(ticket, Loss::Spoiled)
                }
                _ => self.was_refused |= is_refused,
            }
            match kind {
                MessageKind::Send | MessageKind::Reply => {}
                // SAFETY: the result is lent to the operation, which this reply kept incomplete.
                MessageKind::Unpack(result, offset) => unsafe {
                    result.get().unpack(offset, &bytes[..len])
                },
                MessageKind::Grant => self.awaits_grant = false,
                MessageKind::RemoteKey => {
                    self.key.handle_reply(RemoteKey::read_from_bytes(&bytes[..len]).ok())
                }
            }
            wire.recycle(bytes);
        }
    }

    /// A transfer that has failed is repeated as active messages. The transport delivers those only
    /// once no part of the transfer can still land.
    fn complete_transfers(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) {
        let owner = Owner::Queue(self.rank);
        while let Some(ended) =
            self.transfers.front().and_then(|transfer| wire.test(engine, transfer.request, owner))
        {
            let Transfer { ticket, operation, .. } =
                self.transfers.pop_front().expect("it has ended");
            self.key.handle_transfer(ended.is_ok());
            match ended {
                Ok(_) => wire.recycle(operation.copy),
                Err(_) => {
                    self.put_back(ticket, QueuedOperation { is_transferable: false, ..operation })
                }
            }
        }
    }
}
