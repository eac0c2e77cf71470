//! What a process keeps for one peer on its host.

use std::os::fd::OwnedFd;

use zerocopy::TryFromBytes;

use super::bounce::{Buffer, Descriptor, FreeList, Handover, Ownership};
use super::cma::AddressSpace;
use super::pool::Pool;
use super::ring::{Reader, Writer};
use super::segment::Segment;
use super::sockets::{Address, Sockets};
use super::stores::Stores;
use crate::peer::Peer;
use crate::post::Post;

/// The label of a [`Descriptor`]. Smaller labels are the caller's kinds of frame.
pub const BOUNCED: u16 = 256;
/// The label of a request to give back all lent buffers.
pub const RECALL: u16 = 257;

pub struct Inbound {
    pub reader: Reader<Segment>,
    pub peer: Peer,
    /// The index of the peer's [`Connection`].
    pub connection: u32,
}

pub struct Connection {
    pub peer: Peer,
    pub address: Address,
    pub outbound: Option<Writer<Segment>>,
    /// A ring that the peer's socket had no room for yet.
    pub undelivered: Option<(Segment, OwnedFd)>,
    /// Known once the peer has written to us, if single copy is on.
    pub memory: Option<AddressSpace>,
    /// The peer is of another job, which may be another user's. So it is not given our pool, which
    /// holds frames for others.
    pub is_foreign: bool,
    /// It is foreign, and has written to us or may be forgotten. Its end is then no fault.
    pub may_end: bool,
    pub peers_pool: Option<Pool>,
    pub buffers: Ownership,
    pub stores: Stores,
    /// The peer's reading may let a frame through that has been refused.
    pub was_refused: bool,
}

impl Connection {
    pub fn new(peer: Peer, address: Address, is_foreign: bool) -> Self {
        Self {
            peer,
            address,
            outbound: None,
            undelivered: None,
            memory: None,
            is_foreign,
            may_end: false,
            peers_pool: None,
            buffers: Ownership::default(),
            stores: Stores::default(),
            was_refused: false,
        }
    }

    /// Calls `fill` only if the ring has room.
    #[inline(always)]
    pub fn push(
        &mut self,
        sockets: &Sockets,
        label: u16,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut Stores),
    ) -> Post {
        let Some(writer) = &mut self.outbound else { return Post::Again };
        if !writer.push(
            label,
            len,
            #[inline(always)]
            |slot| fill(slot, &mut self.stores),
        ) {
            self.was_refused = true;
            return Post::Again;
        }
        if writer.memory.reader().needs_waking() {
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
        if let Some(writer) = &mut self.outbound {
            // In this order, so that whatever it gives back later shows as new room.
            writer.see_reader();
            self.buffers.reclaim(writer.memory.given_back(), list);
        }
    }

    /// Whether a refused frame is worth another try; true once for each refusal.
    pub fn take_new_room(&mut self) -> bool {
        let has_room = self.was_refused && self.outbound.as_ref().is_some_and(Writer::has_new_room);
        self.was_refused &= !has_room;
        has_room
    }
}
