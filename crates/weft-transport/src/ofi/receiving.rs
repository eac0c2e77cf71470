//! Reads the completion queue, keeps receives posted, and delivers messages in order.

use std::mem::MaybeUninit;
use std::slice;

use weft_fabric::{Completion, Failure};
use zerocopy::FromBytes;

use super::Ofi;
use super::operations::{Operation, Role};
use super::pair::Header;
use crate::link::Events;
use crate::peer::Peer;

/// For all peers. The provider holds what comes when it is full.
const RECEIVE_BYTES: usize = 1 << 20;

/// How many buffers that is cut into, where each takes several messages.
const SHARED_BUFFERS: usize = 4;

const POLL_ENTRIES: usize = 32;

impl Ofi {
    pub(super) fn start_receiving(&mut self, most_receives: usize) -> Result<(), String> {
        let len = if self.has_multi_receive {
            RECEIVE_BYTES / SHARED_BUFFERS
        } else {
            self.message_bytes
        };
        let count = (RECEIVE_BYTES / len).min(most_receives.max(1));
        let all = self.buffers.map(count * len)?;
        for index in 0..count {
            let operation = self.operations.start(Role::Receive(all.part(index * len, len)));
            self.post_receive(operation).map_err(|error| error.to_string())?;
        }
        self.buffers.grow()
    }

    /// One that is refused is tried again at the next poll.
    fn post_receive(&mut self, operation: Operation) -> weft_fabric::Result<()> {
        let (Role::Receive(buffer), Some(endpoint)) =
            (self.operations.role(operation), &mut self.endpoint)
        else {
            return Ok(());
        };
        // SAFETY: the provider has released the buffer and the context, which outlive the endpoint.
        let posted = unsafe { endpoint.receive(*buffer, operation.context()) };
        if posted != Ok(true) {
            self.idle_receives.push(operation);
        }
        posted.map(drop)
    }

    /// True if anything has completed.
    #[inline]
    pub(super) fn take_completions(&mut self, events: &mut impl Events) -> bool {
        if !self.idle_receives.is_empty() {
            self.post_idle_receives();
        }
        let Some(endpoint) = &mut self.endpoint else { return false };
        let mut room = [const { MaybeUninit::uninit() }; POLL_ENTRIES];
        match endpoint.poll(&mut room) {
            Ok([]) => false,
            Ok(completions) => {
                completions.iter().for_each(|completion| self.complete(completion, events));
                true
            }
            Err(failure) => self.handle_failure(*failure, events),
        }
    }

    #[cold]
    fn post_idle_receives(&mut self) {
        for operation in std::mem::take(&mut self.idle_receives) {
            if let Err(error) = self.post_receive(operation) {
                self.stray_error = Some(error.to_string());
            }
        }
    }

    #[inline]
    fn complete(&mut self, completion: &Completion, events: &mut impl Events) {
        // SAFETY: every operation is posted with a context of `self.operations`.
        let Some(operation) = (unsafe { Operation::of(completion.context()) }) else { return };
        let Role::Receive(buffer) = *self.operations.role(operation) else {
            return self.end_operation(operation, None, events);
        };
        let (start, len) = completion.message();
        if len > 0 {
            let start = if self.has_multi_receive { start } else { buffer.start() };
            weft_valgrind::will_be_written(start.cast_mut(), len);
            // SAFETY: the provider has put a message there, and leaves it until the buffer is posted.
            self.handle_arrival(unsafe { slice::from_raw_parts(start, len) }, events);
        }
        if completion.releases_buffer() || !self.has_multi_receive {
            let _ = self.post_receive(operation);
        }
    }

    /// A message that is lost, or whose sender is not known, leaves its pair silent.
    #[cold]
    fn handle_failure(&mut self, failure: Failure, events: &mut impl Events) -> bool {
        // SAFETY: every operation is posted with a context of `self.operations`.
        let Some(operation) = (unsafe { Operation::of(failure.context) }) else {
            self.stray_error = Some(failure.text);
            return false;
        };
        if !matches!(self.operations.role(operation), Role::Receive(_)) {
            self.end_operation(operation, Some(failure.text), events);
        } else if failure.releases_buffer || !self.has_multi_receive {
            self.idle_receives.push(operation);
        }
        true
    }

    #[inline]
    fn end_operation(
        &mut self,
        operation: Operation,
        error: Option<String>,
        events: &mut impl Events,
    ) {
        match self.operations.end(operation) {
            Role::Send(peer, buffer) => {
                self.buffers.give_back(buffer);
                if let Some(pair) = self.pairs.get_mut(peer) {
                    (pair.sends, self.sends) = (pair.sends - 1, self.sends - 1);
                }
                if let Some(error) = error {
                    self.break_pair(peer, format!("a send failed: {error}"), events);
                }
            }
            Role::Part { transfer, len } => self.end_part(transfer, len, error, events),
            Role::Abandoned { bounce: Some(buffer), .. } => self.buffers.give_back(buffer),
            Role::Abandoned { .. } | Role::Free | Role::Receive(_) => {}
        }
    }

    /// Anyone who can reach the endpoint may have sent it.
    #[inline]
    fn handle_arrival(&mut self, message: &[u8], events: &mut impl Events) {
        let Ok((header, _)) = Header::ref_from_prefix(message) else { return };
        // As numbers, so that the time taken does not tell how many bytes were right.
        if u128::from_ne_bytes(header.proof) != u128::from_ne_bytes(self.proof) {
            return;
        }
        let (from, number) = (Peer(header.from.get()), header.number.get());
        if number != self.pairs.get(from).map_or(0, |pair| pair.next_in) {
            return self.hold(from, number, message);
        }
        self.deliver(from, message, events);
        if !self.early.is_empty() {
            self.deliver_held(from, events);
        }
    }

    #[cold]
    fn hold(&mut self, from: Peer, number: u32, message: &[u8]) {
        if !self.endings.contains_key(&from) {
            self.early.insert((from, number), message.into());
        }
    }

    #[cold]
    fn deliver_held(&mut self, from: Peer, events: &mut impl Events) {
        while let Some(pair) = self.pairs.get(from)
            && let Some(message) = self.early.remove(&(from, pair.next_in))
        {
            self.deliver(from, &message, events);
        }
    }

    #[inline(always)]
    fn deliver(&mut self, from: Peer, message: &[u8], events: &mut impl Events) {
        let Ok((header, rest)) = Header::ref_from_prefix(message) else { return };
        let Some((greeting, batches)) = rest.split_at_checked(header.greeting_len.get().into())
        else {
            return;
        };
        if self.pairs.get(from).is_none() {
            self.meet(from, greeting, events);
        }
        let Some(pair) = self.pairs.get_mut(from) else { return };
        (pair.next_in, pair.has_heard) = (pair.next_in.wrapping_add(1), true);
        if header.is_cut.get() == 0 && pair.joined.is_empty() {
            return events.batch(from, batches);
        }
        pair.joined.extend(batches);
        if header.is_cut.get() == 0 {
            events.batch(from, &std::mem::take(&mut pair.joined));
        }
    }

    #[cold]
    fn meet(&mut self, from: Peer, greeting: &[u8], events: &mut impl Events) {
        if events.greeting(from, greeting).is_some_and(|it| !self.add_pair(from, it)) {
            events.broken(from);
        }
    }
}
