use super::partial::{Partial, Side};
use super::recursive_doubling;
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::selection::{ReduceScatter, Shape};
use crate::collective::subcomm::Subcomm;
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
    match ReduceScatter::select(Shape::of_reduction(comm, input.whole, op)) {
        ReduceScatter::RecursiveHalving => recursive_halving(comm, input, result, op).await,
        ReduceScatter::Pairwise => pairwise(comm, input, result, op).await,
        ReduceScatter::RecursiveDoubling => {
            let all = Workspace::like(input.whole)?;
            recursive_doubling::allreduce(comm, input.whole, all.buffer(), op).await?;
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
    let incoming = Workspace::new(run_count(size / 2), whole.datatype())?;
    comm.copy(whole.elements(head as isize, tail), held.part(0, tail));
    comm.copy(whole.elements(0, head), held.part(tail, head));
    let mut run = size;
    while run > 1 {
        let kept = run.div_ceil(2);
        let send = held.part(run_count(kept), run_count(run) - run_count(kept));
        let into = incoming.part(0, run_count(run - kept));
        comm.sendrecv(send, comm.after(kept), into, comm.before(kept)).await;
        op.apply(into, held.part(0, into.count()));
        run = kept;
    }
    comm.copy(held.part(0, result.count()), result);
    Ok(())
}

/// Operands arrive from falling ranks: those below this one, then from the last rank down. To keep
/// rank order, an operation that does not commute collects that second run separately.
async unsafe fn pairwise(
    comm: &Subcomm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (rank, size) = (comm.rank, comm.size);
    let spare = Workspace::like(result)?;
    let mut partial = Partial::new(op, input.share(rank), result, spare.buffer());
    let higher =
        if op.is_commutative() || rank + 1 == size { None } else { Some(Workspace::like(result)?) };
    for distance in 1..size {
        let (to, from) = (comm.after(distance), comm.before(distance));
        let send = input.share(to);
        match &higher {
            Some(higher) if from + 1 == size => {
                comm.sendrecv(send, to, higher.buffer(), from).await
            }
            Some(higher) if from > rank => {
                let into = partial.receive_buffer(Side::After);
                comm.sendrecv(send, to, into, from).await;
                op.apply(into, higher.buffer());
            }
            _ => {
                let side = partial.cheapest(Side::Before);
                comm.sendrecv(send, to, partial.receive_buffer(side), from).await;
                partial.reduce(side);
            }
        }
    }
    match &higher {
        Some(higher) => {
            op.apply(partial.value(), higher.buffer());
            comm.copy(higher.buffer(), result);
        }
        None => partial.store(comm),
    }
    Ok(())
}
