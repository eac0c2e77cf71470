//! What every transport takes and reports.

use weft_diagnostic::Warning;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::fault::Fault;
use crate::peer::Peer;

/// A transport's answer to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Post {
    /// The frame is the transport's now, and arrives with no further call from the sender.
    Done,
    /// There is no room, and nothing was written. Poll, then try again.
    Again,
}

/// What a peer may do to registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Like `Read`, for memory that is not worth keeping registered.
    ReadOnce,
    ReadWrite,
    /// Nothing. It is registered ahead of this process's own reads into it.
    Destination,
}

/// Memory that its owner has registered for a peer. It travels to that peer inside a frame.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct RemoteKey {
    pub address: u64,
    pub len: u64,
    /// Meaningful only to the transport that made the key. The first half has room for eight rails'
    /// keys. Only a GPU's IPC handle needs the second.
    pub key: [u32; 20],
}

impl RemoteKey {
    const SHORT: usize = size_of::<Self>() - size_of::<[u32; 10]>();

    /// Without a second half of zeros.
    pub fn encode(&self) -> &[u8] {
        let is_short = self.key[10..] == [0; 10];
        &self.as_bytes()[..if is_short { Self::SHORT } else { size_of::<Self>() }]
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rkey = Self::default();
        let is_whole = [Self::SHORT, size_of::<Self>()].contains(&bytes.len());
        is_whole.then(|| rkey.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes))?;
        Some(rkey)
    }
}

/// The caller's name for a read or a write of a [`RemoteKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u32);

/// The faults that have been met where there was no sink. The next poll reports each, once.
#[derive(Default)]
pub(crate) struct Faults(Vec<Fault>);

impl Faults {
    pub fn push(&mut self, fault: Fault) {
        self.0.push(fault);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn withdraw(&mut self, peer: Peer) {
        self.0.retain(|fault| fault.peer() != Some(peer));
    }

    #[cold]
    #[inline(never)]
    pub fn report(&mut self, sink: &mut impl Sink) {
        self.0.drain(..).for_each(|fault| sink.fault(fault));
    }
}

/// How this process has reached one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub peer: Peer,
    /// `shm`, `tcp`, `rdma` or `ofi`.
    pub transport: &'static str,
    /// The device and its parameters, alike for all ranks of one pair of hosts.
    pub detail: String,
}

/// Takes what a poll finds.
pub trait Sink {
    /// The next frame from `from`. `kind` is the sender's own byte, and `bytes` may be unaligned.
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]);

    /// Whether the caller has what it polled for. Further frames from the same peer are then best
    /// left where they are, though a transport may still hand them over.
    #[inline(always)]
    fn is_satisfied(&self) -> bool {
        false
    }

    /// A read or write has ended, and its local memory is no longer touched. After a failure any
    /// part of it may have been moved, and the caller moves the data in frames instead.
    fn transfer_ended(&mut self, token: Token, succeeded: bool);

    fn warning(&mut self, warning: Warning);

    /// Delivery has become impossible, to one peer or to all.
    fn fault(&mut self, fault: Fault);
}
