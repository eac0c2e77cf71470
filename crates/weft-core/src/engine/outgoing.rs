//! Turns queued sends and replies into frames, as far as the transport has room.

use std::task::Poll;

use weft_protocol::{Message, Protocol, SendMode};
use weft_transport::{Advice, Capabilities, Peer, Post, Rma, Transport};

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
            let work = self.deferred.pop_front().expect("no work takes other work off the queue");
            if self.run_deferred(transport, work).is_pending() {
                self.deferred.push_back(work);
            }
        }
        let mut position = 0;
        while let Some(&peer) = self.backlog.get(position) {
            if self.flush_channel(transport, peer).is_some() {
                self.channel(peer).is_backlogged = false;
                self.backlog.swap_remove(position);
            } else {
                position += 1;
            }
        }
    }

    fn run_deferred(&mut self, transport: &mut impl Transport, work: Deferred) -> Poll<()> {
        match work {
            Deferred::FinishSend(send) => self.finish_send(transport, send),
            Deferred::Get(receive) => self.start_get(transport, receive),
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
        let path = transport.capabilities(peer);
        if !path.has_path() {
            return None;
        }
        for _ in 0..BURST {
            if !self.channel(peer).held.is_empty() {
                self.release_held(peer);
            }
            let channel = self.channel(peer);
            if let Some(control) = channel.controls.front() {
                let (kind, bytes) = control.encode();
                let post = transport.try_send(peer, kind, bytes);
                (post == Post::Done).then(|| channel.controls.pop_front())?;
            } else if let Some(send) = channel.sends.front() {
                let stage = self.transmit(transport, (peer, &path), send)?;
                self.enter(transport, peer, send, stage);
            } else {
                if channel.held.is_empty() {
                    channel.short_below = weft_protocol::longest_short(&path) + 1;
                }
                return Some(());
            }
            self.events += 1;
        }
        None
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
        let most_unanswered = self.most_unanswered;
        let &mut Sending { ref payload, ref mut advice, envelope, mode, stage, .. } =
            self.sending(send);
        let (kind, len) = (payload.buffer().kind(), payload.len());
        let is_contiguous = payload.contiguous().is_some();
        let may_register = capabilities.rma == Rma::Rdma && len > capabilities.eager;
        let advice = match payload.contiguous().filter(|_| may_register) {
            Some(memory) => *advice.get_or_insert_with(|| transport.advise(peer, memory)),
            None => Advice::READ,
        };
        let channel = self.channel(peer);
        let has_credit = channel.has_credit_for(len);
        let protocol = weft_protocol::select(
            capabilities,
            Message { kind, len, is_contiguous, mode, has_credit, advice },
        );
        let may_leave = matches!(protocol, Protocol::Short | Protocol::Eager)
            || channel.unanswered < most_unanswered;
        if matches!(stage, Stage::New) && (channel.held.has(&envelope) || !may_leave) {
            return Some(Stage::Held);
        }
        match protocol {
            Protocol::Short => {
                let frame = Short(envelope, self.sending(send).payload.packed(0..len));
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
                Some(self.begin_rendezvous(transport, send, protocol))
            }
        }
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
        self.channel(peer).sends.pop_front();
        if !awaits_answer {
            return self.finish_send(transport, send);
        }
        self.channel(peer).unanswered += 1;
        self.sending(send).stage = Stage::Waiting;
        if self.sending(send).cancel_wanted {
            self.tell(peer, Control::Cancel(send));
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
