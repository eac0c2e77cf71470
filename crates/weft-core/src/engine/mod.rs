//! Matching and the message protocols, over any [`Transport`].
//!
//! The engine does no I/O of its own, takes no lock, reads no clock and never waits. [`Process`]
//! does those things around it.
//!
//! [`Process`]: crate::process::Process

mod direct;
mod flow_control;
mod foreign;
mod incoming;
mod matching;
mod message;
mod outgoing;
mod payload;
mod pending;
mod receive;
mod request;
mod send_queue;
mod state;
mod wire;

use std::ptr::NonNull;
use std::task::Waker;

use smallvec::smallvec;
use weft_transport::{Fabric, Peer, Post, RemoteKey, Sink, Tiny, Token, Transport, copy_bytes};

pub use self::direct::LONGEST_DIRECT;
use self::flow_control::ENVELOPE_COST;
pub use self::flow_control::allowance_of;
pub use self::message::{Context, Envelope, Pattern, SendMode, Status};
use self::payload::Payload;
pub(crate) use self::pending::Unfinished;
pub use self::request::{Completion, HookId, Request};
pub(crate) use self::request::{Phase, Requests, Work};
use self::request::{Receiving, Sending, Stage};
pub use self::state::Notice;
use self::state::{Arrival, Body, State};
use crate::Result;
use crate::datatype::{Buffer, Datatype};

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
    pub requests: usize,
    /// Processes that this one has exchanged messages with.
    pub peers: usize,
}

pub struct Engine<T = Fabric> {
    state: State,
    transport: T,
}

impl<T: Transport> Engine<T> {
    /// `allowance` is the credit that each sender starts with; all must agree on it.
    pub fn new(transport: T, me: Peer, allowance: usize) -> Self {
        Self { state: State::new(me, allowance), transport }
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
    pub fn notices(&mut self) -> &mut Vec<Notice> {
        &mut self.state.notices
    }

    #[inline(always)]
    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.state.requests
    }

    pub fn counters(&self) -> Counters {
        Counters {
            unexpected_bytes: self.state.unexpected_bytes,
            requests: self.state.requests.count(),
            peers: self.state.channels.iter().flatten().count(),
        }
    }

    /// Our credit with `peer`, and what we have yet to give back to it.
    pub fn account_with(&self, peer: Peer) -> (usize, usize) {
        let channel = self.state.known_channel(peer);
        channel.map_or((self.state.allowance, 0), |channel| (channel.credit, channel.owed))
    }

    /// Sends `peer` a frame that means nothing. The transport reports a fault if `peer` has gone.
    pub fn knock(&mut self, peer: Peer) {
        if !self.has_backlog() {
            self.state.tell(peer, wire::Control::Credit(0));
            self.state.flush(&mut self.transport);
        }
    }

    /// Whether frames wait for room in the transport.
    pub fn has_backlog(&self) -> bool {
        !self.state.backlog.is_empty()
    }

    /// Whether [`Self::progress`] would surely do nothing, and nothing waits to be reported.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        !self.state.needs_flush() && self.state.notices.is_empty() && self.transport.is_idle()
    }

    #[inline(never)]
    pub fn progress(&mut self) {
        self.state.is_satisfied = false;
        self.state.events += u64::from(self.transport.poll(&mut self.state));
        self.state.flush(&mut self.transport);
    }

    /// # Safety
    /// `data` stays valid and unchanged until the request completes.
    #[inline(always)]
    pub unsafe fn isend(
        &mut self,
        data: Buffer,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        let len = data.len();
        let bytes = data.contiguous().map(|from| {
            let from = NonNull::new(from).unwrap_or(NonNull::dangling());
            // SAFETY: the caller vouches for the data. Only an empty buffer can be null.
            unsafe { std::slice::from_raw_parts(from.as_ptr(), len) }
        });
        if let Some(frame) = bytes.and_then(|bytes| Tiny::new(wire::short_header(envelope), bytes))
            && let Some(channel) = self.state.open_for_short(to, len, mode)
            && self.transport.try_send_tiny(to, wire::SHORT, frame)
        {
            channel.charge(len);
            return Request::SENT;
        }
        // SAFETY: the caller's promise.
        unsafe {
            let Envelope { context, source, tag } = envelope;
            let (data, datatype) = ((data.address(), data.count()), data.datatype());
            self.isend_otherwise(data, datatype, (to, mode), context, (source, tag))
        }
    }

    /// The buffer and the envelope come in pieces, or every caller would put them on the stack first.
    ///
    /// # Safety
    /// As for [`Self::isend`].
    #[inline(never)]
    unsafe fn isend_otherwise(
        &mut self,
        (address, count): (*mut u8, usize),
        datatype: &Datatype,
        (to, mode): (Peer, SendMode),
        context: Context,
        (source, tag): (i32, i32),
    ) -> Request {
        // SAFETY: these are the pieces of the caller's buffer.
        let data = unsafe { Buffer::new(address, count, datatype) };
        let (len, envelope) = (data.len(), Envelope { context, source, tag });
        if let Some(channel) = self.state.open_for_short(to, len, mode) {
            let fill = move |slot: &mut [u8]| {
                let rest = wire::begin_short(slot, Envelope { context, source, tag });
                // SAFETY: the caller vouches for `data`, which has as many bytes as `rest`.
                unsafe {
                    match data.contiguous() {
                        Some(from) => copy_bytes(from, rest.as_mut_ptr(), rest.len()),
                        None => data.pack(0, rest),
                    }
                }
            };
            if self.transport.try_send(to, wire::SHORT, wire::SHORT_HEADER + len, fill)
                == Post::Done
            {
                channel.charge(len);
                return Request::SENT;
            }
        }
        // SAFETY: the caller's promise.
        self.queue_send(unsafe { Payload::new(data) }, to, envelope, mode)
    }

    #[inline(never)]
    fn queue_send(
        &mut self,
        payload: Payload,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        if to == self.state.me {
            return self.send_to_self(payload, envelope, mode);
        }
        // A rank that only sends never polls, so its credit may be waiting in the transport.
        let cost = payload.len().saturating_add(ENVELOPE_COST);
        if (self.state.channel(to).credit + 1..=self.state.allowance).contains(&cost) {
            self.progress();
        }
        let send = self.add_send(payload, to, envelope, mode);
        self.state.enqueue(to, send, Stage::New);
        self.state.flush(&mut self.transport);
        send
    }

    fn add_send(
        &mut self,
        payload: Payload,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        let stage = if to == self.state.me { Stage::Waiting } else { Stage::New };
        let sending = Sending {
            payload,
            envelope,
            to,
            mode,
            stage,
            position: Default::default(),
            rkey: None,
            cancel_wanted: false,
        };
        self.state.requests.add(envelope.context, Work::Send(sending))
    }

    fn send_to_self(&mut self, payload: Payload, envelope: Envelope, mode: SendMode) -> Request {
        let (from, len) = (self.state.me, payload.len());
        let receive = self.state.posted.take(&envelope);
        let channel = self.state.channel(from);
        channel.credit += std::mem::take(&mut channel.owed);
        let (send, body) =
            if receive.is_none() && mode != SendMode::Synchronous && channel.has_credit_for(len) {
                channel.charge(len);
                let mut bytes = smallvec![0; len];
                payload.read(0, &mut bytes);
                (Request::SENT, Body::Held(bytes))
            } else {
                (self.add_send(payload, from, envelope, mode), Body::Offered(None))
            };
        let arrival = Arrival { from, len, send, body };
        match receive {
            Some(receive) => self.state.deliver(receive, &envelope, arrival),
            None => self.state.arrive(envelope, arrival),
        }
        send
    }

    /// # Safety
    /// `data` stays valid for writes, and untouched, until the request completes.
    #[inline(always)]
    pub unsafe fn irecv(&mut self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the caller's promise.
        let receive = unsafe { self.add_receive(data, pattern) };
        if (self.state.unexpected.is_empty() && self.state.held_flows.is_empty())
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
        self.state.requests.add_with(
            pattern.context,
            #[inline(always)]
            || {
                // SAFETY: the caller's promise.
                let payload = unsafe { Payload::new(data) };
                Work::Receive(Receiving { payload, pattern, offer: None })
            },
        )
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
        // SAFETY: the caller's promise.
        let receive = unsafe { self.add_receive(data, pattern) };
        self.state.channel(message.arrival.from).claimed -= 1;
        self.state.deliver(receive, &message.envelope, message.arrival);
        self.state.flush(&mut self.transport);
        receive
    }

    /// Starts to copy `len` bytes from `offset` in a peer's region. `None` if the path cannot.
    /// If the request ends with an error, the caller must move the data in messages instead.
    ///
    /// # Safety
    /// `into` stays valid for `len` bytes of writes until the request completes.
    pub unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
    ) -> Option<Request> {
        // SAFETY: the caller's promise.
        self.transfer(|transport, token| unsafe {
            transport.read(peer, rkey, offset, into, len, token)
        })
    }

    /// Like [`Self::read`], the other way. It completes when the data is in the peer's memory.
    ///
    /// # Safety
    /// `from` stays valid for `len` bytes of reads until the request completes.
    pub unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: *const u8,
        len: usize,
    ) -> Option<Request> {
        // SAFETY: the caller's promise.
        self.transfer(|transport, token| unsafe {
            transport.write(peer, rkey, offset, from, len, token)
        })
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
        match &mut state.requests[request].work {
            Work::Receive(_) if state.posted.withdraw(request.index().into()) => {
                state.requests[request].completion.status = Status::CANCELLED;
                state.complete(request);
            }
            Work::Send(sending) if !sending.cancel_wanted => {
                sending.cancel_wanted = true;
                self.cancel_send(request);
            }
            _ => {}
        }
        self.state.flush(&mut self.transport);
    }

    fn cancel_send(&mut self, send: Request) {
        let state = &mut self.state;
        let &mut Sending { to, stage, position, .. } = state.sending(send);
        match stage {
            Stage::New | Stage::Released | Stage::Offering => {
                state.channel(to).sends.remove(position)
            }
            Stage::Held => _ = state.take_held(to, send),
            Stage::Waiting if to != state.me => return state.tell(to, wire::Control::Cancel(send)),
            Stage::Waiting if state.withdraw_message(to, send) => {}
            _ => return,
        }
        state.requests[send].completion.status = Status::CANCELLED;
        state.finish_send(&mut self.transport, send);
    }
}
