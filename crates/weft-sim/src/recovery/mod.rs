//! Kills ranks and hosts in the midst of revoking, agreeing, shrinking, messages and collectives.
//!
//! The shipped engines talk over a [wire](crate::wire). In a round, each rank that has something to
//! do takes a turn. The launcher is played by a list of when each rank hears of each death.

mod checker;
mod plan;
mod program;
mod traffic;

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{self, Waker};

use weft_core::engine::{CreditLimits, Engine};

use self::checker::Checker;
pub use self::plan::{Holders, Plan, Step, Strike, Victims};
use self::program::Rank;
use crate::Dice;
use crate::messages::check_among;
use crate::wire::{Network, Pace, Wire};

/// Rounds with no frame, after which a program that has not ended never will.
const PATIENCE: usize = 3000;
const MOST_ROUNDS: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub deaths: usize,
    /// Frames sent or delivered.
    pub moments: usize,
    /// Until every program had ended, and until nothing moved any more.
    pub rounds_to_return: usize,
    pub rounds_to_rest: usize,
    /// Sent by each rank.
    pub frames: Vec<usize>,
    /// The most records and decisions that a rank kept at once.
    pub most_kept: usize,
}

struct Job<'a> {
    plan: &'a Plan,
    ranks: &'a [Rank<'a>],
    network: Rc<RefCell<Network>>,
    checker: &'a RefCell<Checker>,
    /// `None` once it has ended. That of a dead rank stays, since others may read its buffers.
    programs: Vec<Option<Pin<Box<dyn Future<Output = ()> + 'a>>>>,
    /// It has died, or its job has ended.
    is_gone: Vec<bool>,
    /// The survivors of a job that has ended.
    ended: Vec<usize>,
    /// For each rank, the deaths that it has yet to hear of, and in which round.
    news: Vec<Vec<(usize, Vec<usize>)>>,
    /// The moment at which the first rank began each step.
    begun: Vec<usize>,
    strikes: Vec<Strike>,
    doomed_deciders: usize,
    dice: Dice,
    outcome: Outcome,
}

/// Panics if a check fails.
pub fn run(plan: &Plan) -> Outcome {
    let (size, checker) = (plan.jobs.ranks, &RefCell::default());
    let network = Network::new(plan.seed, size);
    network.borrow_mut().jobs = plan.jobs;
    network.borrow_mut().pace = plan.pace;
    let credit = match plan.seed % 3 {
        0 => CreditLimits::from(3000),
        1 => CreditLimits::of_job(12_000, 1000),
        _ => CreditLimits::of_job(60_000, 12),
    };
    let ranks = &Vec::from_iter((0..size).map(|rank| {
        let wire = Wire { rank, network: network.clone() };
        Rank {
            rank,
            plan,
            checker,
            engine: RefCell::new(Engine::new(wire, plan.jobs.peer(rank, rank), credit)),
            dice: RefCell::new(Dice(plan.seed << 16 | rank as u64)),
            step: Cell::new(0),
            decisions: Cell::new(0),
            is_busy: Cell::new(true),
            offers: Cell::new(0),
        }
    }));
    let mut job = Job {
        plan,
        ranks,
        network,
        checker,
        programs: ranks.iter().map(|rank| Some(Box::pin(rank.run()) as _)).collect(),
        is_gone: vec![false; size],
        ended: Vec::new(),
        news: vec![Vec::new(); size],
        begun: vec![0],
        strikes: plan.strikes.clone(),
        doomed_deciders: 0,
        dice: Dice(plan.seed ^ 1 << 63),
        outcome: Outcome::default(),
    };
    job.run_to_rest();
    job.check(credit);
    let network = job.network.borrow();
    Outcome {
        deaths: checker.borrow().dead.len(),
        moments: network.moment,
        frames: (0..size).map(|rank| network.frames_sent(rank)).collect(),
        ..job.outcome
    }
}

impl Job<'_> {
    fn living(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks.len()).filter(|&rank| !self.is_gone[rank])
    }

    fn run_to_rest(&mut self) {
        let (mut moment, mut moved_at) = (0, 0);
        self.strike();
        for round in 0..MOST_ROUNDS {
            self.network.borrow_mut().step = round;
            let (size, first) = (self.ranks.len(), self.dice.roll(self.ranks.len()));
            let turns = (0..size).filter(|it| self.offer_turn((first + it) % size, round)).count();
            self.end_jobs();
            if self.network.borrow().moment != moment {
                (moment, moved_at) = (self.network.borrow().moment, round);
            }
            if turns == 0 || round > moved_at + PATIENCE {
                let stuck = self.living().filter(|&rank| self.programs[rank].is_some());
                let stuck = Vec::from_iter(stuck.map(|it| (it, self.ranks[it].step.get())).take(8));
                assert!(
                    stuck.is_empty(),
                    "termination: these ranks hang in these steps: {stuck:?}"
                );
                assert!(turns == 0, "termination: an engine never comes to rest");
                return self.outcome.rounds_to_rest = moved_at;
            }
        }
        panic!("termination: frames flow for ever");
    }

    /// False if the rank has nothing to do.
    fn offer_turn(&mut self, index: usize, round: usize) -> bool {
        let rank = &self.ranks[index];
        let has_work = rank.is_busy.get()
            || self.network.borrow().has_input(index)
            || !self.news[index].is_empty()
            || (!self.ended.is_empty() && self.programs[index].is_some())
            || rank.engine().pending().is_moving;
        if self.is_gone[index] || !has_work {
            return false;
        }
        if self.plan.pace != Pace::Lockstep && self.dice.one_in(4) {
            return true;
        }
        for (_, dead) in self.news[index].extract_if(.., |(due, _)| *due <= round) {
            rank.engine().fail_peers(&Vec::from_iter(dead.into_iter().map(|it| rank.peer(it))));
        }
        rank.engine().progress();
        // As the service thread finds, now and then.
        if !self.ended.is_empty() && !self.network.borrow().has_input(index) && self.dice.one_in(8)
        {
            self.ended.iter().for_each(|&it| rank.engine().note_ended(rank.peer(it)));
            rank.engine().progress();
        }
        let decisions = rank.decisions.get();
        let task = &mut task::Context::from_waker(Waker::noop());
        // What the program starts may end what it has already found pending.
        let events = rank.engine().events();
        if self.programs[index].take_if(|it| it.as_mut().poll(task).is_ready()).is_some() {
            self.outcome.rounds_to_return = round;
        }
        if rank.engine().events() != events && self.programs[index].is_some() {
            self.news[index].push((round, Vec::new()));
        }
        assert!(rank.engine().diagnostics().is_empty(), "errors: {index} rejects a frame");
        self.outcome.most_kept = self.outcome.most_kept.max(rank.engine().kept_for_recovery());
        self.begun.resize(self.begun.len().max(rank.step.get() + 1), self.network.borrow().moment);
        if rank.decisions.get() > decisions && self.doomed_deciders > 0 {
            self.doomed_deciders -= 1;
            self.kill(index..index + 1);
        }
        self.strike();
        true
    }

    fn strike(&mut self) {
        let moment = self.network.borrow().moment;
        let is_due =
            |it: &mut Strike| self.begun.get(it.step).is_some_and(|at| at + it.after <= moment);
        for strike in Vec::from_iter(self.strikes.extract_if(.., is_due)) {
            match strike.victims {
                Victims::Ranks(ranks) => self.kill(ranks),
                Victims::Root => self.kill(Vec::from_iter(self.living().take(1))),
                Victims::Decider => self.doomed_deciders += 1,
            }
        }
    }

    /// Unless that would leave nobody.
    fn kill(&mut self, victims: impl IntoIterator<Item = usize>) {
        let victims = Vec::from_iter(victims.into_iter().filter(|&it| !self.is_gone[it]));
        if victims.len() < self.living().count() {
            victims.iter().for_each(|&it| self.network.borrow_mut().lose_frames_from(it));
            self.checker.borrow_mut().dead.extend(&victims);
            self.announce(&victims);
        }
    }

    /// Each rank hears of them in up to two parts, each in its own time.
    fn announce(&mut self, gone: &[usize]) {
        gone.iter().for_each(|&rank| self.is_gone[rank] = true);
        let round = self.network.borrow().step;
        for rank in Vec::from_iter(self.living()) {
            let (lower, upper) = gone.split_at(self.dice.roll(gone.len() + 1));
            for part in [lower, upper].into_iter().filter(|part| !part.is_empty()) {
                let due = round + 1 + self.dice.roll(self.plan.lateness + 1);
                self.news[rank].push((due, part.to_vec()));
            }
        }
    }

    /// One of two jobs ends when all its survivors have finalized, and answers nothing more.
    fn end_jobs(&mut self) {
        let Plan { jobs, finalizes, .. } = *self.plan;
        if finalizes && jobs.second < jobs.ranks {
            for job in [0..jobs.second, jobs.second..jobs.ranks] {
                let left = Vec::from_iter(job.filter(|&rank| !self.is_gone[rank]));
                if left.iter().all(|&rank| self.programs[rank].is_none()) {
                    for rank in left {
                        self.is_gone[rank] = true;
                        self.network.borrow_mut().close(rank);
                        self.ended.push(rank);
                    }
                }
            }
        }
    }

    fn check(&mut self, credit: CreditLimits) {
        let knows = |rank: usize, context| self.ranks[rank].engine().is_revoked(context);
        self.checker.borrow().check(|rank, context| self.is_gone[rank] || knows(rank, context));
        // Nothing tells a survivor of these, so what the dead have sent in them stays.
        let lost = self.checker.borrow().lost_contexts();
        for rank in self.living() {
            let mut engine = self.ranks[rank].engine();
            engine.fail_peers(&Vec::from_iter(
                self.ended.iter().map(|&it| self.ranks[rank].peer(it)),
            ));
            lost.iter().for_each(|&context| engine.revoke(context));
            engine.sweep_teams();
        }
        let outcome = self.outcome.clone();
        self.run_to_rest();
        self.outcome = outcome;

        let engines = Vec::from_iter(self.living().map(|it| (it, self.ranks[it].engine.borrow())));
        let engines = Vec::from_iter(engines.iter().map(|(rank, engine)| (*rank, &**engine)));
        // Pairs are too many in a large job.
        for some in engines.chunks(32) {
            check_among(some, credit.first, |rank, other| self.plan.jobs.peer(rank, other));
        }
        for &(rank, engine) in &engines {
            let kept = engine.kept_for_recovery();
            assert!(self.plan.finalizes || kept == 0, "memory: {rank} keeps {kept} records");
            let peers = engines.iter().map(|&(other, _)| self.plan.jobs.peer(rank, other));
            let lent: usize = peers.map(|peer| engine.account_with(peer).lent).sum();
            assert_eq!(engine.counters().free_credit + lent, credit.pool, "credits: {rank}'s pool");
        }
        let network = self.network.borrow();
        let owner = network.registered.values().map(|it| it.0).find(|&it| !self.is_gone[it]);
        assert_eq!(owner, None, "memory: a rank leaves memory registered");
    }
}
