//! The messages of one collective call.
//!
//! A transfer that fails is noted and the algorithm goes on. Stopping would leave the other ranks
//! waiting, and requests in flight pointing at freed memory. From then on the rank sends empty
//! messages instead of what it has gathered or reduced. They are too short, so the failure spreads
//! to every rank whose result depends on it.
//!
//! The methods here are safe to call only because they are private to `collective`: every buffer is
//! a workspace, or one that the caller of an `unsafe` method of `Exchange` has vouched for, and an
//! algorithm finishes every transfer before it returns.

use std::sync::OnceLock;

use crate::datatype::Buffer;
use crate::group::Group;
use crate::process::{Context, Envelope, Pattern, Process, Request, SendMode};
use crate::{Error, error};

/// The width of a call's tag. One more bit tells an intercommunicator's two links apart.
pub const TAG_BITS: u32 = 30;

/// A call's way to the members of one group.
pub struct Link<'a> {
    pub process: &'a Process,
    pub context: Context,
    pub tag: i32,
    /// This process's rank in its own group.
    pub rank: usize,
    pub peers: &'a Group,
    pub failure: &'a OnceLock<Error>,
}

/// A send or receive in flight.
#[must_use]
pub struct Transfer {
    request: Request,
    /// The fewest bytes that are not an error.
    at_least: usize,
}

impl Link<'_> {
    #[inline]
    pub fn size(&self) -> usize {
        self.peers.size()
    }

    /// The rank `distance` places after this one, going round. `distance` is at most the size.
    #[inline]
    pub fn after(&self, distance: usize) -> usize {
        let rank = self.rank + distance;
        if rank < self.size() { rank } else { rank - self.size() }
    }

    #[inline]
    pub fn before(&self, distance: usize) -> usize {
        self.after(self.size() - distance)
    }

    /// How many places this rank comes after `root`.
    #[inline]
    pub fn distance_from(&self, root: usize) -> usize {
        self.before(root)
    }

    #[inline]
    pub fn start_send(&self, buffer: Buffer<'_>, to: usize) -> Transfer {
        self.start_send_own(if self.failure.get().is_none() { buffer } else { Buffer::empty() }, to)
    }

    /// For the user's own data, which is good whatever has failed.
    #[inline]
    pub fn start_send_own(&self, buffer: Buffer<'_>, to: usize) -> Transfer {
        let envelope = Envelope { context: self.context, source: self.rank as i32, tag: self.tag };
        let peer = self.peers.peer(to);
        // SAFETY: the buffer is valid until the transfer is finished; see the module's comment.
        let request = unsafe { self.process.isend(buffer, peer, envelope, SendMode::Standard) };
        Transfer { request, at_least: 0 }
    }

    /// A shorter message is an error, because the rest of `buffer` would be passed on as data.
    #[inline]
    pub fn start_receive(&self, buffer: Buffer<'_>, from: usize) -> Transfer {
        Transfer { at_least: buffer.len(), ..self.start_receive_at_most(buffer, from) }
    }

    /// For data at its final place. Programs do overstate receive counts, and no harm comes of it.
    #[inline]
    pub fn start_receive_at_most(&self, buffer: Buffer<'_>, from: usize) -> Transfer {
        let pattern =
            Pattern { context: self.context, source: Some(from as i32), tag: Some(self.tag) };
        // SAFETY: the buffer is valid until the transfer is finished; see the module's comment.
        Transfer { request: unsafe { self.process.irecv(buffer, pattern) }, at_least: 0 }
    }

    pub async fn finish(&self, transfer: Transfer) {
        match self.process.completion(transfer.request).await {
            Ok(status) if transfer.at_least == 0 || status.bytes >= transfer.at_least => {}
            Ok(status) => self.fail(error!(
                Other,
                "rank {} sent {} bytes where {} were expected: the ranks' counts or datatypes \
                 disagree",
                status.source,
                status.bytes,
                transfer.at_least
            )),
            Err(error) => self.fail(error),
        }
    }

    pub async fn finish_any(&self, transfer: Option<Transfer>) {
        if let Some(transfer) = transfer {
            self.finish(transfer).await;
        }
    }

    /// Finishes every transfer, and leaves the list empty for the next batch.
    pub async fn finish_all(&self, transfers: &mut Transfers) {
        while let Some(transfer) = transfers.pop() {
            self.finish(transfer).await;
        }
    }

    /// Runs one transfer with each rank but `except`, a window at a time.
    pub async fn with_each(&self, except: Option<usize>, start: impl Fn(usize) -> Transfer) {
        let mut transfers = Transfers::new();
        for rank in 0..self.size() {
            if Some(rank) != except {
                transfers.push(start(rank));
            }
            if transfers.len() == WINDOW {
                self.finish_all(&mut transfers).await;
            }
        }
        self.finish_all(&mut transfers).await;
    }

    pub async fn send(&self, buffer: Buffer<'_>, to: usize) {
        self.finish(self.start_send(buffer, to)).await;
    }

    pub async fn receive(&self, buffer: Buffer<'_>, from: usize) {
        self.finish(self.start_receive(buffer, from)).await;
    }

    pub async fn send_receive(&self, send: Buffer<'_>, to: usize, into: Buffer<'_>, from: usize) {
        // The send goes first because the peer is waiting for it.
        let sending = self.start_send(send, to);
        let receiving = self.start_receive(into, from);
        self.finish(sending).await;
        self.finish(receiving).await;
    }

    /// A message from this rank to itself.
    pub fn copy(&self, from: Buffer<'_>, to: Buffer<'_>) {
        let (sent, room) = (from.len(), to.len());
        if sent > room {
            self.fail(error!(Truncate, "this rank sends itself {sent} bytes, but receives {room}"));
        } else if sent > 0 {
            // SAFETY: both buffers are valid (see the module's comment) and `to` is long enough.
            unsafe { to.copy_from(from) };
        }
    }

    #[cold]
    fn fail(&self, error: Error) {
        // Later failures usually follow from the first.
        self.failure.get_or_init(|| error);
    }
}

/// Holds a full window of sends and receives without allocating.
pub type Transfers = smallvec::SmallVec<[Transfer; 2 * WINDOW]>;

/// How many peers a rank sends to, or receives from, at once when it addresses all of them.
pub const WINDOW: usize = 16;
