//! Registered memory, and reads and writes of it, over whichever path is in use.

use std::task::Poll;

use zerocopy::IntoBytes;

use super::Endpoint;
use crate::advice::Advice;
use crate::link::Link;
use crate::memory::Memory;
use crate::net::bulk::registration_of;
use crate::net::channel::{Channel, Route};
use crate::net::record::Class;
use crate::peer::Peer;
use crate::post::{Access, RemoteKey, Token};

/// How registered memory can be reached at present.
enum Via<'a, L> {
    Link(&'a mut L),
    Tcp(&'a mut Channel, u64),
}

impl<L: Link> Endpoint<L> {
    pub fn advise(&mut self, peer: Peer, memory: Memory) -> Advice {
        match (&self.table.entry(peer).channel.route, &mut self.link) {
            (Route::Link, Ok(link)) => link.advise(peer, memory),
            _ if memory.is_host() => Advice::READ,
            _ => Advice::COPY,
        }
    }

    pub fn poll_key(&mut self, rkey: &mut RemoteKey) -> Poll<bool> {
        match (registration_of(rkey), &mut self.link) {
            (None, Ok(link)) => link.poll_key(rkey),
            _ => Poll::Ready(true),
        }
    }

    /// Lets `peer` reach some memory. `None` if the path cannot, or is not chosen yet.
    ///
    /// # Safety
    /// The memory stays valid for `access` until it is deregistered.
    pub unsafe fn register(
        &mut self,
        peer: Peer,
        memory: Memory,
        access: Access,
    ) -> Option<RemoteKey> {
        let channel = self.table.entry(peer).channel;
        let may_get_link = self.link.is_ok() && channel.contact.address.link.is_some();
        match (&channel.route, &mut self.link) {
            // SAFETY: the link, too, needs the memory only until it is deregistered.
            (Route::Link, Ok(link)) => unsafe { link.register(peer, memory, access) },
            (Route::Held, _) if may_get_link => None,
            (Route::Datagram | Route::FailingBack | Route::Closed, _) => None,
            // The kernel cannot copy between a socket and a GPU.
            _ => memory.is_host().then(|| channel.bulk.register(memory, access)),
        }
    }

    /// The memory is not touched again, even by a transfer under way.
    pub fn deregister(&mut self, peer: Peer, rkey: &RemoteKey) {
        let channel = self.table.entry(peer).channel;
        if let Some(registration) = registration_of(rkey) {
            channel.bulk.deregister(registration);
            if let Some(stream) = &mut channel.stream {
                stream.output.deregister(registration);
                stream.input.deregister(registration);
            }
        } else if let Ok(link) = &mut self.link {
            link.deregister(peer, rkey);
        }
    }

    /// Starts reading part of the memory that `peer` registered. False if it cannot be done.
    ///
    /// # Safety
    /// `into` stays writable until the transfer has ended.
    pub unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        match self.way_to(peer, rkey, offset, into) {
            // SAFETY: `into` stays writable until the token is reported, as the link requires.
            Some(Via::Link(link)) => unsafe { link.read(peer, rkey, offset, into, token) },
            Some(Via::Tcp(channel, registration)) => {
                let span = channel.bulk.start_read(registration, offset, into, token);
                channel.queue_record(Class::Read, false, span.as_bytes());
                self.flush_soon(peer);
                true
            }
            None => false,
        }
    }

    /// Like `read`. It ends once the data is in the peer's memory.
    ///
    /// # Safety
    /// `from` stays readable until the transfer has ended.
    pub unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        match self.way_to(peer, rkey, offset, from) {
            // SAFETY: `from` stays readable until the token is reported, as the link requires.
            Some(Via::Link(link)) => unsafe { link.write(peer, rkey, offset, from, token) },
            Some(Via::Tcp(channel, registration)) => {
                channel.bulk.start_write(registration, offset, from, token);
                self.flush_soon(peer);
                true
            }
            None => false,
        }
    }

    fn way_to(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        local: Memory,
    ) -> Option<Via<'_, L>> {
        if offset.checked_add(local.len())? as u64 > rkey.len {
            return None;
        }
        let mut entry = self.table.entry(peer);
        entry.activate();
        let channel = entry.channel;
        match (registration_of(rkey), &channel.route) {
            (None, Route::Link) => self.link.as_mut().ok().map(Via::Link),
            (Some(registration), Route::Tcp) if channel.stream.is_some() && local.is_host() => {
                Some(Via::Tcp(channel, registration))
            }
            _ => None,
        }
    }
}
