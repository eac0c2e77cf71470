//! Every change of a channel's [`Route`] and [`LinkState`].
//!
//! Two rules keep data right. Nothing that was in flight on the link is resent until the peer has
//! closed its end too, or a late RDMA write could land on newer data. And the link is given no
//! batch that the peer could get another way: its acknowledgement would free memory that the device
//! has yet to read.

use std::time::Instant;

use weft_diagnostic::Warning;

use super::Endpoint;
use crate::fault::{Evidence, Fault, RdmaRequired};
use crate::link::{Link, LinkFailure, PeerInfo};
use crate::net::channel::{ChannelEvent, Disconnection, LinkState, Route, Stream};
use crate::net::datagram::Phase;
use crate::net::input::StreamError;
use crate::net::liveness::AckTimer;
use crate::net::os::Socket;
use crate::net::record::{Class, Malformed};
use crate::peer::Peer;
use crate::post::Sink;

impl<L: Link> Endpoint<L> {
    /// True at exactly one end of each pair.
    pub(super) fn is_leader(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some_and(|channel| self.connector.me.name < channel.contact.name)
    }

    /// Both hosts, in an order that both ends choose.
    pub(super) fn hosts(&self, peer: Peer) -> [String; 2] {
        let here = &self.connector.me.address.host;
        let there = self.table.get(peer).map_or(here, |channel| &channel.contact.address.host);
        [here.min(there).clone(), here.max(there).clone()]
    }

    /// Starts using a new TCP connection. Wireup messages may have been lost with the last one, so
    /// a link that has any is reset.
    pub(super) fn attach_stream(
        &mut self,
        peer: Peer,
        socket: Box<dyn Socket>,
        generation: u32,
        sink: &mut impl Sink,
    ) {
        self.close_connected_link(peer, sink);
        self.note_reached(peer);
        self.judge_clamp(peer, sink);
        if !self.table.entry(peer).channel.is_foreign {
            self.table.connected.push(peer);
        }
        self.table.drop_events(peer);
        let mut entry = self.table.entry(peer);
        // Flushing is what puts the socket in a poller.
        entry.mark_pending();
        let channel = entry.channel;
        (channel.generation, channel.peer_ip, channel.disconnection) =
            (generation, socket.peer_ip(), None);
        channel.stream = Some(Stream::new(socket).into());
        channel.datagrams.is_known = true;
        if matches!(channel.datagrams.phase, Phase::Closing | Phase::Closed) {
            // The peer may have opened them again, with a record that was lost.
            channel.datagrams.phase = Phase::Closing;
            channel.queue_progress(Class::DatagramsClosed, false, 0);
        }
        let remote = &channel.contact.address;
        match (&self.link, channel.route) {
            _ if channel.is_direct() => {
                channel.stall = Default::default();
                self.end_outage(peer, sink);
                self.settle(peer);
            }
            (Ok(link), route) if remote.link == Some(link.kind()) => {
                self.announce_link_closed(peer);
                if route == Route::Tcp {
                    self.use_tcp(peer, sink);
                }
                self.retry_datagrams(peer);
            }
            (_, Route::Tcp) => self.use_tcp(peer, sink),
            (Ok(_), _) if remote.link.is_some() => {
                let reason = "one has verbs, and the other libfabric";
                self.fall_back(peer, LinkFailure::new(reason, true), sink);
            }
            (Ok(_), _) => {
                let reason = format!("{} has none", remote.host);
                self.fall_back(peer, LinkFailure::new(reason, false), sink);
            }
            (Err(failure), _) => {
                // A host with no device is worth a warning only if its peer has one.
                if failure.is_unexpected || (self.wants_link && remote.link.is_some()) {
                    sink.warning(Warning::NoRdma(failure.reason.clone()));
                }
                self.use_tcp(peer, sink);
            }
        }
    }

    /// The link has no path: uses TCP if that is allowed, and waits otherwise.
    pub(super) fn fall_back(&mut self, peer: Peer, failure: LinkFailure, sink: &mut impl Sink) {
        let LinkFailure { reason, cause, is_unexpected, is_transient } = failure;
        let hosts = self.hosts(peer);
        self.close_datagrams(peer);
        if self.allows_tcp {
            if is_unexpected {
                sink.warning(Warning::TcpFallback { hosts, reason, cause });
            } else if let Some(reason) = self.link().and_then(Link::why_unusable) {
                sink.warning(Warning::NoRdma(reason));
            }
            return self.use_tcp(peer, sink);
        }
        let required = RdmaRequired { hosts: hosts.into(), reason, source: self.source.clone() };
        self.await_link(peer, required, is_transient, sink);
    }

    /// Sends every unacknowledged frame over a connection that has carried none of them.
    fn use_tcp(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.end_outage(peer, sink);
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        entry.channel.route = Route::Tcp;
        entry.channel.frames.rewind(entry.pool);
        entry.channel.wants_ack = self.is_draining;
        let ip = entry.channel.stream.as_ref().and_then(|stream| stream.socket.local_ip());
        let detail = ip.map(|ip| {
            let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
            format!("{}, {family}", self.connector.interface_name(ip))
        });
        entry.channel.tcp_detail = detail.unwrap_or_default();
        self.tcp_peers.push(peer);
        self.settle(peer);
    }

    /// Acts on what the link has reported, once no datagram can be delivered any more.
    fn leave_datagrams(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.close_datagrams(peer);
        let entry = self.table.entry(peer);
        let channel = entry.channel;
        if channel.route != Route::Held {
            return;
        }
        if let Some(failure) = channel.link_failure.take() {
            self.fall_back(peer, *failure, sink);
        } else if channel.is_link_ready && channel.datagrams.phase != Phase::Closing {
            channel.frames.rewind(entry.pool);
            self.use_link(peer, sink);
        }
    }

    fn use_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.end_outage(peer, sink);
        self.note_link_works(peer);
        self.budget.limit_peers(self.link().map_or(usize::MAX, Link::most_peers));
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        let channel = entry.channel;
        (channel.route, channel.link_deadline, channel.stall) =
            (Route::Link, None, Default::default());
        channel.tcp_detail.clear();
        channel.wants_ack = self.is_draining;
        self.tcp_peers.retain(|&other| other != peer);
        self.settle(peer);
    }

    /// Closes our end of the link, if that depends on the connection.
    pub(super) fn close_connected_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        if !self.table.entry(peer).channel.is_direct() {
            self.close_link(peer, sink);
        }
    }

    /// Closes our end of the link, if it is open.
    pub(super) fn close_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        let is_dead = self.table.given_up.contains(&peer);
        let channel = self.table.entry(peer).channel;
        let was_open =
            std::mem::replace(&mut channel.link_state, LinkState::Closed) == LinkState::Open;
        (channel.is_link_ready, channel.link_failure) = (false, None);
        if let Some(stream) = channel.stream.as_mut().filter(|_| channel.route == Route::Link) {
            stream.usage.unsettle();
        }
        match channel.route {
            // It never comes back, so nothing waits for that.
            Route::Link if channel.is_connectionless => channel.route = Route::Held,
            Route::Link => (channel.route, channel.left_link_at) = (Route::Held, self.clock.now()),
            Route::FailingBack => channel.route = Route::Tcp,
            Route::Held | Route::Datagram | Route::Tcp | Route::Closed => {}
        }
        if let (true, Ok(link)) = (was_open, &mut self.link) {
            let events = &mut self.table.events(sink);
            if is_dead {
                link.give_up(peer, events)
            } else {
                link.close(peer, events)
            }
            self.table.queue.retain(|(about, event)| *about != peer || !event.is_from_link());
        }
    }

    /// Tells the peer that our end is closed, and exactly which frames arrived before that.
    fn announce_link_closed(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        entry.channel.queue_progress(Class::LinkClosed, false, 0);
        entry.channel.link_state = LinkState::Closing;
    }

    fn leave_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.table.entry(peer).channel.link_state != LinkState::Open {
            return;
        }
        self.close_link(peer, sink);
        let channel = self.table.entry(peer).channel;
        if channel.stream.is_some() {
            return self.announce_link_closed(peer);
        }
        if let (true, Some(now)) = (channel.is_connectionless, self.clock.now()) {
            // The peer has to hear of it even if we have nothing to send.
            channel.disconnection.get_or_insert(Disconnection::new(now, None));
        }
        self.await_route(peer);
    }

    /// Both ends are closed, so the link may connect again.
    fn reopen_link(&mut self, peer: Peer, now: Instant, sink: &mut impl Sink) {
        let (is_leader, follows_outage) = (self.is_leader(peer), self.is_in_outage(peer));
        let entry = self.table.entry(peer);
        let (LinkState::Closing, Ok(link)) = (entry.channel.link_state, &mut self.link) else {
            return;
        };
        entry.channel.link_state = LinkState::Open;
        let (local_host, remote_host) =
            (&self.connector.me.address.host, &entry.channel.contact.address.host.clone());
        let peer_info = PeerInfo {
            is_leader,
            local_host,
            remote_host,
            has_fallback: self.allows_tcp,
            has_datagrams: entry.channel.route == Route::Datagram,
            follows_outage,
        };
        link.connect(peer, peer_info, now, &mut self.table.events(sink));
    }

    /// Closes the connection, and keeps the frames. A link that carries them goes on doing so.
    pub(super) fn disconnect(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.table.entry(peer).channel.route != Route::Link {
            self.close_link(peer, sink);
        }
        let channel = self.table.entry(peer).channel;
        if channel.stream.take().is_some() {
            self.table.connected.retain(|&other| other != peer);
        }
        let channel = self.table.entry(peer).channel;
        channel.bulk.fail_all().for_each(|token| sink.transfer_ended(token, false));
        self.tcp_peers.retain(|&other| other != peer);
    }

    /// Reconnects, and meanwhile asks for an acknowledgement that shows whether the link still
    /// works.
    fn reconnect(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        if entry.channel.route == Route::Link {
            entry.channel.wants_ack = true;
            entry.mark_pending();
        }
        self.await_route(peer);
    }

    /// Closes all paths to `peer` for good, and drops its frames.
    pub(super) fn close_channel(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.close_link(peer, sink);
        self.disconnect(peer, sink);
        self.connector.cancel(peer);
        self.end_outage(peer, sink);
        let entry = self.table.entry(peer);
        (entry.channel.route, entry.channel.link_deadline, entry.channel.disconnection) =
            (Route::Closed, None, None);
        entry.channel.frames.abandon(entry.pool);
    }

    pub(super) fn fail(&mut self, peer: Peer, fault: Fault, sink: &mut impl Sink) {
        sink.fault(fault);
        self.abandon_outage();
        self.close_channel(peer, sink);
    }

    #[cold]
    pub(super) fn handle_events(&mut self, sink: &mut impl Sink) {
        while let Some((peer, event)) = self.table.queue.pop_front() {
            self.handle_event(peer, event, sink);
        }
    }

    fn handle_event(&mut self, peer: Peer, event: ChannelEvent, sink: &mut impl Sink) {
        let mut entry = self.table.entry(peer);
        entry.activate();
        if !matches!(event, ChannelEvent::DatagramsTimedOut(_)) {
            // It shows that the peer is not stopped.
            entry.channel.ack_timer = AckTimer::default();
        }
        let (route, has_stream) = (entry.channel.route, entry.channel.stream.is_some());
        let link = self.link.as_mut().ok().filter(|_| entry.channel.link_state == LinkState::Open);
        match (event, link) {
            (ChannelEvent::LinkMessage(message), Some(link)) => {
                link.handle_message(peer, &message, &mut self.table.events(sink))
            }
            (ChannelEvent::LinkReady(detail), Some(_)) => {
                let channel = &mut *entry.channel;
                (channel.link_detail, channel.is_link_ready) = (detail, true);
                channel.link_failure = None;
                if matches!(route, Route::Held | Route::Datagram) {
                    self.leave_datagrams(peer, sink);
                } else if route == Route::Tcp {
                    (entry.channel.route, entry.channel.wants_ack) = (Route::FailingBack, true);
                    entry.mark_pending();
                }
            }
            (ChannelEvent::LinkFailed(failure), Some(_)) if route == Route::Held => {
                self.fall_back(peer, failure, sink)
            }
            (ChannelEvent::LinkFailed(failure), Some(_)) if route == Route::Datagram => {
                self.handle_failed_promotion(peer, failure, sink)
            }
            (ChannelEvent::DatagramsClosed, _) if has_stream => {
                self.close_datagrams(peer);
                let datagrams = &mut self.table.entry(peer).channel.datagrams;
                if datagrams.phase == Phase::Closing {
                    datagrams.phase = Phase::Closed;
                    self.leave_datagrams(peer, sink);
                }
            }
            (ChannelEvent::DatagramsAnswered, _) => self.handle_answer(peer, sink),
            (ChannelEvent::DatagramsTimedOut(timeout), _) => {
                self.handle_timeout(peer, timeout, sink)
            }
            (ChannelEvent::DemotionRequest, _) => self.handle_demotion_request(peer, sink),
            (ChannelEvent::Demoted, _) if has_stream => self.demote(peer, sink),
            (ChannelEvent::LinkMalformed(Malformed(what)), Some(link)) => {
                let symptom = format!("the device delivered {what}");
                link.fail_path(peer, Some(symptom), &mut self.table.events(sink));
            }
            (ChannelEvent::LinkBroken, _) => self.leave_link(peer, sink),
            (ChannelEvent::LinkClosed, _) if has_stream => {
                self.leave_link(peer, sink);
                if let Some(now) = self.clock.now() {
                    self.reopen_link(peer, now, sink);
                }
            }
            (ChannelEvent::CheckRequest, link) => {
                let steps = link.map_or(0, |link| link.activity(peer).steps);
                entry.channel.queue_progress(Class::Check, true, steps);
                entry.mark_pending();
            }
            (ChannelEvent::CheckReply(theirs), Some(link)) if route == Route::Link => {
                let ours = (entry.channel.frames.acknowledged(), link.activity(peer).steps);
                if entry.channel.stall.handle_answer(ours, theirs) {
                    link.fail_path(peer, None, &mut self.table.events(sink));
                }
            }
            (ChannelEvent::CheckReply(_), _) => self.retry_datagrams(peer),
            (ChannelEvent::TcpDrained, Some(_)) if entry.channel.can_fail_back() => {
                self.use_link(peer, sink)
            }
            (ChannelEvent::LinkTimedOut, _) => {
                if let Some((_, required)) = entry.channel.link_deadline.take() {
                    let fault = self.outage.path_lost(peer, Evidence::Rdma(*required));
                    self.fail(peer, fault, sink);
                }
            }
            (ChannelEvent::Close, _) => self.close_channel(peer, sink),
            (ChannelEvent::StreamError(StreamError::Lost(_)), _)
                if has_stream && (route == Route::Datagram || entry.channel.is_direct()) =>
            {
                self.demote(peer, sink)
            }
            (ChannelEvent::StreamError(StreamError::Lost(error)), _) if has_stream => {
                entry.channel.disconnection =
                    self.clock.now().map(|now| Disconnection::new(now, Some(error)));
                self.disconnect(peer, sink);
                self.reconnect(peer);
            }
            (ChannelEvent::StreamError(StreamError::Malformed(Malformed(what))), _) => {
                let ends = [&self.connector.me, &entry.channel.contact].map(|it| it.rank_on_host());
                self.fail(peer, Fault::BadRecord { peer, ends: ends.into(), what }, sink);
            }
            _ => {}
        }
    }
}
