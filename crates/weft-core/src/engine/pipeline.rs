//! The Pipeline protocol: after CTS, the sender copies the message into frames and the receiver out.

use weft_transport::{Capabilities, FRAME_HEADER, Peer, Transport};
use zerocopy::FromBytes;

use super::fragment::send_fragment;
use super::request::{Receiving, Request, Stage, Work};
use super::state::State;
use super::wire::{self, DataHeader, padded};

impl State {
    /// Sends the next frame of a send in [`Stage::Pipeline`]. `None` if the transport has no room.
    pub fn send_data(
        &mut self,
        transport: &mut impl Transport,
        path: (Peer, &Capabilities),
        (send, receive): (Request, Request),
        (sent, len): (usize, usize),
    ) -> Option<Stage> {
        let header = (wire::DATA, &padded(DataHeader { send, receive })[..]);
        let more =
            send_fragment(transport, path, header, &mut self.sending(send).payload, sent..len)?;
        self.cooperation.has_moved = true;
        Some(Stage::Pipeline { receive, sent: sent + more, len })
    }

    pub fn handle_data(&mut self, from: Peer, bytes: &[u8]) -> Option<()> {
        let (DataHeader { send, receive }, _) = FromBytes::read_from_prefix(bytes).ok()?;
        let data = bytes.get(FRAME_HEADER..)?;
        if receive == Request::SENT {
            return self.handle_prefetched(from, send, data);
        }
        self.cooperation.has_moved = true;
        // A cooperative receive may have ended with frames on their way. Their send lives until it
        // gets FIN, after the last of them, so no other receive can have matched its number.
        if let Work::Receive(Receiving { payload, rendezvous: Some(rendezvous), .. }) =
            self.requests.work(receive)?
            && (rendezvous.from, rendezvous.send) == (from, send)
        {
            payload.write(rendezvous.arrived, data);
            rendezvous.arrived += data.len();
            self.finish_if_whole(receive);
        }
        Some(())
    }

    /// Completes a receive whose frames have met what it has read itself.
    pub fn finish_if_whole(&mut self, receive: Request) {
        let rendezvous = self.rendezvous(receive);
        if rendezvous.arrived >= rendezvous.end && rendezvous.reading == 0 {
            if rendezvous.is_cooperative {
                self.finish_with_fin(receive);
            } else {
                self.complete(receive);
            }
            self.is_satisfied = true;
        }
    }
}
