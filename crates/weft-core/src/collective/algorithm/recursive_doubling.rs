//! Allreduce by recursive doubling.

use super::partial::{Partial, Side};
use super::powers_of_two;
use crate::Result;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::{Inline, Workspace};
use crate::datatype::Buffer;
use crate::op::Op;

/// One rank's part. The first ranks pair up, and the odd one acts for both, to leave a power of two.
struct Plan {
    rank: usize,
    active: usize,
    pairs: usize,
}

impl Plan {
    #[inline(always)]
    fn new(comm: &Subcomm<'_>) -> Self {
        let active = 1 << comm.size.ilog2();
        Self { rank: comm.rank, active, pairs: comm.size - active }
    }

    fn is_paired(&self) -> bool {
        self.rank < 2 * self.pairs
    }

    /// Partners both put the lower ranks' operand on the left, even if the operation is said to
    /// commute: the maximum of 0.0 and -0.0 depends on the order, and all must get the same bits.
    #[inline(always)]
    fn partners(&self) -> impl Iterator<Item = (usize, Side)> + Send + use<> {
        let pairs = self.pairs;
        let index = if self.is_paired() { self.rank / 2 } else { self.rank - pairs };
        powers_of_two(self.active).map(move |bit| {
            let other = index ^ bit;
            let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
            (partner, if other < index { Side::Before } else { Side::After })
        })
    }
}

#[inline(always)]
pub unsafe fn allreduce(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (plan, rank) = (Plan::new(comm), comm.rank);
        if plan.is_paired() && rank.is_multiple_of(2) {
            comm.send(input, rank + 1).await;
            comm.recv(result, rank + 1).await;
            return Ok(());
        }
        let mut inline = Inline::new();
        let spare = Workspace::like_or_inline(input, &mut inline)?;
        let mut partial = Partial::new(op, input, result, spare.buffer());
        if plan.is_paired() {
            partial.reduce_from(comm, rank - 1, Side::Before).await;
        }
        for (partner, side) in plan.partners() {
            comm.sendrecv(partial.value(), partner, partial.receive_buffer(side), partner).await;
            partial.reduce(comm, side);
        }
        partial.store(comm);
        if plan.is_paired() {
            comm.send(result, rank - 1).await;
        }
        Ok(())
    }
}
