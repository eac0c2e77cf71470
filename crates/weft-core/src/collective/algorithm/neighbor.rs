//! Exchanges with the neighbours of a topology (MPI 5.0, section 8.6).

use crate::collective::blocks::Blocks;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::datatype::Buffer;

/// A rank's neighbours, in the order of their blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
pub struct Neighbors<'a> {
    pub sources: &'a [Option<usize>],
    pub destinations: &'a [Option<usize>],
    /// The lists have the negative and then the positive direction of each dimension.
    pub cartesian: bool,
}

pub enum Outgoing<'a> {
    Same(Buffer<'a>),
    Each(Blocks<'a>),
}

/// Everything starts at once: ranks list each other in no common order, so windows could deadlock.
pub async unsafe fn exchange(
    comm: &Subcomm<'_>,
    neighbors: Neighbors<'_>,
    send: Outgoing<'_>,
    into: Blocks<'_>,
) {
    let mut batch = Batch::new();
    for turn in 0..neighbors.sources.len() {
        // In a periodic dimension of one or two ranks, both neighbours are the same rank. What it
        // sends first, in the negative direction, must arrive as coming from the positive one.
        let index = turn ^ usize::from(neighbors.cartesian);
        if let Some(from) = neighbors.sources[index] {
            batch.push(comm.irecv_at_most(into.get(index), from));
        }
    }
    for (index, &destination) in neighbors.destinations.iter().enumerate() {
        let Some(to) = destination else { continue };
        let block = match send {
            Outgoing::Same(buffer) => buffer,
            Outgoing::Each(blocks) => blocks.get(index),
        };
        batch.push(comm.isend(block, to));
    }
    comm.wait_all(&mut batch).await;
}
