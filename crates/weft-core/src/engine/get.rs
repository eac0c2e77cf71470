//! The Get protocol: the receiver reads the message where it lies.
//!
//! It reads at once if both buffers are worth keeping registered. Otherwise it reads in
//! [pieces](super::get_pieces) if the sender has measured that as faster than copying, or else
//! asks for a pipeline.

use std::ops::Range;

use weft_transport::{Token, Transport};

use super::request::{Receiving, Rendezvous, Request};
use super::state::State;

impl State {
    pub fn start_get(&mut self, transport: &mut impl Transport, receive: Request) {
        let Rendezvous { from, rkey, pieces, end, .. } = *self.rendezvous(receive);
        let memory = self.receiving(receive).payload.contiguous().expect("it is read in place");
        let advice = transport.advise(from, memory.slice(0..end));
        match pieces.filter(|_| advice.may_register) {
            _ if rkey.is_some() && advice.is_reused => {
                if !self.start_read(transport, receive, 0..end) {
                    self.end_get(receive, false);
                }
            }
            Some(pieces) => self.start_pieces(transport, receive, pieces, advice),
            None => self.end_get(receive, false),
        }
    }

    /// After a failure, the sender pipelines the data.
    pub fn end_get(&mut self, receive: Request, succeeded: bool) {
        if succeeded { self.finish_with_fin(receive) } else { self.send_cts(receive) }
    }

    /// Starts to read `range` of the message that `receive` has matched. False if the path cannot.
    pub fn start_read(
        &mut self,
        transport: &mut impl Transport,
        receive: Request,
        range: Range<usize>,
    ) -> bool {
        let Receiving { payload, rendezvous: Some(rendezvous), .. } = self.receiving(receive)
        else {
            unreachable!("only a receive that has matched an RTS reads")
        };
        let (Some(memory), Some(rkey)) = (payload.contiguous(), &rendezvous.rkey) else {
            return false;
        };
        let (offset, into) = (range.start, memory.slice(range));
        // SAFETY: the payload is lent to the receive, which stays pending until the token is reported.
        unsafe { transport.read(rendezvous.from, rkey, offset, into, Token(receive.index())) }
    }
}
