//! What a process keeps for one peer on its host.

use std::os::fd::OwnedFd;
use std::time::Instant;

use zerocopy::TryFromBytes;

use super::bounce::{Buffer, Descriptor, FreeList, Handover, Ownership};
use super::cma::AddressSpace;
use super::inbox;
use super::inbox_segment::InboxSegment;
use super::pool::Pool;
use super::ring::{Reader, Writer};
use super::segment::Segment;
use super::sockets::{Address, Sockets};
use super::stores::Stores;
use crate::peer::Peer;
use crate::post::Post;

/// In a ring, the label of a [`Descriptor`]. Smaller labels are the caller's kinds of frame.
pub const BOUNCED: u16 = 256;
/// In a ring, the label of a request to give back all lent buffers.
pub const RECALL: u16 = 257;
/// In an inbox, the label of an invitation to make a ring. It has no place in the order of frames.
pub const GRANT: u16 = 258;
/// In an inbox, a bit of a frame's label: the sender's next frames are in its ring.
pub const RING_FOLLOWS: u16 = 1 << 9;

/// A ring that this process reads.
pub struct Inbound {
    pub reader: Reader<Segment>,
    pub peer: Peer,
    /// The index of the peer's [`Connection`].
    pub connection: u32,
    /// It is outside the budget, and always polled.
    pub is_permanent: bool,
    /// The ring's count of frames at the last look for idle rings, and at the last tick.
    pub reviewed: u32,
    pub counted: u32,
}

impl Inbound {
    pub fn new(segment: Segment, peer: Peer, connection: u32, is_permanent: bool) -> Self {
        let reader = Reader::new(segment);
        Self { reader, peer, connection, is_permanent, reviewed: 0, counted: 0 }
    }
}

/// How the peer's frames come, unless it has a permanent ring.
pub enum Inflow {
    Inbox,
    /// The peer has been invited to make a ring.
    Granted,
    /// Its ring is mapped, and is read once the inbox says [`RING_FOLLOWS`].
    Accepted(Segment),
    Ring,
    /// The peer is dead, and what it has left in the inbox is dropped.
    GivenUp,
}

/// The ring to the peer. Frames go to the peer's inbox unless it is open.
pub enum Outbound {
    None,
    /// The peer's socket has had no room for it yet.
    Undelivered(Segment, OwnedFd),
    /// The peer has yet to map it, or to be told that it is in use.
    Offered(Writer<Segment>),
    Open(Writer<Segment>),
    /// The peer may still be reading it, and hold bounce buffers.
    Closed(Writer<Segment>),
}

pub struct Connection {
    pub peer: Peer,
    pub address: Address,
    pub outbound: Outbound,
    /// This end writes to a ring from its first frame, and never to the peer's inbox.
    pub is_permanent: bool,
    /// The outbound ring's count of frames, and the tick that first saw it.
    pub last_use: Option<(u32, Instant)>,
    pub inflow: Inflow,
    /// The peer's recent frames. Each tick halves it.
    pub score: u32,
    /// Known once the peer has greeted this process.
    pub inbox: Option<inbox::Writer<InboxSegment>>,
    /// The peer has been sent this process's inbox.
    pub is_greeted: bool,
    /// Known once the peer has sent a ring or its inbox, if single copy is on.
    pub memory: Option<AddressSpace>,
    /// The peer is of another job, which may be another user's. So it is given neither our inbox nor
    /// our pool, which hold frames of others.
    pub is_foreign: bool,
    /// It is foreign, and has written to us or may be forgotten. Its end is then no fault.
    pub may_end: bool,
    /// Its socket has refused us, and that has been reported.
    pub is_suspected: bool,
    pub peers_pool: Option<Pool>,
    pub buffers: Ownership,
    pub stores: Stores,
    /// The length of a refused frame, which the peer's reading may let through.
    pub refused: Option<usize>,
    /// It is in [`Shm::active`](super::Shm).
    pub is_active: bool,
}

impl Connection {
    pub fn new(peer: Peer, address: Address, is_foreign: bool, is_permanent: bool) -> Self {
        Self {
            peer,
            address,
            outbound: Outbound::None,
            is_permanent,
            last_use: None,
            inflow: Inflow::Inbox,
            score: 0,
            inbox: None,
            is_greeted: false,
            memory: None,
            is_foreign,
            may_end: false,
            is_suspected: false,
            peers_pool: None,
            buffers: Ownership::default(),
            stores: Stores::default(),
            refused: None,
            is_active: false,
        }
    }

    #[inline(always)]
    pub fn open_ring(&mut self) -> Option<&mut Writer<Segment>> {
        if let Outbound::Open(writer) = &mut self.outbound { Some(writer) } else { None }
    }

    /// Calls `fill` only if the ring is open and has room.
    #[inline(always)]
    pub fn push(
        &mut self,
        sockets: &Sockets,
        label: u16,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut Stores),
    ) -> Post {
        let Outbound::Open(writer) = &mut self.outbound else { return Post::Again };
        if !writer.push(
            label,
            len,
            #[inline(always)]
            |slot| fill(slot, &mut self.stores),
        ) {
            self.refused = Some(len);
            return Post::Again;
        }
        if writer.memory.reader().needs_waking() {
            self.wake_reader(sockets);
        }
        Post::Done
    }

    /// The reader of a granted ring may be awake, and only have stopped polling it.
    #[cold]
    fn wake_reader(&self, sockets: &Sockets) {
        let inbox = self.inbox.as_ref().filter(|_| !self.is_permanent);
        if inbox.inspect(|it| it.point_to_ring()).is_none_or(inbox::Writer::needs_waking) {
            sockets.ring_doorbell(&self.address);
        }
    }

    /// Calls `fill` only if the peer's inbox is mapped and has room.
    #[inline(always)]
    pub fn push_to_inbox(
        &mut self,
        sockets: &Sockets,
        label: u16,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut Stores),
    ) -> Post {
        // The greeting goes first, so that the peer can answer and can reach our memory.
        let Some(inbox) = self.inbox.as_ref().filter(|_| self.is_greeted) else {
            return Post::Again;
        };
        if !inbox.push(label, len, |slot| fill(slot, &mut self.stores)) {
            return Post::Again;
        }
        if inbox.needs_waking() {
            sockets.ring_doorbell(&self.address);
        }
        Post::Done
    }

    /// The kind and the bytes of the frame that the descriptor in `cell` stands for, and its buffer.
    #[inline(always)]
    pub fn find(&self, cell: &[u8], own_pool: Option<&Pool>) -> (u8, *mut [u8], Buffer) {
        let Ok(Descriptor { len, kind, buffer }) = Descriptor::try_read_from_bytes(cell) else {
            panic!("a peer has sent a malformed descriptor")
        };
        let is_own = buffer.handover == Handover::Returning;
        let pool = if is_own { own_pool } else { self.peers_pool.as_ref() };
        (kind, pool.expect("a buffer has a pool").buffer(buffer.index, len as usize), buffer)
    }

    /// Frees the bounce buffers that the peer has given back.
    pub fn reclaim(&mut self, list: &mut FreeList) {
        if let Outbound::Open(writer) | Outbound::Closed(writer) = &mut self.outbound {
            // In this order, so that whatever it gives back later shows as new room.
            writer.see_reader();
            self.buffers.reclaim(writer.memory.given_back(), list);
        }
    }

    /// Has the peer ring our doorbell when it makes room for a refused frame, or not.
    pub fn ask_for_room(&self, asleep: bool) {
        if let Outbound::Open(writer) = &self.outbound {
            writer.memory.writer().set(asleep && self.refused.is_some());
        }
    }

    /// Whether a refused frame is worth another try; true once for each refusal. If it is not, the
    /// reader of an inbox will ring our doorbell.
    pub fn take_new_room(&mut self) -> bool {
        let has_room = |&mut len: &mut usize| match (&self.outbound, &self.inbox) {
            (Outbound::Open(writer), _) => writer.has_new_room(),
            (_, Some(inbox)) if self.is_greeted && !self.is_permanent => !inbox.await_room(len),
            _ => false,
        };
        self.refused.take_if(has_room).is_some()
    }
}
