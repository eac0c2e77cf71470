//! What a rank opens before it has any peer, and the budget of connections that follows.

use weft_verbs::Verbs;
use weft_verbs::inventory::Protocol;

use super::{Rails, unwatch};
use crate::rdma::datagram::{MOST_PORTS, PublishedPort};
use crate::rdma::{choice, sizes};

/// Adapters cache the state of few connections, and are slow beyond that.
const MOST_PEERS: usize = 256;

impl<V: Verbs> Rails<V> {
    /// Opens the rank's own ports for datagrams. Returns those that took a queue pair, each between
    /// the number of its rail and that of the queue pair.
    pub fn open_datagrams(&mut self, q_key: u32) -> Vec<(u32, PublishedPort, u32)> {
        let is_wanted = sizes::DatagramSizes::fitting(self.memlock, u32::MAX).is_some();
        let count = if sizes::affords_striping(self.memlock) { MOST_PORTS } else { 1 };
        let (inventory, mut opened) = (self.listing.inventory.clone(), Vec::new());
        for own in self.own_ports.clone().iter().take(count).filter(|_| is_wanted) {
            let Some(usable) = choice::usable_port(&inventory, own) else { continue };
            let (address, is_open) =
                (usable.port.addresses[0], self.position(usable.device).is_some());
            if address.protocol == Protocol::Iwarp {
                continue;
            }
            // A connection asks again, and then explains the refusal.
            let Ok(number) = self.rail_of(usable.device, &address) else { continue };
            let rail = self.open[number].as_mut().expect("it has just been opened");
            if !is_open && !opened.is_empty() {
                rail.idle_polls = Some(0);
            }
            match rail.add_datagram_port(&usable, q_key, &self.settings, self.memlock) {
                Some(port) => {
                    opened.push((number as u32, port.published.clone(), port.queue.number))
                }
                None if !is_open => {
                    unwatch([&self.data, &self.control], rail.device());
                    (self.open[number], self.names[number]) = (None, String::new());
                }
                None => {}
            }
        }
        opened
    }

    /// Opens the rank's own device in a job that is large enough for its limits to matter.
    pub fn learn_limits(&mut self) {
        let is_large = self.share.remote_ranks > 32 || self.share.remote_pairs() > 1024;
        let (inventory, own) =
            (self.listing.inventory.clone(), self.own_port().filter(|_| is_large));
        if let Some(usable) = own.and_then(|own| choice::usable_port(&inventory, own)) {
            // A connection asks again, and then explains the refusal.
            let _ = self.rail_of(usable.device, &usable.port.addresses[0]);
        }
    }

    /// How many peers may be connected at once. It can fall when another device is opened.
    pub fn most_peers(&self) -> usize {
        let open = || {
            self.open
                .iter()
                .zip(&self.names)
                .filter_map(|(rail, name)| Some((rail.as_ref()?, name)))
        };
        let rails = choice::rails_of(self.inventory());
        let by_queue_pairs = open().map(|(rail, name)| {
            let lanes = rails
                .iter()
                .filter(|usable| usable.device == name)
                .map(|it| choice::queue_pairs(it.port.links));
            self.share.quota(rail.device(), rail.datagram_ports().len(), None).usual
                / lanes.sum::<usize>().max(1)
        });
        let is_iwarp =
            |usable: &choice::UsablePort| usable.port.addresses[0].protocol == Protocol::Iwarp;
        let shares_receives = self.settings.rdma_shared_receives
            && !rails.iter().any(is_iwarp)
            && open().all(|(rail, _)| rail.shares_receives());
        let lanes =
            rails.iter().map(|usable| choice::queue_pairs(usable.port.links)).sum::<usize>();
        let by_memory =
            sizes::most_peers_by_memory(rails.len().max(1), lanes.max(1), shares_receives);
        by_queue_pairs.fold(by_memory, usize::min).clamp(1, MOST_PEERS)
    }
}
