//! Allreduce up and down a k-nomial tree, for an oversubscribed host.
//!
//! A step then costs a turn of the scheduler and not a message, so the fewest steps win.

use super::partial::{Partial, Side};
use crate::Result;
use crate::collective::subcomm::{Batch, Subcomm, WINDOW};
use crate::collective::workspace::{Inline, Workspace};
use crate::datatype::Buffer;
use crate::op::Op;

const RADIX: usize = WINDOW;

/// Each subtree is a run of ranks that starts at its top, so operands combine in rank order.
pub async unsafe fn allreduce(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (rank, size) = (comm.rank, comm.size);
    let children = |step| (rank..size).step_by(step).take(RADIX).skip(1);
    let mut inline = Inline::new();
    let spare = Workspace::like_or_inline(input, &mut inline)?;
    let mut partial = Partial::new(op, input, result, spare.buffer());
    let mut span = 1;
    while span < size && rank.is_multiple_of(span * RADIX) {
        for child in children(span) {
            partial.reduce_from(comm, child, Side::After).await;
        }
        span *= RADIX;
    }
    if rank == 0 {
        partial.store(comm);
    } else {
        let parent = rank - rank % (span * RADIX);
        comm.send(partial.value(), parent).await;
        comm.recv(result, parent).await;
    }
    let mut sends = Batch::new();
    while span > 1 {
        span /= RADIX;
        children(span).for_each(|child| sends.push(comm.isend(result, child)));
        comm.wait_all(&mut sends).await;
    }
    Ok(())
}
