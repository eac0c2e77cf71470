//! Forgets the processes of other jobs once neither side has any use for the other.
//!
//! A process that holds no [`PeerRef`] on a peer, and has no send under way to it, sends `Close`. The
//! peer answers `Close` if the same is true there, and both forget each other. Otherwise it answers
//! `KeepOpen`, and asks in its turn. So a receive may outlive its communicator. A peer that has
//! ended needs no asking.
//!
//! Two processes that meet again first finish such an exchange, and neither sends to the other until
//! both have. So a new connection never finds the remains of an old one.

use foldhash::HashSet;
use weft_transport::{Fault, Peer};

use super::Engine;
use super::channel::Closing;
use super::state::State;
use super::wire::Control;
use crate::group::PeerRef;

impl State {
    fn is_in_use(&self, peer: Peer) -> bool {
        let peer_ref = self.foreign.get(&peer).and_then(|foreign| foreign.peer_ref.as_ref());
        peer_ref.is_some_and(PeerRef::is_shared)
            || self.known_channel(peer).is_some_and(|channel| {
                channel.queues.as_ref().is_some_and(|queues| !queues.sends.is_empty())
                    || channel.has_held()
                    || channel.unanswered + channel.claimed > 0
            })
    }

    fn stage(&mut self, peer: Peer) -> &mut Closing {
        &mut self.foreign.entry(peer).or_default().stage
    }

    pub fn handle_close(&mut self, from: Peer) {
        if *self.stage(from) != Closing::Asked {
            if self.is_in_use(from) {
                (*self.stage(from), self.is_closing) = (Closing::Kept, true);
                return self.tell(from, Control::KeepOpen);
            }
            self.tell(from, Control::Close);
        }
        (*self.stage(from), self.is_closing) = (Closing::Agreed, true);
    }

    pub fn handle_keep_open(&mut self, from: Peer) {
        *self.stage(from) = Closing::Refused;
    }

    fn forget(&mut self, peers: &HashSet<Peer>) {
        let prefetches = self.pool.prefetches.iter().filter(|(_, it)| peers.contains(&it.from));
        for serial in prefetches.map(|(&serial, _)| serial).collect::<Vec<_>>() {
            self.remove_prefetch(serial);
        }
        for &peer in peers {
            self.foreign.remove(&peer);
            self.forget_loan(peer);
            self.channel_count -= usize::from(self.channels.remove(peer).is_some());
        }
        self.backlog.retain(|peer| !peers.contains(peer));
        self.held_flows.retain(|(_, peer)| !peers.contains(peer));
        // No communicator is left on which these could be received.
        for arrival in self.unexpected.remove_if(|_, arrival| peers.contains(&arrival.from)) {
            self.unexpected_bytes -= arrival.held_bytes();
        }
        self.lend();
    }
}

impl Engine {
    /// Learns of a process from its contact. `None` while an old connection to it is closing.
    pub fn meet(&mut self, contact: &[u8]) -> Option<Result<PeerRef, Fault>> {
        let peer = match self.transport.meet(contact) {
            Ok(peer) if self.transport.is_foreign(peer) => peer,
            other => return Some(other.map(PeerRef::new)),
        };
        let has_failed = self.has_failed(peer);
        let foreign = self.state.foreign.entry(peer).or_default();
        if matches!(foreign.stage, Closing::Asked | Closing::Agreed) && !has_failed {
            self.close_unused();
            return None;
        }
        foreign.stage = Closing::Open;
        self.transport.set_released(peer, false);
        Some(Ok(foreign.peer_ref.get_or_insert_with(|| PeerRef::new(peer)).clone()))
    }

    /// Whether [`Self::close_unused`] has an exchange to finish.
    pub fn is_closing(&self) -> bool {
        self.state.is_closing
    }

    /// Whether any process of another job has been forgotten.
    pub fn has_forgotten(&self) -> bool {
        self.state.has_forgotten
    }

    /// Takes every peer of another job that is not in use one step nearer to being forgotten.
    pub fn close_unused(&mut self) {
        // The teams that have been freed still count as users of their members.
        if !self.state.foreign.is_empty() || self.incidents() != 0 {
            self.sweep_teams();
        }
        let Self { state, transport } = self;
        state.flush(transport);
        state.is_closing = false;
        let mut forgotten = HashSet::default();
        // The number of a failed peer must never come to stand for another.
        let mut peers = transport.foreign_peers();
        peers.retain(|&peer| !state.teams.has_failed(peer));
        for peer in peers {
            let (stage, is_in_use) = (*state.stage(peer), state.is_in_use(peer));
            if stage == Closing::Kept || !is_in_use {
                transport.set_released(peer, true);
            }
            let channel = state.known_channel(peer);
            let has_said_all = channel.is_none_or(|it| !it.is_backlogged);
            if is_in_use {
                // Shared memory takes frames for a process that has ended, and reports nothing.
                if channel.is_some() && has_said_all && !transport.is_connected(peer) {
                    state.excuse(peer);
                }
                continue;
            }
            let is_over =
                (stage == Closing::Agreed && has_said_all) || !transport.is_connected(peer);
            if is_over && transport.forget(peer, state) {
                forgotten.insert(peer);
                continue;
            }
            if matches!(stage, Closing::Open | Closing::Kept) {
                *state.stage(peer) = Closing::Asked;
                state.tell(peer, Control::Close);
            }
            state.is_closing |= stage != Closing::Refused;
        }
        if !forgotten.is_empty() {
            state.has_forgotten = true;
            state.forget(&forgotten);
        }
        state.flush(transport);
    }
}
