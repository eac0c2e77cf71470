//! The algorithms. All but `inter` and `alltoall::pairwise` work within one group.
//!
//! They return an error only when memory runs out, and then no transfer is in flight. Other
//! failures are noted by the link.

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
pub mod bcast;
mod binomial;
mod doubling;
pub mod gather;
pub mod inter;
pub mod leaders;
pub mod neighbor;
mod partial;
pub mod reduce;
pub mod reduce_scatter;
pub mod scan;
pub mod scatter;
mod wide;

/// 1, 2, 4 and so on, below `limit`.
fn powers_of_two(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Send {
    (0..limit.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}
