//! The network's part in set-up, sleeping and closing.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use super::Endpoint;
use crate::control::ControlPath;
use crate::link::Link;
use crate::net::channel::{Channel, Route};
use crate::net::datagram::Receiver;
use crate::net::os::Set;
use crate::peer::{Peer, Peers};
use crate::post::{Path, Sink};

impl<L: Link> ControlPath for Endpoint<L> {
    fn control_fd(&self) -> BorrowedFd<'_> {
        self.os.fd(Set::Control)
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        self.os.fd(Set::Data)
    }

    fn service(&mut self, now: Instant, peers: &mut Peers, sink: &mut impl Sink) -> bool {
        let now = self.advance_clock(now);
        let happened = self.run_service(now, peers, sink);
        if happened && std::mem::take(&mut self.may_be_asleep) {
            self.os.ring_doorbell();
        }
        happened
    }

    fn has_short_timers(&self) -> bool {
        let is_busy = |channel: &Channel| {
            // Datagrams are resent by the tick, which also lets their channel rest.
            (channel.route == Route::Datagram && channel.stream.is_none())
                || channel.frames.owes_ack()
                || channel.can_fail_back()
                || channel.link_deadline.is_some()
        };
        self.connector.is_busy()
            || self.awaits_room()
            || self.link.as_ref().is_ok_and(Link::has_short_timers)
            || self.table.active().any(is_busy)
            || !self.is_drained()
    }

    fn set_time(&mut self, now: Instant) {
        self.advance_clock(now);
    }

    fn prepare_sleep(&mut self) -> bool {
        self.os.clear_doorbell();
        self.may_be_asleep = !self.flush_pending()
            && self.table.queue.is_empty()
            && self.link.as_mut().map_or(true, Link::prepare_sleep);
        self.may_be_asleep
    }

    /// From now on, asks peers to acknowledge frames at once.
    fn begin_drain(&mut self) {
        self.is_draining = true;
        for peer in self.table.active_peers() {
            let mut entry = self.table.entry(peer);
            if !entry.channel.frames.is_drained() {
                entry.channel.wants_ack = true;
                entry.mark_pending();
            }
        }
    }

    /// Whether every frame has been acknowledged and every transfer has ended, or its peer has
    /// closed. Until then the endpoint needs progress, however long a failover takes.
    fn is_drained(&self) -> bool {
        self.table.active().all(|channel| self.is_drained_to(channel))
    }

    fn set_released(&mut self, peer: Peer, is_released: bool) {
        if self.knows(peer) {
            self.table.entry(peer).channel.is_released = is_released;
        }
    }

    fn is_connected(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some_and(|channel| channel.route != Route::Closed)
    }

    /// Sends the close record, and frees the connection and the link. False until our frames are
    /// acknowledged.
    fn forget(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let Some(channel) = self.table.get(peer) else { return true };
        if !self.is_drained_to(channel) {
            return false;
        }
        let entry = self.table.entry(peer);
        entry.channel.send_close(self.buffer.bytes(), entry.pool);
        self.close_channel(peer, sink);
        self.table.remove(peer);
        if let Ok(link) = &mut self.link {
            link.forget(peer);
        }
        true
    }

    /// The closed channel stays, and refuses whatever still comes from the peer.
    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.table.given_up.insert(peer);
        if !self.knows(peer) {
            return;
        }
        self.close_channel(peer, sink);
        self.table.queue.retain(|&(about, _)| about != peer);
        self.table.entry(peer).channel.datagrams.receiver = Receiver::default();
        if let Ok(link) = &mut self.link {
            link.forget(peer);
        }
        if self.awaits_room() {
            self.look_for_room();
        }
    }

    fn paths(&self) -> Vec<Path> {
        let path = |channel: &Channel| {
            let link = if channel.is_connectionless { "ofi" } else { "rdma" };
            let used = [("tcp", channel.tcp_detail.clone()), (link, self.link_detail(channel))];
            let (transport, detail) = (used.into_iter().find(|(_, detail)| !detail.is_empty()))
                .or_else(|| Some(("rdma", self.describe_datagrams(channel)?)))?;
            Some(Path { peer: channel.peer, transport, detail })
        };
        self.table.all().filter_map(path).collect()
    }
}

impl<L: Link> Endpoint<L> {
    /// Returns `now` by this endpoint's own clock.
    fn advance_clock(&mut self, now: Instant) -> Instant {
        let now = self.clock.advance(now);
        if let Ok(link) = &mut self.link {
            link.set_time(now);
        }
        now
    }

    /// The devices that the link last used for a peer. Empty if it has used none.
    pub(super) fn link_detail(&self, channel: &Channel) -> String {
        let link = self.link().filter(|_| channel.is_connectionless);
        link.map_or_else(|| channel.link_detail.clone(), Link::detail)
    }

    fn is_drained_to(&self, channel: &Channel) -> bool {
        channel.frames.is_drained()
            && !channel.bulk.has_transfers()
            && self.link().is_none_or(|link| !link.activity(channel.peer).has_transfers)
    }
}
