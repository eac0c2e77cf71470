//! Point-to-point messages among the ranks that an algorithm runs on.
//!
//! A message that fails is recorded and the algorithm goes on. Stopping would leave the other ranks
//! waiting, and requests pointing at freed memory. From then on the rank sends empty messages in
//! place of what it has gathered or reduced. They are too short, so the failure spreads to every
//! rank whose result depends on it.
//!
//! After a death or a revocation, a rank sends nothing at all, and every wait ends at once. Each of the
//! others waits until it hears the news itself.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::OnceLock;
use std::task::{Poll, Waker, ready};

use super::backend::{Backend, Meter};
use super::hierarchy::{Hierarchy, Location};
use super::placement::Placement;
use super::shared::{Arena, Shm};
use crate::datatype::{Buffer, Memory};
use crate::group::Group;
use crate::op::Op;
use crate::process::{Context, Envelope, Messages, Pattern, Request, SendMode, Status};
use crate::{Error, Peer, Result, error};

/// The width of a call's tag. One more bit marks the messages between two groups.
pub const TAG_BITS: u32 = 30;

/// How many peers a rank sends to, or receives from, at once when it addresses all of them.
pub const WINDOW: usize = 16;

/// What all the messages of one collective call have in common.
pub struct CallState<'a> {
    pub backend: &'a dyn Backend,
    pub context: Context,
    pub tag: i32,
    /// This process's rank in the local group.
    pub rank: usize,
    /// The process's messages, if the calling thread does nothing else until the call completes.
    /// Its sends and short receives then start inline, with no virtual call. They still never block.
    pub foreground: Option<&'a Messages>,
    /// Of the local group.
    pub placement: &'a Placement,
    /// Of the local group's ranks on this host. Only a blocking call has it.
    pub arena: Option<&'a Arena>,
    pub meter: Option<&'a &'a dyn Meter>,
    pub failure: OnceLock<Error>,
}

/// Which of a group's ranks a [`Subcomm`] has.
#[derive(Clone, Copy)]
enum Scope {
    Group,
    /// The same, for an algorithm that ignores hosts.
    Flat,
    Host,
    /// Some of this host's ranks, from the one with this index on.
    Run(usize),
    Lane {
        lane: usize,
        lanes: usize,
    },
    /// The first rank of each host, except that this one leads its own.
    Leaders(Location),
}

/// The ranks that an algorithm runs on: a group, the ranks of one host, or one from each host.
///
/// Its methods take and return ranks from 0 to `size`. Envelopes name ranks of the whole group, so
/// all the subcommunicators of a call share its tag.
#[derive(Clone, Copy)]
pub struct Subcomm<'a> {
    call: &'a CallState<'a>,
    group: &'a Group,
    scope: Scope,
    tag: i32,
    /// In the remote group's subcommunicator, the rank in the local group.
    pub rank: usize,
    pub size: usize,
}

/// A send or a receive that has been started, and that [`Subcomm::wait`] must complete.
#[must_use]
pub struct Posted {
    request: Request,
    /// The fewest bytes that are not an error.
    at_least: usize,
}

impl Posted {
    pub const NOTHING: Self = Self { request: Request::SENT, at_least: 0 };
}

/// Messages that are waited for together. It holds a window each way without allocating.
pub struct Batch(smallvec::SmallVec<[Posted; 2 * WINDOW]>);

impl Batch {
    #[inline(always)]
    pub fn new() -> Self {
        Self(smallvec::SmallVec::new())
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, posted: Posted) {
        if posted.request != Request::SENT {
            self.0.push(posted);
        }
    }
}

impl<'a> Subcomm<'a> {
    #[inline(always)]
    pub fn local(call: &'a CallState<'a>, group: &'a Group) -> Self {
        Self {
            call,
            group,
            scope: Scope::Group,
            tag: call.tag,
            rank: call.rank,
            size: group.size(),
        }
    }

    /// The tag differs from the local group's, whose ranks have the same numbers.
    #[inline]
    pub fn remote(call: &'a CallState<'a>, group: &'a Group) -> Self {
        Self { tag: call.tag | 1, ..Self::local(call, group) }
    }

    pub fn context(&self) -> Context {
        self.call.context
    }

    #[inline(always)]
    pub fn placement(&self) -> &'a Placement {
        self.call.placement
    }

    /// The hosts of the local group, if it has two levels. A part of it has one.
    #[inline(always)]
    pub fn hierarchy(&self) -> Option<&'a Hierarchy> {
        self.placement().hierarchy.as_deref().filter(|_| matches!(self.scope, Scope::Group))
    }

    /// # Panics
    /// Unless the group has two levels, as do the methods that give its parts.
    pub fn levels(&self) -> &'a Hierarchy {
        self.placement().hierarchy.as_deref().expect("the algorithm needs two levels")
    }

    #[inline(always)]
    pub fn is_on_one_host(&self) -> bool {
        self.placement().is_on_one_host || matches!(self.scope, Scope::Host | Scope::Run(_))
    }

    #[inline(always)]
    pub fn has_shared_memory(&self) -> bool {
        self.call.arena.is_some()
            && (self.placement().is_on_one_host || matches!(self.scope, Scope::Host))
    }

    /// # Panics
    /// Unless [`Self::has_shared_memory`].
    #[inline(always)]
    pub fn shm(&self) -> Shm<'_> {
        Shm { comm: self, arena: self.call.arena.expect("the algorithm needs shared memory") }
    }

    /// How many subcommunicators like this one run side by side between the same hosts.
    #[inline(always)]
    pub fn lanes(&self) -> usize {
        if let Scope::Lane { lanes, .. } = self.scope { lanes } else { 1 }
    }

    /// For a report.
    pub fn describe(&self) -> &'static str {
        match self.scope {
            Scope::Group | Scope::Flat => "all ranks",
            Scope::Host | Scope::Run(_) => "one host",
            Scope::Lane { .. } | Scope::Leaders(_) => "hosts",
        }
    }

    pub fn flat(&self) -> Self {
        Self { scope: if self.hierarchy().is_some() { Scope::Flat } else { self.scope }, ..*self }
    }

    /// The group's ranks on this host.
    pub fn host(&self) -> Self {
        let hierarchy = self.levels();
        Self { scope: Scope::Host, rank: hierarchy.me.local, size: hierarchy.neighbours, ..*self }
    }

    /// Those of them that have these indices, of which this rank's is one.
    pub fn run_on_host(&self, locals: Range<usize>) -> Self {
        let (rank, size) = (self.levels().me.local - locals.start, locals.len());
        match size == self.levels().neighbours {
            true => self.host(),
            false => Self { scope: Scope::Run(locals.start), rank, size, ..*self },
        }
    }

    /// This rank's lane, in host order, if it is in one of that many.
    pub fn lane(&self, lanes: usize) -> Option<Self> {
        Some(self.across_hosts(Scope::Lane { lane: self.levels().own_lane(lanes)?, lanes }))
    }

    /// The index of this host's leader, and the leaders if that is this rank. `root` is one.
    pub fn leaders(&self, root: Location) -> (usize, Option<Self>) {
        let me = self.levels().me;
        let leader = if me.host == root.host { root.local } else { 0 };
        (leader, (me.local == leader).then(|| self.across_hosts(Scope::Leaders(root))))
    }

    fn across_hosts(&self, scope: Scope) -> Self {
        Self { scope, rank: self.levels().me.host, size: self.levels().hosts(), ..*self }
    }

    #[inline(always)]
    pub fn rank_in_group(&self, rank: usize) -> usize {
        if let Scope::Group = self.scope { rank } else { self.member(rank) }
    }

    #[inline(never)]
    fn member(&self, index: usize) -> usize {
        let hierarchy = self.levels();
        match self.scope {
            Scope::Group | Scope::Flat => index,
            Scope::Host => hierarchy.rank_on(hierarchy.me.host, index),
            Scope::Run(first) => hierarchy.rank_on(hierarchy.me.host, first + index),
            Scope::Lane { lane, lanes } => hierarchy.rank_in_lane(index, lane, lanes),
            Scope::Leaders(root) if root.host == index => hierarchy.rank_on(index, root.local),
            Scope::Leaders(_) => hierarchy.rank_on(index, 0),
        }
    }

    #[inline(always)]
    pub fn peer(&self, rank: usize) -> Peer {
        self.group.peer(self.rank_in_group(rank))
    }

    /// The rank `distance` places after this one, cyclically. `distance` is at most the size.
    #[inline(always)]
    pub fn after(&self, distance: usize) -> usize {
        let rank = self.rank + distance;
        if rank < self.size { rank } else { rank - self.size }
    }

    #[inline(always)]
    pub fn before(&self, distance: usize) -> usize {
        self.after(self.size - distance)
    }

    /// This rank's number if `root` were rank 0.
    #[inline(always)]
    pub fn relative_rank(&self, root: usize) -> usize {
        self.before(root)
    }

    /// Sends `buffer`, or an empty message if the call has failed.
    ///
    /// # Safety
    /// `buffer` stays readable and unchanged until [`Self::wait`] has completed the result.
    #[inline(always)]
    pub unsafe fn isend(&self, buffer: Buffer<'_>, to: usize) -> Posted {
        let buffer = if self.has_failed() { Buffer::empty() } else { buffer };
        // SAFETY: `buffer` is empty, or outlives the request by this function's contract.
        unsafe { self.isend_input(buffer, to) }
    }

    /// For the program's own input, which is good whatever has failed.
    ///
    /// # Safety
    /// As for [`Self::isend`].
    #[inline(always)]
    pub unsafe fn isend_input(&self, buffer: Buffer<'_>, to: usize) -> Posted {
        let call = self.call;
        let peer = self.peer(to);
        let envelope = Envelope { context: call.context, source: call.rank as i32, tag: self.tag };
        // SAFETY: `buffer` lasts until `wait` has seen the request complete.
        let request = unsafe {
            match call.foreground {
                Some(messages) => messages.isend(buffer, peer, envelope, SendMode::Collective),
                None => call.backend.isend(buffer, peer, envelope),
            }
        };
        Posted { request, at_least: 0 }
    }

    /// A shorter message is an error, because the rest of `buffer` would be passed on as data.
    ///
    /// # Safety
    /// `buffer` stays writable, and nothing else accesses it, until [`Self::wait`] has completed
    /// the result.
    #[inline]
    pub unsafe fn irecv(&self, buffer: Buffer<'_>, from: usize) -> Posted {
        // SAFETY: the request has sole use of `buffer` until `wait` has seen it complete.
        Posted { at_least: buffer.len(), ..unsafe { self.irecv_at_most(buffer, from) } }
    }

    /// For data at its final place. Programs do overstate receive counts, and no harm comes of it.
    ///
    /// # Safety
    /// As for [`Self::irecv`].
    #[inline(never)]
    pub unsafe fn irecv_at_most(&self, buffer: Buffer<'_>, from: usize) -> Posted {
        // SAFETY: the request has sole use of `buffer` until `wait` has seen it complete.
        let request = unsafe { self.call.backend.irecv(buffer, self.pattern(from)) };
        Posted { request, at_least: 0 }
    }

    #[inline(always)]
    pub fn pattern(&self, from: usize) -> Pattern {
        let source = Some(self.rank_in_group(from) as i32);
        Pattern { context: self.call.context, source, tag: Some(self.tag) }
    }

    /// Not an `async fn`, whose frame would cost a small message more than its send.
    #[inline(always)]
    pub fn wait(&self, posted: Posted) -> impl Future<Output = ()> + Send {
        poll_fn(
            #[inline(always)]
            move |task| match posted.request {
                Request::SENT => Poll::Ready(()),
                _ => self.test(&posted, task.waker()),
            },
        )
    }

    /// Leaves `batch` empty.
    #[inline(always)]
    pub fn wait_all(&self, batch: &mut Batch) -> impl Future<Output = ()> + Send {
        poll_fn(
            #[inline(always)]
            move |task| {
                while let Some(posted) = batch.0.last() {
                    ready!(self.test(posted, task.waker()));
                    batch.0.pop();
                }
                Poll::Ready(())
            },
        )
    }

    #[inline(never)]
    fn test(&self, posted: &Posted, waker: &Waker) -> Poll<()> {
        let outcome = self.call.backend.test(posted.request, waker);
        outcome.map_or(Poll::Pending, Poll::Ready).map(|it| self.check(it, posted.at_least))
    }

    #[inline(always)]
    fn check(&self, outcome: Result<Status>, at_least: usize) {
        match outcome {
            Ok(status) if status.bytes >= at_least => {}
            Ok(status) => self.fail(too_short(status.source as usize, status.bytes, at_least)),
            Err(error) => self.fail(error),
        }
    }

    /// Runs one message with each rank but `except`, a window at a time.
    #[inline(always)]
    pub fn with_each(
        &self,
        except: Option<usize>,
        start: impl Fn(usize) -> Posted,
    ) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let mut batch = Batch::new();
            for rank in 0..self.size {
                if Some(rank) != except {
                    batch.push(start(rank));
                }
                if batch.0.len() == WINDOW {
                    self.wait_all(&mut batch).await;
                }
            }
            self.wait_all(&mut batch).await;
        }
    }

    /// Starts at once, as do the receives below.
    ///
    /// # Safety
    /// `buffer` stays readable and unchanged until the future is ready.
    #[inline(always)]
    pub unsafe fn send(&self, buffer: Buffer<'_>, to: usize) -> impl Future<Output = ()> + Send {
        // SAFETY: the future is ready only once the request has completed.
        self.wait(unsafe { self.isend(buffer, to) })
    }

    /// # Safety
    /// `buffer` stays writable, and nothing else accesses it, until the future is ready.
    #[inline(always)]
    pub unsafe fn recv(&self, buffer: Buffer<'_>, from: usize) -> impl Future<Output = ()> + Send {
        // SAFETY: the future is ready only once the request has completed.
        self.wait(unsafe { self.recv_or_post(buffer, from, buffer.len()) })
    }

    /// See [`Self::irecv_at_most`].
    ///
    /// # Safety
    /// As for [`Self::recv`].
    #[inline(always)]
    pub unsafe fn recv_at_most(
        &self,
        buffer: Buffer<'_>,
        from: usize,
    ) -> impl Future<Output = ()> + Send {
        // SAFETY: the future is ready only once the request has completed.
        self.wait(unsafe { self.recv_or_post(buffer, from, 0) })
    }

    /// A blocking call has nothing better to do than poll a little first, which saves a request.
    ///
    /// # Safety
    /// As for [`Self::irecv`].
    #[inline(always)]
    unsafe fn recv_or_post(&self, buffer: Buffer<'_>, from: usize, at_least: usize) -> Posted {
        if let Some(messages) = self.call.foreground
            // SAFETY: `buffer` is writable and ours alone.
            && let Some(status) = unsafe { messages.try_recv(buffer, &self.pattern(from)) }
        {
            self.check(Ok(status), at_least);
            return Posted::NOTHING;
        }
        // SAFETY: it stays so until `wait` has completed the result.
        Posted { at_least, ..unsafe { self.irecv_at_most(buffer, from) } }
    }

    /// # Safety
    /// As for [`Self::send`] with `send`, and [`Self::recv`] with `into`.
    #[inline(always)]
    pub unsafe fn sendrecv(
        &self,
        send: Buffer<'_>,
        to: usize,
        into: Buffer<'_>,
        from: usize,
    ) -> impl Future<Output = ()> + Send {
        // The send goes first because the peer is waiting for it.
        // SAFETY: the future is not ready until both requests have completed.
        let mut pair = unsafe { [self.isend(send, to), self.recv_or_post(into, from, into.len())] };
        poll_fn(
            #[inline(always)]
            move |task| {
                for posted in &mut pair {
                    if posted.request != Request::SENT {
                        ready!(self.test(posted, task.waker()));
                        posted.request = Request::SENT;
                    }
                }
                Poll::Ready(())
            },
        )
    }

    /// A message from this rank to itself.
    ///
    /// # Safety
    /// `from` is readable and `to` writable. They are the same buffer, or do not overlap.
    #[inline]
    pub unsafe fn copy(&self, from: Buffer<'_>, to: Buffer<'_>) {
        let (sent, room) = (from.len(), to.len());
        if sent > room {
            self.fail(truncated(sent, room));
        } else if sent > 0 && (from.origin() == to.origin() || self.may_work(sent)) {
            // SAFETY: both are accessible, and they overlap only if they are one buffer.
            unsafe { to.copy_from(from) };
        }
    }

    /// Fills `out` with the packed bytes of `buffer` from `offset` on.
    ///
    /// # Safety
    /// As for [`Buffer::pack_into`].
    #[inline(always)]
    pub unsafe fn pack(&self, buffer: Buffer<'_>, offset: usize, out: Memory) {
        if self.may_work(out.len()) {
            // SAFETY: `buffer` is readable, and `out` is writable and apart from it.
            unsafe { buffer.pack_into(offset, out) }
        }
    }

    /// # Safety
    /// As for [`Buffer::unpack_from`].
    #[inline(always)]
    pub unsafe fn unpack(&self, buffer: Buffer<'_>, offset: usize, packed: Memory) {
        if self.may_work(packed.len()) {
            // SAFETY: `buffer` is writable, and `packed` is readable and apart from it.
            unsafe { buffer.unpack_from(offset, packed) }
        }
    }

    /// # Safety
    /// As for [`Op::combine`].
    #[inline(always)]
    pub unsafe fn combine(&self, op: &Op, left: Buffer<'_>, right: Buffer<'_>, out: Buffer<'_>) {
        if self.may_work(out.len()) {
            // SAFETY: the buffers are valid, and overlap only as the operation allows.
            unsafe { op.combine(left, right, out) }
        }
    }

    /// Copies `rows` rows of `columns` equal blocks, so that the columns become rows.
    ///
    /// # Safety
    /// `from` is readable, and `to` is writable and apart from it.
    pub unsafe fn transpose(&self, from: Buffer<'_>, to: Buffer<'_>, rows: usize, columns: usize) {
        let [from, to] = [from, to].map(|it| it.as_contiguous().expect("the blocks are packed"));
        let len = from.len() / (rows * columns);
        let block = |all: Memory, index: usize| all.slice(index * len..(index + 1) * len);
        for column in 0..if self.may_work(from.len()) { columns } else { 0 } {
            for row in 0..rows {
                // SAFETY: each block lies within its buffer.
                unsafe {
                    block(to, column * rows + row).copy_from(block(from, row * columns + column))
                }
            }
        }
    }

    #[inline(always)]
    pub fn meter(&self) -> Option<&'a dyn Meter> {
        self.call.meter.copied()
    }

    #[inline(always)]
    fn may_work(&self, bytes: usize) -> bool {
        self.meter().is_none_or(|meter| meter.work(bytes))
    }

    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.call.failure.get().is_some()
    }

    #[cold]
    pub fn fail(&self, error: Error) {
        if let Some(arena) = self.call.arena.filter(|_| error.class().is_process_fault()) {
            arena.leave();
        }
        // Later failures usually follow from the first.
        self.call.failure.get_or_init(|| error);
    }

    /// Fails as a message of the wrong length from `rank` would make it.
    #[cold]
    pub fn fail_by_length(&self, rank: usize, sent: usize, expected: usize) {
        let rank = self.rank_in_group(rank);
        self.fail(match sent < expected {
            true => too_short(rank, sent, expected),
            false => {
                error!(Truncate, "rank {rank} sent {sent} bytes, but there is room for {expected}")
            }
        });
    }
}

#[cold]
fn truncated(sent: usize, room: usize) -> Error {
    error!(Truncate, "this rank sends itself {sent} bytes, but receives {room}")
}

#[cold]
fn too_short(source: usize, bytes: usize, expected: usize) -> Error {
    error!(
        Other,
        "rank {source} sent {bytes} bytes where {expected} were expected: the ranks' counts or \
         datatypes disagree"
    )
}
