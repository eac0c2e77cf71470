//! What the engine can say of its own work, for reports. None of it is on the path of a message.

use weft_transport::{Peer, Transport};

use super::Engine;
use super::match_log::MatchLog;
use super::message::{Context, Envelope, Pattern};
use super::request::{HookId, Phase, Request, Stage, Work};
use super::witness::Witnessed;

/// An unfinished send or receive.
#[derive(Clone, Copy, Debug)]
pub enum Unfinished {
    Send(Peer, Envelope),
    Receive(Pattern),
}

#[derive(Debug, Default)]
pub struct Pending {
    pub operations: Vec<Unfinished>,
    /// Whether any work will go on with no help from another process's program.
    pub is_moving: bool,
    /// Whether a layer above has requests, which code outside the engine may complete.
    pub has_foreign: bool,
}

impl<T: Transport> Engine<T> {
    pub fn pending(&self) -> Pending {
        let is_moving = self.has_backlog() || !self.state.deferred.is_empty();
        let mut pending = Pending { is_moving, ..Pending::default() };
        let slots = self.state.requests.slots();
        for slot in slots.filter(|slot| matches!(slot.phase, Phase::Pending | Phase::Detached)) {
            match &slot.work {
                Work::Send(sending) => {
                    pending.operations.push(Unfinished::Send(sending.to, sending.envelope));
                    pending.is_moving |= !matches!(sending.stage, Stage::Held | Stage::Waiting);
                }
                Work::Receive(receiving) => {
                    pending.operations.push(Unfinished::Receive(receiving.pattern));
                    pending.is_moving |= receiving.rendezvous.is_some();
                }
                // Reads and writes of a peer's memory have this context.
                Work::None => pending.is_moving |= slot.completion.context == Context::SELF,
                Work::Foreign(state) => pending.has_foreign |= !state.is::<Witnessed>(),
            }
        }
        pending
    }

    /// Those of the receives that have not completed.
    pub fn posted_patterns(&self) -> Vec<Pattern> {
        let operations = self.pending().operations.into_iter();
        operations
            .filter_map(|it| if let Unfinished::Receive(it) = it { Some(it) } else { None })
            .collect()
    }

    /// From now on, each match of one of the program's messages is logged, and has `hook` polled.
    pub fn log_matches(&mut self, hook: HookId) {
        self.state.match_log = Some(MatchLog::new(hook));
    }

    /// The receives that have matched since the last call, in that order.
    pub fn take_matches(&mut self) -> Vec<(Request, Envelope)> {
        self.state.match_log.as_mut().map_or_else(Vec::new, |log| std::mem::take(&mut log.matches))
    }

    /// The payload sent to each other process.
    pub fn bytes_sent(&self) -> impl Iterator<Item = (Peer, u64)> {
        let others = self.state.channels.iter().filter(|&(peer, _)| peer != self.state.me);
        others.map(|(peer, channel)| (peer, channel.bytes_sent))
    }
}
