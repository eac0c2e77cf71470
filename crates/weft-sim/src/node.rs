//! The network as an engine's whole transport. It stands where `Fabric` chooses between shared
//! memory and the network, and asks the launcher for addresses.

use std::cell::RefCell;
use std::rc::Rc;

use weft_transport::net::Endpoint;
use weft_transport::rdma::Rdma;
use weft_transport::{Access, Limits, Peer, Post, ProcessName, Region, Sink, Token, Transport};

use crate::world::Seat;

pub struct Node {
    pub net: Endpoint<Rdma<Seat>>,
    /// Every rank's address.
    pub directory: Rc<RefCell<Vec<Vec<u8>>>>,
}

/// A rank's name and secret.
pub fn identity(rank: usize) -> (ProcessName, [u8; 32]) {
    (ProcessName { job: 1, rank: rank as u64 }, [rank as u8; 32])
}

impl Node {
    #[inline]
    fn to(&mut self, peer: Peer) -> &mut Endpoint<Rdma<Seat>> {
        if !self.net.knows(peer) {
            let (name, secret) = identity(peer.index());
            self.net.introduce(peer, name, secret, &self.directory.borrow()[peer.index()]).unwrap();
        }
        &mut self.net
    }
}

impl Transport for Node {
    fn limits(&mut self, peer: Peer) -> Limits {
        self.to(peer).limits(peer)
    }

    #[inline]
    fn try_send(&mut self, peer: Peer, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        self.to(peer).try_send(peer, kind, len, fill)
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.net.poll(sink)
    }

    unsafe fn expose(
        &mut self,
        peer: Peer,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.to(peer).expose(peer, address, len, access) }
    }

    fn conceal(&mut self, peer: Peer, region: &Region) {
        self.net.conceal(peer, region);
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        region: &Region,
        offset: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.to(peer).read(peer, region, offset, into, len, token) }
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        region: &Region,
        offset: usize,
        from: *const u8,
        len: usize,
        token: Token,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.to(peer).write(peer, region, offset, from, len, token) }
    }
}
