//! Reads and writes of the memory that a peer has exposed, and our part in its reads of ours.

use zerocopy::IntoBytes;

use super::feed::Feed;
use super::link::PIECE;
use super::segment::STREAM_FRAME;
use super::single_copy::Ended;
use super::{LinkId, Shm};
use crate::post::{Access, Post, RemoteKey, Sink, Token};

/// The key of a region whose owner will [feed](super::feed) a read of it.
const CAN_BE_FED: u32 = 1;

/// Pieces for one reader in one turn. Two ends that feed each other lose time if they alternate.
const BURST: usize = 8;

impl Shm {
    /// Any mapped memory can be read in place, so exposing it costs nothing.
    pub fn register(&self, address: *mut u8, len: usize, access: Access) -> Option<RemoteKey> {
        let address = address.expose_provenance() as u64;
        let mut rkey = RemoteKey { address, len: len as u64, key: Default::default() };
        // Two copies pay only if both ends run at once. Memory that others may write meanwhile is
        // left to the kernel too.
        if access == Access::Read && self.has_large_rings() && !self.is_crowded {
            rkey.key[0] = CAN_BE_FED;
        }
        self.single_copy.then_some(rkey)
    }

    /// # Safety
    /// `into` stays valid for `len` bytes of writes until `token` is reported.
    pub unsafe fn read(
        &mut self,
        id: LinkId,
        (rkey, from): (&RemoteKey, u64),
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> bool {
        if self.links[id.0 as usize].reachable_memory().is_none() {
            return false;
        }
        self.ensure_ring(id);
        let source = (from, rkey.key[0] == CAN_BE_FED);
        // SAFETY: the caller's promise.
        unsafe { self.copies.start_read(id.0 as usize, source, into, len, token) };
        true
    }

    /// # Safety
    /// `from` is valid for `len` bytes of reads.
    pub unsafe fn write(
        &mut self,
        id: LinkId,
        from: *const u8,
        into: u64,
        len: usize,
        token: Token,
    ) -> bool {
        let Some(memory) = self.links[id.0 as usize].reachable_memory() else { return false };
        // SAFETY: the caller's promise.
        self.copies.report(token, unsafe { memory.write(from, into, len) });
        true
    }

    /// Goes on while it has copying of its own to do, since the next poll may be long in coming.
    #[inline(never)]
    pub(super) fn copy(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        loop {
            let ended = self.copies.advance(&mut self.links, &self.door, sink);
            let has_fed = self.feed();
            any |= has_fed || ended != Ended::Nothing;
            if ended == Ended::AwaitedReads || !self.copies.has_work_at_hand(&self.links) {
                return any;
            }
            any |= self.take_frames(sink);
            if !has_fed {
                self.copies.idle(&mut self.links);
            }
        }
    }

    /// Gives some pieces to each reader whose ring has room. True if any had.
    fn feed(&mut self) -> bool {
        let mut any = false;
        let mut place = 0;
        while let Some(feed) = self.copies.feed(place) {
            let goes_on = (0..BURST)
                .try_for_each(|_| self.give_piece(feed).map(|post| any |= post == Post::Done));
            match goes_on {
                Some(()) => place += 1,
                None => self.copies.end_feed(place),
            }
        }
        any
    }

    /// `None` once no piece is left.
    fn give_piece(&mut self, feed: Feed) -> Option<Post> {
        let inbound = self.inbound.iter().find(|inbound| inbound.link as usize == feed.link)?;
        let share = Some(inbound.reader.memory.share()).filter(|share| share.is_open(&feed.job))?;
        // A claimed piece must leave at once, or its reader would depend on our staying.
        if !self.links[feed.link].outbound.as_mut()?.has_room_to_spare(STREAM_FRAME) {
            return Some(Post::Again);
        }
        let (heading, data) = feed.claim(share)?;
        let post = self.try_send_parts(LinkId(feed.link as u32), PIECE, heading.as_bytes(), data);
        assert_eq!(post, Post::Done, "the ring had room for the piece");
        Some(post)
    }
}
