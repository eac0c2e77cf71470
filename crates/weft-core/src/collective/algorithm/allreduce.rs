//! In every function here, `input` may be `result` itself.

use super::shared::slices::{self, Party};
use super::shared::tree;
use super::{
    OutOfLine, allgather, bcast, hosts, knomial, recursive_doubling, reduce, reduce_scatter,
};
use crate::Result;
use crate::collective::blocks::{Blocks, Partition};
use crate::collective::selection::{Allreduce, Select, Shape};
use crate::collective::subcomm::Subcomm;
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
        match Allreduce::select(comm, Shape::of_reduction(comm, input, op)) {
            Allreduce::RecursiveDoubling => {
                recursive_doubling::allreduce(comm, input, result, op).await
            }
            other => OutOfLine(run(other, comm, input, result, op)).await,
        }
    }
}

async unsafe fn run(
    algorithm: Allreduce,
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match algorithm {
        Allreduce::RecursiveDoubling => unreachable!("it runs inline"),
        Allreduce::Knomial => knomial::allreduce(comm, input, result, op).await,
        Allreduce::Rabenseifner => rabenseifner(comm, input, result, op).await,
        Allreduce::Ring => ring(comm, input, result, op).await,
        Allreduce::Shared => tree::reduce(comm.shm(), input, result, op, None).await,
        Allreduce::Multileader => hosts::multileader::allreduce(comm, input, result, op).await,
        Allreduce::MultileaderSplit => hosts::crews::allreduce(comm, input, result, op).await,
        Allreduce::SplitRail => hosts::reduction::allreduce(comm, input, result, op).await,
    }
}

/// By messages with the whole vector, which on one host keep the pairwise order.
pub async unsafe fn undivided(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match Shape::of_reduction(comm, input, op).wants_knomial() {
        true => knomial::allreduce(comm, input, result, op).await,
        false => recursive_doubling::allreduce(comm, input, result, op).await,
    }
}

/// As [`slices::allreduce`], whether or not the host has mapped memory.
pub async unsafe fn in_parties(
    host: &Subcomm<'_>,
    party: Party,
    input: Buffer<'_>,
    result: Buffer<'_>,
    longest: usize,
    op: &Op,
) -> Result<()> {
    if Allreduce::Shared.is_possible(Shape::of_reduction(host, input, op)) {
        return slices::allreduce(host.shm(), party, input, result, longest, op).await;
    }
    let Party { ranks, operands } = party;
    let givers = ranks.start..ranks.start + operands;
    if givers.contains(&host.rank) {
        if givers == ranks {
            return undivided(&host.run_on_host(ranks), input, result, op).await;
        }
        reduce::binomial(&host.run_on_host(givers), input, result, op, 0).await?;
    }
    if !ranks.is_empty() {
        bcast::binomial(&host.run_on_host(ranks), result, 0).await;
    }
    Ok(())
}

/// A share that is shorter than this costs more to fetch from another cache than to reduce.
const SHORTEST_SHARED_SHARE: usize = 512;

async unsafe fn rabenseifner(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let comm = &comm.flat();
    let lanes = if comm.is_on_one_host() { input.len() / SHORTEST_SHARED_SHARE } else { comm.size };
    let [input, result] =
        [input, result].map(|it| Partition::in_lanes(it, comm.size, lanes.clamp(1, comm.size)));
    reduce_scatter::reduce_scatter(comm, &input, result.share(comm.rank), op).await?;
    allgather::allgather(comm, None, Blocks::Partition(&result)).await
}

async unsafe fn ring(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let [input, result] = [input, result].map(|it| Partition::even(it, comm.size));
    reduce_scatter::ring(comm, &input, result.share(comm.rank), op).await?;
    allgather::ring(comm, Blocks::Partition(&result)).await;
    Ok(())
}
