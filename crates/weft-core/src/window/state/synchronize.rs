//! Opening and closing epochs, and completing operations (MPI 5.0, section 12.5).

use std::collections::BTreeSet;

use smallvec::SmallVec;
use weft_transport::Transport;

use super::State;
use super::epoch::{AccessEpoch, Hold};
use super::origin::{Entry, Ticket};
use super::signals::Signals;
use super::wire::Lane;
use crate::engine::Engine;
use crate::window::control::{LockKind, LockRequest};
use crate::{Error, Result, error};

/// What is left of a call. It has ended once [`State::test`] gives its result.
#[derive(Default)]
#[must_use]
pub struct Wait {
    tickets: SmallVec<[Ticket; 4]>,
    /// What follows once the tickets are complete.
    next: Next,
    error: Option<Error>,
}

#[derive(Default)]
enum Next {
    #[default]
    Nothing,
    /// Wait for each target's post.
    AwaitPosts(Signals),
    /// Tell each target that the access epoch is complete.
    SendCompletes(BTreeSet<usize>),
    /// Take these shared locks one after another, from the back.
    Lock(Vec<usize>),
    /// Use the lock of this target, or close the epoch again if it was refused.
    Enter(usize, LockKind),
}

impl Extend<Ticket> for Wait {
    fn extend<I: IntoIterator<Item = Ticket>>(&mut self, tickets: I) {
        self.tickets.extend(tickets);
    }
}

impl FromIterator<Ticket> for Wait {
    fn from_iter<I: IntoIterator<Item = Ticket>>(tickets: I) -> Self {
        Self { tickets: tickets.into_iter().collect(), ..Self::default() }
    }
}

impl State {
    /// `None` while the call has to wait.
    pub fn test(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wait: &mut Wait,
    ) -> Option<Result<()>> {
        loop {
            while let Some(&ticket) = wait.tickets.last() {
                wait.error = self.origin.test(ticket, None)?.err().or(wait.error.take());
                wait.tickets.pop();
            }
            match &mut wait.next {
                Next::Nothing => {}
                Next::AwaitPosts(posts) if self.is_interrupted(engine) => {
                    self.epochs.access = AccessEpoch::None;
                    return Some(Err(interrupt(engine, posts)));
                }
                // The living targets wait for the epoch's end, so that is what reports a dead one.
                Next::AwaitPosts(posts) => _ = posts.test(engine)?,
                Next::SendCompletes(targets) => {
                    for rank in std::mem::take(targets) {
                        self.wire.signal(engine, Lane::Complete, rank);
                        wait.error = wait.error.take().or(self.require_reachable(rank).err());
                    }
                }
                Next::Lock(ranks) => {
                    if let Some(rank) = ranks.pop() {
                        let request = LockRequest::InTurn(LockKind::Shared);
                        wait.tickets.extend(self.acquire(engine, rank, request));
                        continue;
                    }
                    // A lost target fails its own operations, and not the epoch.
                    if let (Some(_), AccessEpoch::LockAll { locked, .. }) =
                        (wait.error.take(), &mut self.epochs.access)
                    {
                        locked.retain(|&rank| self.origin.require_reachable(rank).is_ok());
                    }
                }
                &mut Next::Enter(rank, _) if wait.error.is_some() => {
                    _ = self.epochs.remove_lock(rank)
                }
                &mut Next::Enter(rank, kind) => {
                    let ledger = self.parts.ledger(rank).filter(|_| kind == LockKind::Exclusive);
                    ledger.inspect(|ledger| ledger.enter());
                }
            }
            return Some(wait.error.take().map_or(Ok(()), Err));
        }
    }

    /// The part of a fence before its barrier, which is the driver's. Without `may_succeed`, no
    /// operation follows before the next synchronisation.
    pub fn fence(
        &mut self,
        engine: &mut Engine<impl Transport>,
        may_succeed: bool,
    ) -> Result<Wait> {
        if !matches!(self.epochs.access, AccessEpoch::Fence { .. }) {
            self.epochs.require_no_access()?;
        }
        self.epochs.require_no_exposure()?;
        self.epochs.access =
            if may_succeed { AccessEpoch::Fence { is_used: false } } else { AccessEpoch::None };
        Ok(self.flush_all(engine))
    }

    /// Without `is_checked`, the origins are known not to have started, and are not told.
    pub fn post(
        &mut self,
        engine: &mut Engine<impl Transport>,
        origins: &[usize],
        is_checked: bool,
    ) -> Result<()> {
        self.epochs.require_no_exposure()?;
        if matches!(self.epochs.access, AccessEpoch::Fence { .. }) {
            self.epochs.require_no_access()?;
            self.epochs.access = AccessEpoch::None;
        }
        self.epochs.exposure = Some(Signals::expect(engine, &self.wire, Lane::Complete, origins));
        if is_checked {
            origins.iter().for_each(|&rank| self.wire.signal(engine, Lane::Post, rank));
        }
        Ok(())
    }

    /// Waits until the targets have posted. Without `is_checked`, they are known to have.
    pub fn start(
        &mut self,
        engine: &mut Engine<impl Transport>,
        targets: &[usize],
        is_checked: bool,
    ) -> Result<Wait> {
        self.epochs.require_no_access()?;
        self.epochs.access = AccessEpoch::Start(targets.iter().copied().collect());
        let posts =
            Signals::expect(engine, &self.wire, Lane::Post, if is_checked { targets } else { &[] });
        Ok(Wait { next: Next::AwaitPosts(posts), ..Wait::default() })
    }

    pub fn complete(&mut self, engine: &mut Engine<impl Transport>) -> Result<Wait> {
        let AccessEpoch::Start(targets) = &mut self.epochs.access else {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_start opened"));
        };
        let next = Next::SendCompletes(std::mem::take(targets));
        self.epochs.access = AccessEpoch::None;
        Ok(Wait { next, ..self.flush_all(engine) })
    }

    /// Ends the exposure epoch if all its origins have completed or died.
    pub fn test_exposure(&mut self, engine: &mut Engine<impl Transport>) -> Result<bool> {
        let is_interrupted = self.is_interrupted(engine);
        let Some(completes) = &mut self.epochs.exposure else {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_post opened"));
        };
        let ended = if is_interrupted {
            Some(Err(interrupt(engine, completes)))
        } else {
            completes.test(engine)
        };
        self.epochs.exposure.take_if(|_| ended.is_some());
        Ok(ended.transpose()?.is_some())
    }

    /// Waits for the lock. Without `is_checked` nobody wants a conflicting one, so none is taken.
    pub fn lock(
        &mut self,
        engine: &mut Engine<impl Transport>,
        rank: usize,
        kind: LockKind,
        is_checked: bool,
    ) -> Result<Wait> {
        self.require_reachable(rank)?;
        let hold = is_checked.then_some(kind);
        let request = LockRequest::new(kind, self.epochs.add_lock(rank, hold)?);
        let Some(grant) = hold.and_then(|_| self.acquire(engine, rank, request)) else {
            return Ok(Wait::default());
        };
        Ok(Wait { next: Next::Enter(rank, kind), ..Wait::from_iter([grant]) })
    }

    pub fn unlock(&mut self, engine: &mut Engine<impl Transport>, rank: usize) -> Result<Wait> {
        let hold = self.epochs.remove_lock(rank)?;
        Ok(self.release(engine, rank, hold).into_iter().collect())
    }

    /// Loads and stores give no notice, so the mapped targets are locked now. All processes take
    /// them in the order of their ranks, so none needs a nested request.
    pub fn lock_all(&mut self, is_checked: bool) -> Result<Wait> {
        self.epochs.require_no_access()?;
        let ranks = self.parts.all.listed_ranks().take_while(|_| is_checked);
        let is_wanted =
            |&rank: &usize| self.parts.is_mapped(rank) && self.require_reachable(rank).is_ok();
        let mut mapped: Vec<_> = ranks.filter(is_wanted).collect();
        mapped.sort_unstable_by(|a, b| b.cmp(a));
        self.epochs.access =
            AccessEpoch::LockAll { is_checked, locked: mapped.iter().copied().collect() };
        Ok(Wait { next: Next::Lock(mapped), ..Wait::default() })
    }

    pub fn unlock_all(&mut self, engine: &mut Engine<impl Transport>) -> Result<Wait> {
        let AccessEpoch::LockAll { locked, .. } = &mut self.epochs.access else {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_lock_all opened"));
        };
        let locked = std::mem::take(locked);
        self.epochs.access = AccessEpoch::None;
        let mut wait = self.release_shared(engine, locked);
        wait.extend(self.flush_all(engine).tickets);
        Ok(wait)
    }

    pub(super) fn release_shared(
        &mut self,
        engine: &mut Engine<impl Transport>,
        ranks: BTreeSet<usize>,
    ) -> Wait {
        ranks
            .into_iter()
            .filter_map(|rank| self.release(engine, rank, Some(LockKind::Shared)))
            .collect()
    }

    /// Completes the operations on one target, or on all, at the origin and at the target.
    pub fn flush(
        &mut self,
        engine: &mut Engine<impl Transport>,
        rank: Option<usize>,
    ) -> Result<Wait> {
        self.epochs.require_passive(rank)?;
        Ok(match rank {
            Some(rank) => self.release(engine, rank, None).into_iter().collect(),
            None => self.flush_all(engine),
        })
    }

    /// Completes the operations on one target, or on all, at the origin only.
    pub fn flush_local(&mut self, rank: Option<usize>) -> Result<Wait> {
        self.epochs.require_passive(rank)?;
        let ranks = rank.map_or_else(|| self.unmapped_busy(), |rank| [rank].into_iter().collect());
        Ok(ranks.into_iter().map(|rank| self.origin.latest(rank)).collect())
    }

    /// `None` if the lock was free.
    fn acquire(
        &mut self,
        engine: &mut Engine<impl Transport>,
        rank: usize,
        request: LockRequest,
    ) -> Option<Ticket> {
        let is_taken = self.parts.ledger(rank).is_some_and(|ledger| ledger.try_lock(request));
        (!is_taken).then(|| self.submit(engine, rank, Entry::Lock(request)))
    }

    /// Completes the operations on `rank` and gives up `hold`, by the time the ticket is complete.
    pub(super) fn release(
        &mut self,
        engine: &mut Engine<impl Transport>,
        rank: usize,
        hold: Hold,
    ) -> Option<Ticket> {
        let ledger = self.parts.ledger(rank).filter(|_| self.require_reachable(rank).is_ok());
        let Some(ledger) = ledger else {
            return Some(self.submit(engine, rank, hold.map_or(Entry::Flush, |_| Entry::Unlock)));
        };
        if ledger.unlock(hold?) {
            self.submit(engine, rank, Entry::Released);
        }
        None
    }

    /// A mapped target has only lock messages, which no flush has to wait for.
    fn unmapped_busy(&mut self) -> SmallVec<[usize; 4]> {
        self.origin.busy().iter().copied().filter(|&rank| !self.parts.is_mapped(rank)).collect()
    }

    fn flush_all(&mut self, engine: &mut Engine<impl Transport>) -> Wait {
        let ranks = self.unmapped_busy();
        ranks.into_iter().map(|rank| self.submit(engine, rank, Entry::Flush)).collect()
    }
}

fn interrupt(engine: &mut Engine<impl Transport>, signals: &mut Signals) -> Error {
    signals.cancel(engine);
    error!(ProcFailed, "a rank of win has failed, and its communicator has been revoked")
}
