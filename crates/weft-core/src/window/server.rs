//! The target's side: carries out commands as they come, on whichever thread has the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use weft_transport::{Access, RemoteKey, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::action::{Action, PIECE_BYTES};
use super::control::{Control, LockKind};
use super::memory::{Flavor, Memory};
use super::wire::{COMMAND_BYTES, Command, DONE, Lane, Order};
use crate::collective::Team;
use crate::datatype::{Buffer, Datatype};
use crate::process::{Agent, AgentId, Engine, Request};

/// What is remembered of one origin. Most have nothing.
#[derive(Default)]
struct Caller {
    description: Vec<u8>,
    datatype: Option<Datatype>,
    rkey: Option<RemoteKey>,
    /// A command was refused, and the next reply will say so.
    was_refused: bool,
}

pub struct Server {
    team: Arc<Team>,
    memory: Arc<Memory>,
    inbox: Vec<u8>,
    receive: Option<Request>,
    is_closed: bool,
    callers: HashMap<usize, Caller>,
    waiters: VecDeque<(usize, LockKind)>,
    /// The reply being written.
    outbox: Vec<u8>,
    replies: VecDeque<(Request, Vec<u8>)>,
}

impl Agent for Server {
    fn poll(&mut self, engine: &mut Engine, id: AgentId) {
        while !self.is_closed {
            let receive = *self.receive.get_or_insert_with(|| {
                let inbox = Buffer::from_bytes_mut(&mut self.inbox);
                // SAFETY: the inbox is left alone until the receive completes or `close` ends it.
                unsafe { Lane::Command.receive(engine, &self.team, None, inbox) }
            });
            let Some(received) = engine.test_or_poll(receive, id) else { break };
            self.receive = None;
            if let Ok(status) = received {
                let (origin, inbox) = (status.source as usize, std::mem::take(&mut self.inbox));
                if self.obey(engine, origin, &inbox[..status.bytes]).is_none() {
                    self.callers.entry(origin).or_default().was_refused = true;
                }
                self.inbox = inbox;
            }
        }
        self.reap(|send| engine.test_or_poll(send, id).is_some());
    }
}

impl Server {
    pub fn new(team: Arc<Team>, memory: Arc<Memory>) -> Self {
        Self {
            team,
            memory,
            inbox: vec![0; COMMAND_BYTES],
            receive: None,
            is_closed: false,
            callers: HashMap::default(),
            waiters: VecDeque::new(),
            outbox: Vec::new(),
            replies: VecDeque::new(),
        }
    }

    /// Ends the service, once no more commands can come. False if replies are still leaving.
    pub fn close(&mut self, engine: &mut Engine) -> bool {
        self.is_closed = true;
        if let Some(receive) = self.receive.take() {
            engine.cancel(receive);
            engine.detach(receive);
        }
        for (origin, caller) in self.callers.drain() {
            if let Some(rkey) = &caller.rkey {
                engine.transport().deregister(self.team.local().peer(origin), rkey);
            }
        }
        self.reap(|send| engine.test(send).is_some());
        self.replies.is_empty()
    }

    fn reap(&mut self, mut has_ended: impl FnMut(Request) -> bool) {
        while self.replies.front().is_some_and(|&(send, _)| has_ended(send)) {
            self.replies.pop_front();
        }
    }

    fn control(&self) -> &Control {
        self.memory.control(self.team.rank()).expect("a process's own part is mapped")
    }

    /// `None` if the command is refused, and no reply has said so.
    fn obey(&mut self, engine: &mut Engine, origin: usize, message: &[u8]) -> Option<()> {
        let (command, data) = Command::read_from_prefix(message).ok()?;
        match command.order()? {
            Order::Access(action) if action.fetches() => {
                if self.access(origin, action, &command, data).is_none() {
                    self.outbox.clear();
                }
                self.send_outbox(engine, origin);
            }
            Order::Access(action) => self.access(origin, action, &command, data)?,
            Order::Describe => {
                let caller = self.callers.entry(origin).or_default();
                caller.datatype = None;
                caller.description.truncate(command.offset as usize);
                caller.description.extend_from_slice(data);
            }
            Order::Lock(kind) => {
                self.waiters.push_back((origin, kind));
                self.control().set_contended(true);
                self.grant(engine);
            }
            Order::Unlock(kind) => {
                self.control().unlock(kind);
                self.reply(engine, origin, DONE);
                self.grant(engine);
            }
            Order::Retry => self.grant(engine),
            Order::Flush => self.reply(engine, origin, DONE),
            Order::Expose => {
                let rkey = self.register(engine, origin);
                self.reply(engine, origin, rkey.as_ref().map_or(DONE, IntoBytes::as_bytes));
            }
        }
        Some(())
    }

    /// Checks every number in the command, and leaves what it fetches in the outbox.
    fn access(
        &mut self,
        origin: usize,
        action: Action,
        command: &Command,
        data: &[u8],
    ) -> Option<()> {
        let datatype = match command.predefined() {
            Some(named) => Datatype::predefined(named),
            None => self.callers.get_mut(&origin)?.datatype()?,
        };
        let (count, offset, len) =
            (command.count as usize, command.offset as usize, command.len as usize);
        let unit = action.unit(datatype);
        let is_sound = len <= PIECE_BYTES
            && data.len() == action.data_len(len)
            && offset.checked_add(len)? <= datatype.packed_len(count).ok()?
            && offset.is_multiple_of(unit)
            && len.is_multiple_of(unit);
        is_sound.then_some(())?;
        if let Action::Accumulate(op) | Action::GetAccumulate(op) = action {
            op.check(datatype).ok()?;
        }
        let displacement = std::ptr::without_provenance_mut(command.displacement as usize);
        // SAFETY: this buffer is only a description, which `locate` checks.
        let target = unsafe { Buffer::new(displacement, count, datatype) };
        let rank = self.team.rank();
        let target = self.memory.locate(rank, target, offset, len)?;
        self.outbox.resize(if action.fetches() { len } else { 0 }, 0);
        // SAFETY: the piece lies in the window, and the operation suits its type.
        unsafe { action.apply(self.memory.control(rank)?, target, offset, data, &mut self.outbox) };
        Some(())
    }

    fn grant(&mut self, engine: &mut Engine) {
        while let Some(&(origin, kind)) = self.waiters.front()
            && self.control().try_grant(kind)
        {
            self.waiters.pop_front();
            if self.waiters.is_empty() {
                self.control().set_contended(false);
            }
            self.reply(engine, origin, DONE);
        }
    }

    /// Replaces any earlier region, which may have been made for a path that has since died.
    fn register(&mut self, engine: &mut Engine, origin: usize) -> Option<RemoteKey> {
        let (peer, own) = (self.team.local().peer(origin), self.memory.segment(self.team.rank()));
        let caller = self.callers.entry(origin).or_default();
        let old = caller.rkey.take();
        if self.memory.flavor != Flavor::Dynamic {
            // SAFETY: the memory lasts as long as the window, and `close` deregisters it.
            caller.rkey =
                unsafe { engine.transport().register(peer, own.base, own.size, Access::ReadWrite) };
        }
        // Last, or the window would be deregistered under the origin's puts that are in flight.
        if let Some(old) = old {
            engine.transport().deregister(peer, &old);
        }
        caller.rkey
    }

    fn reply(&mut self, engine: &mut Engine, origin: usize, bytes: &[u8]) {
        self.outbox.clear();
        self.outbox.extend_from_slice(bytes);
        self.send_outbox(engine, origin);
    }

    fn send_outbox(&mut self, engine: &mut Engine, origin: usize) {
        if self
            .callers
            .get_mut(&origin)
            .is_some_and(|caller| std::mem::take(&mut caller.was_refused))
        {
            self.outbox.clear();
        }
        // SAFETY: the bytes are kept in `replies` unless the send has completed.
        let send = unsafe { Lane::Reply.send(engine, &self.team, origin, &self.outbox) };
        if engine.test(send).is_none() {
            self.replies.push_back((send, std::mem::take(&mut self.outbox)));
        }
    }
}

impl Caller {
    fn datatype(&mut self) -> Option<&Datatype> {
        if self.datatype.is_none() {
            self.datatype = Datatype::deserialize(&std::mem::take(&mut self.description)).ok();
        }
        self.datatype.as_ref()
    }
}
