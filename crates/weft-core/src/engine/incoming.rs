//! Acts on the frames that a poll finds. Every length and request in them is checked first.

use smallvec::SmallVec;
use weft_transport::{Fault, Peer, RemoteKey, Sink, Token, Warning};
use zerocopy::FromBytes;

use super::message::{Envelope, Status};
use super::request::{Request, Sending, Stage, Work};
use super::state::{Arrival, Body, Deferred, Incoming, Notice, State, message_id};
use super::wire::{self, Accept, Announcement, Control, Stream};
use crate::error;

/// No transport sends more than this unasked.
const LONGEST_EAGER: usize = 64 << 20;

/// From here, a second copy costs more than another poll.
const DEAR_COPY: usize = 2 << 10;

impl Sink for State {
    #[inline(always)]
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        let handled = match kind {
            wire::SHORT => self.handle_short(from, bytes),
            _ => self.handle_other(from, kind, bytes),
        };
        if handled.is_none() {
            self.reject(from, kind, bytes.len());
        }
    }

    #[inline(always)]
    fn is_satisfied(&self) -> bool {
        self.is_satisfied
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        let request = Request::from_index(token.0);
        let slot = &mut self.requests[request];
        if matches!(slot.work, Work::Receive(_)) {
            return self.end_read(request, succeeded);
        }
        if !succeeded {
            slot.completion.error = Some(error!(Other, "the path could not move the memory"));
        }
        self.complete(request);
    }

    fn warning(&mut self, warning: Warning) {
        self.notices.push(Notice::Warning(warning));
    }

    fn fault(&mut self, fault: Fault) {
        self.notices.push(Notice::Fault(fault));
    }
}

impl State {
    #[cold]
    fn reject(&mut self, from: Peer, kind: u8, len: usize) {
        self.fault(Fault::BadFrame { peer: from, me: self.me, kind, len });
    }

    #[inline(always)]
    fn handle_short(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (envelope, data) = Envelope::read_from_prefix(bytes).ok()?;
        let len = data.len();
        match self.posted.take(&envelope) {
            Some(receive) => {
                self.note_match(receive, &envelope, len);
                self.receiving(receive).payload.write(0, data);
                self.finish_eager(receive, from, Request::SENT, len);
                self.is_satisfied |= len >= DEAR_COPY;
            }
            None => {
                let body = Body::Held(SmallVec::from_slice(data));
                self.unexpected_bytes += len;
                self.unexpected.push(envelope, Arrival { from, len, send: Request::SENT, body });
            }
        }
        Some(())
    }

    #[inline(never)]
    fn handle_other(&mut self, from: Peer, kind: u8, bytes: &[u8]) -> Option<()> {
        match kind {
            wire::MORE => self.handle_more(from, bytes),
            wire::EAGER => self.handle_eager(from, bytes),
            wire::OFFER => self.handle_offer(from, bytes),
            wire::STREAM => self.handle_stream(from, bytes),
            _ => self.handle_control(from, Control::decode(kind, bytes)?),
        }
    }

    fn handle_eager(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (Announcement { envelope, len, send, .. }, _) =
            FromBytes::read_from_prefix(bytes).ok()?;
        let len = usize::try_from(len).ok().filter(|&len| len <= LONGEST_EAGER)?;
        let data = bytes.get(wire::eager_header(len)..)?;
        let incoming = match self.posted.take(&envelope) {
            Some(receive) => {
                self.note_match(receive, &envelope, len);
                Incoming::Matched { receive, send, arrived: 0, len, is_eager: true }
            }
            None => Incoming::Unmatched { envelope, send, bytes: Vec::with_capacity(len), len },
        };
        self.begin(from, incoming, data)
    }

    fn handle_stream(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (Stream { receive }, _) = FromBytes::read_from_prefix(bytes).ok()?;
        let data = bytes.get(wire::PADDED_HEADER..)?;
        let Work::Receive(receiving) = self.requests.work(receive)? else { return None };
        receiving.offer.filter(|&(sender, _)| sender == from)?;
        let len = self.requests[receive].completion.status.bytes;
        let send = Request::SENT;
        self.begin(
            from,
            Incoming::Matched { receive, send, arrived: 0, len, is_eager: false },
            data,
        )
    }

    fn begin(&mut self, from: Peer, incoming: Incoming, data: &[u8]) -> Option<()> {
        match self.channel(from).incoming.replace(incoming) {
            None => self.handle_more(from, data),
            Some(_) => None,
        }
    }

    fn handle_more(&mut self, from: Peer, data: &[u8]) -> Option<()> {
        let mut incoming = self.channel(from).incoming.take()?;
        let missing = match &mut incoming {
            Incoming::Matched { receive, arrived, len, .. } => {
                let missing = (*len - *arrived).checked_sub(data.len())?;
                self.receiving(*receive).payload.write(*arrived, data);
                *arrived += data.len();
                missing
            }
            Incoming::Unmatched { bytes, len, .. } => {
                let missing = (*len - bytes.len()).checked_sub(data.len())?;
                bytes.extend_from_slice(data);
                missing
            }
        };
        self.is_satisfied |= missing == 0 && matches!(incoming, Incoming::Matched { .. });
        match incoming {
            _ if missing > 0 => self.channel(from).incoming = Some(incoming),
            Incoming::Matched { receive, is_eager: false, .. } => self.complete(receive),
            Incoming::Matched { receive, send, len, .. } => {
                self.finish_eager(receive, from, send, len)
            }
            Incoming::Unmatched { envelope, send, bytes, len } => {
                self.arrive(envelope, Arrival { from, len, send, body: Body::Held(bytes.into()) });
            }
        }
        Some(())
    }

    fn handle_offer(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (Announcement { envelope, len, send, .. }, rest) =
            FromBytes::read_from_prefix(bytes).ok()?;
        let rkey =
            if rest.is_empty() { None } else { Some(RemoteKey::read_from_bytes(rest).ok()?) };
        let len = usize::try_from(len).ok()?;
        // The sender may be out of credit. If it is of a larger job, all its credit is less than a batch.
        if rkey.is_none() && self.channel(from).owed > 0 {
            self.return_credit(from);
        }
        self.arrive(envelope, Arrival { from, len, send, body: Body::Offered(rkey) });
        Some(())
    }

    fn handle_control(&mut self, from: Peer, control: Control) -> Option<()> {
        match control {
            Control::Credit(bytes) => {
                let channel = self.channel(from);
                channel.credit = channel.credit.checked_add(usize::try_from(bytes).ok()?)?;
            }
            Control::Accept(Accept { send, receive, len }) => {
                let sending = self.waiting_send(from, send)?;
                let len = usize::try_from(len).ok().filter(|&len| len <= sending.payload.len())?;
                self.channel(from).unanswered -= 1;
                self.enqueue(from, send, Stage::Accepted { receive, len });
            }
            Control::Done(send) | Control::Cancelled(send) => {
                self.waiting_send(from, send)?.stage = Stage::Answered;
                self.channel(from).unanswered -= 1;
                if !self.channel(from).held.is_empty() {
                    self.backlogged(from);
                }
                if matches!(control, Control::Cancelled(_)) {
                    self.requests[send].completion.status = Status::CANCELLED;
                }
                self.deferred.push_back(Deferred::FinishSend(send));
            }
            Control::Cancel(send) => {
                if self.withdraw_message(from, send) {
                    self.tell(from, Control::Cancelled(send));
                }
            }
            Control::Holding(flow) => self.handle_holding(from, flow),
            Control::NotHolding(flow) => _ = self.held_flows.remove(&(flow, from)),
            Control::Demand(flow) => self.handle_demand(from, flow),
            Control::Close => self.handle_close(from),
            Control::KeepOpen => self.handle_keep_open(from),
        }
        Some(())
    }

    fn waiting_send(&mut self, peer: Peer, send: Request) -> Option<&mut Sending> {
        match self.requests.work(send).filter(|_| peer != self.me)? {
            Work::Send(sending @ Sending { stage: Stage::Waiting, .. }) if sending.to == peer => {
                Some(sending)
            }
            _ => None,
        }
    }

    /// Drops the message of one send, unless a receive has matched it.
    pub fn withdraw_message(&mut self, from: Peer, send: Request) -> bool {
        let Some(arrival) = self.unexpected.withdraw(message_id(from, send)) else { return false };
        if let Body::Held(_) = arrival.body {
            self.unexpected_bytes -= arrival.len;
            self.repay(from, arrival.len);
        }
        true
    }
}
