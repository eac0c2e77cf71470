//! Reads and writes of a peer's memory, which the kernel makes a part at a time.

use std::collections::VecDeque;

use super::connection::Connection;
use super::ipc;
use crate::memory::Memory;
use crate::post::{Sink, Token};

/// The most bytes for one poll, which holds the engine's lock.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

pub struct Transfer {
    pub connection: usize,
    pub direction: Direction,
    /// What is left to move.
    pub local: Memory,
    pub remote: u64,
    pub token: Token,
    /// The GPU makes it, and not the kernel.
    pub on_gpu: Option<ipc::Copy>,
}

/// Oldest first, each with its outcome once it has ended.
#[derive(Default)]
pub struct Transfers(VecDeque<(Transfer, Option<bool>)>);

impl Transfers {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn involve(&self, connection: usize) -> bool {
        self.0.iter().any(|(transfer, _)| transfer.connection == connection)
    }

    /// # Safety
    /// The local memory stays valid for the transfer's direction until its token is reported.
    pub unsafe fn start(&mut self, mut transfer: Transfer, connections: &mut [Connection]) {
        let is_next = self.0.back().is_none_or(|(_, outcome)| outcome.is_some());
        let outcome = is_next.then(|| transfer.step(&mut { MOST_BYTES }, connections));
        self.0.push_back((transfer, outcome.flatten()));
    }

    /// For one that a GPU has started.
    pub fn watch(&mut self, transfer: Transfer) {
        self.0.push_back((transfer, None));
    }

    /// Reports those of a connection as failed. A GPU's copy cannot be stopped, so it is waited for.
    pub fn fail(&mut self, connection: usize, sink: &mut impl Sink) {
        self.0.retain(|(transfer, _)| {
            if transfer.connection == connection {
                transfer.on_gpu.iter().for_each(|copy| copy.fence.wait());
                sink.transfer_ended(transfer.token, false);
            }
            transfer.connection != connection
        });
    }

    #[inline(never)]
    pub fn advance(&mut self, connections: &mut [Connection], sink: &mut impl Sink) {
        let mut budget = MOST_BYTES;
        while let Some((transfer, outcome)) = self.0.front_mut()
            && let Some(succeeded) = outcome.or_else(|| transfer.step(&mut budget, connections))
        {
            sink.transfer_ended(transfer.token, succeeded);
            self.0.pop_front();
        }
    }
}

impl Transfer {
    /// Moves what `budget` allows. `None` if some is left.
    fn step(&mut self, budget: &mut usize, connections: &mut [Connection]) -> Option<bool> {
        if let Some(copy) = &self.on_gpu {
            return copy.fence.is_done().then_some(true);
        }
        let part = self.local.split_off(*budget);
        let remote = self.remote;
        (*budget, self.remote) = (*budget - part.len(), remote + part.len() as u64);
        // SAFETY: only `Transfers` calls this, before the token is reported, and `start` demands
        // that the memory be valid until then.
        let is_moved = connections[self.connection].memory.as_mut().is_some_and(|peer| unsafe {
            match self.direction {
                Direction::Read => peer.read(remote, part),
                Direction::Write => peer.write(part, remote),
            }
        });
        (!is_moved || self.local.is_empty()).then_some(is_moved)
    }
}
