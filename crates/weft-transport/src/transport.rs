//! The seam between the message protocols and everything that moves bytes.

use crate::peer::Peer;
use crate::post::{Access, Capabilities, Post, RemoteKey, Sink, Token, Way};
use crate::tiny::Tiny;

/// Delivers frames to other processes in order and exactly once, and moves exposed memory.
pub trait Transport {
    fn capabilities(&mut self, peer: Peer) -> Capabilities;

    /// The frame length for messages beyond the eager limit; at least [`Capabilities::frame`].
    fn stream_frame(&mut self, peer: Peer) -> usize {
        self.capabilities(peer).frame
    }

    /// Lends `fill` a slot of `len` bytes, at most [`Self::stream_frame`], and sends it.
    fn try_send(&mut self, peer: Peer, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post;

    /// Like [`Self::try_send`], on a path quick enough to be inlined into every caller. After
    /// false, `try_send` may still succeed.
    #[inline(always)]
    fn try_send_tiny(&mut self, _peer: Peer, _kind: u8, _frame: Tiny) -> bool {
        false
    }

    /// Like [`Self::try_send`], for a frame that is `header` and then `data`.
    #[inline]
    fn try_send_parts(&mut self, peer: Peer, kind: u8, header: &[u8], data: &[u8]) -> Post {
        self.try_send(peer, kind, header.len() + data.len(), |slot| join(header, data, slot))
    }

    /// Hands `sink` whatever has arrived. True if anything happened.
    fn poll(&mut self, sink: &mut impl Sink) -> bool;

    /// True only if [`Self::poll`] would find nothing. It then counts as a poll.
    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        false
    }

    /// Which way `len` bytes reach `peer` sooner, given a sender that has nothing else to do.
    /// `None` leaves it to the eager limit.
    fn faster_way(&mut self, _peer: Peer, _len: usize) -> Option<Way> {
        None
    }

    /// Whether reads and writes of `peer`'s memory are now done by adapters, with no processor.
    fn has_rdma(&mut self, _peer: Peer) -> bool {
        false
    }

    /// Lets `peer` reach `len` bytes at `address`. `None` if this path moves data only in frames.
    ///
    /// # Safety
    /// The memory stays valid for `access` until [`Self::deregister`].
    unsafe fn register(
        &mut self,
        peer: Peer,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey>;

    fn deregister(&mut self, peer: Peer, rkey: &RemoteKey);

    /// Starts to copy `len` bytes from `offset` in the peer's region. If the answer is true, a
    /// later poll reports `token`.
    ///
    /// # Safety
    /// `into` stays valid for `len` bytes of writes until then.
    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> bool;

    /// Like [`Self::read`], the other way. It ends when the data is in the peer's memory.
    ///
    /// # Safety
    /// `from` stays valid for `len` bytes of reads until `token` is reported.
    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> bool;
}

#[inline(always)]
pub(crate) fn join(header: &[u8], data: &[u8], slot: &mut [u8]) {
    let (head, rest) = slot.split_at_mut(header.len());
    head.copy_from_slice(header);
    assert_eq!(rest.len(), data.len());
    // SAFETY: two slices of one length, of which one is borrowed exclusively.
    unsafe { crate::copy::copy_bytes(data.as_ptr(), rest.as_mut_ptr(), data.len()) };
}
