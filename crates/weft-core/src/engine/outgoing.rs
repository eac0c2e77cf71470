//! Turns queued sends and replies into frames, as far as the transport has room.

use weft_transport::{Access, Capabilities, Peer, Post, Token, Transport, Way};
use zerocopy::IntoBytes;

use super::message::SendMode;
use super::payload::Payload;
use super::request::{Request, Sending, Stage, Work};
use super::state::{Deferred, State};
use super::wire::{self, Announcement, Control, Stream, padded};

/// Frames for one peer in one go. Receiving in between keeps two-way traffic flowing.
const BURST: usize = 32;

/// Longer frames cost less, but the receiver idles during the first and the sender during the last.
const FRAMES_OF_A_STREAM: usize = 8;

/// Sends `header`, then as much of `payload[range]` as fits. Says how much that was.
#[inline(always)]
fn post(
    transport: &mut impl Transport,
    (to, capabilities): (Peer, Capabilities),
    (kind, header): (u8, &[u8]),
    payload: &Payload,
    range: std::ops::Range<usize>,
) -> Option<usize> {
    let frame = match range.end / FRAMES_OF_A_STREAM {
        share if share > capabilities.frame => {
            let even = (1 << share.ilog2()) + wire::PADDED_HEADER;
            transport.stream_frame(to).min(even).max(capabilities.frame)
        }
        _ => capabilities.frame,
    };
    let len = range.len().min(frame - header.len());
    let post = match payload.slice(range.start..range.start + len) {
        Some(data) => transport.try_send_parts(to, kind, header, data),
        None => transport.try_send(to, kind, header.len() + len, |slot| {
            let (head, rest) = slot.split_at_mut(header.len());
            head.copy_from_slice(header);
            payload.read(range.start, rest);
        }),
    };
    (post == Post::Done).then_some(len)
}

impl State {
    pub fn sending(&mut self, send: Request) -> &mut Sending {
        match &mut self.requests[send].work {
            Work::Send(sending) => sending,
            _ => unreachable!("only sends are queued"),
        }
    }

    #[inline(always)]
    pub fn needs_flush(&self) -> bool {
        !self.deferred.is_empty() || !self.backlog.is_empty()
    }

    #[inline(always)]
    pub fn flush(&mut self, transport: &mut impl Transport) {
        if self.needs_flush() {
            self.flush_all(transport);
        }
    }

    #[inline(never)]
    fn flush_all(&mut self, transport: &mut impl Transport) {
        while let Some(work) = self.deferred.pop_front() {
            match work {
                Deferred::FinishSend(send) => self.finish_send(transport, send),
                Deferred::Read { receive, rkey } => {
                    let len = self.requests[receive].completion.status.bytes;
                    let receiving = self.receiving(receive);
                    let (from, _) = receiving.offer.expect("only offers are read");
                    // SAFETY: the payload holds `len` bytes, and is lent to the receive, which
                    // stays pending until the token is reported.
                    let started = receiving.payload.contiguous().is_some_and(|into| unsafe {
                        transport.read(from, &rkey, 0, into, len, Token(receive.index()))
                    });
                    if !started {
                        self.end_read(receive, false);
                    }
                }
            }
        }
        let mut position = 0;
        while let Some(&peer) = self.backlog.get(position) {
            if self.flush_channel(transport, peer).is_some() {
                self.channel(peer).is_backlogged = false;
                self.backlog.swap_remove(position);
            } else {
                position += 1;
            }
        }
    }

    /// `None` if something is left.
    fn flush_channel(&mut self, transport: &mut impl Transport, peer: Peer) -> Option<()> {
        let capabilities = transport.capabilities(peer);
        for _ in 0..BURST {
            if !self.channel(peer).held.is_empty() {
                self.release_held(peer);
            }
            let channel = self.channel(peer);
            if let Some(control) = channel.controls.front() {
                let (kind, bytes) = control.encode();
                let post =
                    transport.try_send(peer, kind, bytes.len(), |slot| slot.copy_from_slice(bytes));
                (post == Post::Done).then(|| channel.controls.pop_front())?;
            } else if let Some(send) = channel.sends.front() {
                self.transmit(transport, (peer, capabilities), send)?;
            } else {
                if channel.held.is_empty() {
                    channel.short_below =
                        capabilities.eager.min(capabilities.frame - wire::SHORT_HEADER) + 1;
                }
                return Some(());
            }
            self.events += 1;
        }
        None
    }

    /// Takes the oldest send of a channel one step on. `None` if the transport has no room.
    fn transmit(
        &mut self,
        transport: &mut impl Transport,
        path: (Peer, Capabilities),
        send: Request,
    ) -> Option<()> {
        let (peer, capabilities) = path;
        let most_offers = self.most_offers;
        let (envelope, len) = (self.sending(send).envelope, self.sending(send).payload.len());
        let channel = self.channel(peer);
        let (has_credit, may_offer) =
            (channel.has_credit_for(len), channel.unanswered < most_offers);
        let is_behind_held = channel.held.has(&envelope);
        let sending = self.sending(send);
        let payload = &sending.payload;
        let announce = |send| Announcement { envelope, len: len as u64, send, reserved: 0 };
        let way = match (sending.stage, sending.mode) {
            (Stage::New | Stage::Released, SendMode::Attended | SendMode::Collective) => {
                transport.faster_way(peer, len)
            }
            _ => None,
        };
        let is_read = match way {
            Some(Way::Frames) => false,
            Some(Way::Read) if sending.mode == SendMode::Collective => true,
            // A small message that lacks only credit is not worth pinning.
            _ => len > capabilities.eager,
        };
        let is_eager = len <= capabilities.eager && has_credit && !is_read;
        let stage = match sending.stage {
            Stage::New if is_behind_held || !(is_eager || may_offer) => Stage::Held,
            Stage::New | Stage::Released if is_eager => {
                let then_wait = sending.mode == SendMode::Synchronous;
                let announcement = padded(announce(if then_wait { send } else { Request::SENT }));
                let header = if !then_wait && wire::SHORT_HEADER + len <= capabilities.frame {
                    (wire::SHORT, envelope.as_bytes())
                } else {
                    (wire::EAGER, &announcement[..wire::eager_header(len)])
                };
                let sent = post(transport, path, header, payload, 0..len)?;
                self.channel(peer).charge(len);
                Stage::Streaming { sent, len, then_wait }
            }
            Stage::New | Stage::Released => {
                let address = payload.contiguous().filter(|_| is_read);
                // SAFETY: the payload is lent to the send, and `finish_send` deregisters it first.
                sending.rkey = address.and_then(|address| unsafe {
                    transport.register(peer, address, len, Access::Read)
                });
                self.channel(peer).bytes_sent += len as u64;
                Stage::Offering
            }
            Stage::Offering => {
                let announcement = announce(send);
                let rkey = sending.rkey.as_ref().map_or(&[][..], IntoBytes::as_bytes);
                let size = size_of::<Announcement>();
                let post = transport.try_send(peer, wire::OFFER, size + rkey.len(), |slot| {
                    slot[..size].copy_from_slice(announcement.as_bytes());
                    slot[size..].copy_from_slice(rkey);
                });
                (post == Post::Done).then_some(Stage::Waiting)?
            }
            Stage::Accepted { receive, len } => {
                let stream = padded(Stream { receive });
                let sent = post(transport, path, (wire::STREAM, &stream), payload, 0..len)?;
                Stage::Streaming { sent, len, then_wait: false }
            }
            Stage::Streaming { sent, len, then_wait } => {
                let sent = sent + post(transport, path, (wire::MORE, &[]), payload, sent..len)?;
                Stage::Streaming { sent, len, then_wait }
            }
            Stage::Held | Stage::Waiting | Stage::Answered => {
                unreachable!("these have left the queue")
            }
        };
        self.enter(transport, peer, send, stage);
        Some(())
    }

    /// Moves the oldest send of a channel to `stage`, and out of the queue if it has said its all.
    fn enter(&mut self, transport: &mut impl Transport, peer: Peer, send: Request, stage: Stage) {
        match stage {
            Stage::Streaming { sent, len, then_wait: false } if sent == len => {
                self.channel(peer).sends.pop_front();
                self.finish_send(transport, send);
            }
            Stage::Streaming { sent, len, .. } if sent == len => {
                self.enter(transport, peer, send, Stage::Waiting);
            }
            Stage::Held => self.hold(peer, send),
            Stage::Waiting => {
                self.channel(peer).sends.pop_front();
                self.channel(peer).unanswered += 1;
                self.sending(send).stage = stage;
                if self.sending(send).cancel_wanted {
                    self.tell(peer, Control::Cancel(send));
                }
            }
            _ => self.sending(send).stage = stage,
        }
    }

    pub fn finish_send(&mut self, transport: &mut impl Transport, send: Request) {
        let sending = self.sending(send);
        if let Some(rkey) = &sending.rkey {
            transport.deregister(sending.to, rkey);
        }
        self.complete(send);
    }
}
