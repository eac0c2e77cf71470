//! What a process keeps for one peer on its host.

use std::os::fd::OwnedFd;

use super::cross_memory::AddressSpace;
use super::door::{Address, Door};
use super::ring::{Reader, Writer};
use super::segment::Segment;
use super::shuttles::{Shuttles, Waybill};
use super::stores::Stores;
use crate::peer::Peer;
use crate::post::Post;

/// The label of a request for help with a single copy. Smaller labels are the caller's kinds.
pub const HELP: u16 = 256;
/// The label of a [`Waybill`].
pub const WAYBILL: u16 = 257;
/// The label of a request to [feed](super::feed) a read, and that of a piece of one.
pub const FEED: u16 = 258;
pub const PIECE: u16 = 259;

pub struct Inbound {
    pub reader: Reader<Segment>,
    pub peer: Peer,
    /// The index of the peer's [`Link`].
    pub link: u32,
}

pub struct Link {
    pub peer: Peer,
    pub address: Address,
    pub outbound: Option<Writer<Segment>>,
    /// A ring that the peer's door had no room for yet.
    pub undelivered: Option<(Segment, OwnedFd)>,
    /// Known once the peer has written to us, if single copy is on.
    pub memory: Option<AddressSpace>,
    /// The peer may be copying a part of a message for us.
    pub is_helping: bool,
    /// The peer is of another job, and has written to us or may be forgotten.
    pub is_foreign: bool,
    pub stores: Stores,
    pub shuttles: Shuttles,
    was_refused: bool,
}

impl Link {
    pub fn new(peer: Peer, address: Address) -> Self {
        Self {
            peer,
            address,
            outbound: None,
            undelivered: None,
            memory: None,
            is_helping: false,
            is_foreign: false,
            stores: Stores::default(),
            shuttles: Shuttles::default(),
            was_refused: false,
        }
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        door: &Door,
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
            door.ring(&self.address);
        }
        Post::Done
    }

    /// The first long frame takes the ring, which has both ends map the segment's pages at once.
    #[inline(always)]
    pub fn find_shuttle(&self, label: u16, len: usize) -> Option<(Waybill, *mut [u8])> {
        self.outbound.as_ref().filter(|writer| writer.has_begun_data())?;
        self.shuttles.find(label, len)
    }

    pub fn reachable_memory(&mut self) -> Option<&mut AddressSpace> {
        self.memory.as_mut().and_then(|memory| memory.is_reachable().then_some(memory))
    }

    pub fn waits_for_reader(&self) -> bool {
        self.was_refused || self.is_helping
    }

    /// Whether a refused frame is worth another try; true once for each refusal.
    pub fn take_new_room(&mut self) -> bool {
        let has_room = self.was_refused && self.outbound.as_ref().is_some_and(Writer::has_new_room);
        self.was_refused &= !has_room;
        has_room
    }
}
