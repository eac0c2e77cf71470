//! What the ranks of this host have for the head.

use std::time::{Duration, Instant};

use weft_pmi::Phase;

use crate::wire::{AgentEvent, Exit, JobId};

/// How long an orderly exit waits for those of the host's other ranks.
const EXIT_DELAY: Duration = Duration::from_millis(100);

/// Keeps the events in order, and merges orderly exits, so that the end of a job costs the head
/// about one message for each host.
#[derive(Default)]
pub(super) struct Events {
    ready: Vec<AgentEvent>,
    /// The latest exits, and when they are due.
    held: Option<(JobId, Vec<u32>, Instant)>,
}

impl Events {
    pub fn push(&mut self, event: AgentEvent) {
        let AgentEvent::Exited(id, Exit::Status(0), Phase::Finalized, _) = event else {
            self.release();
            return self.ready.push(event);
        };
        if self.held.as_ref().is_some_and(|held| held.0 != id.job) {
            self.release();
        }
        self.held.get_or_insert((id.job, Vec::new(), Instant::now() + EXIT_DELAY)).1.push(id.rank);
    }

    /// Lets the held exits go with the next [`Self::take`].
    pub fn release(&mut self) {
        self.ready.extend(self.held.take().map(|(job, ranks, _)| AgentEvent::Finished(job, ranks)));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.held.as_ref().map(|held| held.2)
    }

    pub fn take(&mut self, now: Instant) -> Vec<AgentEvent> {
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.release();
        }
        std::mem::take(&mut self.ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::RankId;

    #[test]
    fn orderly_exits_share_a_message_and_keep_their_place() {
        let (mut events, began) = (Events::default(), Instant::now());
        for (rank, status) in [(0, 0), (1, 0), (2, 7), (3, 0)] {
            let (id, exit) = (RankId { job: 0, rank }, Exit::Status(status));
            events.push(AgentEvent::Exited(id, exit, Phase::Finalized, String::new()));
        }
        let (first, later) = (events.take(began), events.take(Instant::now() + EXIT_DELAY));
        use AgentEvent::{Exited, Finished};
        assert!(matches!(&first[..], [Finished(0, ranks), Exited(..)] if ranks == &[0, 1]));
        assert!(matches!(&later[..], [Finished(0, ranks)] if ranks == &[3]));
    }
}
