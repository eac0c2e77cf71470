//! Turns queued sends and replies into frames, as far as the transport has room.

use std::task::Poll;

use weft_protocol::{Message, Protocol, SendMode};
use weft_transport::{Advice, Capabilities, Peer, Post, Rma, Transport};

use super::credit::ENVELOPE_COST;
use super::message::Status;
use super::request::{Request, SendPiece, Sending, Stage, Work};
use super::state::{Deferred, State};
use super::wire::{self, Control, Short};

/// Frames for one peer in one go. Receiving in between keeps two-way traffic flowing.
const BURST: usize = 32;

impl State {
    pub fn sending(&mut self, send: Request) -> &mut Sending {
        match &mut self.requests[send].work {
            Work::Send(sending) => sending,
            _ => unreachable!("only sends are queued"),
        }
    }

    #[inline(always)]
    pub fn needs_flush(&self) -> bool {
        !self.deferred.is_empty() || !self.backlog.is_empty()
    }

    #[inline(always)]
    pub fn flush(&mut self, transport: &mut impl Transport) {
        if self.needs_flush() {
            self.flush_all(transport);
        }
    }

    #[inline(never)]
    fn flush_all(&mut self, transport: &mut impl Transport) {
        for _ in 0..self.deferred.len() {
            // A notice can bring deaths, which take work off the queue.
            let Some(work) = self.deferred.pop_front() else { break };
            if self.run_deferred(transport, work).is_pending() {
                self.deferred.push_back(work);
            }
        }
        let mut position = 0;
        while let Some(&peer) = self.backlog.get(position) {
            if self.flush_channel(transport, peer).is_some() {
                self.channel(peer).is_backlogged = false;
                self.retire_queues(peer);
                self.backlog.swap_remove(position);
            } else {
                position += 1;
            }
        }
    }

    fn run_deferred(&mut self, transport: &mut impl Transport, work: Deferred) -> Poll<()> {
        match work {
            Deferred::FinishSend(send) => self.finish_send(transport, send),
            Deferred::Get(receive) | Deferred::FinishReceive(receive)
                if !self.receiving(receive).payload.is_settled() =>
            {
                return Poll::Pending;
            }
            Deferred::Get(receive) => self.start_get(transport, receive),
            Deferred::FinishReceive(receive) => {
                self.requests[receive].work = Work::None;
                self.complete(receive);
            }
            Deferred::Notices => self.read_notices(transport),
            Deferred::ReadPieces(receive) => self.read_pieces(transport, receive),
            Deferred::RegisterPieces(send) => return self.register_pieces(transport, send),
            Deferred::AwaitKey(request, peer, mut rkey) => {
                return transport.poll_key(peer, &mut rkey).map(|_| self.complete(request));
            }
        }
        Poll::Ready(())
    }

    /// `None` if something is left.
    fn flush_channel(&mut self, transport: &mut impl Transport, peer: Peer) -> Option<()> {
        if self.channel(peer).has_failed {
            self.channel(peer).queues = None;
            return Some(());
        }
        let path = transport.capabilities(peer);
        if !path.has_path() {
            return None;
        }
        for _ in 0..BURST {
            if self.channel(peer).has_held() {
                self.release_held(peer);
            }
            let queues = self.queues(peer);
            if !queues.notices.is_empty() {
                self.transmit_notice(transport, peer, path.frame)?;
            } else if let Some(control) = queues.controls.front() {
                let (kind, bytes) = control.encode();
                let post = transport.try_send(peer, kind, bytes);
                (post == Post::Done).then(|| queues.controls.pop_front())?;
            } else if let Some(send) = queues.sends.front() {
                let stage = self.transmit(transport, (peer, &path), send)?;
                self.enter(transport, peer, send, stage);
            } else if self.finish_flush(peer, &path) {
                return Some(());
            }
            self.events += 1;
        }
        None
    }

    /// For a channel that has nothing left to transmit. False if this has given it more.
    fn finish_flush(&mut self, peer: Peer, path: &Capabilities) -> bool {
        let channel = self.channel(peer);
        if !channel.has_held() {
            channel.short_below =
                u32::try_from(weft_protocol::longest_short(path) + 1).unwrap_or(u32::MAX);
            if !channel.is_recalled {
                return true;
            }
        }
        self.settle_loan(peer);
        self.queues(peer).controls.is_empty()
    }

    /// Takes the oldest send of a channel one step on. `None` if the transport has no room.
    fn transmit(
        &mut self,
        transport: &mut impl Transport,
        path: (Peer, &Capabilities),
        send: Request,
    ) -> Option<Stage> {
        match self.sending(send).stage {
            Stage::New | Stage::Released => self.begin(transport, path, send),
            Stage::Eager { sent, .. } => self.send_eager(transport, path, send, Some(sent)),
            Stage::Rts => self.send_rts(transport, send),
            Stage::Pipeline { receive, sent, len } => {
                self.send_data(transport, path, (send, receive), (sent, len))
            }
            Stage::Held | Stage::Waiting | Stage::Answered => {
                unreachable!("these have left the queue")
            }
        }
    }

    fn begin(
        &mut self,
        transport: &mut impl Transport,
        path @ (peer, capabilities): (Peer, &Capabilities),
        send: Request,
    ) -> Option<Stage> {
        let limits = self.limits;
        let &mut Sending { ref payload, ref mut advice, envelope, mode, stage, .. } =
            self.sending(send);
        let (kind, len, run) =
            (payload.buffer().kind(), payload.len(), payload.buffer().as_contiguous());
        let is_contiguous = run.is_some();
        let may_register = capabilities.rma == Rma::Rdma && len > capabilities.eager;
        let advice = match run.filter(|_| may_register) {
            Some(memory) => *advice.get_or_insert_with(|| {
                let advice = transport.advise(peer, memory);
                Advice { pieces: advice.pieces.filter(|_| memory.is_host()), ..advice }
            }),
            None => Advice::READ,
        };
        let channel = self.channel(peer);
        let has_credit = channel.has_credit_for(len);
        let message = Message { kind, len, is_contiguous, mode, has_credit, advice };
        let protocol = weft_protocol::select(capabilities, message);
        let may_leave = protocol.is_eager() || channel.has_room_for_rts(&limits);
        if matches!(stage, Stage::New)
            && (channel.held().is_some_and(|held| held.has(&envelope)) || !may_leave)
        {
            return Some(Stage::Held);
        }
        match protocol {
            Protocol::Short => {
                let frame = Short(envelope, self.sending(send).payload.next_frame(0..len)?);
                (transport.try_send(peer, wire::SHORT, frame) == Post::Done).then(|| {
                    self.channel(peer).charge(len);
                    Stage::Eager { sent: len, len }
                })
            }
            Protocol::Eager => {
                // Until it is matched, a long send can be cancelled, whatever the path has measured.
                if len > capabilities.eager && mode == SendMode::Nonblocking {
                    self.sending(send).mode = SendMode::Synchronous;
                }
                self.send_eager(transport, path, send, None)
            }
            Protocol::Get | Protocol::Pipeline | Protocol::Cooperative => {
                if limits.may_borrow {
                    self.sending(send).credit_flags = self.account_for_rts(path, message);
                }
                Some(self.begin_rendezvous(transport, capabilities, send, protocol))
            }
        }
    }

    /// Charges for an RTS if that is due, and gives the flags that tell the receiver of its credit.
    fn account_for_rts(&mut self, (peer, path): (Peer, &Capabilities), message: Message) -> u32 {
        let (limits, mut flags) = (self.limits, 0);
        let channel = self.channel(peer);
        // One that the receiver has demanded leaves even with no credit.
        if channel.must_pay_for_rts(&limits) && channel.has_credit_for(0) {
            channel.charge(0);
            flags |= wire::PAID;
        }
        if weft_protocol::select(path, Message { has_credit: true, ..message }).is_eager()
            && self.note_starved(peer)
            && message.len <= path.eager
            && message.mode != SendMode::Synchronous
        {
            flags |= wire::PREFETCH;
        }
        flags
    }

    /// Moves the oldest send of a channel to `stage`, and out of the queue if it has said its all.
    fn enter(&mut self, transport: &mut impl Transport, peer: Peer, send: Request, stage: Stage) {
        let sending = self.sending(send);
        let awaits_answer = match stage {
            Stage::Eager { sent, len } if sent == len => sending.mode == SendMode::Synchronous,
            Stage::Pipeline { sent, len, .. } if sent == len => sending.is_cooperative,
            Stage::Waiting => true,
            Stage::Held => return self.hold(peer, send),
            _ => return sending.stage = stage,
        };
        self.queues(peer).sends.pop_front();
        if !awaits_answer {
            return self.finish_send(transport, send);
        }
        self.channel(peer).unanswered += 1;
        self.sending(send).stage = Stage::Waiting;
        if self.sending(send).cancel_wanted {
            self.tell(peer, Control::Cancel(send));
        }
    }

    /// Starts to withdraw a send's message, if no receive has matched it.
    pub fn take_back(&mut self, transport: &mut impl Transport, send: Request) {
        if std::mem::replace(&mut self.sending(send).cancel_wanted, true) {
            return;
        }
        let &mut Sending { to, stage, position, credit_flags, .. } = self.sending(send);
        // The receiver would have repaid it for the RTS.
        if matches!(stage, Stage::Rts) && credit_flags & wire::PAID != 0 {
            self.channel(to).credit += ENVELOPE_COST;
        }
        match stage {
            Stage::New | Stage::Released | Stage::Rts => self.queues(to).sends.remove(position),
            Stage::Held => _ = self.take_held(to, send),
            Stage::Waiting if to != self.me => return self.tell(to, Control::Cancel(send)),
            Stage::Waiting if self.withdraw_message(to, send) => {}
            _ => return,
        }
        self.note_withdrawn(send);
        self.finish_send(transport, send);
    }

    /// For a send whose message no receive will get.
    pub fn note_withdrawn(&mut self, send: Request) {
        let context = self.sending(send).envelope.context;
        match self.teams.closure(context) {
            Some(error) => self.note_error(send, error),
            None => self.requests[send].completion.status = Status::CANCELLED,
        }
    }

    pub fn finish_send(&mut self, transport: &mut impl Transport, send: Request) {
        let sending = self.sending(send);
        for rkey in sending.rkey.iter().chain(sending.pieces.iter().filter_map(SendPiece::rkey)) {
            transport.deregister(sending.to, rkey);
        }
        self.complete(send);
    }
}
