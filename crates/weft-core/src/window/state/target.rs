//! The target's side: applies active messages as they come, and grants locks.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use weft_transport::{Access, RemoteKey, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::attached::Attached;
use super::locks::Locks;
use super::wire::{ACK, Header, Lane, MESSAGE_BYTES, Opcode, Owner, PendingSend, SPOILED, Wire};
use crate::datatype::{Buffer, Datatype};
use crate::engine::{Engine, Request};
use crate::window::action::{Action, FRAGMENT_BYTES};
use crate::window::parts::{Flavor, Location, Parts};

/// What a target keeps for one origin. Most origins need none.
#[derive(Default)]
struct OriginRecord {
    serialized_datatype: Vec<u8>,
    datatype: Option<Datatype>,
    remote_key: Option<RemoteKey>,
    /// A message was refused, and the next reply will say so.
    was_refused: bool,
}

pub struct TargetSide {
    parts: Arc<Parts>,
    pub attached: Attached,
    inbox: Vec<u8>,
    receive: Option<Request>,
    /// An origin whose key is being registered. Replies go in order, so other messages wait.
    registering: Option<(usize, Request)>,
    is_closed: bool,
    origins: BTreeMap<usize, OriginRecord>,
    locks: Locks,
    /// The ranks that have said that they leave the window, for the state to take.
    pub leavers: Vec<usize>,
    replies: VecDeque<PendingSend>,
}

impl TargetSide {
    pub fn new(parts: Arc<Parts>) -> Self {
        Self {
            parts,
            attached: Attached::default(),
            inbox: vec![0; MESSAGE_BYTES],
            receive: None,
            registering: None,
            is_closed: false,
            origins: BTreeMap::new(),
            locks: Locks::default(),
            leavers: Vec::new(),
            replies: VecDeque::new(),
        }
    }

    pub fn poll(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) {
        while !self.is_closed {
            if let Some((origin, request)) = self.registering {
                if wire.test(engine, request, Owner::TargetSide).is_none() {
                    break;
                }
                self.reply_with_key(engine, wire, origin);
                continue;
            }
            let receive = *self.receive.get_or_insert_with(|| {
                let inbox = Buffer::from_bytes_mut(&mut self.inbox);
                // SAFETY: the inbox is left alone until the receive completes or `close` ends it.
                unsafe { wire.receive(engine, (Lane::ActiveMessage, None), inbox) }
            });
            let Some(received) = wire.test(engine, receive, Owner::TargetSide) else { break };
            self.receive = None;
            // What the dead have left in the queue may ask for a lock that has been taken from them.
            if let Ok(status) = received
                && !engine.has_failed(wire.peer(status.source as usize))
            {
                let (origin, inbox) = (status.source as usize, std::mem::take(&mut self.inbox));
                if self.handle(engine, wire, origin, &inbox[..status.bytes]).is_none() {
                    self.origins.entry(origin).or_default().was_refused = true;
                }
                self.inbox = inbox;
            }
        }
        while let Some((_, bytes)) = (self.replies)
            .pop_front_if(|&mut (send, _)| wire.test(engine, send, Owner::TargetSide).is_some())
        {
            wire.recycle(bytes);
        }
    }

    /// Stops receiving and deregisters the part. False while replies are still being sent.
    pub fn close(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) -> bool {
        self.is_closed = true;
        if let Some(receive) = self.receive.take() {
            engine.cancel(receive);
            engine.detach(receive);
        }
        for origin in Vec::from_iter(self.key_holders()) {
            self.drop_key(engine, wire, origin);
        }
        self.poll(engine, wire);
        self.replies.is_empty()
    }

    pub fn remove_dead(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        dead: &[usize],
    ) {
        for &origin in dead {
            self.drop_key(engine, wire, origin);
            self.origins.remove(&origin);
        }
        self.locks.remove_dead((&self.parts, wire.rank), dead);
        self.grant(engine, wire);
        self.poll(engine, wire);
    }

    /// Puts `vacant` in the place of the part. Returns the origins that can still reach that.
    pub fn leave(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        vacant: Arc<Parts>,
    ) -> Vec<usize> {
        self.parts.control(wire.rank).inspect(|control| control.spoil());
        self.grant(engine, wire);
        (self.parts, self.attached, self.locks) = (vacant, Attached::default(), Locks::default());
        self.key_holders().collect()
    }

    pub fn key_holders(&self) -> impl Iterator<Item = usize> {
        self.origins.iter().filter(|(_, it)| it.remote_key.is_some()).map(|(&origin, _)| origin)
    }

    fn drop_key(&mut self, engine: &mut Engine<impl Transport>, wire: &Wire, origin: usize) {
        if let Some((_, request)) = self.registering.take_if(|(other, _)| *other == origin) {
            engine.detach(request);
        }
        if let Some(key) = self.origins.get_mut(&origin).and_then(|it| it.remote_key.take()) {
            engine.transport().deregister(wire.peer(origin), &key);
        }
    }

    /// The memory at `location` in a mapped part, if its packed bytes in `packed` lie in the window.
    pub fn locate<'a>(
        &self,
        rank: usize,
        location: Location<'a>,
        packed: Range<usize>,
    ) -> Option<Buffer<'a>> {
        match self.parts.flavor {
            Flavor::Dynamic => self.attached.locate(location, packed),
            _ => self.parts.locate(rank, location),
        }
    }

    /// `None` if the message is refused, and no reply has said so.
    fn handle(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        origin: usize,
        message: &[u8],
    ) -> Option<()> {
        let (header, data) = Header::read_from_prefix(message).ok()?;
        match header.opcode()? {
            Opcode::Access(action) => {
                if action != Action::Get {
                    self.locks.note_change(origin);
                }
                if !action.fetches() {
                    return self.access(
                        (origin, wire.rank),
                        action,
                        &header,
                        data,
                        &mut Vec::new(),
                    );
                }
                // A refusal leaves the reply empty.
                let mut fetched = wire.buffer();
                if self.access((origin, wire.rank), action, &header, data, &mut fetched).is_none() {
                    fetched.clear();
                }
                self.send_reply(engine, wire, origin, fetched);
            }
            Opcode::Datatype => {
                let record = self.origins.entry(origin).or_default();
                record.datatype = None;
                record.serialized_datatype.truncate(header.offset as usize);
                record.serialized_datatype.extend_from_slice(data);
            }
            Opcode::Lock(request) => {
                self.locks.queue.push(self.parts.control(wire.rank)?, origin, request);
                self.grant(engine, wire);
            }
            Opcode::Unlock => {
                self.locks.unlock(self.parts.control(wire.rank)?, origin);
                self.reply(engine, wire, origin, ACK);
                self.grant(engine, wire);
            }
            Opcode::Released => self.grant(engine, wire),
            Opcode::Flush => self.reply(engine, wire, origin, ACK),
            Opcode::RemoteKey => {
                self.locks.note_change(origin);
                self.register(engine, wire, origin);
                self.reply_with_key(engine, wire, origin);
            }
            Opcode::ReturnKey => {
                self.drop_key(engine, wire, origin);
                self.reply(engine, wire, origin, ACK);
            }
            Opcode::Left => self.leavers.push(origin),
        }
        Some(())
    }

    /// Checks every number in the header, and applies the fragment.
    fn access(
        &mut self,
        (origin, rank): (usize, usize),
        action: Action,
        header: &Header,
        data: &[u8],
        fetched: &mut Vec<u8>,
    ) -> Option<()> {
        let derived;
        let datatype = match header.predefined() {
            Some(named) => Datatype::predefined(named),
            None => {
                derived = self.origins.get_mut(&origin)?.datatype()?.clone();
                &derived
            }
        };
        let (count, offset, len) =
            (header.count as usize, header.offset as usize, header.len as usize);
        let unit = action.unit(datatype);
        let is_valid = len <= FRAGMENT_BYTES
            && data.len() == action.data_len(len)
            && offset.checked_add(len)? <= datatype.packed_len(count).ok()?
            && offset.is_multiple_of(unit)
            && len.is_multiple_of(unit);
        is_valid.then_some(())?;
        if let Action::Accumulate(op) | Action::GetAccumulate(op) = action {
            op.check(datatype).ok()?;
        }
        let location = Location { displacement: header.displacement as usize, count, datatype };
        let (target, control) =
            (self.locate(rank, location, offset..offset + len)?, self.parts.control(rank)?);
        fetched.resize(action.fetched_len(len), 0);
        // SAFETY: `locate` has found the fragment in the window, and both slices are our own.
        unsafe { action.apply((control, &self.parts.roster), target, offset, data, fetched) }
    }

    /// Answers those that wait for the lock, as far as they can have it or never will.
    fn grant(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire) {
        while let Some(origin) = self.locks.grant((&self.parts, wire.rank), |origin| {
            self.origins.get(&origin).is_some_and(|record| record.remote_key.is_some())
        }) {
            self.reply(engine, wire, origin, ACK);
        }
        if let Some(control) = self.parts.control(wire.rank).filter(|it| it.is_spoiled()) {
            for origin in self.locks.queue.remove(control, |_| true) {
                self.reply(engine, wire, origin, &[]);
            }
        }
    }

    /// Replaces any earlier key, which may have been made for a path that has since failed.
    fn register(&mut self, engine: &mut Engine<impl Transport>, wire: &Wire, origin: usize) {
        let (peer, memory) = (wire.peer(origin), self.parts.memory(wire.rank));
        if memory.is_empty() {
            return;
        }
        // SAFETY: the part is valid until the window is freed, and `close` deregisters it first.
        let key = unsafe { engine.transport().register(peer, memory, Access::ReadWrite) };
        // The old key goes last, so that the transport keeps its memory region for the new one.
        let record = self.origins.entry(origin).or_default();
        if let Some(old) = std::mem::replace(&mut record.remote_key, key) {
            engine.transport().deregister(peer, &old);
        }
    }

    /// Or else waits for the key's registration.
    fn reply_with_key(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        origin: usize,
    ) {
        let peer = wire.peer(origin);
        let mut key = self.origins.get(&origin).and_then(|record| record.remote_key);
        self.registering = None;
        match key.as_mut().map(|key| (engine.transport().poll_key(peer, key), *key)) {
            Some((Poll::Pending, key)) => {
                self.registering = Some((origin, engine.await_key(peer, key)));
            }
            Some((Poll::Ready(true), key)) => self.reply(engine, wire, origin, key.as_bytes()),
            Some((Poll::Ready(false), _)) => {
                self.drop_key(engine, wire, origin);
                self.reply(engine, wire, origin, ACK);
            }
            None => self.reply(engine, wire, origin, ACK),
        }
    }

    fn reply(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        origin: usize,
        bytes: &[u8],
    ) {
        let mut reply = wire.buffer();
        reply.extend_from_slice(bytes);
        self.send_reply(engine, wire, origin, reply);
    }

    fn send_reply(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        origin: usize,
        mut reply: Vec<u8>,
    ) {
        let record = self.origins.get_mut(&origin);
        if record.is_some_and(|record| std::mem::take(&mut record.was_refused)) {
            reply.clear();
        }
        let is_spoiled = || self.parts.control(wire.rank).is_some_and(|it| it.is_spoiled());
        let tag = if reply.is_empty() && is_spoiled() { SPOILED } else { 0 };
        // SAFETY: `poll` takes a send out of `replies` only once it has completed.
        self.replies.extend(unsafe { wire.send(engine, (Lane::Reply, origin, tag), reply) });
    }
}

impl OriginRecord {
    fn datatype(&mut self) -> Option<&Datatype> {
        if self.datatype.is_none() {
            let serialized = std::mem::take(&mut self.serialized_datatype);
            self.datatype = Datatype::deserialize(&serialized).ok();
        }
        self.datatype.as_ref()
    }
}
