//! What the engine can say of its own work, for reports. None of it is on the path of a message.

use weft_transport::{Peer, Transport};

use super::Engine;
use super::message::{Context, Envelope, Pattern};
use super::request::{Phase, Stage, Work};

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
                Work::Foreign(_) => pending.has_foreign = true,
            }
        }
        pending
    }

    /// The payload sent to each other process.
    pub fn bytes_sent(&self) -> impl Iterator<Item = (Peer, u64)> {
        let others = self.state.channels.iter().filter(|&(peer, _)| peer != self.state.me);
        others.map(|(peer, channel)| (peer, channel.bytes_sent))
    }
}
