//! Matching and the message protocols, over any [`Transport`].
//!
//! The engine does no I/O of its own, takes no lock, reads no clock and never waits. [`Process`]
//! does those things around it.
//!
//! [`Process`]: crate::process::Process

mod channel;
mod cooperative;
mod credit;
mod direct;
mod eager;
mod failure;
mod flow_control;
mod foreign;
mod fragment;
mod get;
mod get_pieces;
mod held;
mod incoming;
mod lending;
mod match_log;
mod matching;
mod message;
mod notices;
mod outgoing;
mod payload;
mod pending;
mod pipeline;
mod prefetch;
mod receive;
mod recovery;
mod rendezvous;
mod request;
mod send;
mod send_queue;
mod staging;
mod state;
mod teams;
mod wire;
mod witness;

use std::task::Waker;

pub use weft_protocol::SendMode;
use weft_transport::{Fabric, Memory, Peer, RemoteKey, Sink, Token, Transport};

pub use self::credit::CreditLimits;
pub use self::direct::LONGEST_DIRECT;
pub use self::message::{Context, Envelope, Pattern, Status};
use self::payload::Payload;
pub(crate) use self::pending::Unfinished;
pub use self::recovery::Agreement;
use self::request::Receiving;
pub use self::request::{Completion, HookId, Request};
pub(crate) use self::request::{Phase, Requests, Work};
pub use self::state::Diagnostic;
use self::state::{Arrival, Deferred, State};
pub use self::teams::{Health, Members};
pub use self::witness::Witness;
pub(crate) use self::witness::Witnessed;
use crate::Result;
use crate::datatype::{Buffer, Datatype, Pointer};

/// A message that a matched probe has taken out of the queue.
pub struct Message {
    envelope: Envelope,
    arrival: Arrival,
}

impl Message {
    pub fn status(&self) -> Status {
        Status::of(&self.envelope, self.arrival.len)
    }

    pub fn context(&self) -> Context {
        self.envelope.context.base()
    }
}

/// Levels that tools can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    /// Payload held for messages that no receive has taken.
    pub unexpected_bytes: usize,
    /// What this process could still lend to senders.
    pub free_credit: usize,
    pub requests: usize,
    /// Processes that this one has exchanged messages with.
    pub peers: usize,
}

/// The credit between this process and one peer.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    /// Ours with the peer now, and what we have borrowed from it.
    pub credit: usize,
    pub borrowed: usize,
    /// What we have yet to give back to the peer, and what we have lent to it.
    pub owed: usize,
    pub lent: usize,
}

pub struct Engine<T = Fabric> {
    state: State,
    transport: T,
}

impl<T: Transport> Engine<T> {
    pub fn new(transport: T, me: Peer, credit: impl Into<CreditLimits>) -> Self {
        Self { state: State::new(me, credit.into()), transport }
    }

    pub fn transport(&mut self) -> &mut T {
        &mut self.transport
    }

    /// The transport, and the sink for what it reports outside a poll.
    pub fn transport_and_sink(&mut self) -> (&mut T, &mut impl Sink) {
        (&mut self.transport, &mut self.state)
    }

    /// Changes whenever something has happened that a waiter may be waiting for.
    #[inline(always)]
    pub fn events(&self) -> u64 {
        self.state.events
    }

    pub fn note_event(&mut self) {
        self.state.events += 1;
    }

    #[inline(always)]
    pub fn diagnostics(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.state.diagnostics
    }

    #[inline(always)]
    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.state.requests
    }

    pub fn counters(&self) -> Counters {
        Counters {
            unexpected_bytes: self.state.unexpected_bytes,
            free_credit: self.state.pool.free,
            requests: self.state.requests.count(),
            peers: self.state.channel_count,
        }
    }

    pub fn account_with(&self, peer: Peer) -> Account {
        let (first, lent) = (self.state.limits.first, self.state.pool.loan(peer).credit);
        let channel = self.state.known_channel(peer);
        let (credit, borrowed, owed) =
            channel.map_or((first, 0, 0), |it| (it.credit, it.borrowed, it.owed));
        Account { credit, borrowed, owed, lent }
    }

    /// Sends `peer` a frame that means nothing. The transport reports a fault if `peer` has gone.
    pub fn send_heartbeat(&mut self, peer: Peer) {
        if !self.has_backlog() {
            self.send_empty_frame(peer);
        }
    }

    /// Its only effect at `peer` is to count as an event.
    pub fn send_empty_frame(&mut self, peer: Peer) {
        self.state.tell(peer, wire::Control::Credit(0));
        self.state.flush(&mut self.transport);
    }

    /// Whether frames wait for room in the transport.
    pub fn has_backlog(&self) -> bool {
        !self.state.backlog.is_empty()
    }

    /// Whether [`Self::progress`] would surely do nothing, and nothing waits to be reported.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        !self.state.needs_flush()
            && self.state.diagnostics.is_empty()
            && self.state.cooperation.receives.is_empty()
            && self.transport.is_idle()
    }

    #[inline(never)]
    pub fn progress(&mut self) {
        self.state.poll(&mut self.transport);
        if !self.state.cooperation.receives.is_empty() {
            self.state.cooperate(&mut self.transport);
        }
    }

    /// # Safety
    /// `data` stays valid for writes, and untouched, until the request completes.
    #[inline(always)]
    pub unsafe fn irecv(&mut self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the data is valid for writes until this request completes.
        let receive = unsafe { self.add_receive(data, pattern) };
        if self.incidents() != 0 {
            std::hint::cold_path();
            self.post_after_incident(receive);
        } else if (self.state.unexpected.is_empty() && self.state.held_flows.is_empty())
            || !self.match_unexpected(receive)
        {
            self.state.posted.push(pattern, receive);
        }
        receive
    }

    /// # Safety
    /// As for [`Self::irecv`].
    #[inline(always)]
    unsafe fn add_receive(&mut self, data: Buffer, pattern: Pattern) -> Request {
        let run = data.as_host_run();
        let receive = self.state.requests.add_with(
            pattern.context,
            #[inline(always)]
            || {
                // SAFETY: it is host memory, and the payload is dropped when the request completes.
                let payload = unsafe { Payload::plain(run.unwrap_or(Memory::EMPTY)) };
                Work::Receive(Receiving { payload, pattern, rendezvous: None })
            },
        );
        if run.is_none() {
            // SAFETY: these are the pieces of `data`.
            unsafe { self.set_payload(receive, (data.origin(), data.count()), data.datatype()) };
        }
        receive
    }

    /// Out of line and in pieces, so that the usual receive builds nothing on the stack.
    ///
    /// # Safety
    /// The pieces are those of a buffer that [`Self::irecv`] may be given.
    #[inline(never)]
    unsafe fn set_payload(
        &mut self,
        receive: Request,
        (origin, count): (Pointer, usize),
        datatype: &Datatype,
    ) {
        // SAFETY: the payload is dropped when the request completes.
        let payload = unsafe { Payload::new(Buffer::at(origin, count, datatype)) };
        self.state.receiving(receive).payload = payload;
    }

    #[inline(never)]
    fn match_unexpected(&mut self, receive: Request) -> bool {
        let pattern = self.state.receiving(receive).pattern;
        let Some((envelope, arrival)) = self.take_unexpected(&pattern) else { return false };
        self.state.deliver(receive, &envelope, arrival);
        self.state.flush(&mut self.transport);
        true
    }

    #[inline(always)]
    fn take_unexpected(&mut self, pattern: &Pattern) -> Option<(Envelope, Arrival)> {
        let found = self.state.unexpected.take(pattern);
        if found.is_none() {
            self.demand(pattern);
        }
        found
    }

    #[inline(always)]
    fn demand(&mut self, pattern: &Pattern) {
        if !self.state.held_flows.is_empty() {
            self.state.demand(pattern);
            self.state.flush(&mut self.transport);
        }
    }

    /// The oldest message that a receive with this pattern would get now.
    pub fn probe(&mut self, pattern: &Pattern) -> Option<Status> {
        let found = self.state.unexpected.peek(pattern);
        let status = found.map(|(envelope, arrival)| Status::of(envelope, arrival.len));
        if status.is_none() {
            self.demand(pattern);
        }
        status
    }

    /// Like [`Self::probe`], and keeps the message from every other receive.
    pub fn claim(&mut self, pattern: &Pattern) -> Option<Message> {
        let (envelope, arrival) = self.take_unexpected(pattern)?;
        self.state.channel(arrival.from).claimed += 1;
        Some(Message { envelope, arrival })
    }

    /// # Safety
    /// As for [`Self::irecv`].
    pub unsafe fn receive_claimed(&mut self, data: Buffer, message: Message) -> Request {
        let pattern = Pattern { context: message.envelope.context, source: None, tag: None };
        // SAFETY: the data is valid for writes until this request completes.
        let receive = unsafe { self.add_receive(data, pattern) };
        self.state.channel(message.arrival.from).claimed -= 1;
        self.state.deliver(receive, &message.envelope, message.arrival);
        self.state.flush(&mut self.transport);
        receive
    }

    /// Starts to fill `into` from `offset` in a peer's registered memory. `None` if the path cannot.
    /// If the request ends with an error, the caller must move the data in messages instead.
    ///
    /// # Safety
    /// `into` stays valid for writes until the request completes.
    pub unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
    ) -> Option<Request> {
        // SAFETY: the memory is valid until the request completes, which its token causes.
        self.transfer(|transport, token| unsafe { transport.read(peer, rkey, offset, into, token) })
    }

    /// Like [`Self::read`], the other way. It completes when the data is in the peer's memory.
    ///
    /// # Safety
    /// `from` stays valid for reads until the request completes.
    pub unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
    ) -> Option<Request> {
        // SAFETY: the memory is valid until the request completes, which its token causes.
        self.transfer(|transport, token| unsafe {
            transport.write(peer, rkey, offset, from, token)
        })
    }

    /// A request that completes once [`Transport::poll_key`] is ready for a key.
    pub fn await_key(&mut self, peer: Peer, rkey: RemoteKey) -> Request {
        let request = self.state.requests.add(Context::SELF, Work::None);
        self.state.deferred.push_back(Deferred::AwaitKey(request, peer, rkey));
        request
    }

    fn transfer(&mut self, start: impl FnOnce(&mut T, Token) -> bool) -> Option<Request> {
        let request = self.state.requests.add(Context::SELF, Work::None);
        if start(&mut self.transport, Token(request.index())) {
            return Some(request);
        }
        self.state.requests.release(request);
        None
    }

    /// Frees a send, a receive or a transfer if it has completed, and says how it ended.
    #[inline(always)]
    pub fn test(&mut self, request: Request) -> Option<Result<Status>> {
        let requests = &mut self.state.requests;
        (requests[request].phase == Phase::Complete)
            .then(|| requests.release(request).into_result())
    }

    /// Like [`Self::test`]. A request that is pending will wake `waker` when it completes.
    #[inline]
    pub fn test_or_wake(&mut self, request: Request, waker: &Waker) -> Option<Result<Status>> {
        self.fail_if_interrupted(request);
        self.test(request).or_else(|| {
            self.state.requests.wake_on_completion(request, waker);
            None
        })
    }

    /// Like [`Self::test`]. A request that is pending will have `hook` polled when it completes.
    #[inline]
    pub fn test_or_poll(&mut self, request: Request, hook: HookId) -> Option<Result<Status>> {
        self.test(request).or_else(|| {
            self.state.requests.poll_on_completion(request, hook);
            None
        })
    }

    /// A hook that is to be polled, since a request given to [`Self::test_or_poll`] has completed.
    #[inline]
    pub fn next_due_hook(&mut self) -> Option<HookId> {
        self.state.requests.due_hooks.pop()
    }

    /// Lets a send, a receive or a transfer end unobserved.
    pub fn detach(&mut self, request: Request) {
        if self.test(request).is_none() {
            self.state.requests.detach(request);
        }
    }

    /// Tries to take back a send or a receive. The request completes either way, and its status
    /// says which (MPI 5.0, section 3.8.4).
    pub fn cancel(&mut self, request: Request) {
        let state = &mut self.state;
        match state.requests[request].work {
            Work::Receive(_) if state.posted.withdraw(request.index().into()) => {
                state.requests[request].completion.status = Status::CANCELLED;
                state.complete(request);
            }
            Work::Send(_) => state.take_back(&mut self.transport, request),
            _ => {}
        }
        self.state.flush(&mut self.transport);
    }
}
