//! The channels of all known peers, and how a link's events reach them.

use weft_diagnostic::Warning;

use super::channel::{Channel, ChannelEvent, EventQueue};
use super::record::Class;
use crate::link::{Events, LinkFailure, Pool};
use crate::peer::Peer;
use crate::post::{Sink, Token};

#[derive(Default)]
pub struct Table {
    /// By peer number. A peer that was never spoken to costs one word at most.
    channels: Vec<Option<Box<Channel>>>,
    pub known: Vec<Peer>,
    /// The peers with something to send.
    pub pending: Vec<Peer>,
    pub queue: EventQueue,
    pub pool: Pool,
}

/// One channel, with the parts of the table that all channels share.
pub struct Entry<'a> {
    pub channel: &'a mut Channel,
    pub queue: &'a mut EventQueue,
    pub pool: &'a mut Pool,
    pending: &'a mut Vec<Peer>,
}

impl Table {
    pub fn insert(&mut self, channel: Channel) {
        let peer = channel.peer;
        if self.channels.len() <= peer.index() {
            self.channels.resize_with(peer.index() + 1, || None);
        }
        self.channels[peer.index()] = Some(Box::new(channel));
        self.known.push(peer);
    }

    /// The channel must hold no send buffers.
    pub fn remove(&mut self, peer: Peer) {
        self.channels[peer.index()] = None;
        self.known.retain(|&other| other != peer);
        self.pending.retain(|&other| other != peer);
        self.queue.retain(|&(about, _)| about != peer);
    }

    #[inline]
    pub fn get(&self, peer: Peer) -> Option<&Channel> {
        self.channels.get(peer.index())?.as_deref()
    }

    #[inline(always)]
    pub fn entry(&mut self, peer: Peer) -> Entry<'_> {
        let channel = self.channels.get_mut(peer.index()).and_then(Option::as_deref_mut);
        Entry {
            channel: channel.expect("a peer is introduced before it is used"),
            queue: &mut self.queue,
            pool: &mut self.pool,
            pending: &mut self.pending,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Channel> {
        self.known.iter().filter_map(|&peer| self.get(peer))
    }

    /// Calls `visit` on every channel.
    pub fn for_each(&mut self, mut visit: impl FnMut(Entry)) {
        for index in 0..self.known.len() {
            visit(self.entry(self.known[index]));
        }
    }

    #[inline]
    pub fn events<'a, S: Sink>(&'a mut self, sink: &'a mut S) -> LinkEvents<'a, S> {
        LinkEvents { table: self, sink }
    }
}

impl Entry<'_> {
    /// Has the next poll flush this channel.
    #[inline]
    pub fn mark_pending(&mut self) {
        if !std::mem::replace(&mut self.channel.is_pending, true) {
            self.pending.push(self.channel.peer);
        }
    }
}

pub struct LinkEvents<'a, S> {
    table: &'a mut Table,
    sink: &'a mut S,
}

impl<S: Sink> Events for LinkEvents<'_, S> {
    #[inline(always)]
    fn batch(&mut self, from: Peer, bytes: &[u8]) {
        let mut entry = self.table.entry(from);
        match entry.channel.handle_batch(bytes, entry.pool, self.sink) {
            Ok(()) if entry.channel.frames.ack_is_due() => entry.mark_pending(),
            Ok(()) => {}
            Err(malformed) => entry.queue.push_back((from, ChannelEvent::LinkMalformed(malformed))),
        }
    }

    fn send_message(&mut self, peer: Peer, message: &[u8]) {
        let mut entry = self.table.entry(peer);
        entry.channel.queue_record(Class::LinkMessage, false, message);
        entry.mark_pending();
    }

    fn ready(&mut self, peer: Peer, detail: String) {
        self.table.queue.push_back((peer, ChannelEvent::LinkReady(detail)));
    }

    fn failed(&mut self, peer: Peer, failure: LinkFailure) {
        self.table.queue.push_back((peer, ChannelEvent::LinkFailed(failure)));
    }

    fn broken(&mut self, peer: Peer) {
        self.table.queue.push_back((peer, ChannelEvent::LinkBroken));
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        self.sink.transfer_ended(token, succeeded);
    }

    fn warning(&mut self, warning: Warning) {
        self.sink.warning(warning);
    }
}
