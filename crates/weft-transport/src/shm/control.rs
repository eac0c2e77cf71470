//! Shared memory's part in set-up, sleeping and closing.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use super::cma::AddressSpace;
use super::connection::Connection;
use super::{ConnectionId, Shm};
use crate::control::ControlPath;
use crate::peer::{Peer, Peers};
use crate::post::{Path, Sink};

impl ControlPath for Shm {
    fn control_fd(&self) -> BorrowedFd<'_> {
        self.sockets.descriptors_fd()
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        self.sockets.doorbell_fd()
    }

    fn service(&mut self, now: Instant, peers: &mut Peers, _: &mut impl Sink) -> bool {
        self.accept_all(peers) | self.tick(now)
    }

    fn has_short_timers(&self) -> bool {
        !self.ungreeted.is_empty()
    }

    /// Asks every peer to ring our doorbell when it next gives us something to do. False if one
    /// already has.
    fn prepare_sleep(&mut self) -> bool {
        self.park(|_| true);
        self.ask_to_be_woken(true);
        fence(SeqCst);
        let frame_waits = self.unpark()
            || self.inbound.iter().any(|inbound| inbound.reader.has_frame())
            || self.inbox.as_ref().is_some_and(|inbox| !inbox.reader.prepare_sleep());
        let take_new_room =
            |any, id: &ConnectionId| any | self.connections[id.index()].take_new_room();
        let room_waits = self.active.iter().fold(false, take_new_room);
        !(frame_waits || room_waits) && self.transfers.is_empty() && self.faults.is_empty()
    }

    fn cancel_sleep(&mut self) {
        self.ask_to_be_woken(false);
        self.inbox.iter().for_each(|inbox| inbox.reader.cancel_sleep());
    }

    fn clear_doorbell(&mut self) -> bool {
        self.sockets.drain_doorbell()
    }

    fn begin_drain(&mut self) {
        self.is_draining = true;
    }

    /// A process of another job may end without a fault in either case.
    fn set_released(&mut self, peer: Peer, _: bool) {
        if let Some(id) = self.connection(peer) {
            self.connections[id.index()].may_end = true;
        }
    }

    fn is_connected(&self, peer: Peer) -> bool {
        // In this order, or the peer could write its last frame between the two looks.
        self.connection(peer).filter(|_| !self.given_up.contains(&peer)).is_some_and(|id| {
            self.connections[id.index()].address.is_open()
                || self.inbound.iter().any(|it| it.connection == id.0 && it.reader.has_frame())
        })
    }

    /// Unmaps both rings of a process of another job. That has mappings of its own, so it can still
    /// read what we wrote. False while a transfer with it is under way.
    fn forget(&mut self, peer: Peer, _: &mut impl Sink) -> bool {
        let Some(id) = self.connection(peer) else { return true };
        if self.transfers.involve(id.index()) {
            return false;
        }
        let connection = &mut self.connections[id.index()];
        *connection = Connection::new(peer, connection.address, true, true);
        self.active.retain(|&active| active != id);
        self.inbound.retain(|inbound| inbound.connection != id.0);
        self.connection_of.remove(&peer);
        self.vacant.push(id);
        true
    }

    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.faults.withdraw(peer);
        if let (true, Some(id)) = (self.given_up.insert(peer), self.connection(peer)) {
            self.close_to_dead(id, sink);
        }
    }

    fn paths(&self) -> Vec<Path> {
        let path = |id: &ConnectionId| {
            let connection = &self.connections[id.index()];
            let detail = match connection.memory.as_ref().and_then(AddressSpace::known_reachable) {
                Some(false) => "the kernel forbids single copy",
                _ if !self.single_copy => "single copy is switched off",
                _ => "",
            };
            Path { peer: connection.peer, transport: "shm", detail: detail.to_owned() }
        };
        self.connection_of.values().map(path).collect()
    }
}

impl Shm {
    fn ask_to_be_woken(&self, asleep: bool) {
        for inbound in &self.inbound {
            inbound.reader.memory.reader().set(asleep);
        }
        self.active.iter().for_each(|id| self.connections[id.index()].ask_for_room(asleep));
    }
}
