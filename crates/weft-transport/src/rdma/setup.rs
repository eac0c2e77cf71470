//! One end's side of proving one path.
//!
//! The leader sends a small probe and one of a full packet, and the follower answers with its own
//! once both have come. That order suits iWARP, where the caller must send first. The answer proves
//! both directions, and the leader confirms the path.
//!
//! Probes can also be held up by a peer that is stopped. So when time is up the peer is asked over
//! TCP, and the try fails only if the probes stay away after it has answered.

use std::time::{Duration, Instant};

use weft_verbs::Verbs;
use weft_verbs::inventory::Protocol;

use super::attempt::Attempt;
use super::messages::{Bid, Invitation, Message, Proposal, Remedy, Setback};
use super::rail::Notice;
use super::rails::Rails;
use super::timer::Timer;
use crate::link::Events;
use crate::peer::Peer;

/// For probes to be acknowledged, which takes only the peer's device.
const PROBE_WAIT: Duration = Duration::from_secs(5);
/// With rdma_cm: for the connection and the peer's probes.
const CALL_WAIT: Duration = Duration::from_secs(15);
/// For either, when the leader is in a hurry. It allows one packet to be sent again.
const HURRIED_WAIT: Duration = Duration::from_secs(2);
/// The longest that a follower which is running takes to answer: three tries at a MAC address.
const ANSWER_TIME: Duration = Duration::from_secs(3);
/// For probes, once the peer has shown that it is running.
const GRACE: Duration = Duration::from_millis(200);

/// What a step of the set-up led to.
pub enum Progress {
    Pending,
    Proved,
    Failed(Setback),
}

enum Wait {
    /// For a message, which takes as long as the peer is stopped.
    Message,
    Probes(Timer),
    /// Our probes have passed. If the follower's have not, it knows why, and speaks first.
    Echo(Timer),
    SignOfLife,
    Grace(Timer),
}

pub struct Setup {
    pub proposal: Proposal,
    pub attempt: Attempt,
    pub theirs: Option<Bid>,
    /// The time that the try has taken, without that for which the peer may have been stopped.
    pub spent: Duration,
    counted_until: Option<Instant>,
    peer: Peer,
    leads: bool,
    wait: Wait,
}

impl Setup {
    /// Makes our queue pair. `side` says which of the trial's ends is ours.
    pub fn begin<V: Verbs>(
        peer: Peer,
        leads: bool,
        side: usize,
        proposal: Proposal,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Result<Self, Setback> {
        if !leads && !proposal.trial.ends[side].is_in(rails.inventory()) {
            let text = "that address has gone".to_owned();
            return Err(Setback { text, remedy: Remedy::NextPath });
        }
        let attempt = Attempt::begin(peer, &proposal.trial, side, rails, events)?;
        Ok(Self {
            proposal,
            attempt,
            theirs: None,
            spent: Duration::ZERO,
            counted_until: None,
            peer,
            leads,
            wait: Wait::Message,
        })
    }

    pub fn bid(&self) -> Bid {
        Bid { offer: self.attempt.offer, rail: self.attempt.place.rail() }
    }

    pub fn abandon<V: Verbs>(self, rails: &mut Rails<V>, events: &mut impl Events) {
        let place = self.attempt.place;
        rails[place].release(place.connection(), events);
    }

    /// The follower's answer to the proposal.
    pub fn accept<V: Verbs>(
        &mut self,
        theirs: Bid,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Progress {
        self.theirs = Some(theirs);
        let accepted = self.attempt.accept(&theirs.offer, rails);
        pending_unless_failed(accepted.map(|invitation| {
            if !self.attempt.is_resolving {
                self.tell_acceptance(invitation, events);
            }
        }))
    }

    fn tell_acceptance(&self, invitation: Option<Invitation>, events: &mut impl Events) {
        let (number, bid) = (self.proposal.number, self.bid());
        Message::Accept { number, bid, invitation }.tell(self.peer, events);
    }

    /// The leader's answer to the acceptance.
    pub fn proceed<V: Verbs>(
        &mut self,
        theirs: Bid,
        invitation: Option<Invitation>,
        rails: &mut Rails<V>,
    ) -> Progress {
        self.theirs = Some(theirs);
        let patience = if invitation.is_some() { CALL_WAIT } else { PROBE_WAIT };
        self.wait = Wait::Probes(self.timer(patience));
        pending_unless_failed(self.attempt.proceed(&theirs.offer, invitation, rails))
    }

    pub fn handle_notice<V: Verbs>(
        &mut self,
        notice: Notice,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Progress {
        pending_unless_failed(match (notice, self.leads) {
            (Notice::Probed, true) => return Progress::Proved,
            (Notice::Connected, true) | (Notice::Probed, false) => {
                // The time for a call covers its probes.
                if !self.leads || self.attempt.is_resolving {
                    self.wait = Wait::Probes(self.timer(PROBE_WAIT));
                }
                self.attempt.send_probes(rails)
            }
            (Notice::Connected, false) => {
                if std::mem::take(&mut self.attempt.is_resolving) {
                    self.tell_acceptance(None, events);
                }
                Ok(())
            }
            (Notice::Failed(trouble), _) => Err(self.attempt.diagnose(trouble.to_string(), rails)),
        })
    }

    pub fn handle_sign_of_life(&mut self) {
        if matches!(self.wait, Wait::SignOfLife) {
            self.wait = Wait::Grace(Timer::new(GRACE));
        }
    }

    pub fn handle_time<V: Verbs>(
        &mut self,
        now: Instant,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Progress {
        self.count_time(now);
        let (Wait::Probes(timer) | Wait::Echo(timer) | Wait::Grace(timer)) = &mut self.wait else {
            return Progress::Pending;
        };
        if !timer.is_up(now) {
            return Progress::Pending;
        }
        let are_sent = self.attempt.probes_sent(rails) == 2;
        let have_passed = are_sent && self.attempt.protocol() != Protocol::Iwarp;
        self.wait = match self.wait {
            _ if are_sent && !self.leads => Wait::Message,
            Wait::Probes(_) if have_passed => Wait::Echo(self.timer(PROBE_WAIT)),
            Wait::Grace(_) => {
                let symptom = if are_sent { "nothing came back" } else { "nothing arrived" };
                return Progress::Failed(self.attempt.diagnose(symptom.to_owned(), rails));
            }
            _ => {
                Message::AreYouThere { number: self.proposal.number }.tell(self.peer, events);
                Wait::SignOfLife
            }
        };
        Progress::Pending
    }

    fn count_time(&mut self, now: Instant) {
        let step = now.saturating_duration_since(self.counted_until.replace(now).unwrap_or(now));
        match self.wait {
            Wait::SignOfLife => {}
            Wait::Message if self.spent >= ANSWER_TIME => {}
            _ => self.spent += step,
        }
    }

    fn timer(&self, patience: Duration) -> Timer {
        Timer::new(if self.proposal.is_hurried { HURRIED_WAIT } else { patience })
    }
}

fn pending_unless_failed(step: Result<(), Setback>) -> Progress {
    step.map_or_else(Progress::Failed, |()| Progress::Pending)
}
