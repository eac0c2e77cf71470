//! One end's state machine for connecting over one path and verifying it with probes.
//!
//! The leader sends a small probe and one of a full MTU, and the follower answers with its own once
//! both have come. That order suits iWARP, where the active end must send first. The answer
//! verifies both directions, and the leader confirms the path.
//!
//! A stopped peer also delays probes. So at the time-out the peer is pinged over TCP, and the
//! attempt fails only if the probes are still missing after it has answered.

use std::time::{Duration, Instant};

use weft_verbs::Verbs;
use weft_verbs::inventory::Protocol;

use super::attempt::Attempt;
use super::messages::{EndpointInfo, ListenAddress, Message, Proposal, SetupError};
use super::rail::ConnectionEvent;
use super::rails::{ConnectionId, Rails};
use super::timer::Timer;
use crate::link::Events;
use crate::peer::Peer;

/// For probes to be acknowledged, which takes only the peer's device.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// With rdma_cm: for the connection and the peer's probes.
const CM_TIMEOUT: Duration = Duration::from_secs(15);
/// In place of either, for a failover or an unlikely path. It allows one retransmission.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest that a running follower takes to answer: three ARP requests.
const ANSWER_TIME: Duration = Duration::from_secs(3);
/// For probes, once the peer has shown that it is running.
const GRACE: Duration = Duration::from_millis(200);

/// What a step of the set-up led to.
pub enum Progress {
    Pending,
    Verified,
    Failed(SetupError),
}

enum Wait {
    /// For a message, which takes as long as the peer is stopped.
    Message,
    Probes(Timer),
    /// Our probes have passed. If the follower's have not, it knows why, and speaks first.
    Echo(Timer),
    Pong,
    Grace(Timer),
}

pub struct Setup {
    pub proposal: Proposal,
    pub attempt: Attempt,
    pub theirs: Option<EndpointInfo>,
    /// The time that the attempt has taken, less that for which the peer may have been stopped.
    pub spent: Duration,
    counted_until: Option<Instant>,
    peer: Peer,
    is_leader: bool,
    wait: Wait,
}

impl Setup {
    /// Takes over the new connection `id`. `side` says which of the path's ends is ours.
    pub fn begin<V: Verbs>(
        (peer, id): (Peer, ConnectionId),
        is_leader: bool,
        side: usize,
        proposal: Proposal,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Result<Self, SetupError> {
        let attempt = Attempt::begin(id, &proposal.config, side, rails, events)?;
        Ok(Self {
            proposal,
            attempt,
            theirs: None,
            spent: Duration::ZERO,
            counted_until: None,
            peer,
            is_leader,
            wait: Wait::Message,
        })
    }

    pub fn endpoint(&self) -> EndpointInfo {
        EndpointInfo { qp: self.attempt.qp, rail: self.attempt.id.rail() }
    }

    pub fn abandon<V: Verbs>(self, rails: &mut Rails<V>, events: &mut impl Events) {
        let id = self.attempt.id;
        rails[id].release(id.connection(), events);
        rails[id].forget_port_limits();
    }

    /// The follower's answer to the proposal.
    pub fn accept<V: Verbs>(
        &mut self,
        theirs: EndpointInfo,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Progress {
        self.theirs = Some(theirs);
        let accepted = self.attempt.accept(&theirs.qp, rails);
        pending_unless_failed(accepted.map(|listener| {
            if !self.attempt.is_connecting {
                self.send_accept(listener, events);
            }
        }))
    }

    fn send_accept(&self, listener: Option<ListenAddress>, events: &mut impl Events) {
        let (number, endpoint) = (self.proposal.number, self.endpoint());
        Message::Accept { number, endpoint, listener }.send(self.peer, events);
    }

    /// The leader's answer to [`Message::Accept`].
    pub fn proceed<V: Verbs>(
        &mut self,
        theirs: EndpointInfo,
        listener: Option<ListenAddress>,
        rails: &mut Rails<V>,
    ) -> Progress {
        self.theirs = Some(theirs);
        let timeout = if listener.is_some() { CM_TIMEOUT } else { PROBE_TIMEOUT };
        self.wait = Wait::Probes(self.timer(timeout));
        pending_unless_failed(self.attempt.proceed(&theirs.qp, listener, rails))
    }

    pub fn handle_event<V: Verbs>(
        &mut self,
        event: ConnectionEvent,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Progress {
        pending_unless_failed(match (event, self.is_leader) {
            (ConnectionEvent::Probed, true) => return Progress::Verified,
            (ConnectionEvent::Connected, true) | (ConnectionEvent::Probed, false) => {
                // The time-out for rdma_cm covers its probes too.
                if !self.is_leader || std::mem::take(&mut self.attempt.is_connecting) {
                    self.wait = Wait::Probes(self.timer(PROBE_TIMEOUT));
                }
                self.attempt.send_probes(rails)
            }
            (ConnectionEvent::Connected, false) => {
                if std::mem::take(&mut self.attempt.is_connecting) {
                    self.send_accept(None, events);
                }
                Ok(())
            }
            (ConnectionEvent::Failed(error), _) => Err(self.attempt.handle_error(error, rails)),
        })
    }

    pub fn handle_pong(&mut self) {
        if matches!(self.wait, Wait::Pong) {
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
            _ if are_sent && !self.is_leader => Wait::Message,
            Wait::Probes(_) if have_passed => Wait::Echo(self.timer(PROBE_TIMEOUT)),
            Wait::Grace(_) => {
                let symptom = if are_sent { "nothing came back" } else { "nothing arrived" };
                return Progress::Failed(self.attempt.diagnose(symptom.to_owned(), rails));
            }
            _ => {
                Message::Ping { number: self.proposal.number }.send(self.peer, events);
                Wait::Pong
            }
        };
        Progress::Pending
    }

    fn count_time(&mut self, now: Instant) {
        let step = now.saturating_duration_since(self.counted_until.replace(now).unwrap_or(now));
        match self.wait {
            Wait::Pong => {}
            Wait::Message if self.spent >= ANSWER_TIME => {}
            _ => self.spent += step,
        }
    }

    fn timer(&self, timeout: Duration) -> Timer {
        Timer::new(if self.proposal.has_short_timeout { SHORT_TIMEOUT } else { timeout })
    }
}

fn pending_unless_failed(step: Result<(), SetupError>) -> Progress {
    step.map_or_else(Progress::Failed, |()| Progress::Pending)
}
