//! Letting go of a process of another job.

use super::Shm;
use super::link::Link;
use crate::peer::Peer;

impl Shm {
    /// Lets `peer` end without a fault.
    pub fn note_foreign(&mut self, peer: Peer) {
        if let Some(id) = self.link(peer) {
            self.links[id.0 as usize].is_foreign = true;
        }
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        // In this order, or the peer could write its last frame between the two looks.
        self.link(peer).is_some_and(|id| {
            self.links[id.0 as usize].address.is_open()
                || self.inbound.iter().any(|it| it.link == id.0 && it.reader.has_frame())
        })
    }

    /// Unmaps both rings. The peer has mappings of its own, so it can still read what we wrote.
    /// False while a read of its memory is under way.
    pub fn forget(&mut self, peer: Peer) -> bool {
        let Some(id) = self.link(peer) else { return true };
        if !self.copies.forget(id.0 as usize) {
            return false;
        }
        let link = &mut self.links[id.0 as usize];
        *link = Link::new(peer, link.address);
        self.inbound.retain(|inbound| inbound.link != id.0);
        self.link_of.remove(&peer);
        self.vacant.push(id);
        true
    }
}
