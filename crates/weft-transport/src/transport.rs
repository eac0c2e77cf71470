//! The seam between the message protocols and everything that moves bytes.

use std::task::Poll;

use crate::advice::Advice;
use crate::capabilities::Capabilities;
use crate::frame::Frame;
use crate::memory::Memory;
use crate::peer::{Peer, ProcessName};
use crate::post::{Access, Post, RemoteKey, Sink, Token};

/// Delivers frames to other processes in order and exactly once, and moves registered memory if its
/// capabilities say so.
pub trait Transport {
    /// Chooses the path to `peer` on first use, and sets it up as far as it can.
    fn capabilities(&mut self, peer: Peer) -> Capabilities;

    /// The name that every process knows `peer` by. The default serves where there is one job.
    fn name_of(&self, peer: Peer) -> ProcessName {
        ProcessName { job: 0, rank: peer.0.into() }
    }

    /// Sends a frame of at most [`Capabilities::long_frame`] bytes. A path that is not set up
    /// refuses it, so the caller asks for the capabilities before it tries again.
    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post;

    /// Hands `sink` whatever has arrived. True if anything happened.
    fn poll(&mut self, sink: &mut impl Sink) -> bool;

    /// True only if [`Self::poll`] would find nothing. It then counts as a poll.
    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        false
    }

    /// Ends all dealings with a dead peer. Every transfer with it is reported as failed before this
    /// returns. Afterwards it cannot touch this process's memory, nothing more from it is
    /// delivered, and frames for it are dropped. Its keys are still deregistered.
    fn give_up(&mut self, _peer: Peer, _sink: &mut impl Sink) {}

    /// What it would cost to move a buffer by reads. Each call counts as a use of the buffer.
    fn advise(&mut self, _peer: Peer, _memory: Memory) -> Advice {
        Advice::READ
    }

    /// Lets a peer reach some memory. `None` if this path cannot. The key opens nothing until
    /// [`Self::poll_key`] has said that it is usable.
    ///
    /// # Safety
    /// The memory stays valid for that access until [`Self::deregister`].
    unsafe fn register(
        &mut self,
        _peer: Peer,
        _memory: Memory,
        _access: Access,
    ) -> Option<RemoteKey> {
        None
    }

    /// Finishes a key, and says whether it is usable. It is deregistered either way. Pending while
    /// the registration is a [deferred](crate::deferred) job.
    fn poll_key(&mut self, _peer: Peer, _rkey: &mut RemoteKey) -> Poll<bool> {
        Poll::Ready(true)
    }

    fn deregister(&mut self, _peer: Peer, _rkey: &RemoteKey) {}

    /// Starts to fill local memory from an offset in the peer's registered memory. If the answer is true,
    /// a later poll reports the token.
    ///
    /// # Safety
    /// The local memory stays valid for writes until then.
    unsafe fn read(
        &mut self,
        _peer: Peer,
        _rkey: &RemoteKey,
        _offset: usize,
        _into: Memory,
        _token: Token,
    ) -> bool {
        false
    }

    /// Like [`Self::read`], the other way. It ends when the data is in the peer's memory.
    ///
    /// # Safety
    /// The local memory stays valid for reads until the token is reported.
    unsafe fn write(
        &mut self,
        _peer: Peer,
        _rkey: &RemoteKey,
        _offset: usize,
        _from: Memory,
        _token: Token,
    ) -> bool {
        false
    }
}
