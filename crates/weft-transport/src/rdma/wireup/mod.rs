//! The connections to one peer, and the protocol by which the two ends set them up.
//!
//! The follower sends its inventory, or a fingerprint of it.
//! The leader's [`Planner`] says which paths to try, and
//! [`Setup`] verifies them one at a time. Each becomes a [`Lane`]. The first lane carries the
//! frames. The others are made only for a pair that moves large data, and share its RDMA reads and
//! writes.
//!
//! Any lane's failure, and any disagreement between the ends, is handled by a reset: the layer
//! above closes all lanes at both ends, and starts the wireup again. The planner remembers what
//! failed.

mod inventories;
mod log;
mod outages;
mod path;
mod planner;

use std::task::Poll;
use std::time::{Duration, Instant};

use weft_verbs::Verbs;

pub use path::{Hosts, Lane};

use self::inventories::{Owed, PeerInventory};
use self::planner::Planner;
use super::connection::ConnectionError;
use super::messages::{EndpointInfo, LaneFailure, Message, Proposal, Recovery, SetupError};
use super::rail::ConnectionEvent;
use super::rails::{ConnectionId, Rails};
use super::setup::{Progress, Setup};
use super::shortage;
use super::timer::Timer;
use crate::link::{Events, LinkFailure, PeerInfo};
use crate::peer::Peer;

/// A peer that has finished destroys its queue pairs and sends a close record over TCP. If a lane
/// ends first, this much time is left for that record before it counts as a failure.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

/// Closing one end makes the other's lanes fail too, but no sooner than this.
const SECONDARY_FAILURE_DELAY: Duration = Duration::from_millis(1500);

pub struct Wireup {
    pub lanes: Vec<Lane>,
    peer: Peer,
    pub hosts: Hosts,
    /// False once it is closed, or waits to be.
    is_open: bool,
    /// An attempt whose queue pair is being made. At the follower it has the leader's endpoint.
    making: Option<Box<(Proposal, Option<EndpointInfo>)>>,
    setup: Option<Box<Setup>>,
    has_datagrams: bool,
    /// The lane, by number, that the peer has disconnected.
    remote_close: Option<(u32, Timer)>,
    /// When the lanes were last closed, and the failure that caused it.
    last_close: Option<(Instant, Option<LaneFailure>)>,
    wants_all_rails: bool,
    role: Role,
}

enum Role {
    /// With an inventory that has yet to be planned for.
    Leader(Box<Planner>, Option<PeerInventory>),
    Follower {
        owes_inventory: Option<Owed>,
        has_requested_rails: bool,
    },
}

impl Wireup {
    pub fn new(peer: Peer, peer_info: PeerInfo) -> Self {
        let role = if peer_info.is_leader {
            Role::Leader(Box::new(Planner::new(peer_info.has_fallback)), None)
        } else {
            Role::Follower { owes_inventory: None, has_requested_rails: false }
        };
        Self {
            lanes: Vec::new(),
            peer,
            hosts: Hosts::new(peer_info),
            is_open: false,
            making: None,
            has_datagrams: false,
            setup: None,
            remote_close: None,
            last_close: None,
            wants_all_rails: false,
            role,
        }
    }

    pub fn open<V: Verbs>(&mut self, peer_info: PeerInfo, rails: &mut Rails<V>) {
        (self.is_open, self.has_datagrams) = (true, peer_info.has_datagrams);
        if peer_info.follows_outage {
            // No single lane failed, and the outage has been reported.
            self.last_close = None;
            rails.hosts.entry(self.hosts.remote()).forget_silences();
        }
        if let Role::Follower { owes_inventory, has_requested_rails } = &mut self.role {
            (*owes_inventory, *has_requested_rails) = (Some(Owed::Opening), false);
        }
    }

    pub fn close<V: Verbs>(
        &mut self,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        self.abandon(rails, events);
        (self.is_open, self.remote_close) = (false, None);
        if !self.lanes.is_empty() {
            self.last_close.get_or_insert((now, None));
        }
        for Lane { id, .. } in &self.lanes {
            rails[*id].release(id.connection(), events);
        }
        let lanes = std::mem::take(&mut self.lanes);
        if let Role::Leader(planner, inventory) = &mut self.role {
            *inventory = None;
            planner.handle_closing(lanes);
        }
    }

    /// Asks for a lane on every rail. True the first time.
    #[inline]
    pub fn request_all_rails(&mut self) -> bool {
        !std::mem::replace(&mut self.wants_all_rails, true)
    }

    /// Whether `handle_time` may have something to do.
    pub fn has_work(&self) -> bool {
        let role_has_work = match &self.role {
            Role::Leader(planner, inventory) => {
                inventory.is_some()
                    || planner.awaits_rescan()
                    || planner.wants_all_rails != self.wants_all_rails
            }
            Role::Follower { owes_inventory, has_requested_rails } => {
                owes_inventory.is_some() || *has_requested_rails != self.wants_all_rails
            }
        };
        self.is_open
            && (role_has_work
                || self.making.is_some()
                || self.setup.is_some()
                || self.remote_close.is_some())
    }

    /// Resets all lanes, because the one with this number has failed.
    pub fn fail_lane(
        &mut self,
        lane: u32,
        symptom: String,
        now: Instant,
        events: &mut impl Events,
    ) {
        if self.is_open {
            self.last_close = Some((now, Some(LaneFailure { lane, symptom, age: Duration::ZERO })));
            self.reset(events);
        }
    }

    fn reset(&mut self, events: &mut impl Events) {
        self.is_open = false;
        events.broken(self.peer);
    }

    fn abandon<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) {
        if self.making.take().is_some() {
            rails.cancel_connection(self.peer);
        }
        if let Some(setup) = self.setup.take() {
            setup.abandon(rails, events);
        }
    }

    pub fn handle_message<V: Verbs>(
        &mut self,
        bytes: &[u8],
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        if !self.is_open {
            return;
        }
        let Ok(message) = serde_json::from_slice(bytes) else {
            let why = "a message was malformed; is Weft's version the same on both?";
            return self.give_up(why, rails, events);
        };
        let current = self.setup.as_deref_mut();
        match (message, &mut self.role) {
            (Message::Ping { number }, _) => Message::Pong { number }.send(self.peer, events),
            (Message::Pong { number }, _) => {
                if let Some(setup) = current.filter(|setup| setup.proposal.number == number) {
                    setup.handle_pong();
                }
            }
            (Message::NoPath(failure), _) if self.lanes.is_empty() => {
                self.abandon(rails, events);
                events.failed(self.peer, failure);
            }
            (Message::NoPath(_), _) => self.reset(events),

            (
                Message::Inventory { summary, inventory, failure },
                Role::Leader(planner, waiting),
            ) => {
                if let Some(failure) = root_failure(self.last_close.take(), failure, now) {
                    planner.handle_lane_failure(failure, &self.hosts);
                }
                if current.is_none() && self.making.is_none() {
                    *waiting =
                        PeerInventory::receive(summary, inventory, self.hosts.remote(), rails);
                    if waiting.is_none() {
                        inventories::request(self.peer, rails, events);
                    }
                }
            }
            (Message::AddRails, Role::Leader(..)) => self.wants_all_rails = true,
            (Message::Accept { number, endpoint, listener }, Role::Leader(..)) => {
                let is_awaited =
                    |setup: &&mut Setup| setup.proposal.number == number && setup.theirs.is_none();
                if let Some(setup) = current.filter(is_awaited) {
                    let progress = setup.proceed(endpoint, listener, rails);
                    self.handle_progress(progress, now, rails, events);
                }
            }
            (Message::Refuse { number, error }, Role::Leader(..)) => {
                if current.is_some_and(|setup| setup.proposal.number == number) {
                    self.try_next(1 - self.hosts.side, error, now, rails, events);
                } else if self.lanes.iter().any(|lane| lane.proposal.number == number) {
                    self.reset(events);
                }
            }

            (Message::Rescan { with_all_partitions }, Role::Follower { owes_inventory, .. }) => {
                if with_all_partitions {
                    rails.list_all_partitions();
                }
                *owes_inventory = Some(Owed::Answer);
            }
            (Message::Propose { proposal, endpoint }, Role::Follower { .. }) => {
                self.abandon(rails, events);
                if !proposal.config.ends[self.hosts.side].is_in(rails.inventory()) {
                    let error = SetupError::new("that address has gone", Recovery::NextPath);
                    return Message::Refuse { number: proposal.number, error }
                        .send(self.peer, events);
                }
                self.making = Some(Box::new((*proposal, Some(endpoint))));
                self.make(now, rails, events);
            }
            (Message::Withdraw(error), Role::Follower { .. }) => {
                self.note_failure(1 - self.hosts.side, &error, now, rails);
                self.abandon(rails, events)
            }
            (Message::Confirm { number }, Role::Follower { .. }) => {
                if current.is_some_and(|setup| setup.proposal.number == number) {
                    self.add_lane(now, rails, events);
                } else {
                    // It has crossed our `Refuse`.
                    self.reset(events);
                }
            }
            _ => self.give_up("a message came out of turn", rails, events),
        }
    }

    pub fn handle_event<V: Verbs>(
        &mut self,
        id: ConnectionId,
        event: ConnectionEvent,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        if !self.is_open {
            return;
        }
        if let Some(setup) = self.setup.as_mut().filter(|setup| setup.attempt.id == id) {
            let progress = setup.handle_event(event, rails, events);
            return self.handle_progress(progress, now, rails, events);
        }
        let lane = self.lanes.iter().find(|lane| lane.id == id);
        match (lane.map(|lane| lane.proposal.number), event) {
            (Some(lane), ConnectionEvent::Failed(ConnectionError::Closed)) => {
                self.remote_close.get_or_insert((lane, Timer::new(CLOSE_WAIT)));
            }
            (Some(lane), ConnectionEvent::Failed(error)) => {
                self.fail_lane(lane, error.symptom(), now, events)
            }
            _ => {}
        }
    }

    /// Inventories are taken here, after the devices' events have been read, so that they show a
    /// port that has just gone down.
    pub fn handle_time<V: Verbs>(
        &mut self,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        if let Some((number, mut wait)) = self.remote_close.take() {
            // A device may flush its requests before it reports the fatal error behind that.
            let lane = self.lanes.iter().find(|lane| lane.proposal.number == number);
            if lane.is_some_and(|lane| rails[lane.id].has_failed()) {
                return self.fail_lane(number, ConnectionError::Device.symptom(), now, events);
            } else if wait.is_up(now) {
                return self.fail_lane(number, ConnectionError::Closed.symptom(), now, events);
            }
            self.remote_close = Some((number, wait));
        }
        if self.making.is_some() {
            return self.make(now, rails, events);
        }
        if let Some(setup) = &mut self.setup {
            let progress = setup.handle_time(now, rails, events);
            return self.handle_progress(progress, now, rails, events);
        }
        match &mut self.role {
            Role::Leader(planner, waiting) => {
                if self.wants_all_rails {
                    planner.request_all_rails();
                }
                if let Some(theirs) = waiting.take() {
                    let host = self.hosts.remote();
                    rails.refresh_inventory(
                        now,
                        planner.is_new() && rails.hosts.has_proven_path(host),
                    );
                    let (ours, own_port) = (rails.listing().clone(), rails.own_port().cloned());
                    let listings = self.hosts.in_order(&ours, &theirs.listing);
                    let own_ports =
                        self.hosts.in_order(own_port.as_ref(), theirs.own_port.as_ref());
                    planner.plan(
                        (&self.hosts, rails.hosts.entry(host)),
                        (listings, own_ports),
                        &self.lanes,
                        now,
                    );
                    self.propose(now, rails, events);
                } else if planner.starts_rescan(now) {
                    inventories::request(self.peer, rails, events);
                }
            }
            Role::Follower { owes_inventory, has_requested_rails } => {
                if self.wants_all_rails && !std::mem::replace(has_requested_rails, true) {
                    Message::AddRails.send(self.peer, events);
                }
                if let Some(owed) = owes_inventory.take() {
                    let is_routine = owed == Owed::Opening
                        && self.last_close.is_none()
                        && rails.hosts.has_proven_path(self.hosts.remote());
                    rails.refresh_inventory(now, is_routine);
                    let (at, failure) = self.last_close.take().unwrap_or((now, None));
                    let failure = failure.map(|failure| LaneFailure { age: now - at, ..failure });
                    inventories::send(self.peer, is_routine, failure, rails, events);
                }
            }
        }
    }

    /// Acts on the result of a step at our own end.
    fn handle_progress<V: Verbs>(
        &mut self,
        step: Progress,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        let Some(number) = self.setup.as_ref().map(|setup| setup.proposal.number) else { return };
        match (step, &self.role) {
            (Progress::Pending, _) => {}
            (Progress::Verified, _) => {
                Message::Confirm { number }.send(self.peer, events);
                self.add_lane(now, rails, events);
            }
            (Progress::Failed(error), Role::Leader(..)) => {
                Message::Withdraw(error.clone()).send(self.peer, events);
                self.try_next(self.hosts.side, error, now, rails, events)
            }
            (Progress::Failed(error), Role::Follower { .. }) => {
                self.note_failure(self.hosts.side, &error, now, rails);
                self.abandon(rails, events);
                Message::Refuse { number, error }.send(self.peer, events);
            }
        }
    }

    /// Spares other pairs of these hosts the wait for the current attempt's failure.
    fn note_failure<V: Verbs>(
        &self,
        side: usize,
        error: &SetupError,
        now: Instant,
        rails: &mut Rails<V>,
    ) {
        if let Some(setup) = &self.setup {
            rails.hosts.entry(self.hosts.remote()).note_failure(
                &setup.proposal.config,
                side,
                error,
                now,
            );
        }
    }

    /// The leader's step after an attempt has failed at the end `side`.
    fn try_next<V: Verbs>(
        &mut self,
        side: usize,
        error: SetupError,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        self.note_failure(side, &error, now, rails);
        let spent = self.setup.as_ref().map(|setup| setup.spent).unwrap_or_default();
        self.abandon(rails, events);
        if let Role::Leader(planner, _) = &mut self.role {
            planner.spend(spent);
            planner.handle_setup_error(&self.hosts, side, error);
        }
        self.propose(now, rails, events);
    }

    fn propose<V: Verbs>(&mut self, now: Instant, rails: &mut Rails<V>, events: &mut impl Events) {
        let Role::Leader(planner, _) = &mut self.role else { return };
        if let Some(proposal) = planner.next_proposal(&self.lanes, events) {
            self.making = Some(Box::new((proposal, None)));
            self.make(now, rails, events);
        } else if let Some(failure) = planner.end_search(&self.hosts, &self.lanes) {
            self.report(failure, events);
        }
    }

    /// Has our queue pair made, and once it is there goes on with the attempt.
    fn make<V: Verbs>(&mut self, now: Instant, rails: &mut Rails<V>, events: &mut impl Events) {
        let Some(making) = self.making.take_if(|_| self.is_open) else { return };
        let (side, number, leader) = (self.hosts.side, making.0.number, making.1);
        let end = &making.0.config.ends[side];
        let made = match rails.poll_connection(self.peer, end) {
            Poll::Pending => return self.making = Some(making),
            Poll::Ready(made) => made.map_err(|error| {
                shortage::classify(
                    error,
                    (&end.device, self.peer, self.has_datagrams),
                    rails,
                    events,
                )
            }),
        };
        let begin =
            |id| Setup::begin((self.peer, id), leader.is_none(), side, making.0, rails, events);
        match (made.and_then(begin), leader) {
            (Ok(setup), None) => {
                let (proposal, endpoint) = (Box::new(setup.proposal.clone()), setup.endpoint());
                Message::Propose { proposal, endpoint }.send(self.peer, events);
                self.setup = Some(setup.into());
            }
            (Ok(setup), Some(leader)) => {
                let progress = self.setup.insert(setup.into()).accept(leader, rails, events);
                self.handle_progress(progress, now, rails, events);
            }
            (Err(error), None) => self.try_next(side, error, now, rails, events),
            (Err(error), Some(_)) => Message::Refuse { number, error }.send(self.peer, events),
        }
    }

    fn add_lane<V: Verbs>(&mut self, now: Instant, rails: &mut Rails<V>, events: &mut impl Events) {
        let Some(Setup { proposal, attempt, theirs: Some(theirs), .. }) =
            self.setup.take().map(|setup| *setup)
        else {
            return;
        };
        attempt.finish(&theirs.qp, rails);
        rails.hosts.entry(self.hosts.remote()).note_success(&proposal.config);
        attempt.warnings(rails).into_iter().for_each(|warning| rails.warn_once(warning, events));
        let detail = self.hosts.describe(&proposal.config) + &attempt.detail(&theirs.qp);
        let (id, side) = (attempt.id, self.hosts.side);
        self.lanes.push(Lane { id, remote_rail: theirs.rail, proposal, detail, side });
        events.ready(self.peer, path::describe_lanes(&self.lanes));
        let Role::Leader(planner, _) = &mut self.role else { return };
        if planner.handle_lane(&self.hosts, &self.lanes, events) {
            // The frames belong on the new lane, and only a reset moves them.
            self.reset(events);
        } else {
            self.propose(now, rails, events);
        }
    }

    /// For a peer that does not follow the protocol.
    fn give_up<V: Verbs>(&mut self, why: &str, rails: &mut Rails<V>, events: &mut impl Events) {
        if !self.lanes.is_empty() {
            return self.reset(events);
        }
        self.abandon(rails, events);
        self.is_open = false;
        let [first, second] = &self.hosts.names;
        let reason = format!("the set-up between {first} and {second} failed: {why}");
        self.report(LinkFailure { reason: reason.into(), ..LinkFailure::new(why, true) }, events);
    }

    /// Both ends give the same reason, so that the user sees it once.
    fn report(&self, failure: LinkFailure, events: &mut impl Events) {
        Message::NoPath(failure.clone()).send(self.peer, events);
        events.failed(self.peer, failure);
    }
}

/// The failure that ended the lanes, as opposed to one that their closing caused.
fn root_failure(
    ours: Option<(Instant, Option<LaneFailure>)>,
    theirs: Option<LaneFailure>,
    now: Instant,
) -> Option<LaneFailure> {
    let (at, ours) = ours?;
    let our_age = now.saturating_duration_since(at);
    match (ours, theirs) {
        (Some(_), Some(theirs)) if theirs.age > our_age + SECONDARY_FAILURE_DELAY => Some(theirs),
        (None, Some(theirs)) if theirs.age.saturating_add(SECONDARY_FAILURE_DELAY) > our_age => {
            Some(theirs)
        }
        (ours, _) => ours,
    }
}
