//! The calls that open and close epochs, and complete operations (MPI 5.0, section 12.5).

use std::sync::atomic::{
    Ordering::{Relaxed, SeqCst},
    fence,
};

use smallvec::SmallVec;

use super::client::{Job, Ticket};
use super::control::LockKind;
use super::epoch::{Access, Hold};
use super::wire::Lane;
use super::{Origin, Window};
use crate::datatype::Buffer;
use crate::group::Group;
use crate::mutex::lock;
use crate::process::Request;
use crate::{Result, error};

pub(super) type Tickets = SmallVec<[Ticket; 4]>;

const FLUSHES_FOR_A_POLL: u32 = 16;

impl Window {
    /// Without `may_succeed`, no operation follows before the next synchronisation.
    pub fn fence(&self, may_succeed: bool) -> Result<()> {
        let mut origin = lock(&self.origin);
        if !matches!(origin.epochs.access, Access::Fence { .. }) {
            origin.epochs.require_no_access()?;
        }
        origin.epochs.require_no_exposure()?;
        origin.epochs.access =
            if may_succeed { Access::Fence { is_used: false } } else { Access::None };
        let tickets = self.flush_busy(&mut origin);
        drop(origin);
        let flushed = self.finish(tickets);
        self.barrier().and(flushed)
    }

    /// Without `is_checked`, the origins are known not to have started, and are not told.
    pub fn post(&self, origins: &Group, is_checked: bool) -> Result<()> {
        let ranks = self.ranks_of(origins)?;
        let mut origin = lock(&self.origin);
        origin.epochs.require_no_exposure()?;
        if matches!(origin.epochs.access, Access::Fence { .. }) {
            origin.epochs.require_no_access()?;
            origin.epochs.access = Access::None;
        }
        origin.epochs.exposure = Some(self.await_signals(Lane::Completed, &ranks));
        if is_checked {
            self.signal(Lane::Posted, ranks);
        }
        Ok(())
    }

    /// Waits until the targets have posted, unless they are known to have.
    pub fn start(&self, targets: &Group, is_checked: bool) -> Result<()> {
        let ranks = self.ranks_of(targets)?;
        let mut origin = lock(&self.origin);
        origin.epochs.require_no_access()?;
        origin.epochs.access = Access::Start(ranks.iter().copied().collect());
        drop(origin);
        if is_checked {
            let mut posts = self.await_signals(Lane::Posted, &ranks);
            self.process().wait_until(|| self.have_come(&mut posts).then_some(()));
        }
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        let mut origin = lock(&self.origin);
        let Access::Start(targets) = &mut origin.epochs.access else {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_start opened"));
        };
        let targets = std::mem::take(targets);
        origin.epochs.access = Access::None;
        let tickets = self.flush_busy(&mut origin);
        drop(origin);
        let flushed = self.finish(tickets);
        self.signal(Lane::Completed, targets);
        flushed
    }

    pub fn wait(&self) -> Result<()> {
        self.process()
            .wait_until(|| self.end_exposure().map(|ended| ended.then_some(())).transpose())
    }

    pub fn test(&self) -> Result<bool> {
        self.process().progress();
        self.end_exposure()
    }

    fn end_exposure(&self) -> Result<bool> {
        let exposure = &mut lock(&self.origin).epochs.exposure;
        if exposure.is_none() {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_post opened"));
        }
        Ok(exposure.take_if(|completions| self.have_come(completions)).is_some())
    }

    /// Waits for the lock. Without `is_checked` nobody is after a conflicting one, so none is taken.
    pub fn lock(&self, rank: usize, kind: LockKind, is_checked: bool) -> Result<()> {
        lock(&self.origin).epochs.add_lock(rank, is_checked.then_some(kind))?;
        if is_checked { self.acquire(rank, kind) } else { self.finish(Tickets::new()) }
    }

    pub fn unlock(&self, rank: usize) -> Result<()> {
        let mut origin = lock(&self.origin);
        let hold = origin.epochs.remove_lock(rank)?;
        let ticket = self.release(&mut origin, rank, hold);
        drop(origin);
        self.finish(ticket.into_iter().collect())
    }

    pub fn lock_all(&self, is_checked: bool) -> Result<()> {
        // Loads and stores give no notice, so what they reach is locked now.
        let is_mapped = |&rank: &usize| self.memory.control(rank).is_some();
        let ranks = 0..if is_checked { self.comm.size() } else { 0 };
        let mapped: Vec<_> = ranks.filter(is_mapped).collect();
        let mut origin = lock(&self.origin);
        origin.epochs.require_no_access()?;
        origin.epochs.access =
            Access::LockAll { is_checked, locked: mapped.iter().copied().collect() };
        drop(origin);
        mapped.into_iter().try_for_each(|rank| self.acquire(rank, LockKind::Shared))?;
        self.is_all_locked.store(true, Relaxed);
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        let mut origin = lock(&self.origin);
        let Access::LockAll { locked, .. } = &mut origin.epochs.access else {
            return Err(error!(RmaSync, "win is in no epoch that MPI_Win_lock_all opened"));
        };
        let locked = std::mem::take(locked);
        self.is_all_locked.store(false, Relaxed);
        origin.epochs.access = Access::None;
        let release = |rank| self.release(&mut origin, rank, Some(LockKind::Shared));
        let mut tickets: Tickets = locked.into_iter().filter_map(release).collect();
        tickets.extend(self.flush_busy(&mut origin));
        drop(origin);
        self.finish(tickets)
    }

    /// Completes the operations on one target, or on all, here and there.
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>) -> Result<()> {
        if self.flush_at_once(rank) { Ok(()) } else { self.flush_commands(rank) }
    }

    /// Loads and stores need only a fence. A program may be polling with them for what a command
    /// will change, so now and then this makes progress too.
    #[inline(always)]
    fn flush_at_once(&self, rank: Option<usize>) -> bool {
        if rank.is_none_or(|rank| self.open_to_loads(rank).is_none()) {
            return false;
        }
        let flushes = self.quick_flushes.load(Relaxed).wrapping_add(1);
        self.quick_flushes.store(flushes, Relaxed);
        if flushes.is_multiple_of(FLUSHES_FOR_A_POLL) {
            self.sync()
        } else {
            fence(SeqCst)
        }
        true
    }

    #[inline(never)]
    fn flush_commands(&self, rank: Option<usize>) -> Result<()> {
        let mut origin = lock(&self.origin);
        origin.epochs.require_passive(rank)?;
        let tickets = match rank {
            Some(rank) => self.release(&mut origin, rank, None).into_iter().collect(),
            None => self.flush_busy(&mut origin),
        };
        drop(origin);
        self.finish(tickets)
    }

    /// Completes the operations on one target, or on all, here only.
    pub fn flush_local(&self, rank: Option<usize>) -> Result<()> {
        if self.flush_at_once(rank) {
            return Ok(());
        }
        let mut origin = lock(&self.origin);
        origin.epochs.require_passive(rank)?;
        let ranks = rank
            .map_or_else(|| self.unmapped_busy(&mut origin), |rank| [rank].into_iter().collect());
        let tickets = ranks.into_iter().map(|rank| origin.client.latest(rank)).collect();
        drop(origin);
        self.finish(tickets)
    }

    /// Orders loads and stores. Programs call it in a loop while they wait for an update, so it
    /// also makes progress.
    pub fn sync(&self) {
        self.process().progress();
        fence(SeqCst);
    }

    pub(super) fn barrier(&self) -> Result<()> {
        self.process().block_on(self.comm.team().begin().barrier())
    }

    fn acquire(&self, rank: usize, kind: LockKind) -> Result<()> {
        if self.memory.control(rank).is_some_and(|control| control.try_lock(kind)) {
            return Ok(());
        }
        let ticket = self.submit(&mut lock(&self.origin), rank, Job::Lock(kind));
        self.finish([ticket].into_iter().collect())
    }

    /// Completes the operations on `rank` and lets go of `hold`, by the time the ticket is done.
    fn release(&self, origin: &mut Origin, rank: usize, hold: Hold) -> Option<Ticket> {
        let Some(control) = self.memory.control(rank) else {
            return Some(self.submit(origin, rank, hold.map_or(Job::Flush, Job::Unlock)));
        };
        if control.unlock(hold?) {
            self.submit(origin, rank, Job::Retry);
        }
        None
    }

    /// For jobs that have no buffers.
    pub(super) fn submit(&self, origin: &mut Origin, rank: usize, job: Job) -> Ticket {
        debug_assert!(!matches!(job, Job::Access(_)));
        // SAFETY: the job has no buffers.
        unsafe { origin.client.submit(rank, job) }.0
    }

    /// A mapped target has only lock commands, which no flush has to wait for.
    fn unmapped_busy(&self, origin: &mut Origin) -> SmallVec<[usize; 4]> {
        let busy = origin.client.busy().iter().copied();
        busy.filter(|&rank| self.memory.control(rank).is_none()).collect()
    }

    fn flush_busy(&self, origin: &mut Origin) -> Tickets {
        let ranks = self.unmapped_busy(origin);
        ranks.into_iter().map(|rank| self.submit(origin, rank, Job::Flush)).collect()
    }

    /// Waits until every ticket is done, and orders loads and stores.
    pub(super) fn finish(&self, mut tickets: Tickets) -> Result<()> {
        // Even with nothing to wait for: the program may be polling for what another rank's
        // command will change.
        self.sync();
        let mut outcome = Ok(());
        self.process().wait_until(|| {
            tickets.retain(|&mut ticket| match lock(&self.origin).client.outcome(ticket, None) {
                Some(Err(error)) => {
                    outcome = Err(error);
                    false
                }
                ended => ended.is_none(),
            });
            tickets.is_empty().then_some(())
        });
        outcome
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank_of = |member| {
            (self.group().rank_of(group.peer(member)))
                .ok_or_else(|| error!(Group, "rank {member} of group is not a process of win"))
        };
        (0..group.size()).map(rank_of).collect()
    }

    fn signal(&self, lane: Lane, ranks: impl IntoIterator<Item = usize>) {
        self.process().with_engine(|engine| {
            for rank in ranks {
                // SAFETY: the message has no bytes.
                let send = unsafe { lane.send(engine, self.comm.team(), rank, &[]) };
                engine.detach(send);
            }
        });
    }

    fn await_signals(&self, lane: Lane, ranks: &[usize]) -> Vec<Request> {
        self.process().with_engine(|engine| {
            // SAFETY: the buffer has no bytes.
            let receive = |&rank| unsafe {
                lane.receive(engine, self.comm.team(), Some(rank), Buffer::empty())
            };
            ranks.iter().map(receive).collect()
        })
    }

    fn have_come(&self, signals: &mut Vec<Request>) -> bool {
        self.process().with_engine(|engine| {
            while signals.pop_if(|&mut receive| engine.test(receive).is_some()).is_some() {}
        });
        signals.is_empty()
    }
}
