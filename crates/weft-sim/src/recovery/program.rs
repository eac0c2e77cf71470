//! What each rank runs. It uses the engine as `Comm` does, and tells the checker.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use weft_core::engine::{Agreement, Context, Engine, Health, Members};
use weft_core::{Error, ErrorClass, Peer};

use super::checker::{Call, Checker, Decision, Groups, Return};
use super::plan::{Holders, Plan, Step};
use crate::Dice;
use crate::wire::{Pace, Wire};

pub struct Rank<'a> {
    pub rank: usize,
    pub plan: &'a Plan,
    pub checker: &'a RefCell<Checker>,
    pub engine: RefCell<Engine<Wire>>,
    pub dice: RefCell<Dice>,
    /// The step that it has begun.
    pub step: Cell<usize>,
    /// The agreements that it has returned from.
    pub decisions: Cell<usize>,
    /// It computes, so it needs turns even if nothing arrives.
    pub is_busy: Cell<bool>,
    pub offers: Cell<usize>,
}

pub struct Comm {
    pub context: Context,
    pub members: Members,
    pub groups: Groups,
    agreements: usize,
    _health: Arc<Health>,
}

impl Comm {
    fn last(&self) -> usize {
        *self.groups.iter().flatten().last().expect("it has a member")
    }
}

impl Rank<'_> {
    pub fn engine(&self) -> RefMut<'_, Engine<Wire>> {
        self.engine.borrow_mut()
    }

    pub fn roll(&self, bound: usize) -> usize {
        self.dice.borrow_mut().roll(bound)
    }

    pub fn peer(&self, other: usize) -> Peer {
        self.plan.jobs.peer(self.rank, other)
    }

    fn ranks<T: FromIterator<usize>>(&self, peers: impl IntoIterator<Item = Peer>) -> T {
        peers.into_iter().map(|peer| self.plan.jobs.rank(self.rank, peer)).collect()
    }

    pub async fn until<T>(&self, mut check: impl FnMut(&mut Engine<Wire>) -> Option<T>) -> T {
        poll_fn(|_| check(&mut self.engine()).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Computes for a while, now and then, while the engine goes on.
    pub async fn pause(&self) {
        let computes = self.plan.pace != Pace::Lockstep && self.roll(4) == 0;
        let mut turns = if computes { 0..self.roll(30) } else { 0..0 };
        self.is_busy.set(true);
        self.until(|_| turns.next().is_none().then_some(())).await;
        self.is_busy.set(false);
    }

    pub async fn run(&self) {
        let Plan { jobs, first_group, steps, finalizes, .. } = self.plan;
        let (first, second) =
            (0..first_group.unwrap_or(jobs.ranks), first_group.map(|it| it..jobs.ranks));
        let group = |ranks: std::ops::Range<usize>| ranks.map(|it| self.peer(it)).collect();
        let members = match second {
            Some(second) if second.contains(&self.rank) => {
                Members { local: group(second), remote: Some(group(first)) }
            }
            second => Members { local: group(first), remote: second.map(group) },
        };
        let mut comm = Some(self.make(Context::WORLD, members));
        for (index, &step) in steps.iter().enumerate() {
            self.pause().await;
            self.step.set(index);
            let Some(current) = &mut comm else { break };
            match step {
                Step::Agree(count) => _ = self.agree(current, count).await,
                Step::Settle => self.settle(current).await,
                Step::Shrink => comm = self.shrink(current).await,
                Step::Revoke(one_in) => self.revoke_by_some(current, one_in),
                Step::AwaitRevocation(one_in) => self.await_revocation(current, one_in).await,
                Step::RevokeDuplicate(holders) => self.revoke_duplicate(current, holders).await,
                Step::Messages(count) => self.exchange_messages(current, count).await,
                Step::Collective(operation, bytes) => {
                    self.collective(current, operation, bytes).await
                }
            }
            self.engine().sweep_teams();
        }
        if *finalizes {
            self.until(|engine| engine.end_recovery(jobs.of(self.rank).len()).then_some(())).await;
            self.until(|engine| (!engine.has_backlog()).then_some(())).await;
        }
        drop(comm);
        self.engine().sweep_teams();
    }

    /// With the lower ranks first, as the checker has them.
    fn groups(&self, Members { local, remote }: &Members) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<_>> =
            [local].into_iter().chain(remote).map(|group| self.ranks(group.peers())).collect();
        groups.sort();
        groups
    }

    fn make(&self, context: Context, members: Members) -> Comm {
        let groups = self.checker.borrow_mut().made(context, self.groups(&members));
        let health = Arc::default();
        self.engine().add_team(context, members.clone(), &health, None);
        Comm { context, members, groups, agreements: 0, _health: health }
    }

    /// Returns the last of them.
    async fn agree(&self, comm: &mut Comm, count: usize) -> Agreement {
        let (context, mut open) = (comm.context, Vec::new());
        for number in comm.agreements..comm.agreements + count {
            let flag = !(i32::from(self.roll(comm.members.local.size()) < 8) << self.roll(32));
            let serial =
                self.offers.replace(self.offers.get() + 1) * self.plan.jobs.ranks + self.rank;
            let offer = Context(1 << 63 | (serial as u64 * Context::LANES));
            let call = {
                let engine = &mut *self.engine();
                let known_failed: Vec<_> =
                    self.ranks(engine.failed_members(context).iter().copied());
                let count = [0, self.roll(known_failed.len() + 1), usize::MAX][self.roll(3)];
                let acknowledged = engine.acknowledge_failed(context, count);
                let is_revoked = engine.is_revoked(context);
                open.push((number, engine.agree(context, flag, offer)));
                Call { flag, known_failed, acknowledged, is_revoked }
            };
            self.checker.borrow_mut().called(self.rank, (context, number), call);
            self.pause().await;
        }
        comm.agreements += count;
        let mut last = None;
        for (number, request) in open {
            let agreement = self.until(|engine| engine.test_agreement(request)).await;
            let known_failed = self.ranks(self.engine().failed_members(context).iter().copied());
            let result = Return {
                flag: agreement.flag,
                decision: self.decision(&agreement),
                known_failed,
                is_revoked: self.is_revoked(comm),
            };
            self.checker.borrow_mut().returned(self.rank, (context, number), result);
            self.decisions.set(self.decisions.get() + 1);
            last = Some(agreement);
        }
        last.expect("there is an agreement")
    }

    fn decision(&self, agreement: &Agreement) -> Decision {
        let &Agreement { ref failed, has_new_failures, context, .. } = agreement;
        Decision { failed: self.ranks(failed.iter().copied()), has_new_failures, context }
    }

    async fn settle(&self, comm: &mut Comm) {
        for _ in 0..=2 * self.plan.jobs.ranks {
            self.engine().acknowledge_failed(comm.context, usize::MAX);
            if !self.agree(comm, 1).await.has_new_failures {
                return;
            }
        }
        panic!("termination: acknowledging and agreeing never succeeds at {}", self.rank);
    }

    async fn shrink(&self, comm: &mut Comm) -> Option<Comm> {
        let agreement = self.agree(comm, 1).await;
        let members = agreement.survivors(&comm.members)?;
        let (decision, groups) = (self.decision(&agreement), self.groups(&members));
        self.checker.borrow_mut().shrunk(comm.context, &decision, &groups);
        Some(self.make(agreement.context, members))
    }

    fn is_revoked(&self, comm: &Comm) -> bool {
        let is_revoked = self.engine().is_revoked(comm.context);
        if is_revoked {
            self.checker.borrow_mut().saw_revoked(self.rank, comm.context);
        }
        is_revoked
    }

    fn revoke(&self, comm: &Comm) {
        self.engine().revoke(comm.context);
        assert!(self.is_revoked(comm), "revocation: it has no effect at {}", self.rank);
    }

    fn revoke_by_some(&self, comm: &Comm, one_in: usize) {
        if self.roll(one_in) == 0 || comm.last() == self.rank {
            self.revoke(comm);
        }
    }

    async fn await_revocation(&self, comm: &Comm, one_in: usize) {
        self.revoke_by_some(comm, one_in);
        let last = self.peer(comm.last());
        self.until(|it| (it.is_revoked(comm.context) || it.has_failed(last)).then_some(())).await;
        self.is_revoked(comm);
    }

    async fn revoke_duplicate(&self, parent: &Comm, holders: Holders) {
        let holds = match holders {
            Holders::Any => self.roll(4) > 0,
            Holders::UpperHalf => self.rank >= self.plan.jobs.ranks / 2,
        };
        if holds {
            let step = self.step.get() as u64 + 1;
            let duplicate =
                self.make(Context(parent.context.0 | step << 48), parent.members.clone());
            self.pause().await;
            match holders {
                Holders::Any => self.revoke_by_some(&duplicate, parent.members.local.size()),
                Holders::UpperHalf => self.await_revocation(&duplicate, usize::MAX).await,
            }
            self.pause().await;
            self.is_revoked(&duplicate);
        }
    }

    /// An operation may fail only for a reason. The program then revokes, or goes on.
    pub fn note_error(&self, comm: &Comm, error: &Error) {
        let has_cause = match error.class() {
            ErrorClass::Revoked => self.is_revoked(comm),
            ErrorClass::ProcFailed => !self.engine().failed_members(comm.context).is_empty(),
            _ => false,
        };
        assert!(has_cause, "errors: {} gets `{error}` for no reason", self.rank);
        if self.roll(2 * comm.members.local.size()) == 0 {
            self.revoke(comm);
        }
    }
}
