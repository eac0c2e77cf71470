//! The origin's side for targets that are not mapped here. It never waits.
//!
//! Each job takes a ticket and joins its target's queue. The queue runs in order, so accumulates
//! keep theirs, and a flush is only one more job.

mod job;
mod queue;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::job::{Job, Operation};
use self::queue::Queue;
use crate::collective::Team;
use crate::process::Engine;
use crate::{Result, error};

/// A place in one target's queue.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    rank: usize,
    number: u64,
}

pub struct Client {
    team: Arc<Team>,
    queues: HashMap<usize, Queue>,
    /// The targets that may have work that is not known to be complete.
    busy: Vec<usize>,
    tickets: u64,
}

impl Client {
    pub fn new(team: Arc<Team>) -> Self {
        Self { team, queues: HashMap::default(), busy: Vec::new(), tickets: 0 }
    }

    /// Queues `job`, and starts it if it can.
    ///
    /// # Safety
    /// The job's buffers stay valid until its ticket is done.
    pub unsafe fn submit(&mut self, engine: &mut Engine, rank: usize, job: Job) -> Ticket {
        self.tickets += 1;
        let queue = self.queues.entry(rank).or_insert_with(|| Queue::new(rank));
        if !std::mem::replace(&mut queue.is_listed, true) {
            self.busy.push(rank);
        }
        queue.push(self.tickets, job);
        queue.advance(engine, &self.team);
        Ticket { rank, number: self.tickets }
    }

    /// A ticket that is done once all that is now queued for `rank` is.
    pub fn latest(&self, rank: usize) -> Ticket {
        Ticket { rank, number: self.tickets }
    }

    /// Whether so many jobs wait for `rank` that the program should wait too.
    pub fn is_congested(&self, rank: usize) -> bool {
        self.queues.get(&rank).is_some_and(Queue::is_congested)
    }

    pub fn busy(&mut self) -> &[usize] {
        self.busy.retain(|rank| {
            let queue = self.queues.get_mut(rank).expect("a busy target has a queue");
            queue.is_listed = !queue.is_settled();
            queue.is_listed
        });
        &self.busy
    }

    /// Moves the ticket's queue on, and says whether all up to the ticket has completed here.
    pub fn is_done(&mut self, engine: &mut Engine, ticket: Ticket) -> bool {
        self.queues.get_mut(&ticket.rank).is_none_or(|queue| {
            queue.advance(engine, &self.team);
            queue.is_done(ticket.number)
        })
    }

    /// Fails once for each time that the ticket's target has refused something.
    pub fn outcome(&mut self, Ticket { rank, .. }: Ticket) -> Result<()> {
        if self.queues.get_mut(&rank).is_some_and(|queue| std::mem::take(&mut queue.was_refused)) {
            return Err(error!(
                RmaRange,
                "target_disp of an operation named memory that rank {rank} has not attached to win"
            ));
        }
        Ok(())
    }
}
