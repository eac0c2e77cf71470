//! Hands each call of [`ControlPath`], which describes them, to every open transport.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use super::Fabric;
use super::routes::Route;
use crate::control::ControlPath;
use crate::link::Link;
use crate::peer::Peer;
use crate::post::{Path, Sink};

/// Makes a call on every open transport at once, and yields the results. Trait objects would need a
/// `dyn Sink`, and so a second copy of each transport's poll.
macro_rules! each {
    ($fabric:ident.$borrow:ident(), $call:expr) => {
        [$fabric.shm.$borrow().map($call), $fabric.network.$borrow().map($call)]
            .into_iter()
            .flatten()
    };
}

impl<L: Link> Fabric<L> {
    /// Copies, which a thread can sleep on while another closes the transports.
    pub fn control_fds(&self) -> io::Result<Vec<OwnedFd>> {
        each!(self.as_ref(), |it| it.control_fd().try_clone_to_owned()).collect()
    }

    pub fn data_fds(&self) -> io::Result<Vec<OwnedFd>> {
        each!(self.as_ref(), |it| it.data_fd().try_clone_to_owned()).collect()
    }

    pub fn service(&mut self, now: Instant, sink: &mut impl Sink) -> bool {
        each!(self.as_mut(), |it| it.service(now, &mut self.peers, sink)).any(|happened| happened)
    }

    pub fn has_short_timers(&self) -> bool {
        each!(self.as_ref(), |it| it.has_short_timers()).any(|has_any| has_any)
    }

    pub fn set_time(&mut self, now: Instant) {
        _ = each!(self.as_mut(), |it| it.set_time(now));
    }

    pub fn prepare_sleep(&mut self) -> bool {
        self.faults.is_empty()
            && each!(self.as_mut(), |it| it.prepare_sleep()).all(|is_idle| is_idle)
    }

    pub fn cancel_sleep(&mut self) {
        _ = each!(self.as_mut(), |it| it.cancel_sleep());
    }

    pub fn clear_doorbell(&mut self) -> bool {
        each!(self.as_mut(), |it| it.clear_doorbell()).any(|has_rung| has_rung)
    }

    pub fn begin_drain(&mut self) {
        _ = each!(self.as_mut(), |it| it.begin_drain());
    }

    pub fn is_drained(&self) -> bool {
        each!(self.as_ref(), |it| it.is_drained()).all(|is_drained| is_drained)
    }

    pub fn set_released(&mut self, peer: Peer, is_released: bool) {
        _ = each!(self.as_mut(), |it| it.set_released(peer, is_released));
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        each!(self.as_ref(), |it| it.is_connected(peer)).any(|is_connected| is_connected)
    }

    /// Once every transport has forgotten the peer, this frees its number too. One that has been
    /// given up keeps its number, by which it is refused.
    pub fn forget(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        if matches!(self.routes.get(peer), Some(Route::GivenUp { .. })) {
            return true;
        }
        let is_forgotten = each!(self.as_mut(), |it| it.forget(peer, sink)).all(|is_done| is_done);
        if is_forgotten {
            self.routes.remove(peer);
            self.met.remove(&peer);
            self.peers.remove(peer);
        }
        is_forgotten
    }

    /// Every transport is told, since the peer may have begun to connect on any.
    pub(super) fn close_routes(&mut self, peer: Peer, sink: &mut impl Sink) {
        let was_remote = matches!(
            self.routes.get(peer),
            Some(Route::Network | Route::GivenUp { was_remote: true })
        );
        self.set_route(peer, Route::GivenUp { was_remote });
        self.faults.withdraw(peer);
        _ = each!(self.as_mut(), |it| it.give_up(peer, sink));
    }

    pub fn paths(&self) -> Vec<Path> {
        each!(self.as_ref(), |it| it.paths()).flatten().collect()
    }

    /// See [`Endpoint::note_outage`](crate::net::Endpoint::note_outage).
    pub fn note_outage(&mut self) {
        if let Some(network) = &mut self.network {
            network.note_outage();
        }
    }
}
