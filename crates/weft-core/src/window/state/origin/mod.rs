//! The origin's side, for targets that are not mapped here.
//!
//! Each entry takes a ticket and joins its target's queue. A queue runs in order, so accumulates
//! keep theirs, and a flush is only one more entry. A queue is polled when its oldest request
//! completes, so it moves in any call that makes progress and costs nothing when idle.

mod entry;
mod loss;
mod queue;
mod remote_key;

use std::task::Waker;

use foldhash::HashMap;
use weft_transport::Transport;

pub use self::entry::{Entry, QueuedOperation};
pub use self::loss::Loss;
use self::queue::Queue;
use super::wire::Wire;
use crate::engine::Engine;
use crate::{Result, error};

/// A place in one target's queue.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    rank: usize,
    number: u64,
}

#[derive(Default)]
pub struct OriginSide {
    /// Each with whether it is in `busy`.
    queues: HashMap<usize, (Queue, bool)>,
    /// The targets that may have entries that are not known to be complete there.
    busy: Vec<usize>,
    last_ticket: u64,
}

impl OriginSide {
    /// Queues `entry`, and starts it if it can.
    pub fn submit(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        rank: usize,
        entry: Entry,
    ) -> Ticket {
        let (queue, is_busy) = self.queues.entry(rank).or_insert_with(|| (Queue::new(rank), false));
        if !std::mem::replace(is_busy, true) {
            self.busy.push(rank);
        }
        self.last_ticket += 1;
        queue.push(self.last_ticket, entry);
        queue.poll(engine, wire);
        self.latest(rank)
    }

    pub fn poll(&mut self, engine: &mut Engine<impl Transport>, wire: &mut Wire, rank: usize) {
        if let Some((queue, _)) = self.queues.get_mut(&rank) {
            queue.poll(engine, wire);
        }
    }

    /// Fails all that has yet to be started for `rank`, now and later.
    pub fn lose(
        &mut self,
        engine: &mut Engine<impl Transport>,
        wire: &mut Wire,
        rank: usize,
        loss: Loss,
    ) {
        let (queue, _) = self.queues.entry(rank).or_insert_with(|| (Queue::new(rank), false));
        queue.lose(self.last_ticket + 1, loss);
        queue.poll(engine, wire);
    }

    pub fn require_reachable(&self, rank: usize) -> Result<()> {
        let lost = self.queues.get(&rank).and_then(|(queue, _)| queue.lost);
        lost.map_or(Ok(()), |lost| Err(lost.loss.error(rank)))
    }

    pub fn has_losses(&self) -> bool {
        self.queues.values().any(|(queue, _)| queue.lost.is_some())
    }

    /// The targets that have been asked for a key, or may yet be.
    pub fn ranks_with_keys(&self) -> Vec<usize> {
        let queues =
            self.queues.iter().filter(|(_, (queue, _))| queue.may_have_key || !queue.is_idle());
        queues.map(|(&rank, _)| rank).collect()
    }

    /// Whether so many entries wait for `rank` that the program should wait too.
    pub fn is_congested(&self, rank: usize) -> bool {
        self.queues.get(&rank).is_some_and(|(queue, _)| queue.is_congested())
    }

    /// A ticket that is complete once all that is now queued for `rank` is.
    pub fn latest(&self, rank: usize) -> Ticket {
        Ticket { rank, number: self.last_ticket }
    }

    pub fn busy(&mut self) -> &[usize] {
        self.busy.retain(|rank| {
            let (queue, is_busy) = self.queues.get_mut(rank).expect("a busy target has a queue");
            *is_busy = !queue.is_idle();
            *is_busy
        });
        &self.busy
    }

    /// `None` until all up to the ticket is complete at the origin, at which `waker` is woken.
    /// Fails once for each time that the ticket's target has refused something, and always if
    /// the target was lost by then.
    pub fn test(&mut self, ticket: Ticket, waker: Option<&Waker>) -> Option<Result<()>> {
        let Ticket { rank, number } = ticket;
        let Some((queue, _)) = self.queues.get_mut(&rank) else { return Some(Ok(())) };
        if !queue.is_complete(number) {
            if let Some(waker) = waker {
                queue.wake_when_complete(number, waker);
            }
            return None;
        }
        let was_refused = std::mem::take(&mut queue.was_refused);
        if let Some(lost) = queue.lost.filter(|lost| number >= lost.from) {
            return Some(Err(lost.loss.error(rank)));
        }
        if was_refused {
            return Some(Err(error!(
                RmaRange,
                "target_disp of an operation named memory that rank {rank} does not have in win"
            )));
        }
        Some(Ok(()))
    }
}
