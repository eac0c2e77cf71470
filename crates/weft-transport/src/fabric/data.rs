//! The data path. Each call is a `match` on the route, so that shared memory's code is inlined.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::Poll;

use super::Fabric;
use super::routes::Route;
use crate::advice::Advice;
use crate::capabilities::{Capabilities, Rma};
use crate::frame::Frame;
use crate::link::Link;
use crate::memory::Memory;
use crate::net::{Endpoint, FRAME_BYTES};
use crate::peer::{Peer, ProcessName};
use crate::post::{Access, Post, RemoteKey, Sink, Token};
use crate::shm::{Direction, Shm};
use crate::transport::Transport;

/// The address of `len` bytes at `offset`, if the remote key covers them.
fn address_in(rkey: &RemoteKey, offset: usize, len: usize) -> Option<u64> {
    let end = offset.checked_add(len)? as u64;
    rkey.address.checked_add(offset as u64).filter(|_| end <= rkey.len)
}

/// Keeps the network's code out of the loop that waits on shared memory.
#[inline(never)]
fn poll_network(network: &mut Endpoint<impl Link>, sink: &mut impl Sink) -> bool {
    network.poll(sink)
}

/// Keeps the network's code out of each sender.
#[inline(never)]
fn send_over_network(
    network: &mut Endpoint<impl Link>,
    peer: Peer,
    kind: u8,
    frame: impl Frame,
) -> Post {
    network.try_send(
        peer,
        kind,
        frame.size(),
        #[inline(always)]
        |slot| frame.write(slot),
    )
}

impl<L: Link> Fabric<L> {
    /// Gives a process of this host a copy of `descriptor`, which it takes by `label`. `None` if
    /// the two do not talk through shared memory.
    pub fn pass_descriptor(
        &mut self,
        peer: Peer,
        label: u64,
        descriptor: BorrowedFd,
    ) -> Option<Post> {
        match self.route(peer) {
            Route::Shm(id) => Some(self.shm.as_mut()?.pass_descriptor(id, label, descriptor)),
            Route::Network => None,
            Route::Unknown => Some(Post::Again),
            Route::GivenUp { .. } => Some(Post::Done),
        }
    }

    pub fn take_descriptor(&mut self, label: u64) -> Option<OwnedFd> {
        self.shm.as_mut()?.take_descriptor(label)
    }

    /// The network, if the keys for `peer` are its own. They outlast a peer that is given up.
    fn registrar(&mut self, peer: Peer) -> Option<&mut Endpoint<L>> {
        let has_keys =
            matches!(self.route(peer), Route::Network | Route::GivenUp { was_remote: true });
        self.network.as_deref_mut().filter(|_| has_keys)
    }

    /// # Safety
    /// `local` stays valid for the transfer until `token` is reported.
    unsafe fn transfer(
        &mut self,
        (peer, direction): (Peer, Direction),
        (rkey, offset): (&RemoteKey, usize),
        local: Memory,
        token: Token,
    ) -> bool {
        let Some(remote) = address_in(rkey, offset, local.len()) else { return false };
        if let (Direction::Read, Some(start)) = (direction, local.host_start()) {
            weft_valgrind::will_be_written(start, local.len());
        }
        // SAFETY: each transport asks of the local memory what this function does.
        unsafe {
            match (self.route(peer), &mut self.shm, &mut self.network, direction) {
                (Route::Shm(id), Some(shm), ..) => {
                    shm.transfer((id, &mut self.peers), direction, (local, rkey, remote), token)
                }
                (Route::Network, _, Some(network), Direction::Read) => {
                    network.read(peer, rkey, offset, local, token)
                }
                (Route::Network, _, Some(network), Direction::Write) => {
                    network.write(peer, rkey, offset, local, token)
                }
                _ => false,
            }
        }
    }
}

impl<L: Link> Transport for Fabric<L> {
    fn name_of(&self, peer: Peer) -> ProcessName {
        Fabric::name_of(self, peer)
    }

    #[inline]
    fn capabilities(&mut self, peer: Peer) -> Capabilities {
        match (self.route(peer), &mut self.shm, &self.network) {
            (Route::Shm(id), Some(shm), _) => shm.capabilities(id),
            (Route::Network, _, Some(network)) => network.capabilities(peer),
            (Route::GivenUp { .. }, ..) => Capabilities::new(FRAME_BYTES, FRAME_BYTES, Rma::None),
            // The look-up is under way, or the next poll reports why there is no path.
            _ => Capabilities::NO_PATH,
        }
    }

    #[inline(always)]
    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post {
        match (self.routes.get(peer), &mut self.shm, &mut self.network) {
            (Some(&Route::Shm(id)), Some(shm), _) => shm.try_send(id, kind, frame),
            (Some(Route::Network), _, Some(network)) => {
                send_over_network(network, peer, kind, frame)
            }
            (Some(Route::GivenUp { .. }), ..) => Post::Done,
            _ => Post::Again,
        }
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if !self.faults.is_empty() {
            self.faults.report(sink);
        }
        let local = self.shm.as_mut().is_some_and(
            #[inline(always)]
            |shm| shm.poll(sink),
        );
        self.network.as_deref_mut().is_some_and(|network| poll_network(network, sink)) || local
    }

    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        self.network.is_none()
            && self.faults.is_empty()
            && self.shm.as_mut().is_some_and(Shm::is_idle)
    }

    unsafe fn register(&mut self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        match self.route(peer) {
            Route::Shm(_) => self.shm.as_ref()?.remote_key(memory),
            // SAFETY: the network asks of the memory what `Transport::register` does.
            Route::Network => unsafe { self.network.as_mut()?.register(peer, memory, access) },
            Route::Unknown | Route::GivenUp { .. } => None,
        }
    }

    fn advise(&mut self, peer: Peer, memory: Memory) -> Advice {
        match (self.route(peer), &mut self.network) {
            (Route::Network, Some(network)) => network.advise(peer, memory),
            _ => Advice::READ,
        }
    }

    fn poll_key(&mut self, peer: Peer, rkey: &mut RemoteKey) -> Poll<bool> {
        self.registrar(peer).map_or(Poll::Ready(true), |network| network.poll_key(rkey))
    }

    fn deregister(&mut self, peer: Peer, rkey: &RemoteKey) {
        if let Some(network) = self.registrar(peer) {
            network.deregister(peer, rkey);
        }
    }

    fn give_up(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.close_routes(peer, sink);
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `Transport::read` demands that `into` stay writable until the token is reported.
        unsafe { self.transfer((peer, Direction::Read), (rkey, offset), into, token) }
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `Transport::write` demands that `from` stay readable until the token is reported.
        unsafe { self.transfer((peer, Direction::Write), (rkey, offset), from, token) }
    }
}
