//! The completion queues of a rail.
//!
//! An overrun is fatal, and a failed queue pair completes everything that it holds, signalled or
//! not. So each connection reserves entries for all of that. Not every device can resize a queue,
//! so when one is fully reserved, another is added, which makes the room four times what it was.
//! Each costs every poll a little.

use weft_verbs::{Completion, Device, Error};

const GROWTH: u32 = 3;

pub struct Completions<D: Device> {
    queues: Vec<Queue<D>>,
    /// The entries that the first queue has beyond those of its first user.
    first_spare: u32,
    /// The entries of all queues, less those for the shared receive queue.
    capacity: u32,
    /// Any one queue may get all the completions of a shared receive queue.
    shared_receives: u32,
    /// The queue that was polled last. They take turns, so that a busy one starves no other.
    first: usize,
}

struct Queue<D: Device> {
    queue: D::CompletionQueue,
    unreserved: u32,
}

impl<D: Device> Completions<D> {
    pub fn new(first_spare: u32, shared_receives: u32) -> Self {
        Self { queues: Vec::new(), first_spare, capacity: 0, shared_receives, first: 0 }
    }

    /// Returns the index of a queue that had `entries` to spare.
    pub fn reserve(&mut self, device: &D, entries: u32) -> Result<usize, Error> {
        let index = match self.queues.iter().position(|queue| queue.unreserved >= entries) {
            Some(index) => index,
            None => {
                let most = device.limits().completion_entries.saturating_sub(self.shared_receives);
                let ample = match self.capacity {
                    0 => entries + self.first_spare,
                    capacity => capacity.saturating_mul(GROWTH),
                };
                let ample = ample.min(most).max(entries);
                let queue = self.create(device, ample).or_else(|_| self.create(device, entries))?;
                self.capacity += queue.unreserved;
                self.queues.push(queue);
                self.queues.len() - 1
            }
        };
        self.queues[index].unreserved -= entries;
        Ok(index)
    }

    pub fn unreserve(&mut self, (index, entries): (usize, u32)) {
        self.queues[index].unreserved += entries;
    }

    pub fn queue(&self, index: usize) -> &D::CompletionQueue {
        &self.queues[index].queue
    }

    /// Fills the start of `into`, and says how far.
    #[inline]
    pub fn poll(&mut self, device: &D, into: &mut [Completion]) -> Result<usize, Error> {
        for _ in 0..self.queues.len() {
            self.first = if self.first + 1 < self.queues.len() { self.first + 1 } else { 0 };
            let found = device.poll(&mut self.queues[self.first].queue, into)?;
            if found > 0 {
                return Ok(found);
            }
        }
        Ok(0)
    }

    pub fn arm(&mut self, device: &D) -> Result<(), Error> {
        self.queues.iter_mut().try_for_each(|queue| device.arm(&mut queue.queue))
    }

    /// A new queue starts armed, because another thread may already be asleep.
    fn create(&self, device: &D, entries: u32) -> Result<Queue<D>, Error> {
        let mut queue = device.create_completion_queue(entries + self.shared_receives)?;
        device.arm(&mut queue)?;
        Ok(Queue { queue, unreserved: entries })
    }
}
