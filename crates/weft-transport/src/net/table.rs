//! The channels of all known peers, and how a link's events reach them.

use foldhash::HashSet;
use weft_diagnostic::Warning;

use super::address::Contact;
use super::channel::{Channel, ChannelEvent, EventQueue, LinkState, Route};
use super::datagram::{Credentials, Phase, proof_for};
use super::record::Class;
use crate::link::{Events, Introduction, LinkFailure, LinkKind, Pool};
use crate::peer::Peer;
use crate::peer_map::PeerMap;
use crate::post::{Sink, Token};

const INTRODUCED: &str = "a peer is introduced before it is used";

pub struct Table {
    channels: PeerMap<Box<Channel>>,
    /// The peers that timers visit. All others [rest](Channel::can_rest).
    active: Vec<Peer>,
    /// The ranks of this job that have a connection.
    pub connected: Vec<Peer>,
    /// The peers with something to send.
    pub pending: Vec<Peer>,
    pub queue: EventQueue,
    pub pool: Pool,
    /// The dead. A channel to one is closed from its start.
    pub given_up: HashSet<Peer>,
    job: u64,
    /// `None` if this process has no datagrams.
    credentials: Option<Credentials>,
}

/// One channel, with the parts of the table that all channels share.
pub struct Entry<'a> {
    pub channel: &'a mut Channel,
    pub queue: &'a mut EventQueue,
    pub pool: &'a mut Pool,
    pending: &'a mut Vec<Peer>,
    active: &'a mut Vec<Peer>,
}

impl Table {
    pub fn new(job: u64, credentials: Option<Credentials>) -> Self {
        let (channels, active, connected, pending, queue, pool, given_up) = Default::default();
        Self { channels, active, connected, pending, queue, pool, given_up, job, credentials }
    }

    pub fn insert(&mut self, peer: Peer, contact: Contact) {
        let is_reachable = self.credentials.as_ref().is_some_and(|it| it.can_reach(&contact));
        let is_connectionless =
            is_reachable && contact.address.link == Some(LinkKind::Connectionless);
        let is_foreign = contact.name.job != self.job;
        let mut channel =
            Channel::new(peer, contact, is_foreign, is_reachable && !is_connectionless);
        channel.is_connectionless = is_connectionless;
        if self.given_up.contains(&peer) {
            channel.route = Route::Closed;
        }
        *self.channels.slot(peer) = Some(channel.into());
    }

    /// Puts a new channel on a connectionless link, if it can be. The link must then be opened.
    pub fn start_direct(&mut self, peer: Peer, needs_greeting: bool) -> Option<Introduction<'_>> {
        let (channel, credentials) = self.with_credentials(peer);
        let credentials =
            credentials.filter(|_| channel.is_connectionless && channel.route == Route::Held)?;
        (channel.route, channel.link_state) = (Route::Link, LinkState::Open);
        let Contact { secret, address, .. } = &channel.contact;
        let greeting = || [&credentials.masked_secret(secret), &credentials.address[..]].concat();
        Some(Introduction {
            host: &address.host,
            address: &address.datagrams,
            proof: proof_for(secret),
            greeting: needs_greeting.then(greeting).unwrap_or_default(),
        })
    }

    /// Drops the events that came before a change of connection. A direct link outlasts that.
    pub fn drop_events(&mut self, peer: Peer) {
        let is_direct = self.get(peer).is_some_and(Channel::is_direct);
        self.queue.retain(|(about, event)| *about != peer || (is_direct && event.is_from_link()));
    }

    /// The channel must hold no send buffers.
    pub fn remove(&mut self, peer: Peer) {
        self.channels.remove(peer);
        self.active.retain(|&other| other != peer);
        self.pending.retain(|&other| other != peer);
        self.queue.retain(|&(about, _)| about != peer);
    }

    #[inline]
    pub fn get(&self, peer: Peer) -> Option<&Channel> {
        self.channels.get(peer).map(|channel| &**channel)
    }

    #[inline]
    pub fn with_credentials(&mut self, peer: Peer) -> (&mut Channel, Option<&Credentials>) {
        (self.channels.get_mut(peer).expect(INTRODUCED), self.credentials.as_ref())
    }

    #[inline(always)]
    pub fn entry(&mut self, peer: Peer) -> Entry<'_> {
        Entry {
            channel: self.channels.get_mut(peer).expect(INTRODUCED),
            queue: &mut self.queue,
            pool: &mut self.pool,
            pending: &mut self.pending,
            active: &mut self.active,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Channel> {
        self.channels.iter().map(|(_, channel)| &**channel)
    }

    pub fn active(&self) -> impl Iterator<Item = &Channel> {
        self.active.iter().filter_map(|&peer| self.get(peer))
    }

    pub fn active_peers(&self) -> Vec<Peer> {
        self.active.clone()
    }

    /// Takes the channels that need no timer off the list.
    pub fn let_rest(&mut self) {
        self.active.retain(|&peer| {
            let channel = self.channels.get_mut(peer).expect(INTRODUCED);
            channel.is_resting = channel.can_rest();
            if channel.is_resting {
                channel.frames.release(&mut self.pool);
                channel.datagrams.sender.restart();
                channel.datagrams.path = 0;
            }
            !channel.is_resting
        });
    }

    #[inline]
    pub fn events<'a, S: Sink>(&'a mut self, sink: &'a mut S) -> LinkEvents<'a, S> {
        LinkEvents { table: self, sink }
    }
}

impl Entry<'_> {
    /// Has timers visit this channel.
    #[inline]
    pub fn activate(&mut self) {
        if std::mem::take(&mut self.channel.is_resting) {
            self.active.push(self.channel.peer);
        }
    }

    /// Has every unacknowledged frame sent again, with a request for an acknowledgement.
    pub fn resend(&mut self) {
        self.channel.frames.rewind(self.pool);
        self.channel.wants_ack = true;
        self.mark_pending();
    }

    /// Has the next poll flush this channel.
    #[inline]
    pub fn mark_pending(&mut self) {
        if !std::mem::replace(&mut self.channel.is_pending, true) {
            self.pending.push(self.channel.peer);
            self.activate();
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
            Ok(()) => entry.activate(),
            Err(malformed) => entry.queue.push_back((from, ChannelEvent::LinkMalformed(malformed))),
        }
    }

    /// What is malformed is dropped, since it may have been anyone's.
    #[inline(never)]
    fn datagram(&mut self, bytes: &[u8]) {
        let Some(credentials) = &self.table.credentials else { return };
        let Some((from, datagram)) = credentials.admit(bytes) else { return };
        if self.table.get(from).is_none() {
            let Some(contact) = credentials.contact_in(from, datagram.contact) else { return };
            self.table.insert(from, contact);
        }
        let mut entry = self.table.entry(from);
        if entry.channel.datagrams.phase != Phase::Open || entry.channel.route == Route::Closed {
            return;
        }
        entry.activate();
        let outcome = entry.channel.handle_datagram(datagram, (entry.pool, entry.queue), self.sink);
        if outcome == Ok(true) {
            entry.resend();
        } else if entry.channel.frames.ack_is_due() || entry.channel.frames.unsent_bytes() > 0 {
            entry.mark_pending();
        }
    }

    #[cold]
    fn greeting(&mut self, from: Peer, greeting: &[u8]) -> Option<Introduction<'_>> {
        let contact = self.table.credentials.as_ref()?.contact_in(from, greeting)?;
        if self.table.get(from).is_some() {
            return None;
        }
        self.table.insert(from, contact);
        self.table.start_direct(from, false)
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
