//! The handshake that Get, Pipeline and Cooperative share: RTS from the sender, and CTS or FIN back.

use weft_protocol::Protocol;
use weft_transport::{Access, Peer, Post, RemoteKey, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::request::{Rendezvous, Request, Sending, Stage, Work};
use super::state::{Arrival, Body, Deferred, State};
use super::wire::{self, COOPERATIVE, Control, Cts, Headed, Header};

/// The sender's side.
impl State {
    /// Registers the data if `protocol` lets the receiver read it. Without a key, it is pipelined.
    pub fn begin_rendezvous(
        &mut self,
        transport: &mut impl Transport,
        send: Request,
        protocol: Protocol,
    ) -> Stage {
        let sending = self.sending(send);
        let (peer, len) = (sending.to, sending.payload.len());
        let memory = sending.payload.contiguous().filter(|_| protocol != Protocol::Pipeline);
        // SAFETY: the payload is lent to the send, and `finish_send` deregisters it first.
        sending.rkey = memory.and_then(|it| unsafe { transport.register(peer, it, Access::Read) });
        sending.is_cooperative = protocol == Protocol::Cooperative && sending.rkey.is_some();
        self.channel(peer).bytes_sent += len as u64;
        Stage::Rts
    }

    /// `None` if the transport has no room.
    pub fn send_rts(&mut self, transport: &mut impl Transport, send: Request) -> Option<Stage> {
        let Sending { payload, envelope, to, rkey, is_cooperative, .. } = self.sending(send);
        let flags = if *is_cooperative { COOPERATIVE } else { 0 };
        let header = Header { envelope: *envelope, len: payload.len() as u64, send, flags };
        let rkey = rkey.as_ref().map_or(&[][..], IntoBytes::as_bytes);
        let post = transport.try_send(*to, wire::RTS, Headed(header.as_bytes(), rkey));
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
            Stage::Pipeline { .. } if is_cooperative => self.channel(from).sends.remove(position),
            _ => return None,
        }
        self.sending(send).stage = Stage::Answered;
        if !self.channel(from).held.is_empty() {
            self.backlogged(from);
        }
        self.deferred.push_back(Deferred::FinishSend(send));
        Some(())
    }

    /// Checks a send that a frame from `peer` names.
    fn send_to(&mut self, peer: Peer, send: Request) -> Option<&mut Sending> {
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
        let rkey =
            if rest.is_empty() { None } else { Some(RemoteKey::read_from_bytes(rest).ok()?) };
        let len = usize::try_from(len).ok()?;
        // The sender may be out of credit. If it is of a larger job, all its credit is less than a batch.
        if rkey.is_none() && self.channel(from).owed > 0 {
            self.return_credit(from);
        }
        let body = Body::Rts { rkey, is_cooperative: flags & COOPERATIVE != 0 };
        self.arrive(envelope, Arrival { from, len, send, body });
        Some(())
    }

    pub fn answer_rts(
        &mut self,
        receive: Request,
        (from, send): (Peer, Request),
        rkey: Option<RemoteKey>,
        is_cooperative: bool,
    ) {
        let end = self.requests[receive].completion.status.bytes;
        let receiving = self.receiving(receive);
        let rkey = rkey.filter(|_| receiving.payload.contiguous().is_some());
        receiving.rendezvous =
            Some(Rendezvous { from, send, rkey, is_cooperative, arrived: 0, end, reading: 0 });
        match rkey {
            _ if end == 0 => self.finish_with_fin(receive),
            Some(_) if !is_cooperative => self.deferred.push_back(Deferred::Get(receive)),
            Some(_) => {
                self.cooperation.receives.push_back(receive);
                self.send_cts(receive);
            }
            None => self.send_cts(receive),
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
