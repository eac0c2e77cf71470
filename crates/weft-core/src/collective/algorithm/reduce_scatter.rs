use super::doubling;
use super::partial::{Partial, Side, combine, describe};
use crate::Result;
use crate::collective::blocks::Split;
use crate::collective::link::Link;
use crate::collective::selection::{self, ReduceScatter};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// `result` is either apart from the input or exactly this rank's share of it.
pub async fn reduce_scatter(
    link: &Link<'_>,
    input: &Split<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match selection::reduce_scatter(&describe(link, input.whole, op)) {
        ReduceScatter::Halving => halving(link, input, result, op).await,
        ReduceScatter::Pairwise => pairwise(link, input, result, op).await,
        ReduceScatter::Doubling => {
            let all = Workspace::like(input.whole)?;
            doubling::allreduce(link, input.whole, all.buffer(), op).await?;
            link.copy(all.part(input.start(link.rank), result.count()), result);
            Ok(())
        }
    }
}

/// Leaves this rank's share of the result at the front of the input.
pub async fn in_place(link: &Link<'_>, vector: &Split<'_>, op: &Op) -> Result<()> {
    // The front holds other ranks' operands until the end, and may overlap this rank's share.
    let result = Workspace::like(vector.share(link.rank))?;
    reduce_scatter(link, vector, result.buffer(), op).await?;
    link.copy(result.buffer(), vector.whole.elements(0, result.buffer().count()));
    Ok(())
}

/// A rank holds a run of shares that starts with its own. Each step hands the far half of the run
/// to the rank whose share it starts with, which works for any number of ranks.
async fn halving(link: &Link<'_>, input: &Split<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
    let (size, whole) = (link.size(), input.whole);
    let head = input.start(link.rank);
    let tail = whole.count() - head;
    let run_count = |run: usize| match (link.rank + run).checked_sub(size) {
        None => input.start(link.rank + run) - head,
        Some(wrapped) => tail + input.start(wrapped),
    };
    let held = Workspace::like(whole)?;
    let incoming = Workspace::new(run_count(size / 2), whole.datatype())?;
    link.copy(whole.elements(head as isize, tail), held.part(0, tail));
    link.copy(whole.elements(0, head), held.part(tail, head));
    let mut run = size;
    while run > 1 {
        let kept = run.div_ceil(2);
        let send = held.part(run_count(kept), run_count(run) - run_count(kept));
        let into = incoming.part(0, run_count(run - kept));
        link.send_receive(send, link.after(kept), into, link.before(kept)).await;
        combine(op, into, held.part(0, into.count()));
        run = kept;
    }
    link.copy(held.part(0, result.count()), result);
    Ok(())
}

/// Operands arrive from falling ranks: those below this one, then from the last rank down. To keep
/// rank order, an operation that does not commute collects that second run separately.
async fn pairwise(link: &Link<'_>, input: &Split<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
    let (rank, size) = (link.rank, link.size());
    let spare = Workspace::like(result)?;
    let mut partial = Partial::new(op, input.share(rank), result, spare.buffer());
    let higher =
        if op.is_commutative() || rank + 1 == size { None } else { Some(Workspace::like(result)?) };
    for distance in 1..size {
        let (to, from) = (link.after(distance), link.before(distance));
        let send = input.share(to);
        match &higher {
            Some(higher) if from + 1 == size => {
                link.send_receive(send, to, higher.buffer(), from).await
            }
            Some(higher) if from > rank => {
                let into = partial.landing(Side::After);
                link.send_receive(send, to, into, from).await;
                combine(op, into, higher.buffer());
            }
            _ => {
                let side = partial.cheapest(Side::Before);
                link.send_receive(send, to, partial.landing(side), from).await;
                partial.absorb(side);
            }
        }
    }
    match &higher {
        Some(higher) => {
            combine(op, partial.value(), higher.buffer());
            link.copy(higher.buffer(), result);
        }
        None => partial.settle(link),
    }
    Ok(())
}
