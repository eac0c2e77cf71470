//! Reliable connections on InfiniBand, RoCE and iWARP, and datagrams on the first two.
//!
//! Every device gets the same treatment, which is what the least capable one allows: plain sends
//! under credits, RDMA writes, and RDMA reads into one buffer. Inline data and a shared receive
//! queue are used once the device has granted them. A buffer stays registered after its transfer
//! only while a monitor watches it, because a registration that outlives its pages moves wrong data.
//!
//! [`choice`] ranks the paths between two hosts, `setup` verifies one with probes, and a `wireup`
//! holds the lanes to one peer. A `rail` is an open device with what its connections share.

pub mod choice;

mod attempt;
mod completions;
mod connection;
mod costs;
mod credits;
mod datagram;
mod destinations;
pub(crate) mod gpudirect;
mod hosts;
mod inventory;
pub(crate) mod memory;
mod messages;
mod queue_pairs;
mod rail;
mod rails;
mod receives;
pub(crate) mod remote_keys;
mod send_queue;
mod setup;
mod share;
mod shortage;
pub(crate) mod sizes;
mod stripes;
mod timer;
mod transfers;
mod watchdog;
mod wireup;
pub(crate) mod zero_copy;

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::task::Poll;
use std::time::Instant;

use foldhash::HashMap;
use weft_diagnostic::Explanation;
use weft_settings::Settings;
use weft_settings::rdma::Connect;
use weft_verbs::{System, Verbs};

pub use credits::Credits;
pub use destinations::DATAGRAM_SUFFIX;
pub use share::HostShare;
pub use zero_copy::eager_limit;

use connection::ConnectionError;
use destinations::Destinations;
use rails::{ConnectionId, Rails};
use transfers::Direction;
use wireup::{Lane, Wireup};
use zero_copy::ZeroCopy;

use crate::advice::Advice;
use crate::link::{Activity, Batch, Datagrams, Destination, Events, Link, LinkFailure, PeerInfo};
use crate::memory::Memory;
use crate::peer::Peer;
use crate::peer_map::PeerMap;
use crate::post::{Access, Post, RemoteKey, Token};

/// A site that asks for rdma_cm may let nothing else through.
pub fn allows_datagrams(settings: &Settings) -> bool {
    settings.general.datagrams && settings.rdma.rdma_connect == Connect::Exchange
}

/// The RDMA link to all peers.
pub struct Rdma<V: Verbs = System> {
    /// By peer: the lane that carries the frames, for those that are ready.
    primary_lanes: PeerMap<ConnectionId>,
    rails: Rails<V>,
    destinations: Destinations,
    zero_copy: ZeroCopy,
    wireups: HashMap<Peer, Wireup>,
    /// The peers whose wireup has timers running.
    busy: BTreeSet<Peer>,
    /// The time of the latest call that gave one.
    now: Option<Instant>,
}

impl<V: Verbs> Rdma<V> {
    pub fn with_verbs(
        verbs: V,
        settings: &Settings,
        share: HostShare,
    ) -> Result<Self, LinkFailure> {
        let mut rails = Rails::new(verbs, settings, share)?;
        let destinations = if allows_datagrams(settings) {
            Destinations::open(&mut rails)
        } else {
            Destinations::default()
        };
        rails.learn_limits();
        Ok(Self {
            primary_lanes: PeerMap::default(),
            destinations,
            zero_copy: ZeroCopy::new(&rails, settings.gpu.gpu_direct),
            rails,
            wireups: HashMap::default(),
            busy: BTreeSet::new(),
            now: None,
        })
    }

    /// The credits of each connection to `peer`, in an order that both ends share.
    pub fn credits(&self, peer: Peer) -> Vec<Credits> {
        let credits = |lane: &Lane| self.rails[lane.id].peek(lane.id.connection()).credits.clone();
        self.lanes(peer).iter().map(credits).collect()
    }

    #[inline]
    fn primary_lane(&self, peer: Peer) -> Option<ConnectionId> {
        self.primary_lanes.get(peer).copied()
    }

    fn lanes(&self, peer: Peer) -> &[Lane] {
        self.wireups.get(&peer).map_or(&[], |wireup| &wireup.lanes)
    }

    /// Runs `step` on the wireup of `peer`, and updates what is cached of it.
    fn step(&mut self, peer: Peer, step: impl FnOnce(&mut Wireup, Instant, &mut Rails<V>)) {
        let (Some(wireup), Some(now)) = (self.wireups.get_mut(&peer), self.now) else { return };
        step(wireup, now, &mut self.rails);
        let first = wireup.lanes.first().map(|lane| lane.id);
        if std::mem::replace(self.primary_lanes.slot(peer), first).is_none() && first.is_some() {
            self.destinations.learn(&mut self.rails, wireup.hosts.remote());
        }
        if wireup.has_work() {
            self.busy.insert(peer);
        } else {
            self.busy.remove(&peer);
        }
    }

    #[cold]
    fn handle_events(&mut self, events: &mut impl Events) {
        while let Some((peer, id, event)) = self.rails.next_event() {
            self.step(peer, |wireup, now, rails| {
                wireup.handle_event(id, event, now, rails, events)
            });
        }
    }

    /// The lanes for `len` bytes. If those are worth several stripes, the peer gets all its rails.
    fn lanes_for(&mut self, peer: Peer, len: usize) -> (&mut ZeroCopy, &mut Rails<V>, &[Lane]) {
        let mut wireup = self.wireups.get_mut(&peer);
        let is_striped =
            self.zero_copy.stripes_in(len) > 1 && sizes::affords_striping(self.rails.memlock());
        if is_striped && wireup.as_mut().is_some_and(|wireup| wireup.request_all_rails()) {
            self.busy.insert(peer);
        }
        (&mut self.zero_copy, &mut self.rails, wireup.map_or(&[], |wireup| &wireup.lanes))
    }
}

impl<V: Verbs> Datagrams for Rdma<V> {
    fn address(&self) -> Vec<u8> {
        self.destinations.address.clone()
    }

    fn destination(&mut self, hosts: [&str; 2], address: &[u8]) -> Option<Destination> {
        self.destinations.find(&mut self.rails, hosts, address)
    }

    fn paths(&self, to: Destination) -> u8 {
        self.destinations.paths(to)
    }

    #[inline]
    fn datagram_bytes(&self, to: Destination, path: u8) -> Option<usize> {
        self.destinations.datagram_bytes(&self.rails, to, path)
    }

    #[inline]
    fn send_datagram(&mut self, to: Destination, path: u8, parts: &[&[u8]]) -> Post {
        self.destinations.send(&mut self.rails, to, path, parts)
    }

    fn describe(&self, to: Destination, path: u8) -> String {
        self.destinations.describe(to, path)
    }
}

impl<V: Verbs> Link for Rdma<V> {
    fn most_peers(&self) -> usize {
        self.rails.most_peers()
    }

    fn connect(&mut self, peer: Peer, peer_info: PeerInfo, now: Instant, _: &mut impl Events) {
        self.now = Some(now);
        self.wireups.entry(peer).or_insert_with(|| Wireup::new(peer, peer_info));
        self.step(peer, |wireup, _, rails| wireup.open(peer_info, rails));
    }

    fn handle_message(&mut self, peer: Peer, message: &[u8], events: &mut impl Events) {
        self.step(peer, |wireup, now, rails| wireup.handle_message(message, now, rails, events));
    }

    fn close(&mut self, peer: Peer, events: &mut impl Events) {
        self.step(peer, |wireup, now, rails| wireup.close(now, rails, events));
    }

    fn forget(&mut self, peer: Peer) {
        self.wireups.remove(&peer);
        self.busy.remove(&peer);
    }

    fn fail_path(&mut self, peer: Peer, symptom: Option<String>, events: &mut impl Events) {
        self.step(peer, |wireup, now, rails| {
            let is_stuck = |lane: &&Lane| {
                symptom.is_none() && rails[lane.id].peek(lane.id.connection()).has_transfers()
            };
            if let Some(lane) = wireup.lanes.iter().find(is_stuck).or(wireup.lanes.first()) {
                let symptom = symptom.unwrap_or_else(|| ConnectionError::Silence.symptom());
                wireup.fail_lane(lane.proposal.number, symptom, now, events);
            }
        });
    }

    fn activity(&self, peer: Peer) -> Activity {
        let mut activity = Activity::default();
        for Lane { id, .. } in self.lanes(peer) {
            let connection = self.rails[*id].peek(id.connection());
            activity.has_transfers |= connection.has_transfers();
            let steps = connection.transfers.steps.wrapping_add(connection.local_waits);
            activity.steps = activity.steps.wrapping_add(steps);
        }
        activity
    }

    fn why_unusable(&self) -> Option<Explanation> {
        inventory::why_unusable(self.rails.inventory())
    }

    #[inline(always)]
    unsafe fn send(&mut self, peer: Peer, batch: Batch) -> bool {
        // SAFETY: `Rail::send` demands what `Link::send` does, and the rail dies with the link.
        self.primary_lane(peer)
            .is_some_and(|id| unsafe { self.rails[id].send(id.connection(), batch) })
    }

    fn send_copy(&mut self, peer: Peer, bytes: &[u8]) -> bool {
        self.primary_lane(peer).is_some_and(|id| self.rails[id].send_copy(id.connection(), bytes))
    }

    #[inline(always)]
    fn poll(&mut self, events: &mut impl Events) -> bool {
        let (mut is_busy, mut has_events) = (false, false);
        for rail in self.rails.iter_mut() {
            is_busy |= !rail.skips_turn() && rail.poll(events);
            has_events |= rail.has_events();
        }
        if has_events {
            self.handle_events(events);
        }
        is_busy | has_events
    }

    fn service(&mut self, now: Instant, events: &mut impl Events) {
        self.now = Some(now);
        // Set-up goes on while the rank computes, and no time-out is judged with its answer unread.
        self.rails.service(now, events);
        self.zero_copy.service(&mut self.rails, now);
        self.handle_events(events);
        for peer in self.busy.iter().copied().collect::<Vec<_>>() {
            self.step(peer, |wireup, now, rails| wireup.handle_time(now, rails, events));
        }
    }

    fn has_short_timers(&self) -> bool {
        !self.busy.is_empty() || self.rails.awaits_restart()
    }

    fn set_time(&mut self, now: Instant) {
        self.now = Some(now);
    }

    fn control_fd(&self) -> BorrowedFd<'_> {
        self.rails.control_fd()
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        self.rails.data_fd()
    }

    fn prepare_sleep(&mut self) -> bool {
        self.rails.iter_mut().all(|rail| rail.prepare_sleep())
    }

    fn eager_limit(&self, _: Peer) -> usize {
        self.zero_copy.eager_limit
    }

    fn advise(&mut self, peer: Peer, memory: Memory) -> Advice {
        let (zero_copy, rails, lanes) = self.lanes_for(peer, memory.len());
        zero_copy.advise(rails, lanes, memory)
    }

    unsafe fn register(&mut self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        let (zero_copy, rails, lanes) =
            self.lanes_for(peer, if access == Access::Read { memory.len() } else { 0 });
        // SAFETY: `Link::register` requires the memory to stay valid until it is deregistered.
        unsafe { zero_copy.register(rails, lanes, memory, access) }
    }

    fn poll_key(&mut self, rkey: &mut RemoteKey) -> Poll<bool> {
        self.zero_copy.poll_key(rkey)
    }

    fn deregister(&mut self, _: Peer, rkey: &RemoteKey) {
        self.zero_copy.deregister(rkey);
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        let (zero_copy, rails, lanes) = self.lanes_for(peer, into.len());
        // SAFETY: `Link::read` requires `into` to stay writable until the transfer has ended.
        unsafe { zero_copy.transfer((rails, lanes), Direction::Read, (rkey, offset), into, token) }
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        let (zero_copy, rails, lanes) = self.lanes_for(peer, from.len());
        // SAFETY: `Link::write` requires `from` to stay readable until the transfer has ended.
        unsafe { zero_copy.transfer((rails, lanes), Direction::Write, (rkey, offset), from, token) }
    }
}
