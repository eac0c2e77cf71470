//! The data path: sending and polling.

use std::time::Duration;

use super::Endpoint;
use crate::link::Link;
use crate::net::channel::{ChannelEvent, Route};
use crate::net::os::{Key, Set};
use crate::net::output::Flushed;
use crate::net::record::FRAME_BYTES;
use crate::net::table::Entry;
use crate::peer::Peer;
use crate::post::{Post, Sink};

/// With this few connections, reading each is cheaper than asking which are readable.
const DIRECT_STREAMS: usize = 2;

/// After this many writes to a peer with no poll between them, the rank is taken to be streaming,
/// and its frames share system calls.
const IMMEDIATE_WRITES: u32 = 3;

/// Frames are coalesced until there are this many bytes, or a poll, or the timer fires.
const COALESCE_BYTES: usize = 64 << 10;

/// How long frames wait for the rank before the service thread sends them.
const COALESCE_TIME: Duration = Duration::from_millis(1);

impl<L: Link> Endpoint<L> {
    /// Takes a frame of `len` bytes, which `fill` writes, and connects if need be. A frame of the
    /// greatest length is taken as a sign that more follow.
    #[inline(always)]
    pub fn try_send(
        &mut self,
        peer: Peer,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        let Entry { channel, pool, .. } = self.table.entry(peer);
        if channel.route == Route::FailingBack {
            return Post::Again;
        }
        let is_first = channel.frames.unsent_bytes() == 0;
        let Some(batch) = channel.frames.push(pool, kind, len, fill) else {
            return self.refuse(peer);
        };
        if is_first
            && channel.route == Route::Link
            && !(channel.wants_ack | channel.is_resting | self.is_draining)
            && let Ok(link) = &mut self.link
            // SAFETY: the endpoint drops its link before its pool. The sequencer keeps the frame until
            // it is acknowledged, and on this route only its arrival over the link does that.
            && unsafe { link.send(peer, batch) }
        {
            channel.frames.advance_past_last();
        } else {
            self.send_queued(peer, len);
        }
        Post::Done
    }

    /// The window is full. If it is a small one, the peer would not acknowledge it before a tick.
    #[cold]
    fn refuse(&mut self, peer: Peer) -> Post {
        let entry = self.table.entry(peer);
        if entry.pool.is_filling() && entry.channel.frames.should_ask() {
            entry.channel.wants_ack = true;
            self.flush_soon(peer);
        }
        Post::Again
    }

    /// Sends the frames that wait for `peer`, or arranges that. The last one has `len` bytes.
    #[inline(never)]
    fn send_queued(&mut self, peer: Peer, len: usize) {
        let mut entry = self.table.entry(peer);
        entry.activate();
        let channel = &mut *entry.channel;
        channel.wants_ack |= self.is_draining;
        let writes_now = match (&channel.route, &mut self.link, &channel.stream) {
            (Route::Link, Ok(link), _) => {
                // SAFETY: the route is the link, and the endpoint drops that before its pool.
                if unsafe { channel.flush_link(link) } {
                    return;
                }
                false
            }
            (Route::Tcp, _, Some(stream)) => {
                if channel.burst.0 != self.polls {
                    channel.burst = (self.polls, 0);
                }
                let is_immediate = len < FRAME_BYTES && channel.burst.1 < IMMEDIATE_WRITES;
                channel.burst.1 += u32::from(is_immediate);
                !stream.is_blocked
                    && (is_immediate || channel.frames.unsent_bytes() >= COALESCE_BYTES)
            }
            (Route::Datagram, ..) => return self.send_datagrams(peer),
            _ => return self.await_route(peer),
        };
        if writes_now {
            self.flush_soon(peer);
        } else {
            entry.mark_pending();
            self.os.set_timer(COALESCE_TIME);
        }
    }

    /// Sends what it can now, and leaves the rest to the next poll or to the service thread.
    #[inline]
    pub(super) fn flush_soon(&mut self, peer: Peer) {
        if !self.flush(peer) {
            self.table.entry(peer).mark_pending();
            self.os.set_timer(COALESCE_TIME);
        }
    }

    /// True if nothing is left to send.
    fn flush(&mut self, peer: Peer) -> bool {
        let datagrams_are_done =
            self.table.entry(peer).channel.route != Route::Datagram || self.flush_datagrams(peer);
        let entry = self.table.entry(peer);
        let channel = entry.channel;
        let link_is_done = match &mut self.link {
            // SAFETY: the route is the link, and the endpoint drops that before its pool.
            Ok(link) if channel.route == Route::Link => unsafe { channel.flush_link(link) },
            _ => true,
        };
        let flushed = channel.flush_stream(entry.pool);
        let set = if channel.uses_tcp() { Set::Data } else { Set::Control };
        if let Some(stream) = &mut channel.stream {
            stream.is_blocked = flushed == Flushed::Blocked;
            if let Err(error) = stream.socket.watch(set, Key::Stream(peer.0), stream.is_blocked) {
                entry.queue.push_back((peer, ChannelEvent::StreamError(error.into())));
            }
        }
        datagrams_are_done && link_is_done && flushed == Flushed::All
    }

    /// True if anything was sent.
    #[inline]
    pub(super) fn flush_pending(&mut self) -> bool {
        let waits_for_room = self.tcp_peers.len() > DIRECT_STREAMS;
        let mut moved = false;
        let mut index = 0;
        while let Some(&peer) = self.table.pending.get(index) {
            let channel = self.table.entry(peer).channel;
            if waits_for_room && channel.uses_tcp() && channel.is_blocked() {
                index += 1;
                continue;
            }
            let before = channel.progress();
            let is_done = self.flush(peer);
            let channel = self.table.entry(peer).channel;
            moved |= channel.progress() != before;
            if is_done {
                channel.is_pending = false;
                self.table.pending.swap_remove(index);
            } else {
                index += 1;
            }
        }
        moved
    }

    /// Delivers what has arrived and sends what is waiting. True if anything happened.
    #[inline]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.polls += 1;
        let mut happened = !self.table.pending.is_empty() && self.flush_pending();
        if let Ok(link) = &mut self.link {
            happened |= link.poll(&mut self.table.events(sink));
        }
        if self.tcp_peers.len() <= DIRECT_STREAMS {
            for index in 0..self.tcp_peers.len() {
                happened |= self.receive(self.tcp_peers[index], sink);
            }
        } else {
            self.os.ready(Set::Data, &mut self.ready);
            for index in 0..self.ready.len() {
                if let Key::Stream(peer) = self.ready[index] {
                    happened |= self.handle_stream(Peer(peer), sink);
                }
            }
        }
        if !self.table.queue.is_empty() {
            self.handle_events(sink);
            happened = true;
        }
        if happened && !self.table.pending.is_empty() {
            self.flush_pending();
            if !self.table.pending.is_empty() {
                self.os.set_timer(COALESCE_TIME);
            }
        }
        happened
    }

    /// The connection to `peer` has input, or room for output.
    pub(super) fn handle_stream(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let was_blocked = match &mut self.table.entry(peer).channel.stream {
            Some(stream) => std::mem::take(&mut stream.is_blocked),
            None => false,
        };
        self.receive(peer, sink) | was_blocked
    }

    #[inline]
    fn receive(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let mut entry = self.table.entry(peer);
        let received = entry.channel.receive(self.buffer.bytes(), entry.pool, entry.queue, sink);
        if received && entry.channel.has_answer() {
            entry.mark_pending();
        } else if received {
            entry.activate();
        }
        received
    }
}
