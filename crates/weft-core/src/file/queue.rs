//! Nonblocking transfers that end in the order in which they began.
//!
//! The progress loop polls each of its tasks at every turn. A queue is one task however long it
//! is, and polls only its first entry, so a pending transfer costs no time until its turn.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use crate::collective::Team;
use crate::mutex::lock;
use crate::process::Status;

type Entry = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The entries behind the one that runs, or `None` if none does.
#[derive(Default)]
pub(super) struct Queue(Arc<Mutex<Option<VecDeque<Entry>>>>);

impl Queue {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_none()
    }

    pub fn push(&self, team: &Team, work: impl Future<Output = ()> + Send + 'static) {
        let mut entry: Entry = Box::pin(work);
        match &mut *lock(&self.0) {
            Some(waiting) => return waiting.push_back(entry),
            idle => *idle = Some(VecDeque::new()),
        }
        let queue = Self(self.0.clone());
        let task = team.process().requests.spawn_polled(team.context(), async move {
            loop {
                entry.await;
                let Some(next) = queue.pop() else { return Ok(Status::EMPTY) };
                entry = next;
            }
        });
        team.process().progress.with_engine(|engine| engine.detach(task));
    }

    fn pop(&self) -> Option<Entry> {
        let mut waiting = lock(&self.0);
        let next = waiting.as_mut()?.pop_front();
        if next.is_none() {
            *waiting = None;
        }
        next
    }
}
