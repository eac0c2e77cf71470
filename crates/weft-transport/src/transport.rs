//! The seam between the message protocols and everything that moves bytes.

use crate::peer::Peer;
use crate::post::{Access, Limits, Post, Region, Sink, Token};

/// Delivers frames to other processes in order and exactly once, and moves exposed memory.
pub trait Transport {
    fn limits(&mut self, peer: Peer) -> Limits;

    /// The frame length for messages beyond the eager limit; at least [`Limits::frame`].
    fn stream_frame(&mut self, peer: Peer) -> usize {
        self.limits(peer).frame
    }

    /// Lends `fill` a slot of `len` bytes, at most [`Self::stream_frame`], and sends it.
    fn try_send(&mut self, peer: Peer, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post;

    /// Hands `sink` whatever has arrived. True if anything happened.
    fn poll(&mut self, sink: &mut impl Sink) -> bool;

    /// Whether `len` bytes reach `peer` sooner in frames than by a read, given a sender that has
    /// nothing else to do.
    fn streams_faster(&mut self, _peer: Peer, _len: usize) -> bool {
        false
    }

    /// Lets `peer` reach `len` bytes at `address`. `None` if this path moves data only in frames.
    ///
    /// # Safety
    /// The memory stays valid for `access` until [`Self::conceal`].
    unsafe fn expose(
        &mut self,
        peer: Peer,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<Region>;

    fn conceal(&mut self, peer: Peer, region: &Region);

    /// Starts to copy `len` bytes from `offset` in the peer's region. If the answer is true, a
    /// later poll reports `token`.
    ///
    /// # Safety
    /// `into` stays valid for `len` bytes of writes until then.
    unsafe fn read(
        &mut self,
        peer: Peer,
        region: &Region,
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
        region: &Region,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> bool;
}
