//! The origin's side for targets that are not mapped here. It never waits.
//!
//! Each job takes a ticket and joins its target's queue. The queue runs in order, so accumulates
//! keep theirs, and a flush is only one more job. Each queue is an [`Agent`] that is polled when its
//! oldest request completes, so it moves in any call that makes progress and costs nothing when idle.

mod job;
mod queue;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

pub use self::job::{Job, Operation};
use self::queue::Queue;
use crate::collective::Team;
use crate::process::{Agent, AgentId, Engine};
use crate::{Result, error};

/// A place in one target's queue.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    rank: usize,
    number: u64,
}

/// Moves one queue on, under the engine's lock.
struct Driver {
    team: Arc<Team>,
    queue: Queue,
    /// The tasks that wait for tickets, in the tickets' order.
    waiters: VecDeque<(u64, Waker)>,
}

impl Agent for Driver {
    fn poll(&mut self, engine: &mut Engine, id: AgentId) {
        self.queue.advance(engine, &self.team, id);
        while let Some((_, waker)) = self.waiters.pop_front_if(|it| self.queue.is_done(it.0)) {
            waker.wake();
            engine.note_event();
        }
    }
}

struct Target {
    driver: AgentId,
    /// It is in [`Client::busy`].
    is_listed: bool,
}

pub struct Client {
    team: Arc<Team>,
    targets: HashMap<usize, Target>,
    /// The targets that may have work that is not known to be complete.
    busy: Vec<usize>,
    tickets: u64,
}

impl Client {
    pub fn new(team: Arc<Team>) -> Self {
        Self { team, targets: HashMap::default(), busy: Vec::new(), tickets: 0 }
    }

    /// Queues `job`, and starts it if it can. Also says whether so many jobs wait for `rank` that
    /// the program should wait too.
    ///
    /// # Safety
    /// The job's buffers stay valid until its ticket is done.
    pub unsafe fn submit(&mut self, rank: usize, job: Job) -> (Ticket, bool) {
        self.tickets += 1;
        let (team, number) = (&self.team, self.tickets);
        let target = self.targets.entry(rank).or_insert_with(|| {
            let driver =
                Driver { team: team.clone(), queue: Queue::new(rank), waiters: VecDeque::new() };
            Target { driver: team.process().add_agent(Box::new(driver)), is_listed: false }
        });
        if !std::mem::replace(&mut target.is_listed, true) {
            self.busy.push(rank);
        }
        let is_congested =
            team.process().with_agent(target.driver, |driver: &mut Driver, engine| {
                driver.queue.push(number, job);
                driver.poll(engine, target.driver);
                driver.queue.is_congested()
            });
        (Ticket { rank, number }, is_congested)
    }

    /// A ticket that is done once all that is now queued for `rank` is.
    pub fn latest(&self, rank: usize) -> Ticket {
        Ticket { rank, number: self.tickets }
    }

    pub fn busy(&mut self) -> &[usize] {
        self.busy.retain(|rank| {
            let target = self.targets.get_mut(rank).expect("a busy target has a queue");
            let is_settled = |driver: &mut Driver, _: &mut Engine| driver.queue.is_settled();
            target.is_listed = !self.team.process().with_agent(target.driver, is_settled);
            target.is_listed
        });
        &self.busy
    }

    /// `None` until all up to the ticket has completed here, at which `waker` is woken. Fails once
    /// for each time that the ticket's target has refused something.
    pub fn outcome(&self, ticket: Ticket, waker: Option<&Waker>) -> Option<Result<()>> {
        let Ticket { rank, number } = ticket;
        let Some(target) = self.targets.get(&rank) else { return Some(Ok(())) };
        let was_refused = self.team.process().with_agent(target.driver, |it: &mut Driver, _| {
            if it.queue.is_done(number) {
                return Some(std::mem::take(&mut it.queue.was_refused));
            }
            if let Some(waker) = waker {
                let place = it.waiters.partition_point(|&(other, _)| other <= number);
                it.waiters.insert(place, (number, waker.clone()));
            }
            None
        })?;
        if was_refused {
            return Some(Err(error!(
                RmaRange,
                "target_disp of an operation named memory that rank {rank} has not attached to win"
            )));
        }
        Some(Ok(()))
    }

    /// Ends the queues, once every ticket is done.
    pub fn close(&mut self) {
        self.busy.clear();
        for (_, target) in self.targets.drain() {
            self.team.process().remove_agent(target.driver);
        }
    }
}
