//! How a pair leaves libfabric for good.
//!
//! Only closing the whole endpoint stops a read or a write that has been posted. So an end does that
//! if it has any left with a living peer, and so does their target, where part of one may still be on
//! its way. Neither resends before the other has said that it is done.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weft_diagnostic::{Explanation, Label};

use super::Ofi;
use crate::link::{Events, LinkFailure, PeerInfo};
use crate::peer::Peer;

/// How long posted transfers get to end by themselves, with the engine's lock held.
const GRACE: Duration = Duration::from_millis(100);

/// Pairs that end within this time of each other share one such wait, as when a host has died.
const SHARED_GRACE: Duration = Duration::from_secs(1);

const SILENT: &str = "nothing arrives, and libfabric reports no error";
const CLOSED: &str = "a rank has closed its endpoint, to stop the transfers of a path that failed";

/// What is left of a pair.
#[derive(Default)]
pub struct Ending {
    symptom: Option<String>,
    was_cut_short: bool,
    /// Nothing has ever come from the peer.
    was_silent: bool,
    is_leader: bool,
    theirs: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Left {
        symptom: Option<String>,
        was_cut_short: bool,
    },
    /// Answers `Left`, once nothing of the peer's can land any more.
    Fenced,
}

impl Message {
    fn send(&self, peer: Peer, events: &mut impl Events) {
        events.send_message(peer, &serde_json::to_vec(self).expect("it has only text and a flag"));
    }
}

impl Ofi {
    /// Notes why a pair cannot even start.
    pub(super) fn refuse(&mut self, peer: Peer, symptom: String) {
        self.early.retain(|&(from, _), _| from != peer);
        self.endings.insert(peer, Ending { symptom: Some(symptom), ..Ending::default() });
    }

    /// Why no pair with `host` can start.
    pub(super) fn obstacle(&self, host: &str) -> Option<String> {
        let closed = self.endpoint.is_none().then(|| CLOSED.to_owned());
        closed.or_else(|| self.silent_hosts.get(host).cloned())
    }

    #[cold]
    pub(super) fn break_pair(&mut self, peer: Peer, symptom: String, events: &mut impl Events) {
        if let Some(pair) = self.pairs.get_mut(peer) {
            pair.symptom.get_or_insert(symptom);
            events.broken(peer);
        }
    }

    pub(super) fn symptom_of_silence(&self) -> String {
        let stray = self.stray_error.as_ref();
        stray.map_or(SILENT.to_owned(), |error| {
            format!("nothing arrives; the last error was {error}")
        })
    }

    pub(super) fn end_pair(&mut self, peer: Peer, is_dead: bool, events: &mut impl Events) {
        let Some(pair) = self.pairs.get_mut(peer) else { return };
        let symptom = pair.symptom.replace(String::new());
        if symptom.is_some() || pair.parts > 0 {
            self.settle(peer, events);
        }
        if !is_dead && self.pairs.get(peer).is_some_and(|pair| pair.parts > 0) {
            self.shut_down(events);
        }
        self.fail_transfers(peer, events);
        let Some(pair) = self.pairs.remove(peer) else { return };
        // Its sends keep their buffers until they complete, which they may never do.
        self.sends -= pair.sends;
        pair.draft.into_iter().for_each(|draft| self.buffers.give_back(draft.buffer));
        self.early.retain(|&(from, _), _| from != peer);
        let was_silent = !pair.has_heard && symptom.as_ref().is_some_and(|it| it != CLOSED);
        let was_cut_short = pair.was_cut_short;
        self.endings
            .insert(peer, Ending { symptom, was_cut_short, was_silent, ..Ending::default() });
    }

    /// Takes what has arrived, and waits briefly for the parts that have been posted to `peer`.
    fn settle(&mut self, peer: Peer, events: &mut impl Events) {
        let now = Instant::now();
        let shared = self.has_waited_until.filter(|&until| now < until + SHARED_GRACE);
        let deadline = *self.has_waited_until.insert(shared.unwrap_or(now + GRACE));
        loop {
            let has_more = self.take_completions(events);
            let has_parts = self.pairs.get(peer).is_some_and(|pair| pair.parts > 0);
            if !(has_more || has_parts) || Instant::now() >= deadline {
                return;
            } else if !has_more {
                std::thread::yield_now();
            }
        }
    }

    /// Closes the endpoint, and so ends every pair.
    fn shut_down(&mut self, events: &mut impl Events) {
        self.close_endpoint();
        for peer in Vec::from_iter(self.pairs.iter().map(|(peer, _)| peer)) {
            self.break_pair(peer, CLOSED.to_owned(), events);
            self.fail_transfers(peer, events);
        }
    }

    pub(super) fn close_endpoint(&mut self) {
        self.idle_receives.clear();
        self.waking.end_naps();
        if self.endpoint.take().is_some_and(|endpoint| !endpoint.close()) {
            self.buffers.leak();
            self.operations.leak();
        }
    }

    /// The two have a TCP connection, so the peer is alive, and both have closed the pair.
    pub(super) fn begin_wireup(&mut self, peer: Peer, info: PeerInfo, events: &mut impl Events) {
        let Some(ending) = self.endings.get_mut(&peer) else {
            return events.failed(peer, Self::is_for_one_job());
        };
        ending.is_leader = info.is_leader;
        if let (true, Some(symptom)) = (ending.was_silent, &ending.symptom) {
            self.silent_hosts.insert(info.remote_host.to_owned(), symptom.clone());
        }
        let (symptom, was_cut_short) = (ending.symptom.clone(), ending.was_cut_short);
        Message::Left { symptom, was_cut_short }.send(peer, events);
    }

    pub(super) fn continue_wireup(&mut self, peer: Peer, message: &[u8], events: &mut impl Events) {
        let Some(ending) = self.endings.get_mut(&peer) else { return };
        if let Ok(Message::Left { symptom, was_cut_short }) = serde_json::from_slice(message) {
            ending.theirs = symptom;
            if was_cut_short {
                self.shut_down(events);
            }
            return Message::Fenced.send(peer, events);
        }
        // Both ends choose the same words, and a first cause before its consequence.
        let mut symptoms = [&ending.symptom, &ending.theirs].map(Option::as_deref);
        symptoms.rotate_left(usize::from(!ending.is_leader));
        let symptom = symptoms.into_iter().flatten().min_by_key(|&symptom| symptom == CLOSED);
        let provider = self.detail.split(',').next().unwrap_or_default();
        let reason =
            Explanation::new(format!("libfabric's {provider} provider does not join them"))
                .with_each(Label::Cause, symptom.map(str::to_owned))
                .with(Label::Fix, "`weft doctor` on both hosts looks for the cause");
        events.failed(peer, LinkFailure::new(reason, true));
    }
}
