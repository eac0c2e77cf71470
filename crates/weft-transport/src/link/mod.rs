//! The interface between sequenced delivery and a network that is faster than TCP.
//!
//! A [`Link`] moves batches of bytes in order, and reports when it has failed. It keeps nothing for
//! retransmission and knows no sequence numbers. After a failure the layer above closes it at both
//! ends, connects it again, and resends over the path that it then finds, or over TCP. Its wireup
//! messages are opaque to that layer, which carries them over an authenticated TCP connection.
//!
//! A [connectionless](LinkKind::Connectionless) link starts with no such connection. It has a wireup
//! only once it has failed, in which the ends agree to use TCP.

mod datagram;
mod pool;

use std::os::fd::BorrowedFd;
use std::task::Poll;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use weft_diagnostic::{Explanation, Warning};

pub use datagram::{ADDRESS_BYTES, Datagrams, Destination, LEAST_DATAGRAM_BYTES};
pub use pool::{BATCH_BYTES, Batch, Pool, SLAB_BYTES, SendBuffer};

use crate::advice::Advice;
use crate::memory::Memory;
use crate::peer::Peer;
use crate::post::{Access, RemoteKey, Token};

/// The first bytes of every batch belong to the link, for its credits and flags.
pub const LINK_HEADER_BYTES: usize = 4;

/// The most bytes in a batch given to [`Link::send_copy`].
pub const COPY_BYTES: usize = 16;

/// The most bytes in a message given to [`Events::send_message`].
pub const MESSAGE_BYTES: usize = 60_000;

/// Two links reach each other only if they are of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    /// A pair uses it after [`Link::connect`].
    Connected,
    /// Two ranks of a job use it after [`Link::open`], until it fails.
    Connectionless,
}

/// What a process demands in everything that comes with no connection.
pub type Proof = [u8; 16];

/// What a connectionless link needs to send to a peer.
pub struct Introduction<'a> {
    pub host: &'a str,
    /// From its [`Datagrams::address`].
    pub address: &'a [u8],
    pub proof: Proof,
    /// For its [`Events::greeting`]. Empty if it knows this process.
    pub greeting: Vec<u8>,
}

/// What the authenticated connection knows about a peer.
#[derive(Clone, Copy, Debug)]
pub struct PeerInfo<'a> {
    /// True at exactly one of the two ends.
    pub is_leader: bool,
    pub local_host: &'a str,
    pub remote_host: &'a str,
    /// Whether frames may go over TCP while the link has no path.
    pub has_fallback: bool,
    /// Frames go as datagrams meanwhile, and stay there if no connection can be had.
    pub has_datagrams: bool,
    /// The two have had no path at all, so no single path is at fault.
    pub follows_outage: bool,
}

/// Why a link is not used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkFailure {
    /// Completes "cannot use RDMA: ...". It is equal for all ranks of one pair of hosts, so that it
    /// is shown once.
    pub reason: Explanation,
    /// Equal for all pairs of hosts with this problem. It is only compared.
    pub cause: String,
    /// Whether the user would have expected RDMA, and so is warned. False for a host without it.
    pub is_unexpected: bool,
    /// Whether it would end when the network comes back, which a lack of resources would not.
    pub is_transient: bool,
}

impl LinkFailure {
    /// For a reason that is the same on every host.
    pub fn new(reason: impl Into<Explanation>, is_unexpected: bool) -> Self {
        let reason = reason.into();
        Self { cause: reason.to_string(), reason, is_unexpected, is_transient: false }
    }
}

/// The transfers that this end has started with one peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub has_transfers: bool,
    /// Changes while they make progress, and while sends wait for something other than the path.
    pub steps: u32,
}

/// Receives what a link reports. No method calls back into the link.
pub trait Events {
    /// The next batch from `from`, whole and with its link header. It may come before `ready`.
    fn batch(&mut self, from: Peer, bytes: &[u8]);

    /// A datagram, which anyone on the network may have sent.
    fn datagram(&mut self, _bytes: &[u8]) {}

    /// A rank that has given the proof, and for which the link is not open, says who it is. Its
    /// batches follow if it is introduced in return.
    fn greeting(&mut self, _from: Peer, _greeting: &[u8]) -> Option<Introduction<'_>> {
        None
    }

    /// Sends `message` to [`Link::handle_message`] at the other end, in order.
    fn send_message(&mut self, peer: Peer, message: &[u8]);

    /// Batches can be sent to `peer`. `detail` names the devices and their parameters, and is
    /// given again when they change.
    fn ready(&mut self, peer: Peer, detail: String);

    /// No path works at present. Both ends report it. The link keeps looking, so `ready` may follow.
    fn failed(&mut self, peer: Peer, failure: LinkFailure);

    /// The link needs a reset. One end saying so is enough: [`Link::close`] and [`Link::connect`]
    /// follow at both.
    fn broken(&mut self, peer: Peer);

    /// See [`Sink::transfer_ended`](crate::Sink::transfer_ended).
    fn transfer_ended(&mut self, token: Token, succeeded: bool);

    fn warning(&mut self, warning: Warning);
}

/// One network's connections to all peers.
pub trait Link: Datagrams + Send + Sized {
    fn kind(&self) -> LinkKind {
        LinkKind::Connected
    }

    /// Tells a connectionless link who this process is, before it is used.
    fn identify(&mut self, _me: Peer, _proof: Proof) {}

    /// Lets a connectionless link send to `peer` at once. If it cannot, the wireup says why.
    fn open(&mut self, _peer: Peer, _introduction: Introduction) -> bool {
        false
    }

    /// Names the devices of a connectionless link, for the report.
    fn detail(&self) -> String {
        String::new()
    }

    /// How many peers may be connected or connecting at once, so that the job leaves the device
    /// half of its queue pairs, and a rank pins little memory.
    fn most_peers(&self) -> usize {
        usize::MAX
    }

    /// Starts looking for a path. Both ends call it, before any message from the peer and again
    /// after each `close`. Unless the peer is stopped, `ready`, `failed` or `broken` follows within
    /// a bounded time.
    fn connect(&mut self, peer: Peer, peer_info: PeerInfo, now: Instant, events: &mut impl Events);

    /// Handles a wireup message from the other end.
    fn handle_message(&mut self, peer: Peer, message: &[u8], events: &mut impl Events);

    /// Closes every path to `peer`. Afterwards it cannot access this process's memory, every
    /// transfer with it has been reported as ended, and no event about it follows.
    fn close(&mut self, peer: Peer, events: &mut impl Events);

    /// Like `close`, for a peer that is dead and so answers nothing.
    fn give_up(&mut self, peer: Peer, events: &mut impl Events) {
        self.close(peer, events);
    }

    /// Drops what is remembered of a peer whose paths are closed. Its number may go to another.
    fn forget(&mut self, _peer: Peer) {}

    /// The layer above has found that the path does not work: fails it, and reports it as broken.
    /// No `symptom` means that it has stalled.
    fn fail_path(&mut self, peer: Peer, symptom: Option<String>, events: &mut impl Events);

    fn activity(&self, peer: Peer) -> Activity;

    /// Why this host could reach no peer at all, when it last looked. A pair's failure for that
    /// reason is not `is_unexpected`, since the host warns once for all its peers.
    fn why_unusable(&self) -> Option<Explanation> {
        None
    }

    /// Sends a batch without copying it. False if there is no room, in which case a later poll finds
    /// work once there is. No completion is reported: the peer's acknowledgement frees the buffer.
    ///
    /// # Safety
    /// `batch` comes from [`SendBuffer::batch`], of one [`Pool`] for all calls, which outlives the link.
    /// After true, nothing else writes to it until the peer has received it or [`Self::close`] has
    /// returned.
    unsafe fn send(&mut self, peer: Peer, batch: Batch) -> bool;

    /// Sends a copy of an acknowledgement, of up to [`COPY_BYTES`].
    fn send_copy(&mut self, peer: Peer, bytes: &[u8]) -> bool;

    /// The data path. True if anything happened.
    fn poll(&mut self, events: &mut impl Events) -> bool;

    /// Timers and device events. Called when `control_fd` is readable, and about once a second.
    fn service(&mut self, now: Instant, events: &mut impl Events);

    /// Whether `service` is due every 50 ms instead.
    fn has_short_timers(&self) -> bool {
        false
    }

    /// Sets the time from which timers count that start outside `service`.
    fn set_time(&mut self, _now: Instant) {}

    /// Readable when `service` has work. The same for life.
    fn control_fd(&self) -> BorrowedFd<'_>;

    /// Readable when `poll` has work, once `prepare_sleep` has returned true. The same for life.
    fn data_fd(&self) -> BorrowedFd<'_>;

    /// A second one like `data_fd`. A poller around both would slow every message.
    fn second_data_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Clears and arms `data_fd`. False if `poll` has work already.
    fn prepare_sleep(&mut self) -> bool;

    /// Messages up to this size are best sent in frames.
    fn eager_limit(&self, peer: Peer) -> usize;

    /// See [`Transport::advise`](crate::Transport::advise).
    fn advise(&mut self, _peer: Peer, _memory: Memory) -> Advice {
        Advice::READ
    }

    /// See [`Transport::poll_key`](crate::Transport::poll_key).
    fn poll_key(&mut self, _rkey: &mut RemoteKey) -> Poll<bool> {
        Poll::Ready(true)
    }

    /// Lets a ready `peer` reach some memory. The top bit of the key's last word is left 0, for the
    /// layer above.
    ///
    /// # Safety
    /// The memory stays valid for `access` until it is deregistered.
    unsafe fn register(&mut self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey>;

    /// It may come after `close`.
    fn deregister(&mut self, peer: Peer, rkey: &RemoteKey);

    /// Starts reading a range that lies within `rkey`. False if it cannot be done.
    ///
    /// # Safety
    /// `into` stays writable until the transfer has ended.
    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool;

    /// Like `read`. It ends once the data is in the peer's memory.
    ///
    /// # Safety
    /// `from` stays readable until the transfer has ended.
    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool;
}
