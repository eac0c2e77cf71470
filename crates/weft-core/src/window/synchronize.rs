//! The synchronisation calls (MPI 5.0, section 12.5): each runs [`State`]'s step, and waits.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::Window;
use super::control::LockKind;
use super::state::{State, Wait};
use crate::engine::Engine;
use crate::group::Group;
use crate::{Result, error};

const FLUSHES_FOR_A_POLL: u32 = 16;

impl Window {
    /// Without `may_succeed`, no operation follows before the next synchronisation.
    pub fn fence(&self, may_succeed: bool) -> Result<()> {
        let flushed =
            self.finish(self.with_state(|state, engine| state.fence(engine, may_succeed))?);
        self.barrier().and(flushed)
    }

    /// Without `is_checked`, the origins are known not to have started, and are not told.
    pub fn post(&self, origins: &Group, is_checked: bool) -> Result<()> {
        let ranks = self.ranks_of(origins)?;
        self.wait_for_kernels();
        self.with_state(|state, engine| state.post(engine, &ranks, is_checked))
    }

    /// Waits until the targets have posted. Without `is_checked`, they are known to have.
    pub fn start(&self, targets: &Group, is_checked: bool) -> Result<()> {
        let ranks = self.ranks_of(targets)?;
        self.run(|state, engine| state.start(engine, &ranks, is_checked))
    }

    pub fn complete(&self) -> Result<()> {
        self.run(State::complete)
    }

    pub fn wait(&self) -> Result<()> {
        self.process().progress.wait_until(|| {
            self.with_state(State::test_exposure).map(|ended| ended.then_some(())).transpose()
        })
    }

    pub fn test(&self) -> Result<bool> {
        self.process().progress.poll();
        self.with_state(State::test_exposure)
    }

    /// Waits for the lock. Without `is_checked` nobody wants a conflicting one, so none is taken.
    pub fn lock(&self, rank: usize, kind: LockKind, is_checked: bool) -> Result<()> {
        self.run(|state, engine| state.lock(engine, rank, kind, is_checked))
    }

    pub fn unlock(&self, rank: usize) -> Result<()> {
        self.run(|state, engine| state.unlock(engine, rank))
    }

    pub fn lock_all(&self, is_checked: bool) -> Result<()> {
        self.run(|state, _| state.lock_all(is_checked))?;
        self.with_state(|state, _| state.allow_bypass());
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        self.parts.set_bypass(false);
        self.run(State::unlock_all)
    }

    /// Completes the operations on one target, or on all, at the origin and at the target.
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>) -> Result<()> {
        if self.flush_mapped(rank) { Ok(()) } else { self.flush_queues(rank) }
    }

    /// Completes the operations on one target, or on all, at the origin only.
    pub fn flush_local(&self, rank: Option<usize>) -> Result<()> {
        if self.flush_mapped(rank) { Ok(()) } else { self.run(|state, _| state.flush_local(rank)) }
    }

    /// Loads and stores need only a fence. A program may be polling with them for what an active
    /// message will change, so now and then this makes progress too.
    #[inline(always)]
    fn flush_mapped(&self, rank: Option<usize>) -> bool {
        if rank.is_none_or(|rank| self.locked_and_mapped(rank).is_none()) {
            return false;
        }
        let flushes = self.mapped_flushes.load(Relaxed).wrapping_add(1);
        self.mapped_flushes.store(flushes, Relaxed);
        if flushes.is_multiple_of(FLUSHES_FOR_A_POLL) {
            self.sync()
        } else {
            fence(SeqCst)
        }
        true
    }

    #[inline(never)]
    fn flush_queues(&self, rank: Option<usize>) -> Result<()> {
        self.run(|state, engine| state.flush(engine, rank))
    }

    /// Orders loads and stores. Programs call it in a loop while they wait for an update, so it
    /// also makes progress.
    pub fn sync(&self) {
        self.wait_for_kernels();
        self.process().progress.poll();
        fence(SeqCst);
    }

    /// Origins reach device memory with no regard to this process's streams.
    #[inline(always)]
    pub(super) fn wait_for_kernels(&self) {
        if self.has_device_memory.load(Relaxed) {
            weft_cuda::wait_for_program();
        }
    }

    pub(super) fn barrier(&self) -> Result<()> {
        self.process().progress.block_on(self.comm.team().begin().barrier())
    }

    fn run(&self, call: impl FnOnce(&mut State, &mut Engine) -> Result<Wait>) -> Result<()> {
        self.finish(self.with_state(call).map_err(|error| self.announced(error))?)
    }

    /// Waits until a call has ended, and orders loads and stores.
    pub(super) fn finish(&self, mut wait: Wait) -> Result<()> {
        // Even with nothing to wait for: the program may be polling for what an active message
        // will change.
        self.sync();
        self.process()
            .progress
            .wait_until(|| self.with_state(|state, engine| state.test(engine, &mut wait)))
            .map_err(|error| self.announced(error))
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank_of = |member| {
            (self.group().rank_of(group.peer(member)))
                .ok_or_else(|| error!(Group, "rank {member} of group is not a process of win"))
        };
        (0..group.size()).map(rank_of).collect()
    }
}
