//! In every function here, `input` may be `result` itself.

use super::{allgather, bcast, knomial, recursive_doubling, reduce, reduce_scatter};
use crate::Result;
use crate::collective::blocks::{Blocks, Partition};
use crate::collective::selection::{Allreduce, Shape};
use crate::collective::subcomm::{Levels, Subcomm};
use crate::datatype::Buffer;
use crate::op::Op;

#[inline(always)]
pub unsafe fn allreduce(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match Allreduce::select(Shape::of_reduction(comm, input, op)) {
            Allreduce::RecursiveDoubling => {
                recursive_doubling::allreduce(comm, input, result, op).await
            }
            Allreduce::Knomial => knomial::allreduce(comm, input, result, op).await,
            Allreduce::Rabenseifner => rabenseifner(comm, input, result, op).await,
            Allreduce::Hierarchical => hierarchical(comm, input, result, op).await,
        }
    }
}

async unsafe fn rabenseifner(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (input, result) = (Partition::even(input, comm.size), Partition::even(result, comm.size));
    reduce_scatter::reduce_scatter(comm, &input, result.share(comm.rank), op).await?;
    allgather::allgather(comm, None, Blocks::Partition(&result)).await
}

async unsafe fn hierarchical(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let Levels { host, leader, leaders, .. } = comm.levels(0);
    reduce::binomial(&host, input, result, op, leader).await?;
    if let Some(leaders) = &leaders {
        recursive_doubling::allreduce(leaders, result, result, op).await?;
    }
    bcast::binomial(&host, result, leader).await;
    Ok(())
}
