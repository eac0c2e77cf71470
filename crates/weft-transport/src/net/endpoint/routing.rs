//! Every change of a channel's [`Route`].

use std::time::Instant;

use super::Endpoint;
use crate::link::{Failure, Link, MESSAGE_BYTES, Meeting};
use crate::net::channel::{Notice, Route, Stream};
use crate::net::input::{Broken, Input};
use crate::net::os::Socket;
use crate::net::output::Output;
use crate::net::record::{Class, Garbled};
use crate::peer::Peer;
use crate::post::{Fault, Sink};

pub(super) fn tcp_forbidden(what: &str) -> Fault {
    Fault(format!("{what}\n  note     WEFT_TRANSPORTS leaves out tcp, so there is no other path"))
}

impl<L: Link> Endpoint<L> {
    /// True at exactly one end of each pair.
    pub(super) fn leads(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some_and(|channel| self.connector.me.name < channel.contact.name)
    }

    /// Starts using a new connection. Only the first of a pair sets up the link, so both ends
    /// agree on the route without a word.
    pub(super) fn adopt(
        &mut self,
        peer: Peer,
        socket: Socket,
        generation: u32,
        now: Instant,
        sink: &mut impl Sink,
    ) {
        let leads = self.leads(peer);
        let mut entry = self.table.entry(peer);
        // Flushing is what puts the socket in a poller.
        entry.mark_pending();
        let channel = entry.channel;
        channel.generation = generation;
        channel.stream = Some(Stream {
            socket,
            output: Output::new(),
            input: Input::default(),
            is_blocked: false,
        });
        let remote = channel.contact.address.clone();
        let failure = match (&channel.route, &mut self.link) {
            (Route::Leaving(failure), _) => Some(failure.clone()),
            (Route::Tcp, _) => None,
            (_, Err(failure)) => {
                if failure.surprising {
                    let host = &self.connector.me.address.host;
                    sink.warning(format!("{host} uses TCP, not RDMA: {}", failure.reason));
                }
                None
            }
            _ if !remote.has_link => {
                Some(Failure { reason: format!("{} has none", remote.host), surprising: false })
            }
            (_, Ok(link)) if generation == 1 => {
                channel.route = Route::Negotiating;
                let (local_host, remote_host) = (&self.connector.me.address.host, &remote.host);
                let meeting = Meeting { leads, local_host, remote_host };
                return link.connect(peer, meeting, now, &mut self.table.events(sink));
            }
            _ => {
                let reason = "the first TCP connection between them broke".to_owned();
                Some(Failure { reason, surprising: true })
            }
        };
        self.use_tcp(peer, failure, sink);
    }

    /// Sends every unacknowledged frame over the connection. Both ends have shut any other path.
    fn use_tcp(&mut self, peer: Peer, instead_of: Option<Failure>, sink: &mut impl Sink) {
        let mut entry = self.table.entry(peer);
        if let Some(Failure { reason, surprising }) = instead_of {
            let mut hosts = [&self.connector.me.address.host, &entry.channel.contact.address.host];
            hosts.sort();
            let [first, second] = hosts;
            if !self.allows_tcp {
                sink.fault(tcp_forbidden(&format!(
                    "{first} and {second} cannot use RDMA: {reason}"
                )));
                return self.part_with(peer, sink);
            } else if surprising {
                sink.warning(format!("{first} and {second} use TCP, not RDMA: {reason}"));
            }
        }
        entry.mark_pending();
        let channel = entry.channel;
        channel.route = Route::Tcp;
        channel.frames.rewind(entry.pool);
        channel.wants_ack = self.is_draining;
        let ip = channel.stream.as_ref().and_then(|stream| stream.socket.local_ip());
        let detail = ip.map(|ip| {
            let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
            format!("{}, {family}", self.connector.interface_name(ip))
        });
        channel.path = Some(("tcp", detail.unwrap_or_default()));
        self.tcp_peers.push(peer);
    }

    /// Shuts our end of the link, if it is open, and tells the peer.
    fn leave_link(&mut self, peer: Peer, mut failure: Failure, sink: &mut impl Sink) {
        if let Ok(link) = &mut self.link
            && self.table.entry(peer).channel.uses_link()
        {
            link.close(peer, &mut self.table.events(sink));
            failure.reason.truncate(failure.reason.floor_char_boundary(MESSAGE_BYTES));
            let mut entry = self.table.entry(peer);
            entry.channel.tell(Class::LinkDown, failure.surprising, failure.reason.as_bytes());
            entry.channel.route = Route::Leaving(failure);
            entry.mark_pending();
        }
    }

    /// Closes the connection and the link, and keeps the frames.
    pub(super) fn disconnect(&mut self, peer: Peer, reason: &str, sink: &mut impl Sink) {
        self.leave_link(peer, Failure { reason: reason.to_owned(), surprising: true }, sink);
        let channel = self.table.entry(peer).channel;
        channel.stream = None;
        channel.bulk.fail_all().for_each(|token| sink.transfer_ended(token, false));
        self.tcp_peers.retain(|&other| other != peer);
    }

    /// Ends all dealings with `peer`.
    pub(super) fn part_with(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.disconnect(peer, "the peer has gone", sink);
        self.connector.cancel(peer);
        let entry = self.table.entry(peer);
        entry.channel.route = Route::Gone;
        entry.channel.frames.abandon(entry.pool);
    }

    #[cold]
    pub(super) fn handle_notices(&mut self, sink: &mut impl Sink) {
        while !self.table.notices.is_empty() {
            for (peer, notice) in std::mem::take(&mut self.table.notices) {
                self.handle_notice(peer, notice, sink);
            }
        }
    }

    fn handle_notice(&mut self, peer: Peer, notice: Notice, sink: &mut impl Sink) {
        let mut entry = self.table.entry(peer);
        match notice {
            Notice::LinkMessage(message) => {
                if let (true, Ok(link), Some((now, _))) =
                    (entry.channel.uses_link(), &mut self.link, self.times)
                {
                    link.handle_message(peer, &message, now, &mut self.table.events(sink));
                }
            }
            Notice::LinkReady(detail) => {
                if entry.channel.route == Route::Negotiating {
                    entry.channel.route = Route::Link;
                    entry.channel.path = Some(("rdma", detail));
                    entry.mark_pending();
                }
            }
            Notice::LinkFailed(failure) => self.leave_link(peer, failure, sink),
            Notice::LinkDown(theirs) => {
                self.leave_link(peer, theirs.clone(), sink);
                let leads = self.leads(peer);
                if let Route::Leaving(ours) = &self.table.entry(peer).channel.route {
                    // Both ends give the leader's reason, so that the user sees one warning.
                    let failure = if leads { ours.clone() } else { theirs };
                    self.use_tcp(peer, Some(failure), sink);
                }
            }
            Notice::Goodbye => self.part_with(peer, sink),
            Notice::Broken(Broken::Lost(error)) => {
                self.disconnect(
                    peer,
                    &format!("the TCP connection beside it broke: {error}"),
                    sink,
                );
                if !self.table.entry(peer).channel.frames.is_drained() {
                    self.await_route(peer);
                }
            }
            Notice::Broken(Broken::Garbled(Garbled(what))) => {
                let (here, there) = (&self.connector.me, &entry.channel.contact);
                sink.fault(Fault(format!(
                    "rank {} on {} received {what} from rank {} on {}\n  \
                     cause    the network damages data, or a program has overwritten Weft's memory",
                    here.name.rank, here.address.host, there.name.rank, there.address.host
                )));
                self.part_with(peer, sink);
            }
        }
    }
}
