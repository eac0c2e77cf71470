use super::partial::{Partial, Side, describe};
use super::reduce_scatter::reduce_scatter;
use super::{gather, powers_of_two};
use crate::Result;
use crate::collective::blocks::{Blocks, Split};
use crate::collective::link::Link;
use crate::collective::selection::{self, Reduce};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// `result` counts only at the root, where `input` may be the same buffer.
pub async fn reduce(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    match selection::reduce(&describe(link, input, op)) {
        Reduce::Binomial => binomial(link, input, result, op, root).await,
        Reduce::Split => split(link, input, result, op, root).await,
    }
}

/// Neighbouring runs of ranks merge, which keeps rank order whatever the root. A run's result is
/// held by the root if that is in the run, and otherwise by its first rank.
pub async fn binomial(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    let rank = link.rank;
    let holder =
        |first: usize, run: usize| if (first..first + run).contains(&root) { root } else { first };
    if holder(rank & !1, 2) != rank {
        // Half of the ranks only send, and need no memory.
        link.send(input, rank ^ 1).await;
        return Ok(());
    }
    let spare = Workspace::like(input)?;
    let own = if rank == root { None } else { Some(Workspace::like(input)?) };
    let result = own.as_ref().map_or(result, Workspace::buffer);
    let mut partial = Partial::new(op, input, result, spare.buffer());
    for run in powers_of_two(link.size()) {
        let other_run = (rank & !(run - 1)) ^ run;
        if other_run >= link.size() {
            continue;
        }
        let partner = holder(other_run, run);
        if holder(other_run & !run, 2 * run) != rank {
            link.send(partial.value(), partner).await;
            return Ok(());
        }
        let side = partial.cheapest(if partner < rank { Side::Before } else { Side::After });
        partial.take_from(link, partner, side).await;
    }
    partial.settle(link);
    Ok(())
}

async fn split(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: usize,
) -> Result<()> {
    let input = Split::even(input, link.size());
    if link.rank == root {
        let result = Split::even(result, link.size());
        reduce_scatter(link, &input, result.share(root), op).await?;
        gather::fill_each(link, Blocks::Split(&result), Some(root)).await;
    } else {
        let share = Workspace::like(input.share(link.rank))?;
        reduce_scatter(link, &input, share.buffer(), op).await?;
        link.send(share.buffer(), root).await;
    }
    Ok(())
}
