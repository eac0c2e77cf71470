//! Acts on the frames that a poll finds. Every length and request in them is checked first.

use weft_transport::{Fault, Peer, Sink, Token, Transport, Warning};

use super::get_pieces::split_token;
use super::request::{Receiving, Request, Work};
use super::state::{Diagnostic, State, message_id};
use super::wire::{self, Control};
use crate::error;

impl Sink for State {
    #[inline(always)]
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        match wire::read_short(kind, bytes) {
            Some((envelope, data)) => self.handle_short(from, envelope, data),
            None => self.handle_other(from, kind, bytes),
        }
    }

    #[inline(always)]
    fn is_satisfied(&self) -> bool {
        self.is_satisfied
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        let (request, piece) = split_token(token);
        if let Some(piece) = piece {
            return self.end_piece(request, piece, succeeded);
        }
        let slot = &mut self.requests[request];
        if let Work::Receive(Receiving { rendezvous: Some(rendezvous), .. }) = &slot.work {
            return match rendezvous.is_cooperative {
                true => self.end_read_back(request, succeeded),
                false => self.end_get(request, succeeded),
            };
        }
        if !succeeded {
            slot.completion.error = Some(error!(Other, "the path could not move the memory"));
        }
        self.complete(request);
    }

    fn warning(&mut self, warning: Warning) {
        self.diagnostics.push(Diagnostic::Warning(warning));
    }

    fn fault(&mut self, fault: Fault) {
        // A firewall refuses too, and the user must hear of a message that it stops.
        let has_ended = |&peer: &Peer| {
            matches!(fault, Fault::PeerFailed { .. })
                || self
                    .known_channel(peer)
                    .is_none_or(|it| it.bytes_sent == 0 && it.unanswered == 0)
        };
        if !fault.refusing_peer().filter(has_ended).is_some_and(|peer| self.excuse(peer)) {
            self.diagnostics.push(Diagnostic::Fault(fault));
        }
    }
}

impl State {
    #[inline(always)]
    pub fn poll(&mut self, transport: &mut impl Transport) {
        self.is_satisfied = false;
        self.events += u64::from(transport.poll(self));
        self.flush(transport);
    }

    #[cold]
    fn reject(&mut self, from: Peer, kind: u8, len: usize) {
        self.fault(Fault::BadFrame { peer: from, me: self.me, kind, len });
    }

    #[inline(never)]
    fn handle_other(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        let handled = match kind {
            wire::MORE => self.handle_more(from, bytes),
            wire::EAGER => self.handle_eager(from, bytes),
            wire::RTS => self.handle_rts(from, bytes),
            wire::DATA => self.handle_data(from, bytes),
            wire::NOTICE | wire::NOTICE_PART => self.handle_notice(from, kind, bytes),
            _ => {
                Control::decode(kind, bytes).and_then(|control| self.handle_control(from, control))
            }
        };
        if handled.is_none() {
            self.reject(from, kind, bytes.len());
        }
    }

    fn handle_control(&mut self, from: Peer, control: Control) -> Option<()> {
        match control {
            Control::Credit(bytes) => self.handle_credit(from, bytes)?,
            Control::CreditRequest => self.handle_credit_request(from),
            Control::Grant(bytes) => self.handle_grant(from, bytes)?,
            Control::Recall => self.handle_recall(from),
            Control::Return(bytes) => self.handle_return(from, bytes)?,
            Control::Cts(cts) => self.handle_cts(from, cts)?,
            Control::KeyRequest(request) => self.handle_key_request(from, request)?,
            Control::Key(key) => self.handle_key(from, key)?,
            Control::Release(release) => self.handle_release(from, release)?,
            Control::Fin(send) => self.handle_fin(from, send)?,
            Control::Cancelled(send) => {
                self.handle_fin(from, send)?;
                self.note_withdrawn(send);
            }
            Control::Cancel(send) => {
                if self.withdraw_message(from, send) {
                    self.tell(from, Control::Cancelled(send));
                }
            }
            Control::Abandon(context) => self.handle_abandon(from, context),
            Control::Holding(flow) => self.handle_holding(from, flow),
            Control::NotHolding(flow) => _ = self.held_flows.remove(&(flow, from)),
            Control::Demand(flow) => self.handle_demand(from, flow),
            Control::Close => self.handle_close(from),
            Control::KeepOpen => self.handle_keep_open(from),
        }
        Some(())
    }

    /// Drops the message of one send, unless a receive has matched it.
    pub fn withdraw_message(&mut self, from: Peer, send: Request) -> bool {
        let id = message_id(from, send);
        if let Some(&serial) = self.pool.unfinished.get(&id) {
            return self.withdraw_prefetch(serial);
        }
        self.unexpected.withdraw(id).map(|arrival| self.drop_message(arrival)).is_some()
    }
}
