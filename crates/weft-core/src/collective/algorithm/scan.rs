//! In every function here, `input` may be `result` itself.

use super::partial::{Partial, Side};
use super::powers_of_two;
use crate::Result;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

pub async unsafe fn scan(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let spare = Workspace::like(input)?;
    recursive_doubling(comm, Partial::new(op, input, result, spare.buffer()), 0).await;
    Ok(())
}

/// Moves every operand up by one rank and scans from rank 1, so rank 0's `result` is not touched.
pub async unsafe fn exscan(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let rank = comm.rank;
    let spare = Workspace::like(input)?;
    let sending = (rank + 1 < comm.size).then(|| comm.isend(input, rank + 1));
    if rank > 0 {
        comm.recv(spare.buffer(), rank - 1).await;
    }
    if let Some(sending) = sending {
        comm.wait(sending).await;
    }
    if rank > 0 {
        comm.copy(spare.buffer(), result);
        recursive_doubling(comm, Partial::new(op, result, result, spare.buffer()), 1).await;
    }
    Ok(())
}

/// Among the ranks from `first` on, each step doubles the run of operands that ends at this rank.
async unsafe fn recursive_doubling(comm: &Subcomm<'_>, mut partial: Partial<'_>, first: usize) {
    let (rank, size) = (comm.rank, comm.size);
    for distance in powers_of_two(size - first) {
        let to = rank + distance;
        let sending = (to < size).then(|| comm.isend(partial.value(), to));
        let receives = rank >= first + distance;
        if receives {
            comm.recv(partial.receive_buffer(Side::Before), rank - distance).await;
        }
        if let Some(sending) = sending {
            comm.wait(sending).await;
        }
        if receives {
            partial.reduce(comm, Side::Before);
        }
    }
    partial.store(comm);
}
