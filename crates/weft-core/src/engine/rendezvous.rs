//! The handshake that Get, Pipeline and Cooperative share: RTS from the sender, and CTS or FIN back.

use std::task::Poll;

use weft_protocol::Protocol;
use weft_transport::{Access, Capabilities, Peer, Pieces, Post, RemoteKey, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::request::{Rendezvous, Request, Sending, Stage, Work};
use super::state::{Arrival, Body, Deferred, Rts, State, message_id};
use super::wire::{self, COOPERATIVE, Control, Cts, Headed, Header, IN_PIECES, PAID, PREFETCH};

/// The sender's side.
impl State {
    /// Registers the data if `protocol` lets the receiver read it, unless that is to be in pieces.
    pub fn begin_rendezvous(
        &mut self,
        transport: &mut impl Transport,
        path: &Capabilities,
        send: Request,
        protocol: Protocol,
    ) -> Stage {
        let sending = self.sending(send);
        let (peer, len) = (sending.to, sending.payload.len());
        let is_whole =
            protocol != Protocol::Pipeline && sending.advice.is_none_or(|it| it.is_reused);
        if let Some(staging) = sending.payload.staging().filter(|_| is_whole) {
            staging.expose_source(path.has_ipc);
        }
        let memory = sending.payload.contiguous().filter(|_| is_whole);
        // SAFETY: the payload is lent to the send, and `finish_send` deregisters it first.
        sending.rkey = memory.and_then(|it| unsafe { transport.register(peer, it, Access::Read) });
        sending.is_cooperative = protocol == Protocol::Cooperative && sending.rkey.is_some();
        self.channel(peer).bytes_sent += len as u64;
        Stage::Rts
    }

    /// `None` if the transport has no room, or the data is still being registered or written.
    pub fn send_rts(&mut self, transport: &mut impl Transport, send: Request) -> Option<Stage> {
        let Sending { payload, envelope, to, advice, rkey, is_cooperative, credit_flags, .. } =
            self.sending(send);
        if let Some(key) = rkey {
            payload.is_settled().then_some(())?;
            let Poll::Ready(is_usable) = transport.poll_key(*to, key) else { return None };
            if !is_usable {
                transport.deregister(*to, key);
                *rkey = None;
            }
        }
        let pieces = advice.and_then(|advice| advice.pieces);
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags =
            flag(*is_cooperative, COOPERATIVE) | flag(pieces.is_some(), IN_PIECES) | *credit_flags;
        let header = Header { envelope: *envelope, len: payload.len() as u64, send, flags };
        let pieces = pieces.as_ref().map_or(&[][..], IntoBytes::as_bytes);
        let rkey = rkey.as_ref().map_or(&[][..], RemoteKey::encode);
        let frame = Headed(header.as_bytes(), Headed(pieces, rkey));
        let post = transport.try_send(*to, wire::RTS, frame);
        (post == Post::Done).then_some(Stage::Waiting)
    }

    pub fn handle_cts(&mut self, from: Peer, Cts { send, receive, len }: Cts) -> Option<()> {
        let sending = self.send_to(from, send).filter(|it| matches!(it.stage, Stage::Waiting))?;
        let len = usize::try_from(len).ok().filter(|&len| len <= sending.payload.len())?;
        self.channel(from).unanswered -= 1;
        self.enqueue(from, send, Stage::Pipeline { receive, sent: 0, len });
        Some(())
    }

    /// The receiver's last word on a send: it has the data, or has dropped the message.
    pub fn handle_fin(&mut self, from: Peer, send: Request) -> Option<()> {
        let &mut Sending { stage, position, is_cooperative, .. } = self.send_to(from, send)?;
        match stage {
            Stage::Waiting => self.channel(from).unanswered -= 1,
            Stage::Pipeline { .. } if is_cooperative => self.queues(from).sends.remove(position),
            _ => return None,
        }
        self.sending(send).stage = Stage::Answered;
        if self.channel(from).has_held() {
            self.backlogged(from);
        }
        self.deferred.push_back(Deferred::FinishSend(send));
        Some(())
    }

    /// Checks a send that a frame from `peer` names.
    pub fn send_to(&mut self, peer: Peer, send: Request) -> Option<&mut Sending> {
        match self.requests.work(send).filter(|_| peer != self.me)? {
            Work::Send(sending) if sending.to == peer => Some(sending),
            _ => None,
        }
    }
}

/// The receiver's side.
impl State {
    pub fn handle_rts(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (Header { envelope, len, send, flags }, rest) = Header::read_from_prefix(bytes).ok()?;
        let (pieces, rest) = match flags & IN_PIECES {
            0 => (None, rest),
            _ => Pieces::read_from_prefix(rest).map(|(pieces, rest)| (Some(pieces), rest)).ok()?,
        };
        let rkey = if rest.is_empty() { None } else { Some(RemoteKey::decode(rest)?) };
        let len = usize::try_from(len).ok()?;
        // The sender may be out of credit. If it is of a larger job, all its credit is less than a batch.
        if rkey.is_none() && self.channel(from).owed > 0 {
            self.return_credit(from);
        }
        let [is_cooperative, may_prefetch, is_paid] =
            [COOPERATIVE, PREFETCH, PAID].map(|flag| flags & flag != 0);
        if may_prefetch
            && (len > weft_protocol::LONGEST_EAGER
                || self.pool.unfinished.contains_key(&message_id(from, send)))
        {
            return None;
        }
        let body = Body::Rts(Rts { rkey, pieces, is_cooperative, may_prefetch, is_paid });
        self.arrive(envelope, Arrival { from, len, send, body });
        Some(())
    }

    pub fn answer_rts(
        &mut self,
        receive: Request,
        (from, send): (Peer, Request),
        Rts { rkey, pieces, is_cooperative, .. }: Rts,
    ) {
        let end = self.requests[receive].completion.status.bytes;
        let receiving = self.receiving(receive);
        if let Some(staging) = receiving.payload.staging()
            && rkey.is_some()
            && !is_cooperative
            && end > 0
        {
            staging.expose_target(end);
        }
        let rkey = rkey.filter(|_| receiving.payload.contiguous().is_some());
        let pieces = pieces.filter(|_| receiving.payload.is_plain());
        let (arrived, reading) = (0, 0);
        receiving.rendezvous =
            Some(Rendezvous { from, send, rkey, pieces, is_cooperative, arrived, end, reading });
        match (rkey, pieces) {
            _ if end == 0 => self.finish_with_fin(receive),
            (None, None) => self.send_cts(receive),
            _ if !is_cooperative => self.deferred.push_back(Deferred::Get(receive)),
            _ => {
                self.cooperation.receives.push_back(receive);
                self.send_cts(receive);
            }
        }
    }

    pub fn rendezvous(&mut self, receive: Request) -> &mut Rendezvous {
        self.receiving(receive).rendezvous.as_mut().expect("the receive has matched an RTS")
    }

    /// Asks the sender to pipeline the whole message.
    pub fn send_cts(&mut self, receive: Request) {
        let &mut Rendezvous { from, send, end, .. } = self.rendezvous(receive);
        self.tell(from, Control::Cts(Cts { send, receive, len: end as u64 }));
    }

    pub fn finish_with_fin(&mut self, receive: Request) {
        let &mut Rendezvous { from, send, .. } = self.rendezvous(receive);
        self.tell(from, Control::Fin(send));
        self.complete(receive);
    }
}
