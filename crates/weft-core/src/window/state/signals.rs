//! The posts or the completes that an epoch waits for.

use weft_transport::Transport;

use super::wire::{Lane, Wire};
use crate::engine::{Engine, Request};
use crate::{Error, Result};

pub struct Signals {
    pending: Vec<Request>,
    /// That of one whose sender has failed.
    error: Option<Error>,
}

impl Signals {
    pub fn expect(
        engine: &mut Engine<impl Transport>,
        wire: &Wire,
        lane: Lane,
        senders: &[usize],
    ) -> Self {
        let pending = senders.iter().map(|&rank| wire.expect_signal(engine, lane, rank)).collect();
        Self { pending, error: None }
    }

    /// `None` until each has come or has failed.
    pub fn test(&mut self, engine: &mut Engine<impl Transport>) -> Option<Result<()>> {
        while let Some(&receive) = self.pending.last() {
            self.error = engine.test(receive)?.err().or(self.error.take());
            self.pending.pop();
        }
        Some(self.error.take().map_or(Ok(()), Err))
    }

    pub fn cancel(&mut self, engine: &mut Engine<impl Transport>) {
        for receive in self.pending.drain(..) {
            engine.cancel(receive);
            engine.detach(receive);
        }
    }
}
