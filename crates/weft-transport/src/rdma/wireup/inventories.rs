//! How the leader gets the follower's inventory. After a first pair with a host, a fingerprint does.

use weft_verbs::Verbs;
use weft_verbs::inventory::Inventory;

use crate::link::Events;
use crate::peer::Peer;
use crate::rdma::choice::PortName;
use crate::rdma::hosts::Listing;
use crate::rdma::inventory::is_partitioned;
use crate::rdma::messages::{LaneFailure, Message, Summary};
use crate::rdma::rails::Rails;

/// Why the follower is to send its inventory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owed {
    Opening,
    Answer,
}

pub struct PeerInventory {
    pub listing: Listing,
    pub own_port: Option<PortName>,
}

impl PeerInventory {
    /// `None` if the leader has to `request` it.
    pub fn receive<V: Verbs>(
        Summary { fingerprint, has_all_partitions, own_port }: Summary,
        inventory: Option<Inventory>,
        host: &str,
        rails: &mut Rails<V>,
    ) -> Option<Self> {
        let known = &mut rails.hosts.entry(host).listing;
        if let Some(inventory) = inventory {
            *known = Some(Listing { inventory: inventory.into(), fingerprint });
        }
        let listing = known.clone().filter(|known| known.fingerprint == fingerprint)?;
        if is_partitioned(&listing.inventory) {
            rails.list_all_partitions();
        }
        (has_all_partitions || !is_partitioned(rails.inventory()))
            .then_some(Self { listing, own_port })
    }
}

pub fn request<V: Verbs>(peer: Peer, rails: &Rails<V>, events: &mut impl Events) {
    Message::Rescan { with_all_partitions: is_partitioned(rails.inventory()) }.send(peer, events);
}

/// Sends only a summary if the inventory `is_probably_known`.
pub fn send<V: Verbs>(
    peer: Peer,
    is_probably_known: bool,
    failure: Option<LaneFailure>,
    rails: &Rails<V>,
    events: &mut impl Events,
) {
    let Listing { inventory, fingerprint } = rails.listing();
    let (has_all_partitions, own_port) = (rails.has_all_partitions(), rails.own_port().cloned());
    let summary = Summary { fingerprint: *fingerprint, has_all_partitions, own_port };
    Message::send_inventory(
        summary,
        (!is_probably_known).then_some(inventory),
        failure,
        peer,
        events,
    );
}
