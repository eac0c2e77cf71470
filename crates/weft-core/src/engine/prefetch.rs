//! Fetches a message that has no receive yet, because only its sender's lack of credit made it an RTS.
//!
//! In a job of two it would have been eager, and a program may need its send to complete. So once the
//! pool has room, the receiver sends a CTS that names no receive. The message keeps its place among
//! the unexpected ones throughout.

use weft_transport::{Frame, Peer};

use super::credit::{Loan, Prefetch};
use super::message::Envelope;
use super::request::Request;
use super::state::{Arrival, Body, Rts, State, message_id};
use super::wire::{Control, Cts};

impl State {
    #[cold]
    pub fn queue_prefetch(&mut self, envelope: Envelope, arrival: Arrival, is_paid: bool) {
        let (Arrival { from, len, send, .. }, serial) = (arrival, self.pool.next_serial);
        self.pool.next_serial += 1;
        let prefetch = Prefetch { from, send, len, is_paid, bytes: None, receive: None };
        self.pool.prefetches.insert(serial, prefetch);
        self.pool.unfinished.insert(message_id(from, send), serial);
        self.pool.waiting.insert(serial);
        let arrival = Arrival { from, len, send: Request::SENT, body: Body::Prefetch(serial) };
        // Once it has been fetched, its sender would never abandon it.
        if self.is_deserted(envelope.context) {
            return self.drop_message(arrival);
        }
        self.unexpected.push(envelope, arrival);
        self.lend();
    }

    /// False if some still wait for room.
    pub fn start_prefetches(&mut self) -> bool {
        while let Some(&serial) = self.pool.waiting.first() {
            let prefetch @ &Prefetch { from, send, len, .. } = &self.pool.prefetches[&serial];
            let loan = self.pool.loan(from);
            let prefetched = loan.prefetched + prefetch.cost();
            // Past a full share, it would wait for its receive in a job of two as well.
            if prefetched <= self.limits.share {
                if prefetch.cost() > self.pool.free {
                    return false;
                }
                self.pool.set_loan(from, Loan { prefetched, ..loan });
                self.unexpected_bytes += len;
                self.prefetch(serial).bytes = Some(self.fetch(from, send, len));
            }
            self.pool.waiting.pop_first();
        }
        true
    }

    /// The bytes that are here at once.
    fn fetch(&mut self, from: Peer, send: Request, len: usize) -> Vec<u8> {
        if from != self.me {
            self.tell(from, Control::Cts(Cts { send, receive: Request::SENT, len: len as u64 }));
            return Vec::with_capacity(len);
        }
        let mut bytes = vec![0; len];
        self.sending(send).payload.packed(0..len).write(&mut bytes);
        self.pool.unfinished.remove(&message_id(from, send));
        self.complete(send);
        bytes
    }

    fn prefetch(&mut self, serial: u64) -> &mut Prefetch {
        self.pool.prefetches.get_mut(&serial).expect("it lasts until its message is taken")
    }

    #[cold]
    pub fn handle_prefetched(&mut self, from: Peer, send: Request, data: &[u8]) -> Option<()> {
        let serial = *self.pool.unfinished.get(&message_id(from, send))?;
        let &mut Prefetch { len, ref mut bytes, receive, .. } = self.prefetch(serial);
        let bytes = bytes.as_mut().filter(|bytes| bytes.len() + data.len() <= len)?;
        bytes.extend_from_slice(data);
        if bytes.len() == len {
            self.pool.unfinished.remove(&message_id(from, send));
            if let Some(receive) = receive {
                self.deliver_prefetch(receive, serial);
            }
        }
        Some(())
    }

    #[cold]
    pub fn deliver_prefetch(&mut self, receive: Request, serial: u64) {
        let &mut Prefetch { from, send, .. } = self.prefetch(serial);
        if self.prefetch(serial).bytes.is_some() && self.is_unfinished(serial) {
            self.prefetch(serial).receive = Some(receive);
            return;
        }
        let Prefetch { bytes, is_paid, .. } = self.remove_prefetch(serial);
        match bytes {
            Some(bytes) => {
                self.receiving(receive).payload.write(0, &bytes);
                self.complete(receive);
            }
            None => self.deliver_rts(receive, (from, send), Rts::default()),
        }
        self.repay_rts(from, is_paid);
        self.lend();
    }

    /// Once a send has ended, another may bear its number.
    fn is_unfinished(&mut self, serial: u64) -> bool {
        let &mut Prefetch { from, send, .. } = self.prefetch(serial);
        self.pool.unfinished.get(&message_id(from, send)) == Some(&serial)
    }

    /// Drops the message of a cancelled send, unless its data has been asked for or it is matched.
    pub fn withdraw_prefetch(&mut self, serial: u64) -> bool {
        let is_withdrawn = self.prefetch(serial).bytes.is_none()
            && self.unexpected.withdraw(Body::id_of_prefetch(serial)).is_some();
        if is_withdrawn {
            let Prefetch { from, is_paid, .. } = self.remove_prefetch(serial);
            self.repay_rts(from, is_paid);
            self.lend();
        }
        is_withdrawn
    }

    /// Gives its room back to the pool.
    pub fn remove_prefetch(&mut self, serial: u64) -> Prefetch {
        let is_unfinished = self.is_unfinished(serial);
        let prefetch = self.pool.prefetches.remove(&serial).expect("it has just been seen");
        if is_unfinished {
            self.pool.unfinished.remove(&message_id(prefetch.from, prefetch.send));
        }
        self.pool.waiting.remove(&serial);
        if prefetch.bytes.is_some() {
            let loan = self.pool.loan(prefetch.from);
            let prefetched = loan.prefetched - prefetch.cost();
            self.pool.set_loan(prefetch.from, Loan { prefetched, ..loan });
            self.unexpected_bytes -= prefetch.len;
        }
        prefetch
    }
}
