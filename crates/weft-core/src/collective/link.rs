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
use std::task::{Poll, Waker};

use super::messenger::Messenger;
use crate::datatype::Buffer;
use crate::group::Group;
use crate::process::{Context, Envelope, Pattern, Process, Request, SendMode, Status};
use crate::{Error, Peer, Result, error};

/// The width of a call's tag. One more bit tells an intercommunicator's two links apart.
pub const TAG_BITS: u32 = 30;

/// A send of this many bytes nearly always ends at once, so several lose nothing by going in turn.
pub const SHORT_BLOCK: usize = 4 << 10;

/// A call's way to the members of one group, or to some of them.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub messenger: &'a dyn Messenger,
    /// Present if the future runs on the stack of a call that waits for it, and so may wait itself.
    pub waiter: Option<&'a Process>,
    pub context: Context,
    pub tag: i32,
    /// This process's rank in its own group, or its index in `subset`.
    pub rank: usize,
    pub peers: &'a Group,
    /// The ranks in `peers` that take part, if not all. The methods then take and return indices
    /// in this list as ranks.
    pub subset: Option<&'a [u32]>,
    /// Whether the peers are all of one job that outnumbers the cores of its one host.
    pub is_crowded: bool,
    pub failure: &'a OnceLock<Error>,
}

/// A send or receive in flight.
#[must_use]
pub struct Transfer {
    request: Request,
    /// The fewest bytes that are not an error.
    at_least: usize,
}

impl<'a> Link<'a> {
    /// The link among `ranks`, which rise, or `None` if this process is not one of them. `self`
    /// must have no subset.
    pub fn among(&self, ranks: &'a [u32]) -> Option<Self> {
        let rank = ranks.binary_search(&(self.rank as u32)).ok()?;
        Some(Self { rank, subset: Some(ranks), ..*self })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.subset.map_or(self.peers.size(), <[u32]>::len)
    }

    /// Envelopes name ranks of the whole group, so the links of one call share their tag.
    #[inline(always)]
    fn in_group(&self, rank: usize) -> usize {
        self.subset.map_or(rank, |ranks| ranks[rank] as usize)
    }

    #[inline(always)]
    fn address(&self, to: usize) -> (Peer, Envelope) {
        let source = self.in_group(self.rank) as i32;
        (
            self.peers.peer(self.in_group(to)),
            Envelope { context: self.context, source, tag: self.tag },
        )
    }

    #[inline(always)]
    fn unless_failed<'b>(&self, buffer: Buffer<'b>) -> Buffer<'b> {
        if self.failure.get().is_none() { buffer } else { Buffer::empty() }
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
        self.start_send_own(self.unless_failed(buffer), to)
    }

    /// For the user's own data, which is good whatever has failed.
    #[inline(never)]
    pub fn start_send_own(&self, buffer: Buffer<'_>, to: usize) -> Transfer {
        let (peer, envelope) = self.address(to);
        // SAFETY: the buffer is valid until the transfer is finished; see the module's comment.
        let request = unsafe {
            match self.waiter {
                Some(process) => process.isend(buffer, peer, envelope, SendMode::Collective),
                None => self.messenger.start_send(buffer, peer, envelope),
            }
        };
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
        let request = unsafe { self.messenger.start_receive(buffer, self.pattern(from)) };
        Transfer { request, at_least: 0 }
    }

    #[inline(always)]
    fn pattern(&self, from: usize) -> Pattern {
        Pattern {
            context: self.context,
            source: Some(self.in_group(from) as i32),
            tag: Some(self.tag),
        }
    }

    /// Not an `async fn`, whose frame would cost a small message more than its send.
    #[inline(always)]
    pub fn finish(&self, transfer: Transfer) -> impl Future<Output = ()> + Send {
        poll_fn(
            #[inline(always)]
            move |task| {
                if transfer.request == Request::SENT {
                    Poll::Ready(())
                } else {
                    self.test(&transfer, task.waker())
                }
            },
        )
    }

    #[inline(never)]
    fn test(&self, transfer: &Transfer, waker: &Waker) -> Poll<()> {
        (self.messenger.test(transfer.request, waker))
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
        let Some(process) = self.waiter else { return self.start_receive(buffer, from) };
        self.receive_now(process, buffer, from, buffer.len());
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

    /// Like [`Self::send_receive`], and waits for both.
    #[inline(always)]
    pub fn swap_now(
        &self,
        process: &Process,
        (send, to): (Buffer<'_>, usize),
        (into, from): (Buffer<'_>, usize),
    ) {
        self.send_during(process, (send, to), || self.receive_now(process, into, from, into.len()));
    }

    /// Like [`Self::send`], and waits. For no more than [`SHORT_BLOCK`] bytes.
    #[inline(always)]
    pub fn send_now(&self, process: &Process, buffer: Buffer<'_>, to: usize) {
        self.send_during(process, (buffer, to), || {});
    }

    #[inline(always)]
    fn send_during(&self, process: &Process, (send, to): (Buffer<'_>, usize), work: impl FnOnce()) {
        let (send, (peer, envelope)) = (self.unless_failed(send), self.address(to));
        // SAFETY: the buffer is valid, and the send ends below.
        let sending = unsafe { process.isend(send, peer, envelope, SendMode::Collective) };
        work();
        if sending != Request::SENT {
            std::hint::cold_path();
            self.check(process.block_on(process.completion(sending)), 0);
        }
    }

    /// Waits for a message, which is an error if it has fewer than `at_least` bytes.
    #[inline(always)]
    pub fn receive_now(&self, process: &Process, buffer: Buffer<'_>, from: usize, at_least: usize) {
        // SAFETY: the buffer is valid; see the module's comment.
        let completion = unsafe { process.recv(buffer, &self.pattern(from)) };
        self.check(completion.into_result(), at_least);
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
