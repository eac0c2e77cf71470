//! Finds a path to one peer that works.
//!
//! The follower sends its inventory. The leader ranks the paths and proposes them one at a time.
//! For each, the leader sends a small probe and one of a full packet, and the follower answers with
//! its own once both have come. That order suits iWARP, where the caller must send first. The
//! answer proves both directions, and the leader confirms the path.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use weft_verbs::Verbs;
use weft_verbs::inventory::Inventory;

use super::attempt::Attempt;
use super::choice::{self, Adjustments, Host};
use super::messages::{Message, Offer, Remedy, Setback, Trial};
use super::rail::Notice;
use super::rails::{Place, Rails};
use super::timer::Timer;
use crate::link::{Events, Failure, MESSAGE_BYTES, Meeting};
use crate::peer::Peer;

const MOST_TRIES: u32 = 8;

/// For probes to be acknowledged, which takes only the peer's device.
const PROBE_WAIT: Duration = Duration::from_secs(5);
/// On iWARP, where a finished send proves nothing: for the connection and the peer's probes.
const ECHO_WAIT: Duration = Duration::from_secs(15);
/// For a message from the peer. Longer than the others, so that the end that knows more speaks first.
const MESSAGE_WAIT: Duration = Duration::from_secs(60);

/// Hosts with many ports have many pairs of them.
const MOST_REJECTIONS_SHOWN: usize = 8;

pub enum Outcome {
    Pending,
    Ready { place: Place, description: String, detail: String },
    Failed(Failure),
}

pub struct Setup {
    peer: Peer,
    leads: bool,
    /// In order of name, so that the choice and its description do not depend on who leads.
    hosts: [String; 2],
    side: usize,
    /// The current try: its number, our part in it, and the peer's offer.
    number: u32,
    attempt: Option<Attempt>,
    theirs: Option<Offer>,
    probe_wait: Option<Timer>,
    echo_wait: Option<Timer>,
    message_wait: Timer,
    /// The leader's plan, starting with the current try, and its account of what did not work.
    plan: VecDeque<Trial>,
    tried: Vec<String>,
    skipped: Vec<String>,
    /// Whether one end has told the user why it can use no device.
    has_warned: bool,
}

impl Setup {
    pub fn start<V: Verbs>(
        peer: Peer,
        meeting: Meeting,
        rails: &Rails<V>,
        events: &mut impl Events,
    ) -> Self {
        let Meeting { leads, local_host, remote_host, .. } = meeting;
        let side =
            usize::from(if local_host == remote_host { !leads } else { local_host > remote_host });
        let setup = Self {
            peer,
            leads,
            hosts: in_order(side, local_host, remote_host).map(str::to_owned),
            side,
            number: 0,
            attempt: None,
            theirs: None,
            probe_wait: None,
            echo_wait: None,
            message_wait: Timer::new(MESSAGE_WAIT),
            plan: VecDeque::new(),
            tried: Vec::new(),
            skipped: Vec::new(),
            has_warned: false,
        };
        if !leads {
            let mut inventory = rails.inventory().clone();
            while !setup.tell(&Message::Inventory(inventory.clone()), events) {
                inventory.devices.pop();
            }
        }
        setup
    }

    /// Ends the current try.
    pub fn abandon<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) {
        if let Some(Attempt { place, .. }) = self.attempt.take() {
            rails[place].release(place.connection(), events);
        }
        (self.theirs, self.probe_wait, self.echo_wait) = (None, None, None);
    }

    pub fn handle_message<V: Verbs>(
        &mut self,
        bytes: &[u8],
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Outcome {
        self.message_wait.restart();
        let step = match (serde_json::from_slice(bytes), self.leads) {
            (Ok(Message::Inventory(theirs)), true) if self.number == 0 => {
                self.make_plan(rails, &theirs);
                return self.propose(rails, events);
            }
            (Ok(Message::Accept { number, .. } | Message::Refuse { number, .. }), true)
                if number < self.number =>
            {
                Ok(())
            }
            (Ok(Message::Accept { offer, invitation, .. }), true) if self.theirs.is_none() => {
                let Some(attempt) = &mut self.attempt else {
                    return self.fail("a message came out of turn");
                };
                self.theirs = Some(offer);
                self.probe_wait = invitation.is_none().then_some(Timer::new(PROBE_WAIT));
                self.echo_wait = invitation.is_some().then_some(Timer::new(ECHO_WAIT));
                attempt.proceed(&offer, invitation, rails)
            }
            (Ok(Message::Refuse { setback, .. }), true) => {
                self.abandon(rails, events);
                self.revise_plan(1 - self.side, setback);
                return self.propose(rails, events);
            }
            (Ok(Message::Propose { number, trial, offer }), false) => {
                self.abandon(rails, events);
                (self.number, self.theirs) = (number, Some(offer));
                self.accept(&trial, &offer, rails, events)
            }
            (Ok(Message::Confirm), false) => return self.finish(rails, events),
            (Ok(_), _) => return self.fail("a message came out of turn"),
            (Err(_), _) => {
                return self.fail("a message was malformed; is Weft's version the same on both?");
            }
        };
        self.go_on(step, rails, events)
    }

    pub fn handle_notice<V: Verbs>(
        &mut self,
        place: Place,
        notice: Notice,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Outcome {
        let Some(attempt) = self.attempt.as_ref().filter(|attempt| attempt.place == place) else {
            return Outcome::Pending;
        };
        let step = match (notice, self.leads) {
            (Notice::Probed, true) => {
                self.tell(&Message::Confirm, events);
                return self.finish(rails, events);
            }
            (Notice::Connected, true) | (Notice::Probed, false) => {
                self.probe_wait = Some(Timer::new(PROBE_WAIT));
                attempt.send_probes(rails)
            }
            (Notice::Connected, false) => {
                if attempt.is_resolving {
                    let (number, offer) = (self.number, attempt.offer);
                    self.tell(&Message::Accept { number, offer, invitation: None }, events);
                }
                Ok(())
            }
            (Notice::Failed(trouble), _) => Err(attempt.diagnose(trouble.to_string(), rails)),
        };
        self.go_on(step, rails, events)
    }

    pub fn handle_time<V: Verbs>(
        &mut self,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Outcome {
        if self.message_wait.is_up(now) {
            return self.fail("the peer stopped answering");
        }
        let Some(attempt) = &self.attempt else { return Outcome::Pending };
        let is_up = |wait: &mut Option<Timer>| wait.as_mut().is_some_and(|wait| wait.is_up(now));
        let step = if is_up(&mut self.probe_wait) && attempt.probes_sent(rails) < 2 {
            Err(attempt.diagnose("nothing arrived".to_owned(), rails))
        } else if is_up(&mut self.echo_wait) {
            Err(attempt.diagnose("nothing came back".to_owned(), rails))
        } else {
            Ok(())
        };
        self.go_on(step, rails, events)
    }

    /// Acts on the result of a step at our own end.
    fn go_on<V: Verbs>(
        &mut self,
        step: Result<(), Setback>,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Outcome {
        let Err(setback) = step else { return Outcome::Pending };
        self.abandon(rails, events);
        if !self.leads {
            self.tell(&Message::Refuse { number: self.number, setback }, events);
            return Outcome::Pending;
        }
        self.revise_plan(self.side, setback);
        self.propose(rails, events)
    }

    fn make_plan<V: Verbs>(&mut self, rails: &Rails<V>, theirs: &Inventory) {
        let inventories = in_order(self.side, rails.inventory(), theirs);
        let ranking = choice::rank(
            [0, 1].map(|side| Host { name: &self.hosts[side], inventory: inventories[side] }),
        );
        let trials = ranking
            .candidates
            .into_iter()
            .map(|ends| Trial { ends, adjustments: Adjustments::default() });
        (self.plan, self.skipped) = (trials.collect(), ranking.rejections);
        if let Some(proven) = rails.proven.get(&self.hosts[1 - self.side])
            && let Some(position) = self.plan.iter().position(|trial| trial.ends == proven.ends)
        {
            self.plan.remove(position);
            self.plan.push_front(proven.clone());
        }
    }

    /// Records why the current try failed, as seen from `side`.
    fn revise_plan(&mut self, side: usize, setback: Setback) {
        let Some(trial) = self.plan.pop_front() else { return };
        self.tried.push(format!(
            "{}: on {}, {}",
            self.describe(&trial),
            self.hosts[side],
            setback.text
        ));
        match setback.remedy {
            Remedy::NextPath => {}
            Remedy::Shortage => {
                self.plan.clear();
                self.has_warned = true;
            }
            Remedy::AvoidDevice => {
                self.plan.retain(|other| other.ends[side].device != trial.ends[side].device)
            }
            Remedy::Adjust(adjustments) => self.plan.push_front(Trial { adjustments, ..trial }),
        }
    }

    fn propose<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) -> Outcome {
        while let Some(trial) = self.plan.front().filter(|_| self.number < MOST_TRIES) {
            self.number += 1;
            match Attempt::begin(self.peer, trial, self.side, rails, events) {
                Ok(attempt) => {
                    let (trial, offer) = (Box::new(trial.clone()), attempt.offer);
                    self.tell(&Message::Propose { number: self.number, trial, offer }, events);
                    self.attempt = Some(attempt);
                    self.message_wait.restart();
                    return Outcome::Pending;
                }
                Err(setback) => self.revise_plan(self.side, setback),
            }
        }
        let tried = self.tried.iter().map(|line| format!("\n  tried    {line}"));
        let skipped = self
            .skipped
            .iter()
            .take(MOST_REJECTIONS_SHOWN)
            .map(|line| format!("\n  skipped  {line}"));
        let [first, second] = &self.hosts;
        let lines: String = tried.chain(skipped).collect();
        let reason = format!("no path between {first} and {second} works{lines}");
        Outcome::Failed(Failure { reason, surprising: !self.has_warned })
    }

    fn accept<V: Verbs>(
        &mut self,
        trial: &Trial,
        theirs: &Offer,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Result<(), Setback> {
        if !trial.ends[self.side].is_in(rails.inventory()) {
            return Err(Setback {
                text: "that address has gone".to_owned(),
                remedy: Remedy::NextPath,
            });
        }
        let attempt =
            self.attempt.insert(Attempt::begin(self.peer, trial, self.side, rails, events)?);
        let (invitation, offer) = (attempt.accept(theirs, rails)?, attempt.offer);
        if !attempt.is_resolving {
            self.tell(&Message::Accept { number: self.number, offer, invitation }, events);
        }
        Ok(())
    }

    fn finish<V: Verbs>(&mut self, rails: &mut Rails<V>, events: &mut impl Events) -> Outcome {
        let (Some(attempt @ Attempt { terms: Some(_), .. }), Some(theirs)) =
            (&self.attempt, &self.theirs)
        else {
            return self.fail("the path failed as soon as it had been proved");
        };
        attempt.finish(theirs, rails);
        rails.proven.insert(self.hosts[1 - self.side].clone(), attempt.trial.clone());
        let description = self.describe(&attempt.trial);
        attempt.warnings(rails).into_iter().for_each(|text| events.warning(text));
        let detail = format!("{description}{}", attempt.detail(theirs));
        Outcome::Ready { place: attempt.place, description, detail }
    }

    fn describe(&self, trial: &Trial) -> String {
        let ([first, second], [from, to]) = (&self.hosts, &trial.ends);
        format!("{first} {from} to {second} {to}, {}", from.address.protocol)
    }

    fn fail(&self, why: &str) -> Outcome {
        let [first, second] = &self.hosts;
        let reason = format!("the set-up between {first} and {second} failed: {why}");
        Outcome::Failed(Failure { reason, surprising: true })
    }

    /// False if the message is too long, as only the inventory of a host with hundreds of
    /// addresses can be.
    fn tell(&self, message: &Message, events: &mut impl Events) -> bool {
        let bytes = serde_json::to_vec(message).expect("messages hold only plain data");
        let fits = bytes.len() <= MESSAGE_BYTES;
        if fits {
            events.tell(self.peer, &bytes);
        }
        fits
    }
}

fn in_order<T>(our_side: usize, ours: T, theirs: T) -> [T; 2] {
    if our_side == 0 { [ours, theirs] } else { [theirs, ours] }
}
