//! Allreduce up and down a k-nomial tree, in the pairwise order.

use super::pairing::Pairing;
use crate::Result;
use crate::collective::subcomm::{Batch, Subcomm, WINDOW};
use crate::datatype::Buffer;
use crate::op::Op;

/// Each subtree is an aligned run of ranks that starts at its top.
pub async unsafe fn allreduce(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (rank, size) = (comm.rank, comm.size);
    // On an oversubscribed host a step costs a turn of the scheduler, so the fewest steps win.
    let radix = if comm.placement().is_oversubscribed { WINDOW } else { 4 };
    let children = |step| (rank..size).step_by(step).take(radix).skip(1);
    let mut span = 1;
    while span < size && rank.is_multiple_of(span * radix) {
        span *= radix;
    }
    let steps =
        || std::iter::successors(Some(1), |step| Some(step * radix)).take_while(|&it| it < span);
    let mut pairing = Pairing::new(comm, op, input, span.min(size - rank))?;
    for step in steps() {
        for child in children(step) {
            comm.recv(pairing.buffer_for(child), child).await;
        }
    }
    if rank == 0 {
        comm.copy(pairing.total(), result);
    } else {
        let parent = rank - rank % (span * radix);
        comm.send(pairing.total(), parent).await;
        comm.recv(result, parent).await;
    }
    let mut sends = Batch::new();
    while span > 1 {
        span /= radix;
        children(span).for_each(|child| sends.push(comm.isend(result, child)));
        comm.wait_all(&mut sends).await;
    }
    Ok(())
}
