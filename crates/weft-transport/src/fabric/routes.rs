//! Chooses the transport for a peer.

use weft_diagnostic::RankOnHost;

use super::Fabric;
use crate::contact::ContactHeader;
use crate::fault::{Evidence, Fault};
use crate::link::Link;
use crate::peer::{Peer, ProcessName};
use crate::shm::ConnectionId;

#[derive(Clone, Copy)]
pub(super) enum Route {
    Unknown,
    Shm(ConnectionId),
    Network,
    /// The peer is dead, and frames for it are dropped.
    GivenUp {
        was_remote: bool,
    },
}

impl<L: Link> Fabric<L> {
    #[inline(always)]
    pub(super) fn route(&mut self, peer: Peer) -> Route {
        match self.routes.get(peer) {
            None => self.find_route(peer),
            Some(&route) => route,
        }
    }

    #[cold]
    fn find_route(&mut self, peer: Peer) -> Route {
        let route = match self.choose_route(peer) {
            Ok(Route::Unknown) => return Route::Unknown,
            Ok(route) => route,
            // It stays unknown, so that the fault is met only once.
            Err(fault) => {
                self.faults.push(fault);
                Route::Unknown
            }
        };
        self.set_route(peer, route);
        route
    }

    pub(super) fn set_route(&mut self, peer: Peer, route: Route) {
        *self.routes.slot(peer) = Some(route);
        self.lookups.remove(&peer);
    }

    /// A peer that spoke first has said how to answer, and needs no look-up.
    fn choose_route(&mut self, peer: Peer) -> Result<Route, Fault> {
        if let Some(id) = self.shm.as_ref().and_then(|shm| shm.connection(peer)) {
            return Ok(Route::Shm(id));
        }
        if self.network.as_ref().is_some_and(|network| network.knows(peer)) {
            return Ok(Route::Network);
        }
        let Some(contact) = self.look_up(peer)? else { return Ok(Route::Unknown) };
        let (header, address) = ContactHeader::parse(&contact)?;
        if let (Some(shm), Some(socket), true) =
            (&mut self.shm, header.shm(), header.host == self.header.host)
        {
            return Ok(Route::Shm(shm.introduce(peer, socket)));
        }
        match &mut self.network {
            Some(network) if !address.is_empty() => {
                network.introduce(peer, header.name, header.secret, address)?;
                Ok(Route::Network)
            }
            _ => Err(self.no_route(peer, header.name)),
        }
    }

    fn no_route(&self, peer: Peer, name: ProcessName) -> Fault {
        let allowed = self.settings.general.transports;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let evidence = Evidence::NoTransport {
            me: RankOnHost { rank: self.header.name.rank, host },
            rank: name.rank,
            allows_network: allowed.has_network(),
        };
        Fault::Unreachable { peer, evidence: evidence.into() }
    }
}
