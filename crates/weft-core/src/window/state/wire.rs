//! The messages of a window. Each kind has a lane of the window's context to itself.
//!
//! A target handles an origin's active messages in order, so a reply needs no identifier, and shows
//! that all earlier messages have been applied. An empty reply says that one of them was refused.
//! Its tag says if that is because the part is spoiled.

use weft_transport::{Peer, Transport};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Result;
use crate::datatype::{Buffer, Predefined};
use crate::engine::{Context, Engine, Envelope, HookId, Pattern, Request, SendMode, Status};
use crate::group::Group;
use crate::op::Builtin;
use crate::window::action::{Action, FRAGMENT_BYTES};
use crate::window::control::{LockKind, LockRequest};

/// The longest active message, with its data.
pub const MESSAGE_BYTES: usize = size_of::<Header>() + FRAGMENT_BYTES;

/// The reply to a message that fetches nothing.
pub const ACK: &[u8] = &[1];

/// The tag of an empty reply from a part that is spoiled. All other messages have 0.
pub const SPOILED: i32 = 1;

/// Idle buffers that a window keeps, so that small operations allocate nothing.
const POOL_BUFFERS: usize = 64;

#[derive(Clone, Copy)]
pub enum Lane {
    ActiveMessage = 3,
    Reply = 4,
    /// A target has opened an exposure epoch.
    Post = 5,
    /// An origin has closed an access epoch.
    Complete = 6,
}

/// How one process's window reaches those of the others.
pub struct Wire {
    context: Context,
    pub rank: usize,
    group: Group,
    /// The window's name in the engine.
    pub hook: HookId,
    pool: Vec<Vec<u8>>,
}

/// A send that has not completed, and its bytes.
pub type PendingSend = (Request, Vec<u8>);

impl Wire {
    pub fn new(context: Context, group: Group, rank: usize) -> Self {
        Self { context, rank, group, hook: HookId::default(), pool: Vec::new() }
    }

    pub fn peer(&self, rank: usize) -> Peer {
        self.group.peer(rank)
    }

    /// In the order in which the engine has learnt of them.
    pub fn failed_ranks(&self, engine: &Engine<impl Transport>) -> impl Iterator<Item = usize> {
        engine.failed_members(self.context).iter().filter_map(|&peer| self.group.rank_of(peer))
    }

    /// An empty buffer.
    pub fn buffer(&mut self) -> Vec<u8> {
        self.pool.pop().unwrap_or_default()
    }

    pub fn recycle(&mut self, mut buffer: Vec<u8>) {
        if (1..=4 * MESSAGE_BYTES).contains(&buffer.capacity()) && self.pool.len() < POOL_BUFFERS {
            buffer.clear();
            self.pool.push(buffer);
        }
    }

    /// Most sends complete at once, and give `None`.
    ///
    /// # Safety
    /// The bytes of a pending send are kept unchanged until its request completes.
    #[inline]
    pub unsafe fn send(
        &mut self,
        engine: &mut Engine<impl Transport>,
        (lane, to, tag): (Lane, usize, i32),
        bytes: Vec<u8>,
    ) -> Option<PendingSend> {
        let context = self.context.lane(lane as u64);
        let envelope = Envelope { context, source: self.rank as i32, tag };
        let data = Buffer::from_bytes(&bytes);
        // SAFETY: moving a vector does not move its bytes, which are recycled only once the send
        // has completed, and otherwise returned to be kept.
        let send = unsafe { engine.isend(data, self.peer(to), envelope, SendMode::Nonblocking) };
        if engine.test(send).is_none() {
            return Some((send, bytes));
        }
        self.recycle(bytes);
        None
    }

    /// # Safety
    /// `into` stays valid, and untouched, until the request completes.
    #[inline]
    pub unsafe fn receive(
        &self,
        engine: &mut Engine<impl Transport>,
        (lane, from): (Lane, Option<usize>),
        into: Buffer,
    ) -> Request {
        let context = self.context.lane(lane as u64);
        let tag = (!matches!(lane, Lane::Reply)).then_some(0);
        let pattern = Pattern { context, source: from.map(|rank| rank as i32), tag };
        // SAFETY: `irecv` demands of `into` what this function does.
        unsafe { engine.irecv(into, pattern) }
    }

    /// Sends a message with no data.
    pub fn signal(&mut self, engine: &mut Engine<impl Transport>, lane: Lane, to: usize) {
        // SAFETY: there are no bytes to keep.
        if let Some((send, _)) = unsafe { self.send(engine, (lane, to, 0), Vec::new()) } {
            engine.detach(send);
        }
    }

    pub fn expect_signal(
        &self,
        engine: &mut Engine<impl Transport>,
        lane: Lane,
        from: usize,
    ) -> Request {
        // SAFETY: the buffer has no bytes.
        unsafe { self.receive(engine, (lane, Some(from)), Buffer::empty()) }
    }

    /// Tests a request. If it is pending, its completion has the window polled for `owner`.
    pub fn test(
        &self,
        engine: &mut Engine<impl Transport>,
        request: Request,
        owner: Owner,
    ) -> Option<Result<Status>> {
        let key = match owner {
            Owner::TargetSide => 0,
            Owner::Queue(rank) => rank as u32 + 1,
        };
        engine.test_or_poll(request, HookId { key, ..self.hook })
    }
}

/// The part of a window that waits for a request.
#[derive(Clone, Copy)]
pub enum Owner {
    TargetSide,
    /// The origin's queue for this target.
    Queue(usize),
}

impl Owner {
    pub fn of(hook: HookId) -> Self {
        hook.key.checked_sub(1).map_or(Self::TargetSide, |rank| Self::Queue(rank as usize))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    /// One fragment of an operation. It has a reply if it fetches.
    Access(Action),
    /// A fragment, at `offset`, of the derived datatype that later accesses refer to. No reply.
    Datatype,
    /// The reply is the grant.
    Lock(LockRequest),
    Unlock,
    /// A holder has unlocked through shared memory, and there are waiters. No reply.
    Released,
    Flush,
    /// The reply is the part's remote key, or [`ACK`] if it cannot be registered.
    RemoteKey,
    /// The origin has ended its transfers, and will not use its key again.
    ReturnKey,
    /// The sender has freed the window after a failure, and waits for its key to come back. No reply.
    Left,
}

/// The start of every active message.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    opcode: [u8; 2],
    /// An index of a predefined type, or [`Self::DERIVED`].
    pub datatype: u16,
    pub len: u32,
    /// In bytes.
    pub displacement: u64,
    pub count: u64,
    /// Into the packed bytes of the whole operation.
    pub offset: u64,
}

impl Header {
    pub const DERIVED: u16 = u16::MAX;

    pub fn new(opcode: Opcode) -> Self {
        let opcode = match opcode {
            Opcode::Access(Action::Put) => [0, 0],
            Opcode::Access(Action::Get) => [1, 0],
            Opcode::Access(Action::Accumulate(op)) => [2, op as u8],
            Opcode::Access(Action::GetAccumulate(op)) => [3, op as u8],
            Opcode::Access(Action::CompareAndSwap) => [4, 0],
            Opcode::Datatype => [5, 0],
            Opcode::Lock(LockRequest::InTurn(kind)) => [6, kind as u8],
            Opcode::Lock(LockRequest::Nested) => [7, 0],
            Opcode::Unlock => [8, 0],
            Opcode::Released => [9, 0],
            Opcode::Flush => [10, 0],
            Opcode::RemoteKey => [11, 0],
            Opcode::ReturnKey => [12, 0],
            Opcode::Left => [13, 0],
        };
        Self { opcode, ..Self::new_zeroed() }
    }

    pub fn opcode(&self) -> Option<Opcode> {
        let detail = usize::from(self.opcode[1]);
        let op = || Builtin::ALL.get(detail).copied();
        let kind = || [LockKind::Shared, LockKind::Exclusive].get(detail).copied();
        Some(match self.opcode[0] {
            0 => Opcode::Access(Action::Put),
            1 => Opcode::Access(Action::Get),
            2 => Opcode::Access(Action::Accumulate(op()?)),
            3 => Opcode::Access(Action::GetAccumulate(op()?)),
            4 => Opcode::Access(Action::CompareAndSwap),
            5 => Opcode::Datatype,
            6 => Opcode::Lock(LockRequest::InTurn(kind()?)),
            7 => Opcode::Lock(LockRequest::Nested),
            8 => Opcode::Unlock,
            9 => Opcode::Released,
            10 => Opcode::Flush,
            11 => Opcode::RemoteKey,
            12 => Opcode::ReturnKey,
            13 => Opcode::Left,
            _ => return None,
        })
    }

    pub fn predefined(&self) -> Option<Predefined> {
        Predefined::ALL.get(usize::from(self.datatype)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_opcode_and_type_reads_back_as_itself() {
        let opcodes = (0..=u16::MAX).filter_map(|bits| {
            Header { opcode: bits.to_le_bytes(), ..Header::new_zeroed() }.opcode()
        });
        for opcode in opcodes {
            assert_eq!(Header::new(opcode).opcode(), Some(opcode));
        }
        for &named in Predefined::ALL {
            let header = Header { datatype: named as u16, ..Header::new_zeroed() };
            assert_eq!(header.predefined(), Some(named));
        }
    }
}
