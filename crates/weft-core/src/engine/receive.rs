//! Joins a receive and a message, whichever came first.

use weft_transport::Peer;

use super::message::{Envelope, Status};
use super::request::{Receiving, Request, Work};
use super::state::{Arrival, Body, Rts, State};
use super::wire::Control;
use crate::{Error, error};

impl State {
    #[inline(always)]
    pub fn receiving(&mut self, receive: Request) -> &mut Receiving {
        match &mut self.requests[receive].work {
            Work::Receive(receiving) => receiving,
            _ => unreachable!("only receives are matched"),
        }
    }

    /// Records that `receive` has matched a message of `len` bytes.
    #[inline(always)]
    pub fn note_match(&mut self, receive: Request, envelope: &Envelope, len: usize) {
        if let Some(log) = &mut self.match_log {
            log.add(receive, *envelope, &mut self.requests);
        }
        let payload = &self.receiving(receive).payload;
        let (capacity, is_cut) = (payload.len(), payload.is_cut_by(len));
        let completion = &mut self.requests[receive].completion;
        completion.status = Status::of(envelope, len.min(capacity));
        if len > capacity {
            completion.error = Some(truncation(envelope, len, capacity));
        } else if is_cut {
            completion.error = Some(mismatch(envelope, len));
        }
    }

    /// Completes a receive that has all its eager bytes.
    #[inline(always)]
    pub fn finish_eager(&mut self, receive: Request, from: Peer, send: Request, len: usize) {
        self.complete(receive);
        self.repay(from, len);
        if send != Request::SENT {
            self.tell(from, Control::Fin(send));
        }
    }

    /// Gives a whole message or an RTS to the oldest receive that wants it, or else queues it.
    pub fn arrive(&mut self, envelope: Envelope, arrival: Arrival) {
        self.unexpected_bytes += arrival.held_bytes();
        match (self.posted.take(&envelope), &arrival.body) {
            (Some(receive), _) => self.deliver(receive, &envelope, arrival),
            (None, _) if arrival.send == Request::SENT && self.is_deserted(envelope.context) => {
                self.drop_message(arrival);
            }
            (None, &Body::Rts(Rts { may_prefetch: true, is_paid, .. })) => {
                self.queue_prefetch(envelope, arrival, is_paid);
            }
            (None, _) => self.unexpected.push(envelope, arrival),
        }
        self.events += 1;
    }

    #[inline]
    pub fn deliver(&mut self, receive: Request, envelope: &Envelope, arrival: Arrival) {
        let Arrival { from, len, send, body } = arrival;
        self.note_match(receive, envelope, len);
        match body {
            Body::Held(bytes) => {
                self.receiving(receive).payload.write(0, &bytes);
                self.unexpected_bytes -= len;
                self.finish_eager(receive, from, send, len);
            }
            Body::Rts(rts) => self.deliver_rts(receive, (from, send), rts),
            Body::Prefetch(serial) => self.deliver_prefetch(receive, serial),
        }
    }

    pub fn deliver_rts(&mut self, receive: Request, (from, send): (Peer, Request), rts: Rts) {
        if from == self.me {
            return self.copy_locally(send, receive);
        }
        if self.teams.has_failed(from) {
            return self.fail_by(receive, from);
        }
        self.answer_rts(receive, (from, send), rts);
        self.repay_rts(from, rts.is_paid);
    }

    /// Completes a receive with `error`, or a request that has no work.
    #[cold]
    pub fn fail(&mut self, request: Request, error: Error) {
        self.note_error(request, error);
        self.complete(request);
    }

    #[cold]
    pub fn fail_by(&mut self, request: Request, peer: Peer) {
        self.fail(request, self.teams.failure(self.requests[request].completion.context, peer));
    }

    fn copy_locally(&mut self, send: Request, receive: Request) {
        match (&self.requests[send].work, &self.requests[receive].work) {
            (Work::Send(send), Work::Receive(receive)) => receive.payload.copy_from(&send.payload),
            _ => unreachable!("a send to this process waits until it is matched or withdrawn"),
        }
        self.complete(send);
        self.complete(receive);
    }
}

#[cold]
fn truncation(envelope: &Envelope, len: usize, capacity: usize) -> Error {
    let Envelope { source, tag, .. } = envelope;
    error!(
        Truncate,
        "the message from rank {source} with tag {tag} has {len} bytes, but count and datatype \
         give room for {capacity}"
    )
}

#[cold]
fn mismatch(envelope: &Envelope, len: usize) -> Error {
    let Envelope { source, tag, .. } = envelope;
    error!(
        Type,
        "the message from rank {source} with tag {tag} has {len} bytes, which end in the middle of \
         an element of datatype"
    )
}
