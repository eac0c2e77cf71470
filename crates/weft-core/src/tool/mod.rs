//! What tools can read of a running process (MPI 5.0, section 15.3).

use crate::process::{Counters, Process};

/// A quantity that rises and falls with the use of a resource.
pub struct Level {
    pub name: &'static str,
    pub help: &'static str,
    pick: fn(&Counters) -> usize,
}

impl Level {
    pub fn read(&self, process: &Process) -> u64 {
        (self.pick)(&process.progress.with_engine(|engine| engine.counters())) as u64
    }
}

pub const LEVELS: &[Level] = &[
    Level {
        name: "weft_unexpected_bytes",
        help: "Payload held for messages that have arrived before their receives.",
        pick: |counters| counters.unexpected_bytes,
    },
    Level {
        name: "weft_requests",
        help: "Requests that exist now, the library's own included.",
        pick: |counters| counters.requests,
    },
    Level {
        name: "weft_peers",
        help: "Processes that this one has exchanged messages with.",
        pick: |counters| counters.peers,
    },
];
