//! Connects [revocation and agreement](super::recovery) to the frames, teams and requests.
//!
//! A notice needs no credit and no receive, so it passes on a revoked communicator, and whichever
//! thread makes progress answers it. One that is longer than a frame is cut into several.

use weft_transport::{Peer, Post, Transport};

use super::Engine;
use super::message::Context;
use super::recovery::{Agreement, Contribution, Effect, Notice, Roster};
use super::request::{Request, Work};
use super::state::{Deferred, Notices, State};
use super::teams::Teams;
use super::wire;
use crate::group::Group;

/// A part fills its frame, and every path has room for this much.
const SHORTEST_PART: usize = 256;

/// Both groups of an intercommunicator number its members alike, by the names of their leaders.
fn roster(teams: &Teams, transport: &impl Transport, context: Context, me: Peer) -> Roster {
    let members = teams.members(context).expect("the communicator exists");
    let mut groups = [members.local.clone(), members.remote.clone().unwrap_or(Group::EMPTY)];
    if !groups[1].is_empty() {
        groups.sort_by_key(|group| transport.name_of(group.peer(0)));
    }
    let mut roster = Roster::new(groups, me);
    roster.hear(&teams.failed);
    roster
}

impl State {
    /// Sends the next frame of the oldest notice. `None` if the transport has no room.
    #[cold]
    pub fn transmit_notice(
        &mut self,
        transport: &mut impl Transport,
        peer: Peer,
        longest: usize,
    ) -> Option<()> {
        let notices = &mut self.queues(peer).notices;
        let bytes = notices.front_mut()?;
        let len = bytes.len().min(longest);
        let kind = if len < bytes.len() { wire::NOTICE_PART } else { wire::NOTICE };
        (transport.try_send(peer, kind, &bytes[..len]) == Post::Done)
            .then(|| bytes.drain(..len))?;
        notices.pop_front_if(|bytes| bytes.is_empty());
        Some(())
    }

    #[cold]
    pub fn handle_notice(&mut self, from: Peer, kind: u8, bytes: &[u8]) -> Option<()> {
        if kind == wire::NOTICE_PART && bytes.len() < SHORTEST_PART {
            return None;
        }
        let Notices { unfinished, arrived, .. } = &mut self.notices;
        unfinished.entry(from).or_default().extend_from_slice(bytes);
        if kind == wire::NOTICE {
            let (context, notice) = postcard::from_bytes(&unfinished.remove(&from)?).ok()?;
            self.deferred.push_back(Deferred::Notices);
            arrived.push((from, Context(context), notice));
        }
        Some(())
    }

    #[cold]
    pub fn read_notices(&mut self, transport: &mut impl Transport) {
        for (from, context, notice) in std::mem::take(&mut self.notices.arrived) {
            if self.teams.has_failed(from) {
                continue;
            }
            if matches!(notice, Notice::Revoke(_)) {
                self.revoke(transport, context);
            }
            self.recovery.receive(from, context, notice);
        }
        for peer in std::mem::take(&mut self.notices.ended) {
            let queues = self.queues(peer);
            queues.notices.clear();
            queues.controls.clear();
            self.retire_queues(peer);
            self.recovery.note_ended(peer);
            // It will never confirm that these sends have been taken back.
            if self.channel(peer).unanswered > 0 {
                self.fail_peers(transport, &[peer]);
            }
        }
        self.apply_effects(transport);
    }

    /// For a peer that has ended. True if that is no fault: another job may finalize while a
    /// revocation or a farewell is still on its way there.
    pub fn excuse(&mut self, peer: Peer) -> bool {
        let queues = self.known_channel(peer).and_then(|channel| channel.queues.as_ref());
        let is_excused = self.foreign.contains_key(&peer)
            && (self.teams.incidents != 0 || self.recovery.has_freed_any)
            && queues.is_none_or(|queues| queues.sends.is_empty());
        if is_excused {
            self.notices.ended.push(peer);
            self.deferred.push_back(Deferred::Notices);
        }
        is_excused
    }

    /// The revocation holds here even if the communicator does not exist yet.
    pub fn revoke(&mut self, transport: &mut impl Transport, context: Context) {
        self.close_context(transport, context);
        if self.teams.members(context).is_some() {
            self.recovery.revoke(context, || roster(&self.teams, transport, context, self.me));
        }
    }

    /// For deaths that have just been noted.
    pub fn recover_from(&mut self, transport: &mut impl Transport, peers: &[Peer]) {
        peers.iter().for_each(|peer| _ = self.notices.unfinished.remove(peer));
        self.recovery.hear(&self.teams.failed, peers.len());
        self.apply_effects(transport);
    }

    fn apply_effects(&mut self, transport: &mut impl Transport) {
        while let Some(effect) = self.recovery.effects.pop_front() {
            match effect {
                Effect::Send(to, ..) if self.teams.has_failed(to) => {}
                Effect::Send(to, context, notice) => {
                    let bytes = postcard::to_stdvec(&(context.0, notice));
                    self.backlogged(to);
                    self.queues(to).notices.push_back(bytes.expect("a notice is plain data"));
                }
                Effect::Decide(request, context, agreement) => {
                    // The program must be able to acknowledge them, whatever its launcher has said.
                    self.fail_peers(transport, &agreement.failed);
                    if agreement.is_revoked {
                        self.revoke(transport, context);
                    }
                    self.notices.agreements.insert(request, agreement);
                    self.complete(request);
                }
            }
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Revokes a team here, and sees that every surviving member hears of it.
    pub fn revoke(&mut self, context: Context) {
        self.state.revoke(&mut self.transport, context);
        self.send_notices();
    }

    /// Enters a team's next agreement. `offer` is a context that has not been used.
    pub fn agree(&mut self, context: Context, flag: i32, offer: Context) -> Request {
        let count = self.acknowledge_failed(context, 0);
        let State { teams, recovery, requests, me, .. } = &mut self.state;
        let request = requests.add(context, Work::None);
        let acknowledged = &teams.failed_members(context)[..count];
        let is_revoked = teams.is_revoked(context);
        let ours = Contribution { flag, acknowledged, is_revoked, offer };
        recovery.agree(context, || roster(teams, &self.transport, context, *me), ours, request);
        self.send_notices();
        request
    }

    /// Frees the request of an agreement that has ended.
    pub fn test_agreement(&mut self, request: Request) -> Option<Agreement> {
        let agreement = self.state.notices.agreements.remove(&request)?;
        self.state.requests.release(request);
        Some(agreement)
    }

    /// True once no other process needs this one for more than an answer, which is all that it
    /// gives from then on.
    pub fn end_recovery(&mut self, job_size: usize) -> bool {
        let has_ended = self.state.recovery.leave(job_size);
        self.send_notices();
        has_ended
    }

    /// For a process of another job that has finalized.
    pub fn note_ended(&mut self, peer: Peer) {
        self.state.foreign.entry(peer).or_default();
        self.state.excuse(peer);
    }

    /// The records and decisions that are kept for other members.
    pub fn kept_for_recovery(&self) -> usize {
        self.state.recovery.kept()
    }

    /// For teams that have just been forgotten.
    pub(super) fn say_farewell(&mut self) {
        let State { recovery, teams, .. } = &mut self.state;
        recovery.free(|context, _| teams.members(context).is_none());
        self.send_notices();
    }

    fn send_notices(&mut self) {
        self.state.apply_effects(&mut self.transport);
        self.state.flush(&mut self.transport);
    }
}
