use super::pairing::Pairing;
use super::{allreduce, hosts, shared};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::selection::{ReduceScatter, Select, Shape};
use crate::collective::subcomm::{Batch, Subcomm, WINDOW};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// `result` is either apart from the input or exactly this rank's share of it.
pub async unsafe fn reduce_scatter(
    comm: &Subcomm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match ReduceScatter::select(comm, Shape::of_reduction(comm, input.whole, op)) {
        ReduceScatter::RecursiveHalving => recursive_halving(comm, input, result, op).await,
        ReduceScatter::Pairwise => pairwise(comm, input, result, op).await,
        ReduceScatter::Ring => ring(comm, input, result, op).await,
        ReduceScatter::Shared => {
            shared::slices::tree(comm.shm(), input.whole, input.elements_of(comm.rank), result, op)
                .await
        }
        ReduceScatter::SharedRing => {
            shared::ring::reduce_scatter(comm.shm(), input, result, op).await
        }
        ReduceScatter::SplitRail => hosts::reduction::reduce_scatter(comm, input, result, op).await,
        ReduceScatter::Allreduce => {
            let all = Workspace::like(input.whole)?;
            allreduce::undivided(comm, input.whole, all.buffer(), op).await?;
            comm.copy(all.part(input.start(comm.rank), result.count()), result);
            Ok(())
        }
    }
}

/// Leaves this rank's share of the result at the front of the input.
pub async unsafe fn in_place(comm: &Subcomm<'_>, vector: &Partition<'_>, op: &Op) -> Result<()> {
    // The front holds other ranks' operands until the end, and may overlap this rank's share.
    let result = Workspace::like(vector.share(comm.rank))?;
    reduce_scatter(comm, vector, result.buffer(), op).await?;
    comm.copy(result.buffer(), vector.whole.elements(0, result.buffer().count()));
    Ok(())
}

/// A rank holds a run of shares that starts with its own. Each step hands the far half of the run
/// to the rank whose share it starts with, which works for any number of ranks.
async unsafe fn recursive_halving(
    comm: &Subcomm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (size, whole) = (comm.size, input.whole);
    let head = input.start(comm.rank);
    let tail = whole.count() - head;
    let run_count = |run: usize| match (comm.rank + run).checked_sub(size) {
        None => input.start(comm.rank + run) - head,
        Some(wrapped) => tail + input.start(wrapped),
    };
    let held = Workspace::like(whole)?;
    let incoming = Workspace::like(whole.elements(0, run_count(size / 2)))?;
    comm.copy(whole.elements(head as isize, tail), held.part(0, tail));
    comm.copy(whole.elements(0, head), held.part(tail, head));
    let mut run = size;
    while run > 1 {
        let kept = run.div_ceil(2);
        let send = held.part(run_count(kept), run_count(run) - run_count(kept));
        let into = incoming.part(0, run_count(run - kept));
        comm.sendrecv(send, comm.after(kept), into, comm.before(kept)).await;
        comm.combine(op, into, held.part(0, into.count()), held.part(0, into.count()));
        run = kept;
    }
    comm.copy(held.part(0, result.count()), result);
    Ok(())
}

/// A share starts at the rank after its holder and goes round. Each rank adds its own operand on
/// the left, so the operation must commute.
pub async unsafe fn ring(
    comm: &Subcomm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let is_in_place = result.origin() == input.share(comm.rank).origin();
    let spares = (comm.size + usize::from(is_in_place)).saturating_sub(2).min(2);
    let room = Workspace::several(input.whole.elements(0, input.longest()), spares)?;
    let mut partial = input.share(comm.before(1));
    for distance in 2..=comm.size {
        let (own, is_last) = (input.share(comm.before(distance)), distance == comm.size);
        let into = match is_last && !is_in_place {
            true => result,
            false => room.nth(distance % 2).elements(0, own.count()),
        };
        comm.sendrecv(partial, comm.after(1), into, comm.before(1)).await;
        partial = if is_last && op.as_builtin().is_some() { result } else { into };
        comm.combine(op, own, into, partial);
    }
    comm.copy(partial, result);
    Ok(())
}

/// Each rank swaps shares with every other, in an order that lets it reduce in the pairwise order.
async unsafe fn pairwise(
    comm: &Subcomm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let own = input.share(comm.rank);
    let mut pairing = Pairing::new(comm, op, own, if own.is_empty() { 1 } else { comm.size })?;
    let (end, mut sends) = (comm.size.next_power_of_two(), Batch::new());
    for first in (1..end).step_by(WINDOW) {
        let window = (first..end.min(first + WINDOW)).map(|bits| comm.rank ^ bits);
        let partners = window.filter(|&partner| partner < comm.size);
        for partner in partners.clone().filter(|&partner| !input.share(partner).is_empty()) {
            sends.push(comm.isend(input.share(partner), partner));
        }
        for partner in partners.filter(|_| !own.is_empty()) {
            comm.recv(pairing.buffer_for(partner), partner).await;
        }
        comm.wait_all(&mut sends).await;
    }
    comm.copy(pairing.total(), result);
    Ok(())
}
