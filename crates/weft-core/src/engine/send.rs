//! Starts a send. A short message leaves at once and needs no request; any other joins a queue.

use smallvec::smallvec;
use weft_protocol::SendMode;
use weft_transport::{Frame, Peer, Pointer, Post, Transport};

use super::Engine;
use super::credit::ENVELOPE_COST;
use super::message::{Context, Envelope};
use super::payload::{Packed, Payload};
use super::request::{Request, Sending, Stage, Work};
use super::state::{Arrival, Body, Rts};
use super::wire::{self, Short};
use crate::datatype::{Buffer, Datatype};

/// With its envelope and a transport's own word, this much fills a cache line. The send is inlined
/// into its callers for such data, where that bound removes most of its branches.
const LONGEST_INLINED: usize = 40;

impl<T: Transport> Engine<T> {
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
        if let Some(memory) = data.as_contiguous().filter(|memory| memory.len() <= LONGEST_INLINED)
            // SAFETY: the data is valid and unchanged for at least this call.
            && let Some(bytes) = unsafe { memory.bytes() }
            && self.try_send_short(to, mode, Short(envelope, bytes))
        {
            return Request::SENT;
        }
        let Envelope { context, source, tag } = envelope;
        let (data, datatype) = ((data.origin(), data.count()), data.datatype());
        // SAFETY: these are the pieces of `data`, which is valid until the request completes.
        unsafe { self.isend_out_of_line(data, datatype, (to, mode), context, (source, tag)) }
    }

    /// The buffer and the envelope come in pieces, or every caller would put them on the stack first.
    ///
    /// # Safety
    /// The pieces are those of a buffer that [`Self::isend`] may be given.
    #[inline(never)]
    unsafe fn isend_out_of_line(
        &mut self,
        (origin, count): (Pointer, usize),
        datatype: &Datatype,
        (to, mode): (Peer, SendMode),
        context: Context,
        (source, tag): (i32, i32),
    ) -> Request {
        let envelope = Envelope { context, source, tag };
        // SAFETY: the buffer is valid and unchanged until the request completes, and neither the
        // frame nor the payload outlives that.
        unsafe {
            let data = Buffer::at(origin, count, datatype);
            if data.is_host()
                && self.try_send_short(to, mode, Short(envelope, Packed::new(data, 0..data.len())))
            {
                return Request::SENT;
            }
            self.queue_send(Payload::new(data), to, envelope, mode)
        }
    }

    #[inline(always)]
    fn try_send_short(&mut self, to: Peer, mode: SendMode, frame: Short<impl Frame>) -> bool {
        let len = frame.1.size();
        let Some(channel) = self.state.open_for_short(to, len, (frame.0.context, mode)) else {
            return false;
        };
        let is_sent = self.transport.try_send(to, wire::SHORT, frame) == Post::Done;
        if is_sent {
            channel.charge(len);
        }
        is_sent
    }

    #[inline(never)]
    fn queue_send(
        &mut self,
        payload: Payload,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        // A rank that only sends never polls, so its credit may be waiting in the transport.
        let cost = payload.len().saturating_add(ENVELOPE_COST);
        let most = self.state.limits.first.max(self.state.limits.share);
        if to != self.state.me && cost > self.state.channel(to).credit && cost <= most {
            self.progress();
        }
        if let Some(error) = self.send_refusal(to, envelope.context) {
            let send = self.state.requests.add(envelope.context, Work::None);
            self.state.fail(send, error);
            return send;
        }
        if to == self.state.me {
            let send = self.send_to_self(payload, envelope, mode);
            self.state.flush(&mut self.transport);
            return send;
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
            advice: None,
            rkey: None,
            pieces: Vec::new(),
            is_cooperative: false,
            cancel_wanted: false,
            credit_flags: 0,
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
                payload.packed(0..len).write(&mut bytes);
                (Request::SENT, Body::Held(bytes))
            } else {
                let may_prefetch = self.state.limits.may_borrow && mode != SendMode::Synchronous;
                let rts = Rts { may_prefetch, ..Rts::default() };
                (self.add_send(payload, from, envelope, mode), Body::Rts(rts))
            };
        let arrival = Arrival { from, len, send, body };
        match receive {
            Some(receive) => self.state.deliver(receive, &envelope, arrival),
            None => self.state.arrive(envelope, arrival),
        }
        send
    }
}
