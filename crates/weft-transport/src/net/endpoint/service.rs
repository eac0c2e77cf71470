//! What the service thread does: connections, timers and device events.

use std::io::{self, IoSlice};
use std::time::{Duration, Instant};

use weft_diagnostic::Warning;
use zerocopy::IntoBytes;

use super::Endpoint;
use crate::fault::Fault;
use crate::link::Link;
use crate::net::address::Contact;
use crate::net::channel::{ChannelEvent, Route};
use crate::net::connector::{Outcome, send_reply};
use crate::net::handshake::{Request, Verdict};
use crate::net::input::StreamError;
use crate::net::liveness::{self, KeepaliveMonitor};
use crate::net::os::{Key, Set, Socket};
use crate::net::record::{Class, Header};
use crate::peer::{Peer, Peers};
use crate::post::Sink;

/// The least time between two runs of the timers. Each run sends every acknowledgement owed.
const TICK: Duration = Duration::from_millis(25);

impl<L: Link> Endpoint<L> {
    /// It includes a poll. True if anything happened.
    pub(super) fn run_service(
        &mut self,
        now: Instant,
        peers: &mut Peers,
        sink: &mut impl Sink,
    ) -> bool {
        let mut keys = Vec::new();
        self.os.ready(Set::Control, &mut keys);
        // Frames that the link has received are delivered before a close record that overtook them.
        let mut happened = self.poll(sink);
        for key in keys {
            happened |= self.handle_key(key, now, peers, sink);
            self.handle_events(sink);
        }
        if is_due(&mut self.next_tick, TICK, now) {
            self.tick(now);
            if let Some(error) = self.table.pool.take_failure() {
                let me = self.connector.me.rank_on_host();
                sink.fault(Fault::system(me, "get memory for its messages", error));
            }
        }
        if is_due(&mut self.next_liveness_check, liveness::INTERVAL, now) {
            self.table.active_peers().into_iter().for_each(|it| self.check_liveness(it, sink));
            self.connector.check_liveness(now).into_iter().for_each(|it| sink.warning(it));
            self.update_flags(now, sink);
            self.reconnect_lost();
            self.expire_detours(now);
        }
        if std::mem::take(&mut self.connector.lacks_descriptors) {
            self.shrink_budget();
        }
        self.admit(now, sink);
        for (peer, failure) in self.connector.poll_connects(now, &*self.os) {
            self.handle_unreachable(peer, failure, now, sink);
            happened = true;
        }
        if let Ok(link) = &mut self.link {
            link.service(now, &mut self.table.events(sink));
        }
        happened | self.poll(sink)
    }

    fn tick(&mut self, now: Instant) {
        self.connector.expire_incoming(now, self.connector.timeout);
        for peer in self.table.active_peers() {
            self.update_keepalive(peer, now);
            let mut entry = self.table.entry(peer);
            let channel = &mut *entry.channel;
            channel.frames.release(entry.pool);
            channel.has_direct_transfers = channel.is_direct()
                && self.link.as_ref().is_ok_and(|link| link.activity(peer).has_transfers);
            let event = if channel.route == Route::Datagram {
                let timeout = channel.datagrams.sender.handle_time(now, &channel.frames);
                timeout.map(ChannelEvent::DatagramsTimedOut)
            } else if channel.can_fail_back() {
                Some(ChannelEvent::TcpDrained)
            } else {
                let has_passed = channel.link_deadline.as_ref().is_some_and(|it| now >= it.0);
                has_passed.then_some(ChannelEvent::LinkTimedOut)
            };
            entry.queue.extend(event.map(|event| (peer, event)));
            if channel.stream.is_none() && !matches!(channel.route, Route::Datagram | Route::Link) {
                // The next route starts with one.
                channel.frames.take_ack();
            } else if channel.frames.owes_ack() {
                channel.frames.force_ack();
                entry.mark_pending();
            }
        }
        self.table.let_rest();
    }

    fn update_keepalive(&mut self, peer: Peer, now: Instant) {
        let is_quiet = self.sample_usage(peer, now);
        let channel = self.table.entry(peer).channel;
        let Some(stream) = &mut channel.stream else { return };
        let is_idle = is_quiet
            && channel.frames.is_drained()
            && !(channel.is_foreign || channel.route == Route::FailingBack)
            && stream.usage.is_settled()
            && stream.usage.idle_time(now) >= liveness::KEEPALIVE_LINGER;
        if is_idle == stream.keepalive.is_some() {
            stream.socket.set_keepalive(!is_idle);
            stream.keepalive = (!is_idle).then(KeepaliveMonitor::default);
        }
    }

    /// Looks for a dead path that nothing has reported, and for a peer that has stopped receiving.
    fn check_liveness(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.check_silence(peer, sink);
        let is_stalled = self.check_black_hole(peer);
        let mut entry = self.table.entry(peer);
        let channel = &mut *entry.channel;
        let Some(stream) = &mut channel.stream else { return };
        let has_frames = !channel.frames.is_drained();
        let keepalive = stream.keepalive.as_mut();
        if is_stalled || keepalive.is_some_and(|it| it.check(stream.socket.segments_received())) {
            let lost = StreamError::Lost(io::ErrorKind::TimedOut.into());
            return entry.queue.push_back((peer, ChannelEvent::StreamError(lost)));
        }
        let link = self.link.as_ref().ok().filter(|_| channel.route == Route::Link);
        let activity = link.map(|link| link.activity(peer)).unwrap_or_default();
        let ours = (channel.frames.acknowledged(), activity.steps);
        if channel.ack_timer.check(has_frames && channel.link_deadline.is_none(), ours) {
            let seconds = liveness::ACK_WARNING_TIME.as_secs();
            sink.warning(Warning::NotReceiving { peer: channel.contact.rank_on_host(), seconds });
        }
        if link.is_some() && channel.stall.check(has_frames || activity.has_transfers, ours) {
            channel.queue_progress(Class::Check, false, 0);
            entry.mark_pending();
        }
    }

    /// True if a sleeping thread should be woken.
    fn handle_key(
        &mut self,
        key: Key,
        now: Instant,
        peers: &mut Peers,
        sink: &mut impl Sink,
    ) -> bool {
        match key {
            Key::Stream(peer) => return self.handle_stream(Peer(peer), sink),
            Key::Timer => self.os.clear_timer(),
            Key::Other => {}
            Key::Listener(index) => {
                if let Err(error) = self.connector.handle_listener(index, now)
                    && !(self.shrink_budget() || self.connector.free_a_descriptor())
                {
                    let me = self.connector.me.rank_on_host();
                    sink.fault(Fault::system(me, "accept a connection", error));
                }
            }
            Key::Handshake(index) => match self.connector.handle_handshake(index, now, &*self.os) {
                Some(Outcome::Connected { peer, socket, generation }) => {
                    self.attach_stream(peer, socket, generation, sink);
                    return true;
                }
                Some(Outcome::Accepted { contact, socket, request }) => {
                    let Some(peer) = peers.intern(contact.name) else { return false };
                    self.handle_accepted((peer, contact), socket, request, now, sink);
                    return true;
                }
                Some(Outcome::NoRoom(peer)) => {
                    self.table.entry(peer).channel.datagrams.back_off();
                    self.await_route(peer);
                }
                None => {}
            },
        }
        false
    }

    /// Decides between an incoming connection and ours. When both ends connect at once, the
    /// leader's wins. The loser's handshake may still finish afterwards, and is rejected by its
    /// generation.
    fn handle_accepted(
        &mut self,
        (peer, contact): (Peer, Contact),
        socket: Box<dyn Socket>,
        Request { generation, is_needed }: Request,
        now: Instant,
        sink: &mut impl Sink,
    ) {
        if !self.knows(peer) {
            if generation > 1 && contact.name.job != self.connector.me.name.job {
                return resend_close(&*socket, generation);
            }
            self.add_channel(peer, contact);
        }
        let ours_wins = self.is_leader(peer) && self.connector.is_committed(peer);
        let channel = self.table.entry(peer).channel;
        if ours_wins || generation <= channel.generation || channel.route == Route::Closed {
            return send_reply(&*socket, Verdict::Superseded, channel.generation);
        }
        if !is_needed && !self.has_room_to_promote(peer, now) {
            return send_reply(&*socket, Verdict::NoRoom, generation);
        }
        // The reply lets the peer resend, so the older connection is closed first.
        self.disconnect(peer, sink);
        self.connector.cancel(peer);
        send_reply(&*socket, Verdict::Accepted, generation);
        self.attach_stream(peer, socket, generation, sink);
    }
}

/// Answers a forgotten peer that reconnects because it has missed the close record.
fn resend_close(socket: &dyn Socket, generation: u32) {
    send_reply(socket, Verdict::Accepted, generation);
    // If this one is lost too, the peer reconnects once more.
    let _ = socket.send(&[IoSlice::new(Header::new(Class::Close, false, 0).as_bytes())]);
}

/// True at most once in each `period`.
fn is_due(next: &mut Option<Instant>, period: Duration, now: Instant) -> bool {
    let is_due = now >= *next.get_or_insert(now + period);
    if is_due {
        *next = Some(now + period);
    }
    is_due
}
