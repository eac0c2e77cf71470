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

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::Poll;

use crate::datatype::Buffer;
use crate::group::Group;
use crate::process::{Context, Envelope, Pattern, Process, Request, SendMode, Status};
use crate::{Error, Result, error};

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
    /// Whether the peers are all of one job that outnumbers the cores of its one host.
    pub is_crowded: bool,
    /// Whether the future runs on the stack of a call that waits for it, and so may wait itself.
    pub is_blocking: bool,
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
    #[inline(never)]
    pub fn start_send_own(&self, buffer: Buffer<'_>, to: usize) -> Transfer {
        let envelope = Envelope { context: self.context, source: self.rank as i32, tag: self.tag };
        let peer = self.peers.peer(to);
        let mode = if self.is_blocking { SendMode::Collective } else { SendMode::Standard };
        // SAFETY: the buffer is valid until the transfer is finished; see the module's comment.
        let request = unsafe { self.process.isend(buffer, peer, envelope, mode) };
        Transfer { request, at_least: 0 }
    }

    /// A shorter message is an error, because the rest of `buffer` would be passed on as data.
    #[inline]
    pub fn start_receive(&self, buffer: Buffer<'_>, from: usize) -> Transfer {
        Transfer { at_least: buffer.len(), ..self.start_receive_at_most(buffer, from) }
    }

    /// For data at its final place. Programs do overstate receive counts, and no harm comes of it.
    #[inline(never)]
    pub fn start_receive_at_most(&self, buffer: Buffer<'_>, from: usize) -> Transfer {
        // SAFETY: the buffer is valid until the transfer is finished; see the module's comment.
        Transfer { request: unsafe { self.process.irecv(buffer, self.pattern(from)) }, at_least: 0 }
    }

    #[inline(always)]
    fn pattern(&self, from: usize) -> Pattern {
        Pattern { context: self.context, source: Some(from as i32), tag: Some(self.tag) }
    }

    /// Not an `async fn`, whose frame would cost a small message more than its send.
    #[inline(always)]
    pub fn finish(&self, transfer: Transfer) -> impl Future<Output = ()> + Send {
        poll_fn(
            #[inline(always)]
            move |_| {
                if transfer.request == Request::SENT {
                    Poll::Ready(())
                } else {
                    self.test(&transfer)
                }
            },
        )
    }

    #[inline(never)]
    fn test(&self, transfer: &Transfer) -> Poll<()> {
        let outcome = self.process.with_engine(|engine| engine.test(transfer.request));
        outcome
            .map_or(Poll::Pending, Poll::Ready)
            .map(|outcome| self.check(outcome, transfer.at_least))
    }

    #[inline(always)]
    fn check(&self, outcome: Result<Status>, at_least: usize) {
        match outcome {
            Ok(status) if status.bytes >= at_least => {}
            Ok(status) => self.fail(too_short(status, at_least)),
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

    /// Starts at once, as do the next two, so the future must be awaited.
    #[inline(always)]
    pub fn send(&self, buffer: Buffer<'_>, to: usize) -> impl Future<Output = ()> + Send {
        self.finish(self.start_send(buffer, to))
    }

    #[inline(always)]
    pub fn receive(&self, buffer: Buffer<'_>, from: usize) -> impl Future<Output = ()> + Send {
        self.finish(self.receive_if_blocking(buffer, from))
    }

    /// Receives the message if this call may wait, and otherwise only starts to.
    #[inline(never)]
    fn receive_if_blocking(&self, buffer: Buffer<'_>, from: usize) -> Transfer {
        if !self.is_blocking {
            return self.start_receive(buffer, from);
        }
        self.receive_now(buffer, from);
        Transfer { request: Request::SENT, at_least: 0 }
    }

    #[inline(always)]
    pub fn send_receive(
        &self,
        send: Buffer<'_>,
        to: usize,
        into: Buffer<'_>,
        from: usize,
    ) -> impl Future<Output = ()> + Send {
        // The send goes first because the peer is waiting for it.
        let (sending, receiving) = (self.send(send, to), self.receive(into, from));
        async move {
            receiving.await;
            sending.await;
        }
    }

    /// Sends to `peer`, receives from it, and waits for both. The call must be blocking.
    #[inline(always)]
    pub fn swap_now(&self, send: Buffer<'_>, into: Buffer<'_>, peer: usize) {
        let sending = self.start_send(send, peer);
        self.receive_now(into, peer);
        if sending.request != Request::SENT {
            self.process.block_on(self.finish(sending));
        }
    }

    #[inline(always)]
    fn receive_now(&self, buffer: Buffer<'_>, from: usize) {
        // SAFETY: the buffer is valid; see the module's comment.
        let completion = unsafe { self.process.recv(buffer, &self.pattern(from)) };
        self.check(completion.into_result(), buffer.len());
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

#[cold]
fn too_short(status: Status, expected: usize) -> Error {
    let Status { source, bytes, .. } = status;
    error!(
        Other,
        "rank {source} sent {bytes} bytes where {expected} were expected: the ranks' counts or \
         datatypes disagree"
    )
}

/// Holds a full window of sends and receives without allocating.
pub type Transfers = smallvec::SmallVec<[Transfer; 2 * WINDOW]>;

/// How many peers a rank sends to, or receives from, at once when it addresses all of them.
pub const WINDOW: usize = 16;
