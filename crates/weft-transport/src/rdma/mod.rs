//! Reliable connections on InfiniBand, RoCE and iWARP.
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
mod inventory;
mod memory;
mod messages;
mod rail;
mod rails;
mod receives;
mod remote_keys;
mod send_queue;
mod setup;
mod shortage;
mod sizes;
mod stripes;
mod timer;
mod transfers;
mod watchdog;
mod wireup;
mod zero_copy;

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::task::Poll;
use std::time::Instant;

use foldhash::HashMap;
use weft_diagnostic::Explanation;
use weft_settings::Settings;
use weft_verbs::{System, Verbs};

pub use credits::Credits;
pub use zero_copy::eager_limit;

use connection::ConnectionError;
use rails::{ConnectionId, Rails};
use transfers::Direction;
use wireup::{Lane, Wireup};
use zero_copy::ZeroCopy;

use crate::advice::Advice;
use crate::link::{Activity, Batch, Datagrams, Events, Link, LinkFailure, PeerInfo};
use crate::memory::Memory;
use crate::peer::Peer;
use crate::post::{Access, RemoteKey, Token};

/// The RDMA link to all peers.
pub struct Rdma<V: Verbs = System> {
    /// By peer: the lane that carries the frames, for those that are ready.
    primary_lanes: Vec<Option<ConnectionId>>,
    rails: Rails<V>,
    zero_copy: ZeroCopy,
    wireups: HashMap<Peer, Wireup>,
    /// The peers whose wireup has timers running.
    busy: BTreeSet<Peer>,
    /// The time of the latest call that gave one.
    now: Option<Instant>,
}

impl<V: Verbs> Rdma<V> {
    /// `remote_pairs` is how many pairs of ranks may want a connection from this host, or 0 if that
    /// is not known.
    pub fn with_verbs(
        verbs: V,
        settings: &Settings,
        remote_pairs: u64,
    ) -> Result<Self, LinkFailure> {
        let rails = Rails::new(verbs, settings, remote_pairs)?;
        Ok(Self {
            primary_lanes: Vec::new(),
            zero_copy: ZeroCopy::new(&rails),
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
        *self.primary_lanes.get(peer.index())?
    }

    fn lanes(&self, peer: Peer) -> &[Lane] {
        self.wireups.get(&peer).map_or(&[], |wireup| &wireup.lanes)
    }

    /// Runs `step` on the wireup of `peer`, and updates what is cached of it.
    fn step(&mut self, peer: Peer, step: impl FnOnce(&mut Wireup, Instant, &mut Rails<V>)) {
        let (Some(wireup), Some(now)) = (self.wireups.get_mut(&peer), self.now) else { return };
        step(wireup, now, &mut self.rails);
        if self.primary_lanes.len() <= peer.index() {
            self.primary_lanes.resize(peer.index() + 1, None);
        }
        self.primary_lanes[peer.index()] = wireup.lanes.first().map(|lane| lane.id);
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

impl<V: Verbs> Datagrams for Rdma<V> {}

impl<V: Verbs> Link for Rdma<V> {
    fn connect(&mut self, peer: Peer, peer_info: PeerInfo, now: Instant, _: &mut impl Events) {
        self.now = Some(now);
        self.wireups.entry(peer).or_insert_with(|| Wireup::new(peer, peer_info));
        self.step(peer, |wireup, _, _| wireup.open(peer_info));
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
            is_busy |= rail.poll(events);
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
        self.zero_copy.service(&mut self.rails);
        self.handle_events(events);
        for peer in self.busy.iter().copied().collect::<Vec<_>>() {
            self.step(peer, |wireup, now, rails| wireup.handle_time(now, rails, events));
        }
    }

    fn has_short_timers(&self) -> bool {
        !self.busy.is_empty()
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
