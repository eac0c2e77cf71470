//! In every function here, `input` may be `result` itself.

use super::partial::{Partial, Side};
use super::powers_of_two;
use crate::Result;
use crate::collective::link::Link;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

pub async fn scan(link: &Link<'_>, input: Buffer<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
    let spare = Workspace::like(input)?;
    prefix_doubling(link, Partial::new(op, input, result, spare.buffer()), 0).await;
    Ok(())
}

/// Moves every operand up by one rank and scans from rank 1, so rank 0's `result` is not touched.
pub async fn exscan(link: &Link<'_>, input: Buffer<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
    let rank = link.rank;
    let spare = Workspace::like(input)?;
    let sending = (rank + 1 < link.size()).then(|| link.start_send(input, rank + 1));
    if rank > 0 {
        link.receive(spare.buffer(), rank - 1).await;
    }
    link.finish_any(sending).await;
    if rank > 0 {
        link.copy(spare.buffer(), result);
        prefix_doubling(link, Partial::new(op, result, result, spare.buffer()), 1).await;
    }
    Ok(())
}

/// Among the ranks from `first` on, each step doubles the run of operands that ends at this rank.
async fn prefix_doubling(link: &Link<'_>, mut partial: Partial<'_>, first: usize) {
    let (rank, size) = (link.rank, link.size());
    for distance in powers_of_two(size - first) {
        let to = rank + distance;
        let sending = (to < size).then(|| link.start_send(partial.value(), to));
        let receives = rank >= first + distance;
        if receives {
            link.receive(partial.landing(Side::Before), rank - distance).await;
        }
        link.finish_any(sending).await;
        if receives {
            partial.absorb(Side::Before);
        }
    }
    partial.settle(link);
}
