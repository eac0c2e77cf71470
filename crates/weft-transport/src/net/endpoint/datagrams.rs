//! The route that needs no connection: sending, resending, changing path, and leaving it.

use std::time::{Duration, Instant};

use zerocopy::IntoBytes;

use super::Endpoint;
use crate::link::{Destination, Link, LinkFailure};
use crate::net::channel::{Channel, Route};
use crate::net::datagram::{HEADER_BYTES, Phase, Timeout, proof_for};
use crate::net::record::Class;
use crate::peer::Peer;
use crate::post::{Post, Sink};

/// How long a host's other ranks are spared a path that has gone silent.
const DETOUR_TIME: Duration = Duration::from_secs(30);

/// A path is no use if our contact leaves less room than this in a datagram.
const LEAST_ROOM: usize = 64;

/// What one rank of another host has shown of the datagrams to the ranks that share its ports.
#[derive(Clone, Copy)]
pub(super) struct Detour {
    /// The path that answered, if any did.
    path: Option<u8>,
    until: Instant,
}

impl<L: Link> Endpoint<L> {
    /// Sends a new frame of `peer`'s, and notices when the pair has become busy.
    #[inline]
    pub(super) fn send_datagrams(&mut self, peer: Peer) {
        let entry = self.table.entry(peer);
        // Acknowledgements free the buffers, so many peers in flight must not wait for a tick.
        entry.channel.wants_ack |= entry.pool.is_filling();
        entry.channel.tcp_detail.clear();
        let is_first = entry.channel.frames.unacknowledged() == 1;
        if entry.channel.datagrams.count_frame() {
            self.request_promotion(peer);
        }
        if is_first && !self.detours.is_empty() {
            self.follow_detour(peer);
        }
        self.flush_soon(peer);
        if self.table.entry(peer).channel.datagrams.is_stalled {
            self.await_route(peer);
        }
    }

    /// True unless the link has refused a datagram. What the window holds back waits for an
    /// acknowledgement, which has the channel flushed again.
    pub(super) fn flush_datagrams(&mut self, peer: Peer) -> bool {
        let Some(to) = self.destination(peer) else { return true };
        let (Ok(link), (channel, Some(credentials))) =
            (&mut self.link, self.table.with_credentials(peer))
        else {
            return true;
        };
        let Channel { datagrams, frames, wants_ack, contact, .. } = channel;
        let masked = (!datagrams.is_known).then(|| credentials.masked_secret(&contact.secret));
        let [secret, address] =
            masked.as_ref().map_or([&[][..]; 2], |masked| [masked, &credentials.address]);
        let contact_len = secret.len() + address.len();
        let room_on = |path: u8| {
            let room = link.datagram_bytes(to, path)?.checked_sub(HEADER_BYTES + contact_len)?;
            (room >= LEAST_ROOM).then_some((path, room))
        };
        // The present path is the peer's choice.
        let paths = link.paths(to);
        let usable = room_on(datagrams.path % paths).or_else(|| (0..paths).find_map(room_on));
        let (Some((path, room)), Some((_, proof))) = (usable, datagrams.destination) else {
            // The peer would resend, and find the same.
            frames.take_ack();
            self.stall(peer);
            return true;
        };
        datagrams.path = path;
        let ends = (frames, &mut datagrams.receiver);
        let sent = datagrams.sender.flush(ends, wants_ack, room, |mut header, payload| {
            (header.proof, header.from) = (proof, credentials.rank().into());
            (header.contact_len, header.path) = ((contact_len as u16).into(), path);
            link.send_datagram(to, path, &[header.as_bytes(), secret, address, payload])
        });
        sent == Post::Done
    }

    /// Where `peer` takes datagrams. If no path leads there, the pair needs a connection.
    #[inline]
    fn destination(&mut self, peer: Peer) -> Option<Destination> {
        match self.table.entry(peer).channel.datagrams.destination {
            Some((to, _)) => Some(to),
            None => self.find_destination(peer),
        }
    }

    #[cold]
    fn find_destination(&mut self, peer: Peer) -> Option<Destination> {
        let channel = self.table.entry(peer).channel;
        let theirs = &mut channel.contact.address;
        let hosts = [&*self.connector.me.address.host, &theirs.host];
        let to =
            self.link.as_mut().ok().and_then(|link| link.destination(hosts, &theirs.datagrams));
        if let Some(to) = to {
            theirs.datagrams = Vec::new();
            channel.datagrams.destination = Some((to, proof_for(&channel.contact.secret)));
        } else {
            channel.route = Route::Held;
            self.await_route(peer);
        }
        to
    }

    #[cold]
    fn follow_detour(&mut self, peer: Peer) {
        let detour = self.destination(peer).and_then(|to| self.detours.get(&to.ports));
        let datagrams = &mut self.table.entry(peer).channel.datagrams;
        match detour {
            Some(&Detour { path: Some(path), .. }) => datagrams.path = path,
            Some(_) => datagrams.is_stalled = true,
            None => {}
        }
    }

    fn set_detour(&mut self, peer: Peer, path: Option<u8>) {
        let destination = self.table.entry(peer).channel.datagrams.destination;
        if let (Some((to, _)), Some(now)) = (destination, self.clock.now()) {
            self.detours.insert(to.ports, Detour { path, until: now + DETOUR_TIME });
        }
    }

    pub(super) fn expire_detours(&mut self, now: Instant) {
        self.detours.retain(|_, detour| now < detour.until);
    }

    /// Datagrams have been acknowledged for the first time, or after a time-out.
    pub(super) fn handle_answer(&mut self, peer: Peer, sink: &mut impl Sink) {
        let channel = self.table.entry(peer).channel;
        if channel.route != Route::Datagram {
            return;
        }
        let datagrams = &mut channel.datagrams;
        let (path, was_stalled) = (datagrams.path, std::mem::take(&mut datagrams.is_stalled));
        let is_first = datagrams.destination.is_some_and(|(to, _)| self.answered.insert(to.ports));
        datagrams.has_worked = true;
        channel.disconnection = None;
        if path != 0 || was_stalled {
            self.set_detour(peer, Some(path));
        }
        if was_stalled && !self.connector.is_committed(peer) {
            self.connector.cancel(peer);
        }
        if is_first {
            self.note_reached(peer);
            self.note_link_works(peer);
        }
        self.end_outage(peer, sink);
    }

    pub(super) fn handle_timeout(&mut self, peer: Peer, timeout: Timeout, sink: &mut impl Sink) {
        let mut entry = self.table.entry(peer);
        if entry.channel.route != Route::Datagram {
            return;
        }
        entry.resend();
        let channel = entry.channel;
        if let (Some((to, _)), Ok(link)) = (channel.datagrams.destination, &self.link)
            && timeout >= Timeout::Repeated
        {
            let (path, paths) = (u16::from(channel.datagrams.path), u16::from(link.paths(to)));
            let mut others = (1..paths).map(|step| ((path + step) % paths) as u8);
            let other = others.find(|&other| link.datagram_bytes(to, other).is_some());
            channel.datagrams.path = other.unwrap_or(channel.datagrams.path);
        }
        if timeout < Timeout::Unanswered {
            return;
        }
        if let Some(failure) = channel.link_failure.take_if(|_| channel.datagrams.is_running) {
            return self.fall_back(peer, *failure, sink);
        } else if channel.link_failure.is_some() {
            channel.queue_progress(Class::Check, false, 0);
        }
        self.stall(peer);
    }

    /// Takes the slow path, which finds out why there is no answer. Datagrams are still sent.
    #[cold]
    fn stall(&mut self, peer: Peer) {
        self.table.entry(peer).channel.datagrams.is_stalled = true;
        self.await_route(peer);
    }

    /// The peer has shown over TCP that it runs, so its datagrams get one more chance.
    pub(super) fn retry_datagrams(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        if entry.channel.route == Route::Datagram {
            entry.channel.datagrams.sender.restart();
            entry.channel.datagrams.is_running = true;
            entry.resend();
        }
    }

    /// The wireup has found no path. Datagrams that work are better than TCP, if all that is missing
    /// is room for a connection.
    pub(super) fn handle_failed_promotion(
        &mut self,
        peer: Peer,
        failure: LinkFailure,
        sink: &mut impl Sink,
    ) {
        let channel = self.table.entry(peer).channel;
        if failure.is_transient && (self.allows_tcp || channel.datagrams.sender.is_unanswered()) {
            return self.fall_back(peer, failure, sink);
        }
        channel.link_failure = Some(failure.into());
        self.settle(peer);
    }

    /// Stops sending and taking datagrams, and tells the peer exactly which frames have arrived.
    pub(super) fn close_datagrams(&mut self, peer: Peer) {
        let mut entry = self.table.entry(peer);
        if entry.channel.datagrams.phase != Phase::Open {
            return;
        }
        entry.mark_pending();
        let channel = entry.channel;
        channel.datagrams.phase = Phase::Closing;
        channel.queue_progress(Class::DatagramsClosed, false, 0);
        if channel.route == Route::Datagram {
            channel.route = Route::Held;
            if channel.datagrams.is_stalled {
                self.set_detour(peer, None);
            }
        }
    }

    /// What the report says of a pair that has used nothing but datagrams.
    pub(super) fn describe_datagrams(&self, channel: &Channel) -> Option<String> {
        let (to, _) = channel.datagrams.destination.filter(|_| channel.datagrams.is_known)?;
        Some(self.link()?.describe(to, channel.datagrams.path))
    }
}
