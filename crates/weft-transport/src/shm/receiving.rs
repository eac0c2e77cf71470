//! Polling: the inbox, and the rings that have had frames lately.
//!
//! A granted ring that stays empty is parked. Its writer then points to it in the inbox, so the cost
//! of an empty poll does not follow the number of rings.

use super::connection::{BOUNCED, GRANT, Inbound, Inflow, RING_FOLLOWS};
use super::inbox::{Header, WAITER_BITS};
use super::{ConnectionId, Inbox, Shm};
use crate::post::Sink;

/// Frames taken from one ring in one poll, so that a busy peer cannot starve the others.
const BATCH: usize = 64;

/// Polls from one look for empty rings to the next. They take a thousand times as long as the two
/// locked instructions that a parked ring costs its next frame.
pub const REVIEW_PERIOD: u32 = 1 << 14;

impl Shm {
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.streak.1 = 0;
        let mut any = self.poll_rings(sink);
        if !self.is_inbox_idle() {
            any |= self.poll_inbox(sink);
        }
        if !self.transfers.is_empty() {
            self.transfers.advance(&mut self.connections, sink);
            any = true;
        }
        if !self.faults.is_empty() {
            self.faults.report(sink);
        }
        any
    }

    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.streak.1 = 0;
        self.transfers.is_empty()
            && self.faults.is_empty()
            && self.inbound.iter_mut().all(|inbound| inbound.reader.is_empty())
            && self.is_inbox_idle()
    }

    /// It counts a poll.
    #[inline(always)]
    fn is_inbox_idle(&mut self) -> bool {
        let Some(inbox) = &mut self.inbox else { return true };
        inbox.polls += 1;
        inbox.polls < REVIEW_PERIOD && inbox.reader.is_empty() && self.ungreeted.is_empty()
    }

    #[inline(always)]
    fn poll_rings(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for Inbound { reader, peer, connection, .. } in &mut self.inbound {
            let (index, mut taken) = (*connection as usize, 0);
            while reader.pop(
                #[inline(always)]
                |ring, label, cell| {
                    let (kind, frame, buffer) = match u8::try_from(label) {
                        Ok(kind) => (kind, cell, None),
                        Err(_) if label == BOUNCED => {
                            let pool = self.pool.as_ref().map(|(pool, _)| pool);
                            let (kind, frame, buffer) = self.connections[index].find(cell, pool);
                            // SAFETY: the descriptor has made the buffer ours until it is released
                            // below, and the ring has ordered the peer's writes before this.
                            (kind, unsafe { &*frame }, Some(buffer))
                        }
                        Err(_) => {
                            return self.connections[index]
                                .buffers
                                .answer_recall(ring.given_back());
                        }
                    };
                    sink.frame(*peer, kind, frame);
                    if let Some(buffer) = buffer {
                        self.connections[index].buffers.release(buffer, ring.given_back());
                    }
                },
            ) {
                taken += 1;
                if taken == BATCH || sink.is_satisfied() {
                    break;
                }
            }
            any |= taken > 0;
            if taken > 0 && reader.memory.writer().needs_waking() {
                self.sockets.ring_doorbell(&self.connections[index].address);
            }
        }
        any
    }

    fn own_inbox(&mut self) -> &mut Inbox {
        self.inbox.as_mut().expect("only a process that has an inbox polls it")
    }

    #[inline(never)]
    fn poll_inbox(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = self.prepare_inbox();
        while let Some(Header { sender, label, len }) = self.own_inbox().reader.peek() {
            any = true;
            let id = ConnectionId(sender);
            match self.connections[id.index()].inflow {
                Inflow::GivenUp => {
                    self.own_inbox().reader.pop(0, |_| {});
                    continue;
                }
                _ if label == GRANT => {
                    self.own_inbox().reader.pop(0, |_| {});
                    self.handle_grant(id);
                    continue;
                }
                // The sender has left its ring, and what is still there comes first.
                Inflow::Ring => {
                    if !self.end_ring(id) {
                        break;
                    }
                }
                Inflow::Inbox | Inflow::Granted | Inflow::Accepted(_) => {}
            }
            let peer = self.connections[id.index()].peer;
            self.own_inbox().reader.pop(
                len,
                #[inline(always)]
                |frame| sink.frame(peer, label as u8, frame),
            );
            if label & RING_FOLLOWS == 0 {
                self.count_frame(id)
            } else {
                self.start_ring(id)
            }
            if sink.is_satisfied() {
                break;
            }
        }
        self.free_cells();
        any
    }

    /// Does all that is due but reading frames. True if a waiter may have something to do.
    fn prepare_inbox(&mut self) -> bool {
        let inbox = self.own_inbox();
        inbox.reader.refill();
        let (is_pointed, is_due) =
            (inbox.reader.take_pointer_to_ring(), inbox.polls >= REVIEW_PERIOD);
        if is_due {
            inbox.polls = 0;
            self.park(|ring| {
                let frames = ring.reader.frames();
                std::mem::replace(&mut ring.reviewed, frames) == frames
            });
        }
        let has_unparked = (is_pointed || is_due) && self.unpark();
        (!self.ungreeted.is_empty() && self.answer_greetings()) || has_unparked
    }

    pub(super) fn free_cells(&mut self) {
        let Some(Inbox { reader, .. }) = &mut self.inbox else { return };
        reader.free();
        reader.take_waiters(|bit| {
            for connection in self.connections.iter().skip(bit).step_by(WAITER_BITS) {
                self.sockets.ring_doorbell(&connection.address);
            }
        });
    }

    /// Stops polling the granted rings that `is_idle` picks.
    pub(super) fn park(&mut self, mut is_idle: impl FnMut(&mut Inbound) -> bool) {
        for ring in self.inbound.extract_if(.., |ring| !ring.is_permanent && is_idle(ring)) {
            ring.reader.memory.reader().set(true);
            self.parked.push(ring);
        }
    }

    /// Polls those again that have been written to. True if there are any.
    ///
    /// A writer can miss that its ring has just been parked, as it can miss a sleeper. So this also
    /// runs unasked: at each review and tick, and before each sleep.
    pub(super) fn unpark(&mut self) -> bool {
        let is_written =
            |ring: &mut Inbound| ring.reader.has_frame() || !ring.reader.memory.reader().is_set();
        let count = self.inbound.len();
        for ring in self.parked.extract_if(.., is_written) {
            ring.reader.memory.reader().set(false);
            self.inbound.push(ring);
        }
        self.inbound.len() > count
    }
}
