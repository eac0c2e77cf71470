//! Gathers batches into messages, and posts them.

use std::time::Duration;
use std::{ptr, slice};

use zerocopy::IntoBytes;

use super::Ofi;
use super::operations::Role;
use super::pair::{Draft, HEADER_BYTES, Header};
use super::waking::{LATE, SOON};
use crate::link::{BATCH_BYTES, Events};
use crate::peer::Peer;

/// The sends under way to one peer, and to all. A peer that has none may always have one, so those
/// that are stopped or dead hold up no other.
const PAIR_SENDS: u32 = 32;
const ALL_SENDS: u32 = 256;

impl Ofi {
    /// Takes a copy of a batch. After false, the next call for the peer has the same bytes first.
    #[inline]
    pub(super) fn send_batch(&mut self, peer: Peer, batch: &[u8]) -> bool {
        let (polls, message_bytes) = (self.polls, self.message_bytes);
        loop {
            let Some(pair) = self.pairs.get_mut(peer).filter(|it| it.symptom.is_none()) else {
                return false;
            };
            let rest = &batch[pair.cut_at..];
            let draft = match &mut pair.draft {
                Some(draft) if rest.len() <= message_bytes - draft.len => draft,
                Some(_) => match self.post_draft(peer) {
                    true => continue,
                    false => return false,
                },
                none => {
                    let Some(buffer) = self.buffers.take() else { return false };
                    let greeting = if pair.has_heard { &[] } else { &pair.greeting[..] };
                    let header = Header {
                        proof: pair.proof,
                        from: self.me.0.into(),
                        number: pair.next_out.into(),
                        greeting_len: (greeting.len() as u16).into(),
                        is_cut: u16::from(
                            HEADER_BYTES + greeting.len() + rest.len() > message_bytes,
                        )
                        .into(),
                    };
                    let draft = none.insert(Draft { buffer, len: 0 });
                    append(draft, header.as_bytes());
                    if pair.next_out == 0 {
                        append(draft, greeting);
                        pair.greeting = Vec::new();
                    }
                    pair.next_out = pair.next_out.wrapping_add(1);
                    draft
                }
            };
            let room = message_bytes - draft.len;
            if rest.len() > room {
                append(draft, &rest[..room]);
                pair.cut_at += room;
                self.list(peer, SOON);
                continue;
            }
            append(draft, rest);
            let is_full = room < 2 * rest.len();
            pair.cut_at = 0;
            if pair.burst.0 != polls {
                pair.burst = (polls, 0);
            }
            // A frame of the greatest length is almost never the last of its message.
            let is_followed = batch.len() == BATCH_BYTES;
            let is_urgent = !is_followed && pair.burst.1 < self.burst;
            pair.burst.1 += u32::from(is_urgent);
            if !((is_urgent || is_full) && self.post_draft(peer)) {
                self.list(peer, if is_followed { LATE } else { SOON });
            }
            return true;
        }
    }

    /// Has the next poll post what waits for `peer`, or else the service thread after `delay`.
    #[inline]
    pub(super) fn list(&mut self, peer: Peer, delay: Duration) {
        if let Some(pair) = self.pairs.get_mut(peer).filter(|pair| !pair.is_listed) {
            pair.is_listed = true;
            self.unposted.push(peer);
        }
        self.waking.remind(delay);
    }

    /// False if the message has to wait. An error is left in the pair's symptom.
    #[inline]
    fn post_draft(&mut self, peer: Peer) -> bool {
        let (Some(pair), Some(endpoint)) = (self.pairs.get_mut(peer), &mut self.endpoint) else {
            return false;
        };
        let Some(Draft { buffer, len }) = pair.draft else { return true };
        // Until a peer has answered, each message gets a completion, whose error says what is wrong.
        let posted = if len <= self.inject_bytes && pair.has_heard {
            // SAFETY: the draft has written this much of its buffer.
            let bytes = unsafe { slice::from_raw_parts(buffer.start(), len) };
            let posted = endpoint.inject(pair.address, bytes);
            if let Ok(true) = posted {
                self.buffers.give_back(buffer);
            }
            posted
        } else if pair.sends >= PAIR_SENDS || (pair.sends > 0 && self.sends >= ALL_SENDS) {
            return false;
        } else {
            let operation = self.operations.start(Role::Send(peer, buffer));
            // SAFETY: the buffer and the context are not used again until the completion, and
            // outlive the endpoint.
            let posted =
                unsafe { endpoint.send(pair.address, buffer.part(0, len), operation.context()) };
            if let Ok(true) = posted {
                (pair.sends, self.sends) = (pair.sends + 1, self.sends + 1);
            } else {
                self.operations.end(operation);
            }
            posted
        };
        match posted {
            Ok(true) => pair.draft = None,
            Ok(false) => return false,
            Err(error) => {
                pair.symptom = Some(error.to_string());
                self.list(peer, SOON);
                return false;
            }
        }
        true
    }

    /// Tries once to post all that waits, and reports the pairs that have met an error. True if
    /// anything has changed.
    #[inline(never)]
    pub(super) fn post_waiting(&mut self, events: &mut impl Events) -> bool {
        let (mut has_changed, mut index) = (false, 0);
        while let Some(&peer) = self.unposted.get(index) {
            if let Some(pair) = self.pairs.get(peer).filter(|pair| pair.symptom.is_none()) {
                has_changed |= pair.draft.is_some() && self.post_draft(peer);
                has_changed |= self.post_parts(peer);
            }
            if let Some(pair) = self.pairs.get_mut(peer) {
                if pair.symptom.is_some() {
                    has_changed = true;
                    events.broken(peer);
                } else if pair.draft.is_some() || !pair.waiting.is_empty() {
                    index += 1;
                    continue;
                }
                pair.is_listed = false;
            }
            self.unposted.swap_remove(index);
        }
        has_changed
    }
}

#[inline(always)]
fn append(draft: &mut Draft, bytes: &[u8]) {
    let room = draft.buffer.part(draft.len, bytes.len());
    // SAFETY: the part lies in the buffer, which is the draft's alone.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), room.start(), bytes.len()) };
    draft.len += bytes.len();
}
