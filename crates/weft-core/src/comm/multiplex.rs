//! Several streams on each rank of a communicator. A message goes from one stream to another, and
//! matches only a receive that names both.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use weft_transport::fingerprint;
use zerocopy::IntoBytes;

use super::Comm;
use crate::Result;
use crate::mutex::lock;
use crate::process::Context;

pub struct Multiplex {
    /// The number of streams of each rank.
    counts: Arc<[u32]>,
    max_count: u32,
    /// For the pairs of a sender's and a receiver's index that have been used.
    pairs: Mutex<HashMap<[usize; 2], Arc<Comm>>>,
}

impl Multiplex {
    /// Collective. `count` is this rank's number of streams.
    pub fn new(comm: &Comm, count: u32) -> Result<Self> {
        comm.require_intra()?;
        let counts = comm.process().progress.block_on(comm.team.begin().allgather_value(count))?;
        let max_count = counts.iter().copied().fold(count, u32::max);
        Ok(Self { counts: counts.into(), max_count, pairs: Mutex::default() })
    }

    pub fn for_duplicate(&self) -> Self {
        Self { counts: self.counts.clone(), max_count: self.max_count, pairs: Mutex::default() }
    }

    /// With no rank, the most that any has.
    pub fn streams_of(&self, rank: Option<usize>) -> usize {
        rank.map_or(self.max_count, |rank| self.counts[rank]) as usize
    }

    /// What carries the messages of `comm` from the streams numbered `from` to those numbered `to`.
    /// Calls that name no stream use the first.
    pub fn between(&self, comm: Arc<Comm>, from: usize, to: usize) -> Arc<Comm> {
        if (from, to) == (0, 0) {
            return comm;
        }
        let make = || {
            // Each rank derives the same context alone, so a pair costs nothing until it is used.
            let digest = fingerprint(&[comm.team.context().as_bytes(), [from, to].as_bytes()]);
            let context = Context(digest | 1 << 63).base();
            Arc::new(comm.child(context, comm.team.local().clone(), None))
        };
        lock(&self.pairs).entry([from, to]).or_insert_with(make).clone()
    }

    pub fn has_context(&self, context: Context) -> bool {
        lock(&self.pairs).values().any(|pair| pair.team.context() == context)
    }
}
