//! Keeps a rank's connections within its [`Budget`](crate::net::budget::Budget).
//!
//! A pair that has datagrams is promoted only when it is busy, into a free place or that of an idle
//! pair. A pair that has no other way takes the place of the least recently used connection. Either
//! end may demote a pair: it closes its link, says so, and closes the socket.

use std::time::{Duration, Instant};

use super::Endpoint;
use crate::link::Link;
use crate::net::channel::{Channel, Route};
use crate::net::datagram::Phase;
use crate::net::output::Flushed;
use crate::net::record::Class;
use crate::peer::Peer;
use crate::post::Sink;

/// A connection that has been idle for this long gives way to a busy pair.
const IDLE_TIME: Duration = Duration::from_millis(100);

/// The promotions in progress at once. Each costs the adapter's firmware milliseconds.
const MOST_PROMOTIONS: usize = 4;

/// After this long with no room, a pair that needs a connection exceeds the budget. The places may
/// all be held by peers that are stopped or cut off.
const PATIENCE: Duration = Duration::from_millis(500);

/// Room is looked for this often, this many times, and after that at each tick.
const RETRIES: (Duration, u32) = (Duration::from_micros(200), 50);

impl<L: Link> Endpoint<L> {
    /// Starts connecting for frames that have no route.
    #[cold]
    pub(super) fn await_route(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        entry.activate();
        let channel = entry.channel;
        if channel.route == Route::Closed {
            return channel.frames.abandon(entry.pool);
        }
        if !channel.needs_connection() || channel.is_waiting || self.connector.is_connecting(peer) {
            return;
        }
        if channel.is_foreign {
            self.connector.connect(channel, true);
        } else {
            channel.is_waiting = true;
            self.budget.waiting.push_back(peer);
        }
        self.look_for_room();
    }

    #[cold]
    pub(super) fn request_promotion(&mut self, peer: Peer) {
        let channel = self.table.entry(peer).channel;
        if channel.stream.is_none() && !std::mem::replace(&mut channel.is_busy, true) {
            self.budget.busy.push_back(peer);
            self.look_for_room();
        }
    }

    /// Has the service thread run [`Self::admit`] at once.
    pub(super) fn look_for_room(&mut self) {
        self.budget.misses = 0;
        self.os.set_timer(Duration::from_nanos(1));
    }

    fn connections(&self) -> usize {
        self.table.connected.len() + self.connector.connects()
    }

    pub(super) fn awaits_room(&self) -> bool {
        !self.budget.waiting.is_empty()
            || !self.budget.busy.is_empty()
            || self.connections() > self.budget.connections
    }

    /// Closes the connections that are too many, and starts those for which there is room.
    pub(super) fn admit(&mut self, now: Instant, sink: &mut impl Sink) {
        while self.connections() > self.budget.connections && self.evict(now, sink) {}
        while let Some(&peer) = self.budget.waiting.front() {
            let is_needed = self.table.entry(peer).channel.needs_connection()
                && !self.connector.is_connecting(peer);
            if is_needed && !self.make_room(now, sink) {
                break;
            }
            let channel = self.table.entry(peer).channel;
            if is_needed {
                self.connector.connect(channel, true);
            }
            (channel.is_waiting, self.budget.stuck_since) = (false, None);
            self.budget.waiting.pop_front();
        }
        if self.budget.waiting.is_empty() {
            self.promote(now);
        }
        let is_pressed =
            !self.budget.waiting.is_empty() || self.connections() > self.budget.connections;
        if is_pressed && self.budget.misses < RETRIES.1 {
            self.budget.misses += 1;
            self.os.set_timer(RETRIES.0);
        }
        self.connector
            .set_room(self.budget.sockets.saturating_sub(self.table.connected.len()), now);
    }

    /// The program has used up the descriptors, so this makes do with those that it has. False if
    /// they are too few.
    pub(super) fn shrink_budget(&mut self) -> bool {
        if !self.budget.shrink_to(self.table.connected.len() + self.connector.sockets()) {
            return false;
        }
        let excess = self.connections().saturating_sub(self.budget.connections);
        for peer in Vec::from_iter(self.connector.uncommitted().take(excess)) {
            self.connector.cancel(peer);
            self.await_route(peer);
        }
        true
    }

    fn make_room(&mut self, now: Instant, sink: &mut impl Sink) -> bool {
        if self.connections() < self.budget.connections {
            return true;
        }
        let is_stuck = now >= *self.budget.stuck_since.get_or_insert(now) + PATIENCE;
        (self.connections() == self.budget.connections && self.evict(now, sink))
            || (is_stuck && self.connections() < self.budget.most_connects())
    }

    /// Closes the least recently used connection that has had its turn. False if there is none.
    fn evict(&mut self, now: Instant, sink: &mut impl Sink) -> bool {
        let mut oldest = None;
        for index in 0..self.table.connected.len() {
            let peer = self.table.connected[index];
            let is_quiet = self.sample_usage(peer, now);
            let mut entry = self.table.entry(peer);
            let (frames, Some(stream)) = (&mut entry.channel.frames, &entry.channel.stream) else {
                continue;
            };
            if is_quiet && stream.usage.has_had_turn(now, frames.is_drained()) {
                oldest = oldest.max(Some((frames.is_drained(), stream.usage.idle_time(now), peer)));
            } else if frames.should_ask() {
                entry.channel.wants_ack = true;
                entry.mark_pending();
            }
        }
        oldest.is_some_and(|(.., peer)| self.leave(peer, sink))
    }

    fn promote(&mut self, now: Instant) {
        while let Some(&peer) = self.budget.busy.front() {
            let channel = self.table.entry(peer).channel;
            let is_wanted = channel.route == Route::Datagram
                && channel.stream.is_none()
                && !(self.connector.is_connecting(peer) || self.is_draining);
            if is_wanted && self.connections() < self.budget.connections {
                if self.promotions() >= MOST_PROMOTIONS {
                    return;
                }
                self.connector.connect(self.table.entry(peer).channel, false);
            } else if is_wanted && (self.promotions() > 0 || self.ask_idle_peer_to_leave(now)) {
                // A promotion that is refused frees its place too.
                return;
            } else if is_wanted {
                self.table.entry(peer).channel.datagrams.back_off();
            }
            self.table.entry(peer).channel.is_busy = false;
            self.budget.busy.pop_front();
        }
    }

    fn promotions(&self) -> usize {
        let channels = self.table.connected.iter().filter_map(|&peer| self.table.get(peer));
        let streams = channels.filter_map(|channel| channel.stream.as_ref());
        self.connector.connects() + streams.filter(|stream| !stream.usage.is_settled()).count()
    }

    /// Whether there is room for a promotion that `peer` has begun. If not, there may be next time.
    pub(super) fn has_room_to_promote(&mut self, peer: Peer, now: Instant) -> bool {
        let has_place =
            self.table.entry(peer).channel.stream.is_some() || self.connector.is_connecting(peer);
        let has_room = has_place || self.connections() < self.budget.connections;
        if !has_room {
            self.ask_idle_peer_to_leave(now);
        }
        has_room
    }

    /// True if room may soon be made. The peer decides, since its reads and writes are not seen here.
    fn ask_idle_peer_to_leave(&mut self, now: Instant) -> bool {
        if self.budget.asked_at.is_some_and(|at| now < at + IDLE_TIME) {
            return true;
        }
        let idle = (0..self.table.connected.len()).filter_map(|index| {
            let peer = self.table.connected[index];
            Some((self.idle_time(peer, now)?, peer))
        });
        let Some((_, peer)) = idle.max() else { return false };
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        entry.channel.queue_progress(Class::Demote, false, 0);
        entry.channel.stream.iter_mut().for_each(|stream| stream.usage.touch(now));
        self.budget.asked_at = Some(now);
        true
    }

    /// The peer would like the connection's place for another.
    pub(super) fn handle_demotion_request(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.clock.now().and_then(|now| self.idle_time(peer, now)).is_some() {
            self.leave(peer, sink);
        }
    }

    /// How long a connection has been idle, if that is long enough to give it up.
    fn idle_time(&mut self, peer: Peer, now: Instant) -> Option<Duration> {
        let is_quiet = self.sample_usage(peer, now);
        let Channel { frames, stream: Some(stream), .. } = self.table.get(peer)? else {
            return None;
        };
        let time = stream.usage.idle_time(now);
        (is_quiet && frames.is_drained() && stream.usage.is_settled() && time >= IDLE_TIME)
            .then_some(time)
    }

    /// Notes whether the connection has been used. True if no transfer or record is under way on it.
    pub(super) fn sample_usage(&mut self, peer: Peer, now: Instant) -> bool {
        if self.table.entry(peer).channel.stream.is_none() {
            return false;
        }
        let (count, has_transfers) = self.carried(peer);
        let Channel { stream: Some(stream), bulk, .. } = self.table.entry(peer).channel else {
            return false;
        };
        stream.usage.sample(now, count);
        !(has_transfers || bulk.has_chunks() || stream.is_blocked || stream.input.has_chunk())
    }

    /// A count that changes with all that a pair carries, and whether we have transfers under way.
    fn carried(&self, peer: Peer) -> (u32, bool) {
        let Some(channel) = self.table.get(peer) else { return (0, false) };
        let link = self.link().filter(|_| channel.route == Route::Link);
        let activity = link.map(|link| link.activity(peer)).unwrap_or_default();
        let counts = [channel.frames.count(), channel.bulk.count(), activity.steps];
        let has_transfers = activity.has_transfers || channel.bulk.has_transfers();
        (counts.into_iter().fold(0, u32::wrapping_add), has_transfers)
    }

    /// The connection has got its route, and its turn begins.
    pub(super) fn settle(&mut self, peer: Peer) {
        let ((count, _), now) = (self.carried(peer), self.clock.now());
        if let (Some(stream), Some(now)) = (&mut self.table.entry(peer).channel.stream, now) {
            stream.usage.settle(now, count);
        }
        if self.awaits_room() {
            self.look_for_room();
        }
    }

    /// Demotes a pair. False if the socket has yet to take earlier output.
    fn leave(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let entry = self.table.entry(peer);
        if entry.channel.flush_stream(entry.pool) != Flushed::All {
            return false;
        }
        // Once the peer hears of it, it resends. Nothing that it sent before may land after that.
        self.close_connected_link(peer, sink);
        let entry = self.table.entry(peer);
        entry.channel.queue_progress(Class::Demote, true, 0);
        entry.channel.flush_stream(entry.pool);
        self.demote(peer, sink);
        true
    }

    /// Frees the connection, and a link that depends on it.
    pub(super) fn demote(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.close_connected_link(peer, sink);
        self.disconnect(peer, sink);
        self.end_outage(peer, sink);
        self.table.drop_events(peer);
        if !self.table.entry(peer).channel.is_direct() {
            self.start_afresh(peer);
        }
        self.budget.asked_at = None;
        self.await_route(peer);
        if self.awaits_room() {
            self.look_for_room();
        }
    }

    /// The frames go on as datagrams, or connect again.
    fn start_afresh(&mut self, peer: Peer) {
        if let Ok(link) = &mut self.link {
            link.forget(peer);
        }
        let mut entry = self.table.entry(peer);
        let channel = &mut *entry.channel;
        (channel.route, channel.disconnection) = (Route::Held, None);
        (channel.link_deadline, channel.left_link_at) = (None, None);
        if channel.datagrams.phase != Phase::Absent {
            (channel.route, channel.datagrams.phase) = (Route::Datagram, Phase::Open);
            channel.datagrams.sender.restart();
            channel.datagrams.back_off();
        }
        entry.resend();
        if entry.channel.frames.is_drained() {
            // A peer that lacks an acknowledgement resends, and then gets it.
            entry.channel.frames.take_ack();
            entry.channel.wants_ack = false;
        }
    }
}
