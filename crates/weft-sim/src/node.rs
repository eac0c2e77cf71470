//! The network as an engine's whole transport. It stands where `Fabric` chooses between shared
//! memory and the network, and asks the launcher for addresses.

use std::sync::{Arc, Mutex};
use std::task::Poll;

use weft_transport::net::Endpoint;
use weft_transport::rdma::Rdma;
use weft_transport::{
    Access, Advice, Capabilities, ControlPath, Frame, Memory, Peer, Post, ProcessName, RemoteKey,
    Sink, Token, Transport,
};

use crate::world::Seat;

pub struct Node {
    pub net: Endpoint<Rdma<Seat>>,
    /// Every rank's address.
    pub directory: Arc<Mutex<Vec<Vec<u8>>>>,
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
            let address = &self.directory.lock().unwrap()[peer.index()];
            self.net.introduce(peer, name, secret, address).unwrap();
        }
        &mut self.net
    }
}

impl Transport for Node {
    fn capabilities(&mut self, peer: Peer) -> Capabilities {
        self.to(peer).capabilities(peer)
    }

    #[inline]
    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post {
        self.to(peer).try_send(peer, kind, frame.size(), |slot| frame.write(slot))
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.net.poll(sink)
    }

    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.net.give_up(peer, sink);
    }

    unsafe fn register(&mut self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        // SAFETY: the endpoint asks of the memory what `Transport` does.
        unsafe { self.to(peer).register(peer, memory, access) }
    }

    fn advise(&mut self, peer: Peer, memory: Memory) -> Advice {
        self.to(peer).advise(peer, memory)
    }

    fn poll_key(&mut self, _: Peer, rkey: &mut RemoteKey) -> Poll<bool> {
        self.net.poll_key(rkey)
    }

    fn deregister(&mut self, peer: Peer, rkey: &RemoteKey) {
        self.net.deregister(peer, rkey);
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: the endpoint asks of the memory what `Transport` does.
        unsafe { self.to(peer).read(peer, rkey, offset, into, token) }
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: the endpoint asks of the memory what `Transport` does.
        unsafe { self.to(peer).write(peer, rkey, offset, from, token) }
    }
}
