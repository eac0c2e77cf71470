//! The names and contacts of other processes.

use zerocopy::IntoBytes;

use super::Fabric;
use crate::contact::ContactHeader;
use crate::fault::{ContactError, Fault};
use crate::link::Link;
use crate::peer::{Peer, ProcessName};

impl<L: Link> Fabric<L> {
    pub fn name_of(&self, peer: Peer) -> ProcessName {
        self.peers.name(peer)
    }

    pub fn is_foreign(&self, peer: Peer) -> bool {
        peer.0 >= self.peers.job_size()
    }

    pub fn foreign_peers(&self) -> Vec<Peer> {
        self.peers.foreign().collect()
    }

    pub fn own_contact(&self) -> Vec<u8> {
        let address = self.network.as_ref().map(|network| network.address());
        [self.header.as_bytes(), &address.unwrap_or_default()].concat()
    }

    /// What lets another process reach `peer`, which may be this process. It holds secrets. `None`
    /// for a rank of this job that has to be looked up.
    pub fn contact(&self, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        match self.met.get(&peer) {
            _ if self.peers.name(peer) == self.header.name => Ok(Some(self.own_contact())),
            None if self.is_foreign(peer) => Err(ContactError::NeverMet.into()),
            known => Ok(known.cloned()),
        }
    }

    /// Learns of a process from its [`Self::contact`].
    pub fn meet(&mut self, contact: &[u8]) -> Result<Peer, Fault> {
        let name = ContactHeader::parse(contact)?.0.name;
        let peer = (self.peers.intern(name)).ok_or(ContactError::NoSuchRank(name.rank))?;
        // A contact made before its owner opened the network must not replace a later one.
        let known = self.met.entry(peer).or_default();
        if contact.len() > known.len() {
            *known = contact.to_vec();
        }
        Ok(peer)
    }

    /// Takes the [`Directory`](super::Directory)'s answer. A failure is a fault only if the route is still needed.
    pub fn resolve(&mut self, peer: Peer, contact: Result<Vec<u8>, Fault>) {
        if let Some(answer) = self.lookups.get_mut(&peer) {
            *answer = Some(contact);
        }
    }

    /// `None` until the directory has answered.
    pub(super) fn look_up(&mut self, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        if let Some(contact) = self.contact(peer)? {
            return Ok(Some(contact));
        }
        let answer = self.lookups.entry(peer).or_insert_with(|| (self.directory)(peer).map(Ok));
        answer.clone().transpose()
    }
}
