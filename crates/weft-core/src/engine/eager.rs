//! The Short and Eager protocols: the message leaves before its receive is known.

use smallvec::SmallVec;
use weft_protocol::SendMode;
use weft_transport::{Capabilities, Peer, Transport};
use zerocopy::FromBytes;

use super::channel::Incoming;
use super::fragment::send_fragment;
use super::message::Envelope;
use super::request::{Request, Stage};
use super::state::{Arrival, Body, State};
use super::wire::{self, Header, padded};

/// From here, a second copy costs more than another poll.
const DEAR_COPY: usize = 2 << 10;

/// The sender's side.
impl State {
    /// Sends the next frame of a send of which `sent` bytes have left, or else its first. `None` if
    /// the transport has no room.
    pub fn send_eager(
        &mut self,
        transport: &mut impl Transport,
        path: (Peer, &Capabilities),
        send: Request,
        sent: Option<usize>,
    ) -> Option<Stage> {
        let sending = self.sending(send);
        let (envelope, len, payload) =
            (sending.envelope, sending.payload.len(), &mut sending.payload);
        if let Some(sent) = sent {
            let more = send_fragment(transport, path, (wire::MORE, &[]), payload, sent..len)?;
            return Some(Stage::Eager { sent: sent + more, len });
        }
        let send = if sending.mode == SendMode::Synchronous { send } else { Request::SENT };
        let header = padded(Header { envelope, len: len as u64, send, flags: 0 });
        let header = (wire::EAGER, &header[..wire::eager_header(len)]);
        let sent = send_fragment(transport, path, header, payload, 0..len)?;
        self.channel(path.0).charge(len);
        Some(Stage::Eager { sent, len })
    }
}

/// The receiver's side.
impl State {
    #[inline(always)]
    pub fn handle_short(&mut self, from: Peer, envelope: Envelope, data: &[u8]) {
        let len = data.len();
        match self.posted.take(&envelope) {
            Some(receive) => {
                self.note_match(receive, &envelope, len);
                self.receiving(receive).payload.write(0, data);
                self.finish_eager(receive, from, Request::SENT, len);
                self.is_satisfied |= len >= DEAR_COPY;
            }
            None if self.is_deserted(envelope.context) => self.repay(from, len),
            None => {
                let body = Body::Held(SmallVec::from_slice(data));
                self.unexpected_bytes += len;
                self.unexpected.push(envelope, Arrival { from, len, send: Request::SENT, body });
            }
        }
    }

    pub fn handle_eager(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (Header { envelope, len, send, .. }, _) = FromBytes::read_from_prefix(bytes).ok()?;
        let len = usize::try_from(len).ok().filter(|&len| len <= weft_protocol::LONGEST_EAGER)?;
        let data = bytes.get(wire::eager_header(len)..)?;
        let incoming = match self.posted.take(&envelope) {
            Some(receive) => {
                self.note_match(receive, &envelope, len);
                Incoming::Matched { receive, send, arrived: 0, len }
            }
            None => Incoming::Unmatched { envelope, send, bytes: Vec::with_capacity(len), len },
        };
        match self.queues(from).incoming.replace(incoming) {
            None => self.handle_more(from, data),
            Some(_) => None,
        }
    }

    pub fn handle_more(&mut self, from: Peer, data: &[u8]) -> Option<()> {
        let mut incoming = self.queues(from).incoming.take()?;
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
        match incoming {
            _ if missing > 0 => {
                self.queues(from).incoming = Some(incoming);
                return Some(());
            }
            Incoming::Matched { receive, send, len, .. } => {
                self.finish_eager(receive, from, send, len);
                self.is_satisfied = true;
            }
            Incoming::Unmatched { envelope, send, bytes, len } => {
                self.arrive(envelope, Arrival { from, len, send, body: Body::Held(bytes.into()) });
            }
        }
        self.retire_queues(from);
        Some(())
    }
}
