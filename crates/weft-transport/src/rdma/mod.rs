//! Reliable connections on InfiniBand, RoCE and iWARP.
//!
//! Every device gets the same treatment, which is what the least capable one allows: plain sends
//! under credits, RDMA writes, and RDMA reads into one buffer. Inline data and a shared receive
//! queue are used once the device has granted them. No user memory stays registered after its
//! transfer or exposure, because a registration that outlives its mapping moves the wrong data.
//!
//! [`choice`] ranks the paths between two hosts, and `setup` proves one with probes. A `rail` is an
//! open device with what its connections share.

pub mod choice;

mod attempt;
mod completions;
mod connection;
mod credits;
mod exposures;
mod memory;
mod messages;
mod rail;
mod rails;
mod receives;
mod send_queue;
mod setup;
mod shortage;
mod sizes;
#[cfg(test)]
mod tests;
mod timer;
mod transfers;
mod watchdog;

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use weft_settings::Settings;
use weft_verbs::{System, Verbs};

use connection::Trouble;
use exposures::Exposures;
use rail::Notice;
use rails::{Place, Rails};
use setup::{Outcome, Setup};
use timer::Timer;
use transfers::{Direction, Order};

use crate::link::{Batch, Events, Failure, Link, Meeting};
use crate::peer::Peer;
use crate::post::{Access, Region, Token};

/// A peer that has finished closes its connection and says goodbye over TCP. If the closing is seen
/// first, it waits this long before it counts as a failure.
const GOODBYE_WAIT: Duration = Duration::from_secs(2);

/// The RDMA link to all peers.
pub struct Rdma<V: Verbs = System> {
    /// By peer, for those that are ready.
    places: Vec<Option<Place>>,
    rails: Rails<V>,
    exposures: Exposures<V::Device>,
    setups: HashMap<Peer, Setup>,
    /// The path to each ready peer, in words.
    descriptions: HashMap<Peer, String>,
    /// Failures that have yet to be reported, when their time is up.
    closing: HashMap<Peer, (Timer, Failure)>,
}

impl<V: Verbs> Rdma<V> {
    pub fn with_verbs(verbs: V, settings: &Settings) -> Result<Self, Failure> {
        Ok(Self {
            places: Vec::new(),
            rails: Rails::new(verbs, settings)?,
            exposures: Exposures::default(),
            setups: HashMap::default(),
            descriptions: HashMap::default(),
            closing: HashMap::default(),
        })
    }

    #[inline]
    fn place(&self, peer: Peer) -> Option<Place> {
        *self.places.get(peer.index())?
    }

    /// Takes one step in the set-up of the path to `peer`, if that is under way.
    fn step<E: Events>(
        &mut self,
        peer: Peer,
        events: &mut E,
        step: impl FnOnce(&mut Setup, &mut Rails<V>, &mut E) -> Outcome,
    ) {
        let Some(setup) = self.setups.get_mut(&peer) else { return };
        match step(setup, &mut self.rails, events) {
            Outcome::Pending => return,
            Outcome::Ready { place, description, detail } => {
                if self.places.len() <= peer.index() {
                    self.places.resize(peer.index() + 1, None);
                }
                self.places[peer.index()] = Some(place);
                self.descriptions.insert(peer, description);
                events.ready(peer, detail);
            }
            Outcome::Failed(failure) => {
                setup.abandon(&mut self.rails, events);
                events.failed(peer, failure);
            }
        }
        self.setups.remove(&peer);
    }

    #[cold]
    fn handle_notices(&mut self, events: &mut impl Events) {
        while let Some((peer, place, notice)) = self.rails.next_notice() {
            match notice {
                Notice::Failed(trouble) if self.place(peer) == Some(place) => {
                    let reason =
                        format!("the path from {} failed: {trouble}", self.descriptions[&peer]);
                    let failure = Failure { reason, surprising: true };
                    if trouble == Trouble::Closed {
                        self.closing.insert(peer, (Timer::new(GOODBYE_WAIT), failure));
                    } else {
                        events.failed(peer, failure);
                    }
                }
                _ => self.step(peer, events, |setup, rails, events| {
                    setup.handle_notice(place, notice, rails, events)
                }),
            }
        }
    }

    /// # Safety
    /// `local` stays valid for `len` bytes, as `direction` needs, until the transfer has ended.
    unsafe fn transfer(
        &mut self,
        peer: Peer,
        direction: Direction,
        (region, offset): (&Region, usize),
        (local, len): (*mut u8, usize),
        token: Token,
    ) -> bool {
        let Some(place) = self.place(peer) else { return false };
        let remote = region.address.wrapping_add(offset as u64);
        let order = Order { direction, local, len, remote, remote_key: region.key[0], token };
        // SAFETY: the caller's promise.
        unsafe { self.rails[place].start_transfer(place.connection(), order) }
    }
}

impl<V: Verbs + Default> Link for Rdma<V> {
    fn open(settings: &Settings) -> Result<Self, Failure> {
        Self::with_verbs(V::default(), settings)
    }

    fn connect(&mut self, peer: Peer, meeting: Meeting, now: Instant, events: &mut impl Events) {
        self.rails.refresh_inventory(now);
        self.setups.insert(peer, Setup::start(peer, meeting, &self.rails, events));
    }

    fn handle_message(&mut self, peer: Peer, message: &[u8], _: Instant, events: &mut impl Events) {
        self.step(peer, events, |setup, rails, events| {
            setup.handle_message(message, rails, events)
        });
    }

    fn close(&mut self, peer: Peer, events: &mut impl Events) {
        if let Some(mut setup) = self.setups.remove(&peer) {
            setup.abandon(&mut self.rails, events);
        }
        if let Some(place) = self.places.get_mut(peer.index()).and_then(Option::take) {
            self.rails[place].release(place.connection(), events);
        }
        self.descriptions.remove(&peer);
        self.closing.remove(&peer);
    }

    #[inline]
    fn send(&mut self, peer: Peer, batch: Batch) -> bool {
        self.place(peer).is_some_and(|place| self.rails[place].send(place.connection(), batch))
    }

    fn send_copy(&mut self, peer: Peer, bytes: &[u8]) -> bool {
        self.place(peer).is_some_and(|place| self.rails[place].send_copy(place.connection(), bytes))
    }

    #[inline]
    fn poll(&mut self, events: &mut impl Events) -> bool {
        let (mut is_busy, mut has_notices) = (false, false);
        for rail in self.rails.iter_mut() {
            is_busy |= rail.poll(events);
            has_notices |= rail.has_notices();
        }
        if has_notices {
            self.handle_notices(events);
        }
        is_busy | has_notices
    }

    fn service(&mut self, now: Instant, events: &mut impl Events) {
        // Set-up goes on while the rank computes, and no time-out is judged with its answer unread.
        self.rails.service(now, events);
        self.handle_notices(events);
        let peers: Vec<Peer> = self.setups.keys().copied().collect();
        for peer in peers {
            self.step(peer, events, |setup, rails, events| setup.handle_time(now, rails, events));
        }
        for (peer, (_, failure)) in self.closing.extract_if(|_, (timer, _)| timer.is_up(now)) {
            events.failed(peer, failure);
        }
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
        self.rails.settings().rdma_eager_limit.0
    }

    unsafe fn expose(
        &mut self,
        peer: Peer,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<Region> {
        let place = self.place(peer)?;
        let rail = &self.rails[place];
        // SAFETY: the caller's promise.
        unsafe { self.exposures.expose(place.rail(), rail, address, len, access) }
    }

    fn conceal(&mut self, _: Peer, region: &Region) {
        self.exposures.conceal(region);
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
        unsafe { self.transfer(peer, Direction::Read, (region, offset), (into, len), token) }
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
        // SAFETY: the caller's promise; a write only reads the local memory.
        unsafe {
            self.transfer(peer, Direction::Write, (region, offset), (from.cast_mut(), len), token)
        }
    }
}
