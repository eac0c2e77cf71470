//! What a window does when a member has died. `docs/internals/windows.md` gives the reasons.

use std::sync::Arc;

use weft_transport::Transport;

use super::State;
use super::epoch::AccessEpoch;
use super::origin::{Entry, Loss};
use super::synchronize::Wait;
use crate::Result;
use crate::engine::{Context, Engine};
use crate::window::parts::Parts;

/// It exists only in a job that outlives its ranks.
pub struct Tolerance {
    /// That of the communicator from which the window was made.
    parent: Context,
    /// How many of the window's failed members have been dealt with.
    failed: usize,
}

impl State {
    /// Prepares for deaths. `parent` is the context of the window's communicator.
    pub fn tolerate_failures(&mut self, parent: Context) {
        self.tolerance = Some(Tolerance { parent, failed: 0 });
    }

    /// Call it whenever the engine has learnt of deaths.
    pub fn handle_failures(&mut self, engine: &mut Engine<impl Transport>) {
        let Some(Tolerance { failed, .. }) = &mut self.tolerance else { return };
        let dead = Vec::from_iter(self.wire.failed_ranks(engine).skip(*failed));
        *failed += dead.len();
        if !dead.is_empty() {
            dead.iter().for_each(|&rank| self.lose(engine, rank, Loss::Died));
            self.target.remove_dead(engine, &mut self.wire, &dead);
        }
    }

    /// Every later operation on `rank` fails.
    pub(super) fn lose(&mut self, engine: &mut Engine<impl Transport>, rank: usize, loss: Loss) {
        self.parts.set_bypass(false);
        self.origin.lose(engine, &mut self.wire, rank, loss);
    }

    pub(super) fn is_broken(&self) -> bool {
        self.tolerance.as_ref().is_some_and(|tolerance| tolerance.failed > 0)
    }

    #[inline]
    pub(super) fn require_reachable(&self, rank: usize) -> Result<()> {
        if self.tolerance.is_some() { self.origin.require_reachable(rank) } else { Ok(()) }
    }

    /// Whether a post or a complete is no longer waited for. A living rank that has met the death may
    /// never send it, and then says so as for any other call: it revokes the communicator.
    pub(super) fn is_interrupted(&self, engine: &Engine<impl Transport>) -> bool {
        self.is_broken() && self.tolerance.as_ref().is_some_and(|it| engine.is_revoked(it.parent))
    }

    /// Lets the program reach mapped targets with no call to the state, unless one may be lost.
    pub fn allow_bypass(&self) {
        self.parts.set_bypass(self.tolerance.is_none() || !self.origin.has_losses());
    }

    /// Ends the epochs that a failure has left open, and returns the keys to other parts.
    pub(super) fn wind_up(&mut self, engine: &mut Engine<impl Transport>) -> Wait {
        if self.tolerance.is_none() {
            return Wait::default();
        }
        self.epochs.exposure.take().into_iter().for_each(|mut signals| signals.cancel(engine));
        let mut wait = match std::mem::take(&mut self.epochs.access) {
            AccessEpoch::Locks(holds) => holds
                .into_iter()
                .filter_map(|(rank, hold)| self.release(engine, rank, hold))
                .collect(),
            AccessEpoch::LockAll { locked, .. } => self.release_shared(engine, locked),
            AccessEpoch::None | AccessEpoch::Fence { .. } | AccessEpoch::Start(_) => {
                Wait::default()
            }
        };
        self.parts.set_bypass(false);
        let ranks = self.origin.ranks_with_keys();
        wait.extend(ranks.into_iter().map(|rank| self.submit(engine, rank, Entry::ReturnKey)));
        wait
    }

    /// Takes this process's part out of a window that others may go on using. The state then refuses
    /// whatever comes, and holds no memory of the part's. Wait for [`Self::has_left`].
    pub fn leave(&mut self, engine: &mut Engine<impl Transport>) {
        self.parts = Arc::new(Parts::vacant(self.wire.rank));
        for origin in self.target.leave(engine, &mut self.wire, self.parts.clone()) {
            self.submit(engine, origin, Entry::Left);
        }
    }

    /// Whether no process can reach this one's memory any more.
    pub fn has_left(&self) -> bool {
        self.target.key_holders().next().is_none()
    }
}
