//! The connections to one peer, and the talk by which the two ends find them.
//!
//! The follower sends its inventory. The leader's [`Planner`] says which paths to try, and
//! [`Setup`] proves them one at a time. Each becomes a [`Lane`]. The first lane carries the frames,
//! and the others, which are made only for a pair that moves large data, share the transfers.
//!
//! There is one cure for any lane's failure, and for any disagreement between the ends: the layer
//! above closes all lanes at both ends, and opens the pairing again. It remembers what failed.

mod account;
mod outages;
mod path;
mod planner;

use std::time::{Duration, Instant};

use weft_verbs::Verbs;
use weft_verbs::inventory::Inventory;

pub use path::Lane;

use self::path::Hosts;
use self::planner::Planner;
use super::connection::Trouble;
use super::messages::{Loss, Message, Setback};
use super::rail::Notice;
use super::rails::{Place, Rails};
use super::setup::{Progress, Setup};
use super::timer::Timer;
use crate::link::{Events, Failure, Meeting};
use crate::peer::Peer;

/// A peer that has finished closes its connections and says goodbye over TCP. If the closing is seen
/// first, it waits this long before it counts as a failure.
const GOODBYE_WAIT: Duration = Duration::from_secs(2);

/// Shutting one end makes the other's lanes fail too, but no sooner than this.
const AFTERSHOCK: Duration = Duration::from_millis(1500);

pub struct Pairing {
    pub lanes: Vec<Lane>,
    peer: Peer,
    hosts: Hosts,
    /// False once it is closed, or waits to be.
    is_open: bool,
    setup: Option<Box<Setup>>,
    /// The lane, by number, whose peer has hung up.
    hang_up: Option<(u32, Timer)>,
    /// When the lanes were last given up, and the one that was to blame.
    ending: Option<(Instant, Option<Loss>)>,
    is_wide: bool,
    role: Role,
}

enum Role {
    /// With an inventory that has yet to be planned for.
    Leader(Box<Planner>, Option<Inventory>),
    Follower {
        owes_inventory: bool,
        has_asked_to_widen: bool,
    },
}

impl Pairing {
    pub fn new(peer: Peer, meeting: Meeting) -> Self {
        let role = if meeting.leads {
            Role::Leader(Box::new(Planner::new(meeting.has_fallback)), None)
        } else {
            Role::Follower { owes_inventory: false, has_asked_to_widen: false }
        };
        Self {
            lanes: Vec::new(),
            peer,
            hosts: Hosts::new(meeting),
            is_open: false,
            setup: None,
            hang_up: None,
            ending: None,
            is_wide: false,
            role,
        }
    }

    pub fn open(&mut self, meeting: Meeting) {
        self.is_open = true;
        if meeting.follows_outage {
            // No lane was to blame, and the user has been told what was.
            self.ending = None;
        }
        if let Role::Follower { owes_inventory, has_asked_to_widen } = &mut self.role {
            (*owes_inventory, *has_asked_to_widen) = (true, false);
        }
    }

    pub fn close<V: Verbs>(
        &mut self,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        self.abandon(rails, events);
        (self.is_open, self.hang_up) = (false, None);
        if !self.lanes.is_empty() {
            self.ending.get_or_insert((now, None));
        }
        for Lane { place, .. } in &self.lanes {
            rails[*place].release(place.connection(), events);
        }
        let lanes = std::mem::take(&mut self.lanes);
        if let Role::Leader(planner, inventory) = &mut self.role {
            *inventory = None;
            planner.handle_closing(lanes);
        }
    }

    /// Asks for a lane on every rail. True if that is news.
    #[inline]
    pub fn widen(&mut self) -> bool {
        !std::mem::replace(&mut self.is_wide, true)
    }

    /// Whether `handle_time` may have something to do.
    pub fn has_work(&self) -> bool {
        let role_has_work = match &self.role {
            Role::Leader(planner, inventory) => {
                inventory.is_some() || planner.awaits_review() || planner.is_wide != self.is_wide
            }
            Role::Follower { owes_inventory, has_asked_to_widen } => {
                *owes_inventory || *has_asked_to_widen != self.is_wide
            }
        };
        self.is_open && (role_has_work || self.setup.is_some() || self.hang_up.is_some())
    }

    /// Gives up all lanes, because of the one with this number.
    pub fn blame(&mut self, lane: u32, symptom: String, now: Instant, events: &mut impl Events) {
        if self.is_open {
            self.ending = Some((now, Some(Loss { lane, symptom, age: Duration::ZERO })));
            self.start_over(events);
        }
    }

    fn start_over(&mut self, events: &mut impl Events) {
        self.is_open = false;
        events.broken(self.peer);
    }

    fn abandon<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) {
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
            (Message::AreYouThere { number }, _) => {
                Message::Here { number }.tell(self.peer, events)
            }
            (Message::Here { number }, _) => {
                if let Some(setup) = current.filter(|setup| setup.proposal.number == number) {
                    setup.handle_sign_of_life();
                }
            }
            (Message::NoPath(failure), _) if self.lanes.is_empty() => {
                self.abandon(rails, events);
                events.failed(self.peer, failure);
            }
            (Message::NoPath(_), _) => self.start_over(events),

            (Message::Inventory { inventory, loss }, Role::Leader(planner, waiting)) => {
                if let Some(loss) = first_loss(self.ending.take(), loss, now) {
                    planner.handle_loss(loss, &self.hosts);
                }
                *waiting = current.is_none().then_some(inventory);
            }
            (Message::Widen, Role::Leader(..)) => self.is_wide = true,
            (Message::Accept { number, bid, invitation }, Role::Leader(..)) => {
                let is_awaited =
                    |setup: &&mut Setup| setup.proposal.number == number && setup.theirs.is_none();
                if let Some(setup) = current.filter(is_awaited) {
                    let progress = setup.proceed(bid, invitation, rails);
                    self.go_on(progress, rails, events);
                }
            }
            (Message::Refuse { number, setback }, Role::Leader(..)) => {
                if current.is_some_and(|setup| setup.proposal.number == number) {
                    self.try_next(1 - self.hosts.side, setback, rails, events);
                } else if self.lanes.iter().any(|lane| lane.proposal.number == number) {
                    self.start_over(events);
                }
            }

            (Message::Review, Role::Follower { owes_inventory, .. }) => *owes_inventory = true,
            (Message::Propose { proposal, bid }, Role::Follower { .. }) => {
                self.abandon(rails, events);
                let number = proposal.number;
                match Setup::begin(self.peer, false, self.hosts.side, *proposal, rails, events) {
                    Ok(setup) => {
                        let progress = self.setup.insert(setup.into()).accept(bid, rails, events);
                        self.go_on(progress, rails, events);
                    }
                    Err(setback) => Message::Refuse { number, setback }.tell(self.peer, events),
                }
            }
            (Message::Withdraw, Role::Follower { .. }) => self.abandon(rails, events),
            (Message::Confirm { number }, Role::Follower { .. }) => {
                if current.is_some_and(|setup| setup.proposal.number == number) {
                    self.add_lane(rails, events);
                } else {
                    // Our refusal has crossed it.
                    self.start_over(events);
                }
            }
            _ => self.give_up("a message came out of turn", rails, events),
        }
    }

    pub fn handle_notice<V: Verbs>(
        &mut self,
        place: Place,
        notice: Notice,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        if !self.is_open {
            return;
        }
        if let Some(setup) = self.setup.as_mut().filter(|setup| setup.attempt.place == place) {
            let progress = setup.handle_notice(notice, rails, events);
            return self.go_on(progress, rails, events);
        }
        let lane = self.lanes.iter().find(|lane| lane.place == place);
        match (lane.map(|lane| lane.proposal.number), notice) {
            (Some(lane), Notice::Failed(Trouble::Closed)) => {
                self.hang_up.get_or_insert((lane, Timer::new(GOODBYE_WAIT)));
            }
            (Some(lane), Notice::Failed(trouble)) => {
                self.blame(lane, trouble.symptom(), now, events)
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
        if let Some((number, mut wait)) = self.hang_up.take() {
            // A device may flush its requests before it reports the fatal error behind that.
            let lane = self.lanes.iter().find(|lane| lane.proposal.number == number);
            if lane.is_some_and(|lane| rails[lane.place].has_failed()) {
                return self.blame(number, Trouble::Device.symptom(), now, events);
            } else if wait.is_up(now) {
                return self.blame(number, Trouble::Closed.symptom(), now, events);
            }
            self.hang_up = Some((number, wait));
        }
        if let Some(setup) = &mut self.setup {
            let progress = setup.handle_time(now, rails, events);
            return self.go_on(progress, rails, events);
        }
        match &mut self.role {
            Role::Leader(planner, waiting) => {
                if self.is_wide {
                    planner.widen();
                }
                if let Some(theirs) = waiting.take() {
                    rails.refresh_inventory(now);
                    let inventories = self.hosts.in_order(rails.inventory(), &theirs);
                    let proven = rails.proven.get(self.hosts.remote());
                    planner.plan(&self.hosts, inventories, proven, &self.lanes);
                    self.propose(rails, events);
                } else if planner.starts_review(now) {
                    Message::Review.tell(self.peer, events);
                }
            }
            Role::Follower { owes_inventory, has_asked_to_widen } => {
                if self.is_wide && !std::mem::replace(has_asked_to_widen, true) {
                    Message::Widen.tell(self.peer, events);
                }
                if std::mem::take(owes_inventory) {
                    rails.refresh_inventory(now);
                    let (at, loss) = self.ending.take().unwrap_or((now, None));
                    let loss = loss.map(|loss| Loss { age: now - at, ..loss });
                    Message::tell_inventory(rails.inventory(), loss, self.peer, events);
                }
            }
        }
    }

    /// Acts on the result of a step at our own end.
    fn go_on<V: Verbs>(&mut self, step: Progress, rails: &mut Rails<V>, events: &mut impl Events) {
        let Some(number) = self.setup.as_ref().map(|setup| setup.proposal.number) else { return };
        match (step, &self.role) {
            (Progress::Pending, _) => {}
            (Progress::Proved, _) => {
                Message::Confirm { number }.tell(self.peer, events);
                self.add_lane(rails, events);
            }
            (Progress::Failed(setback), Role::Leader(..)) => {
                Message::Withdraw.tell(self.peer, events);
                self.try_next(self.hosts.side, setback, rails, events)
            }
            (Progress::Failed(setback), Role::Follower { .. }) => {
                self.abandon(rails, events);
                Message::Refuse { number, setback }.tell(self.peer, events);
            }
        }
    }

    /// The leader's step after a try has failed at the end `side`.
    fn try_next<V: Verbs>(
        &mut self,
        side: usize,
        setback: Setback,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) {
        let spent = self.setup.as_ref().map(|setup| setup.spent).unwrap_or_default();
        self.abandon(rails, events);
        if let Role::Leader(planner, _) = &mut self.role {
            planner.spend(spent);
            planner.handle_setback(&self.hosts, side, setback);
        }
        self.propose(rails, events);
    }

    fn propose<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) {
        let Role::Leader(planner, _) = &mut self.role else { return };
        while let Some(proposal) = planner.next_proposal(&self.lanes, events) {
            match Setup::begin(self.peer, true, self.hosts.side, proposal, rails, events) {
                Ok(setup) => {
                    let (proposal, bid) = (Box::new(setup.proposal.clone()), setup.bid());
                    Message::Propose { proposal, bid }.tell(self.peer, events);
                    self.setup = Some(setup.into());
                    return;
                }
                Err(setback) => planner.handle_setback(&self.hosts, self.hosts.side, setback),
            }
        }
        if let Some(failure) = planner.end_search(&self.hosts, &self.lanes) {
            self.report(failure, events);
        }
    }

    fn add_lane<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) {
        let Some(Setup { proposal, attempt, theirs: Some(theirs), .. }) =
            self.setup.take().map(|setup| *setup)
        else {
            return;
        };
        attempt.finish(&theirs.offer, rails);
        if self.lanes.is_empty() {
            rails.proven.insert(self.hosts.remote().to_owned(), proposal.trial.clone());
        }
        attempt.warnings(rails).into_iter().for_each(|text| events.warning(text));
        let detail = self.hosts.describe(&proposal.trial) + &attempt.detail(&theirs.offer);
        self.lanes.push(Lane { place: attempt.place, remote_rail: theirs.rail, proposal, detail });
        events.ready(self.peer, path::describe_lanes(&self.lanes));
        let Role::Leader(planner, _) = &mut self.role else { return };
        if planner.handle_lane(&self.hosts, &self.lanes, events) {
            // The frames belong on the new lane, and change lanes only by starting over.
            self.start_over(events);
        } else {
            self.propose(rails, events);
        }
    }

    /// For a peer that does not follow the protocol.
    fn give_up<V: Verbs>(&mut self, why: &str, rails: &mut Rails<V>, events: &mut impl Events) {
        if !self.lanes.is_empty() {
            return self.start_over(events);
        }
        self.abandon(rails, events);
        self.is_open = false;
        let [first, second] = &self.hosts.names;
        let reason = format!("the set-up between {first} and {second} failed: {why}");
        self.report(Failure { reason, ..Failure::new(why, true) }, events);
    }

    /// Both ends give the same reason, so that the user sees it once.
    fn report(&self, failure: Failure, events: &mut impl Events) {
        Message::NoPath(failure.clone()).tell(self.peer, events);
        events.failed(self.peer, failure);
    }
}

/// The loss that ended the lanes, as opposed to one that followed from their being shut.
fn first_loss(
    ours: Option<(Instant, Option<Loss>)>,
    theirs: Option<Loss>,
    now: Instant,
) -> Option<Loss> {
    let (at, ours) = ours?;
    let our_age = now.saturating_duration_since(at);
    match (ours, theirs) {
        (Some(_), Some(theirs)) if theirs.age > our_age + AFTERSHOCK => Some(theirs),
        (None, Some(theirs)) if theirs.age.saturating_add(AFTERSHOCK) > our_age => Some(theirs),
        (ours, _) => ours,
    }
}
