//! Every change of a channel's [`Route`] and [`Session`].
//!
//! Two rules keep data right. Nothing that was under way on the link is repeated until the peer has
//! shut its end too, or a late write could land on newer data. And the link is given no batch that
//! the peer could get another way: its acknowledgement would free memory that the device has yet to
//! read.

use std::time::Instant;

use weft_settings::Source;

use super::Endpoint;
use crate::link::{Failure, Link, Meeting, pair_warning};
use crate::net::channel::{Loss, Notice, Route, Session, Stream};
use crate::net::input::Broken;
use crate::net::os::Socket;
use crate::net::record::{Class, Garbled};
use crate::net::vigil::Neglect;
use crate::peer::Peer;
use crate::post::{Fault, Sink};

/// `source` is where `WEFT_TRANSPORTS` was set, if that is known.
pub(super) fn tcp_forbidden(what: &str, source: Option<&Source>) -> Fault {
    let from = source.map(|source| format!(" (from {source})")).unwrap_or_default();
    Fault(format!(
        "{what}\n  note     WEFT_TRANSPORTS leaves out tcp{from}, so there is no other path"
    ))
}

/// The launcher fills in `{ranks}`.
fn host_on_tcp(reason: &str) -> String {
    format!("TCP, not RDMA, is used by {{ranks}}: {reason}")
}

impl<L: Link> Endpoint<L> {
    /// True at exactly one end of each pair.
    pub(super) fn leads(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some_and(|channel| self.connector.me.name < channel.contact.name)
    }

    /// Both hosts, in an order that both ends choose.
    pub(super) fn hosts(&self, peer: Peer) -> [String; 2] {
        let here = &self.connector.me.address.host;
        let there = self.table.get(peer).map_or(here, |channel| &channel.contact.address.host);
        [here.min(there).clone(), here.max(there).clone()]
    }

    /// Starts using a new connection. The link's messages may have been lost with the last one, so
    /// the link starts over.
    pub(super) fn adopt(
        &mut self,
        peer: Peer,
        socket: Box<dyn Socket>,
        generation: u32,
        sink: &mut impl Sink,
    ) {
        self.close_link(peer, sink);
        self.table.notices.retain(|&(about, _)| about != peer);
        let mut entry = self.table.entry(peer);
        // Flushing is what puts the socket in a poller.
        entry.mark_pending();
        let channel = entry.channel;
        (channel.generation, channel.peer_ip, channel.loss) = (generation, socket.peer_ip(), None);
        channel.stream = Some(Stream::new(socket));
        let remote = &channel.contact.address;
        match (&self.link, channel.route) {
            (Ok(_), route) if remote.has_link => {
                self.announce_shutting(peer);
                if route == Route::Tcp {
                    self.use_tcp(peer, sink);
                }
            }
            (_, Route::Tcp) => self.use_tcp(peer, sink),
            (Ok(_), _) => {
                let reason = format!("{} has none", remote.host);
                self.fall_back(peer, Failure::new(reason, false), sink);
            }
            (Err(failure), _) => {
                // A host with no device is odd only beside one that has.
                if failure.surprising || (self.wants_link && remote.has_link) {
                    sink.warning(host_on_tcp(&failure.reason));
                }
                self.use_tcp(peer, sink);
            }
        }
    }

    /// Deals with frames for which the link has no path.
    fn fall_back(&mut self, peer: Peer, failure: Failure, sink: &mut impl Sink) {
        let Failure { reason, cause, surprising, is_transient } = failure;
        let names = self.hosts(peer);
        let hosts = names.join(" and ");
        if self.allows_tcp {
            if surprising {
                let text = format!("{hosts} use TCP, not RDMA: {reason}");
                sink.warning(pair_warning(&text, &names, &cause));
            } else if let Some(reason) = self.link().and_then(Link::why_unusable) {
                sink.warning(host_on_tcp(&reason));
            }
            return self.use_tcp(peer, sink);
        }
        let fault =
            tcp_forbidden(&format!("{hosts} cannot use RDMA: {reason}"), self.source.as_ref());
        self.await_link(peer, (fault, is_transient), sink);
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
    }

    fn use_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.end_outage(peer, sink);
        self.note_link_works(peer);
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        let channel = entry.channel;
        (channel.route, channel.doom, channel.stall) = (Route::Link, None, Default::default());
        channel.tcp_detail.clear();
        channel.wants_ack = self.is_draining;
        self.tcp_peers.retain(|&other| other != peer);
    }

    /// Shuts our end of the link, if it is open.
    fn close_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        let channel = self.table.entry(peer).channel;
        let was_open = std::mem::replace(&mut channel.session, Session::Closed) == Session::Open;
        match channel.route {
            Route::Link => (channel.route, channel.left_link_at) = (Route::Held, self.clock.now()),
            Route::Returning => channel.route = Route::Tcp,
            Route::Held | Route::Tcp | Route::Gone => {}
        }
        if let (true, Ok(link)) = (was_open, &mut self.link) {
            link.close(peer, &mut self.table.events(sink));
            self.table.notices.retain(|(about, notice)| *about != peer || !notice.is_from_link());
        }
    }

    /// Tells the peer that our end is shut, and exactly which frames came before that.
    fn announce_shutting(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        entry.mark_pending();
        entry.channel.tell_progress(Class::LinkShut, false, 0);
        entry.channel.session = Session::Closing;
    }

    fn leave_link(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.table.entry(peer).channel.session != Session::Open {
            return;
        }
        self.close_link(peer, sink);
        let channel = self.table.entry(peer).channel;
        if channel.stream.is_some() {
            return self.announce_shutting(peer);
        }
        self.await_route(peer);
    }

    /// Both ends are shut.
    fn reopen_link(&mut self, peer: Peer, now: Instant, sink: &mut impl Sink) {
        let (leads, follows_outage) = (self.leads(peer), self.is_in_outage(peer));
        let entry = self.table.entry(peer);
        let (Session::Closing, Ok(link)) = (entry.channel.session, &mut self.link) else { return };
        entry.channel.session = Session::Open;
        if entry.channel.route == Route::Held {
            entry.channel.frames.rewind(entry.pool);
        }
        let (local_host, remote_host) =
            (&self.connector.me.address.host, &entry.channel.contact.address.host.clone());
        let meeting = Meeting {
            leads,
            local_host,
            remote_host,
            has_fallback: self.allows_tcp,
            follows_outage,
        };
        link.connect(peer, meeting, now, &mut self.table.events(sink));
    }

    /// Closes the connection, and keeps the frames. A link that carries them goes on doing so.
    pub(super) fn disconnect(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.table.entry(peer).channel.route != Route::Link {
            self.close_link(peer, sink);
        }
        let channel = self.table.entry(peer).channel;
        channel.stream = None;
        channel.bulk.fail_all().for_each(|token| sink.transfer_ended(token, false));
        self.tcp_peers.retain(|&other| other != peer);
    }

    /// Dials again, and meanwhile makes the link show whether it still works.
    fn reconnect(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        if entry.channel.route == Route::Link {
            entry.channel.wants_ack = true;
            entry.mark_pending();
        }
        self.await_route(peer);
    }

    /// Ends all dealings with `peer`.
    pub(super) fn part_with(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.close_link(peer, sink);
        self.disconnect(peer, sink);
        self.connector.cancel(peer);
        self.end_outage(peer, sink);
        let entry = self.table.entry(peer);
        (entry.channel.route, entry.channel.doom, entry.channel.loss) = (Route::Gone, None, None);
        entry.channel.frames.abandon(entry.pool);
    }

    pub(super) fn fail(&mut self, peer: Peer, fault: Fault, sink: &mut impl Sink) {
        sink.fault(fault);
        self.abandon_outage();
        self.part_with(peer, sink);
    }

    #[cold]
    pub(super) fn handle_notices(&mut self, sink: &mut impl Sink) {
        while let Some((peer, notice)) = self.table.notices.pop_front() {
            self.handle_notice(peer, notice, sink);
        }
    }

    fn handle_notice(&mut self, peer: Peer, notice: Notice, sink: &mut impl Sink) {
        let mut entry = self.table.entry(peer);
        // Nothing happens to the channel of a stopped peer.
        entry.channel.neglect = Neglect::default();
        let (route, has_stream) = (entry.channel.route, entry.channel.stream.is_some());
        let link = self.link.as_mut().ok().filter(|_| entry.channel.session == Session::Open);
        match (notice, link) {
            (Notice::LinkMessage(message), Some(link)) => {
                link.handle_message(peer, &message, &mut self.table.events(sink))
            }
            (Notice::LinkReady(detail), Some(_)) => {
                entry.channel.link_detail = detail;
                if route == Route::Held {
                    self.use_link(peer, sink);
                } else if route == Route::Tcp {
                    (entry.channel.route, entry.channel.wants_ack) = (Route::Returning, true);
                    entry.mark_pending();
                }
            }
            (Notice::LinkFailed(failure), Some(_)) if route == Route::Held => {
                self.fall_back(peer, failure, sink)
            }
            (Notice::LinkGarbled(Garbled(what)), Some(link)) => {
                let symptom = format!("the device delivered {what}");
                link.condemn(peer, Some(symptom), &mut self.table.events(sink));
            }
            (Notice::LinkBroken, _) => self.leave_link(peer, sink),
            (Notice::LinkShut, _) if has_stream => {
                self.leave_link(peer, sink);
                if let Some(now) = self.clock.now() {
                    self.reopen_link(peer, now, sink);
                }
            }
            (Notice::Asked, link) => {
                let steps = link.map_or(0, |link| link.activity(peer).steps);
                entry.channel.tell_progress(Class::Check, true, steps);
                entry.mark_pending();
            }
            (Notice::Answered(theirs), Some(link)) if route == Route::Link => {
                let ours = (entry.channel.frames.acknowledged(), link.activity(peer).steps);
                if entry.channel.stall.handle_answer(ours, theirs) {
                    link.condemn(peer, None, &mut self.table.events(sink));
                }
            }
            (Notice::Returned, Some(_)) if entry.channel.has_returned() => {
                self.use_link(peer, sink)
            }
            (Notice::Doomed, _) => {
                if let Some((_, fault)) = entry.channel.doom.take() {
                    self.fail(peer, fault, sink);
                }
            }
            (Notice::Goodbye, _) => self.part_with(peer, sink),
            (Notice::Broken(Broken::Lost(error)), _) if has_stream => {
                entry.channel.loss = self.clock.now().map(|now| Loss::new(now, Some(error)));
                self.disconnect(peer, sink);
                self.reconnect(peer);
            }
            (Notice::Broken(Broken::Garbled(Garbled(what))), _) => {
                let (here, there) = (&self.connector.me, &entry.channel.contact);
                let fault = Fault(format!(
                    "rank {} on {} received {what} from rank {} on {}\n  \
                     cause    the network damages data, or a program has overwritten Weft's memory",
                    here.name.rank, here.address.host, there.name.rank, there.address.host
                ));
                self.fail(peer, fault, sink);
            }
            _ => {}
        }
    }
}
