//! Allreduce up and down a wide tree, for ranks that outnumber their cores.
//!
//! A step then costs a turn of the scheduler and not a message, so the fewest steps win.

use super::partial::{Partial, Side};
use crate::Result;
use crate::collective::link::{Link, Transfers, WINDOW};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

const RADIX: usize = WINDOW;

/// Each subtree is a run of ranks that starts at its top, so operands combine in rank order.
pub async fn allreduce(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (rank, size) = (link.rank, link.size());
    let children = |step| (rank..size).step_by(step).take(RADIX).skip(1);
    let spare = Workspace::like(input)?;
    let mut partial = Partial::new(op, input, result, spare.buffer());
    let mut span = 1;
    while span < size && rank.is_multiple_of(span * RADIX) {
        for child in children(span) {
            partial.take_from(link, child, Side::After).await;
        }
        span *= RADIX;
    }
    if rank == 0 {
        partial.settle(link);
    } else {
        let parent = rank - rank % (span * RADIX);
        link.send(partial.value(), parent).await;
        link.receive(result, parent).await;
    }
    let mut sends = Transfers::new();
    while span > 1 {
        span /= RADIX;
        sends.extend(children(span).map(|child| link.start_send(result, child)));
        link.finish_all(&mut sends).await;
    }
    Ok(())
}
