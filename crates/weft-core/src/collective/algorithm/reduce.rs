use super::partial::{Partial, Side};
use super::reduce_scatter::reduce_scatter;
use super::shared::tree;
use super::{gather, hosts, powers_of_two};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::selection::{Reduce, Select, Shape};
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// The root takes a message for each share.
const SHORTEST_SHARE: usize = 2 << 10;

/// `result` counts only at the root, where `input` may be the same buffer.
pub async unsafe fn reduce(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    match Reduce::select(comm, Shape::of_reduction(comm, input, op)) {
        Reduce::Binomial => binomial(comm, input, result, op, root).await,
        Reduce::Rabenseifner => rabenseifner(&comm.flat(), input, result, op, root).await,
        Reduce::Shared => tree::reduce(comm.shm(), input, result, op, Some(root)).await,
        Reduce::SplitRail => hosts::reduction::reduce(comm, input, result, op, root).await,
    }
}

/// Neighbouring runs of ranks merge, which is the pairwise order whatever the root. A run's result is
/// held by the root if that is in the run, and otherwise by its first rank.
pub async unsafe fn binomial(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    let rank = comm.rank;
    let holder =
        |first: usize, run: usize| if (first..first + run).contains(&root) { root } else { first };
    if holder(rank & !1, 2) != rank {
        // Half of the ranks only send, and need no memory.
        comm.send(input, rank ^ 1).await;
        return Ok(());
    }
    let spare = Workspace::like(input)?;
    let own = if rank == root { None } else { Some(Workspace::like(input)?) };
    let result = own.as_ref().map_or(result, Workspace::buffer);
    let mut partial = Partial::new(op, input, result, spare.buffer());
    for run in powers_of_two(comm.size) {
        let other_run = (rank & !(run - 1)) ^ run;
        if other_run >= comm.size {
            continue;
        }
        let partner = holder(other_run, run);
        if holder(other_run & !run, 2 * run) != rank {
            comm.send(partial.value(), partner).await;
            return Ok(());
        }
        let side = if partner < rank { Side::Before } else { Side::After };
        partial.reduce_from(comm, partner, side).await;
    }
    partial.store(comm);
    Ok(())
}

async unsafe fn rabenseifner(
    comm: &Subcomm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    let lanes = (input.len() * comm.lanes() / SHORTEST_SHARE).clamp(1, comm.size);
    let [input, result] = [input, result].map(|it| Partition::in_lanes(it, comm.size, lanes));
    let room = Workspace::several(input.share(comm.rank), usize::from(comm.rank != root))?;
    let share = if comm.rank == root { result.share(root) } else { room.buffer() };
    reduce_scatter(comm, &input, share, op).await?;
    gather::shares(comm, share, &result, root).await;
    Ok(())
}
