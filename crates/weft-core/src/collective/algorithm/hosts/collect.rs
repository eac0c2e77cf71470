//! A host's reduction of a segment, of which each rank gets any share that it names.
//!
//! The order depends on the segment's length, and not on whether the host has mapped memory.

use std::ops::Range;

use crate::Result;
use crate::collective::algorithm::shared::slices::{self, RUN, run_of};
use crate::collective::algorithm::{allreduce, powers_of_two, reduce_scatter};
use crate::collective::blocks::{Partition, Ranges};
use crate::collective::selection::{Allreduce, Select, Shape};
use crate::collective::subcomm::{Batch, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// The ranks in a ring, and the shortest segment for which the work that it saves outweighs its steps.
const RINGS: [(usize, usize); 3] = [(RUN, 20 << 10), (4, 4 << 10), (2, 0)];

/// The segment fits a post, unless it is one element. `result` is apart from it.
pub async unsafe fn shares(
    host: &Subcomm<'_>,
    shares: &Ranges<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (input, share) = (shares.whole, (shares.range)(host.rank));
    let ring = RINGS.into_iter().find(|it| input.len() >= it.1).map(|it| it.0);
    let ring = ring.filter(|_| op.is_commutative() && input.count() >= RUN);
    match (ring, Allreduce::Shared.is_possible(Shape::of_reduction(host, input, op))) {
        (Some(len), true) => slices::rings(host.shm(), len, input, share, result, op).await,
        (Some(len @ 3..), false) => rings(host, len, shares, result, op).await,
        (None, true) => slices::tree(host.shm(), input, share, result, op).await,
        (_, false) => {
            let all = Workspace::like(input)?;
            allreduce::undivided(host, input, all.buffer(), op).await?;
            host.copy(all.part(share.start, share.len()), result);
            Ok(())
        }
    }
}

/// [`slices::rings`] with messages.
async unsafe fn rings(
    host: &Subcomm<'_>,
    len: usize,
    shares: &Ranges<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (input, runs) = (shares.whole, host.size.div_ceil(len));
    let slice_of = |rank: usize| {
        let run = run_of(rank, 0..host.size, len);
        Partition::even(input, run.len()).elements_of(rank - run.start)
    };
    // The elements that are in both, numbered from the start of the first.
    let common = |one: Range<usize>, other: Range<usize>| {
        let within = |element: usize| element.clamp(one.start, one.end) - one.start;
        within(other.start)..within(other.end)
    };
    let slice = Workspace::new(slice_of(host.rank).len(), input.datatype())?;
    let operands = Workspace::several(result, runs)?;
    let run = host.run_on_host(run_of(host.rank, 0..host.size, len));
    reduce_scatter::ring(&run, &Partition::even(input, run.size), slice.buffer(), op).await?;

    let mut batch = Batch::new();
    for rank in 0..host.size {
        let coming = common((shares.range)(host.rank), slice_of(rank));
        if !coming.is_empty() {
            let into = operands.nth(rank / len).elements(coming.start as isize, coming.len());
            batch.push(host.irecv(into, rank));
        }
        let going = common(slice_of(host.rank), (shares.range)(rank));
        if !going.is_empty() {
            batch.push(host.isend(slice.part(going.start, going.len()), rank));
        }
    }
    host.wait_all(&mut batch).await;
    if !result.is_empty() {
        // The reduction of some runs is kept in the place of their last.
        for width in powers_of_two(runs) {
            for middle in (width..runs).step_by(2 * width) {
                let right = operands.nth(runs.min(middle + width) - 1);
                host.combine(op, operands.nth(middle - 1), right, right);
            }
        }
        host.copy(operands.nth(runs - 1), result);
    }
    Ok(())
}
