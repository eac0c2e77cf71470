//! The Cooperative protocol: the sender pipelines from the front, and the receiver reads from the
//! back whenever no frames come.
//!
//! So a message moves at the pipeline's speed while its sender is inside MPI, and still moves when
//! that has left to compute. The ends need not agree on a boundary: bytes that both deliver are equal.

use weft_transport::Transport;

use super::request::{Receiving, Request, Work};
use super::state::State;

/// Polls with no frame before the receiver reads. They outlast the copy of one frame.
const IDLE_POLLS: u32 = 100;

/// The bytes of one read. They are few at first, since a sender that comes back has no part in them.
const READ_BYTES: (usize, usize) = (64 << 10, 1 << 20);

impl State {
    /// Polls until a pipeline moves, or else reads once.
    #[inline(never)]
    pub fn cooperate(&mut self, transport: &mut impl Transport) {
        while let Some(receive) = self.next_to_read() {
            let cooperation = &mut self.cooperation;
            if std::mem::take(&mut cooperation.has_moved) {
                (cooperation.idle_polls, cooperation.read_bytes) = (0, 0);
                return;
            }
            let is_stalled = cooperation.idle_polls >= IDLE_POLLS;
            if is_stalled {
                self.read_back(transport, receive);
            } else {
                cooperation.idle_polls += 1;
                std::hint::spin_loop();
            }
            self.poll(transport);
            if is_stalled {
                return;
            }
        }
    }

    /// The oldest receive that could read more, unless it is reading now.
    fn next_to_read(&mut self) -> Option<Request> {
        while let Some(&receive) = self.cooperation.receives.front() {
            if let Work::Receive(Receiving { rendezvous: Some(it), .. }) =
                &self.requests[receive].work
                && it.is_cooperative
                && it.rkey.is_some()
            {
                return (it.reading == 0).then_some(receive);
            }
            self.cooperation.receives.pop_front();
        }
        (self.cooperation.idle_polls, self.cooperation.read_bytes) = (0, 0);
        None
    }

    fn read_back(&mut self, transport: &mut impl Transport, receive: Request) {
        let most = (self.cooperation.read_bytes * 4).clamp(READ_BYTES.0, READ_BYTES.1);
        self.cooperation.read_bytes = most;
        let rendezvous = self.rendezvous(receive);
        rendezvous.reading = most.min(rendezvous.end - rendezvous.arrived);
        let range = rendezvous.end - rendezvous.reading..rendezvous.end;
        if !self.start_read(transport, receive, range) {
            self.end_read_back(receive, false);
        }
    }

    /// After a failure, the pipeline brings the rest.
    pub fn end_read_back(&mut self, receive: Request, succeeded: bool) {
        let rendezvous = self.rendezvous(receive);
        let len = std::mem::take(&mut rendezvous.reading);
        if succeeded {
            rendezvous.end -= len;
        } else {
            rendezvous.rkey = None;
        }
        self.finish_if_whole(receive);
    }
}
