//! Long reductions in shared memory, of which every rank does a part.
//!
//! In both functions, `result` is either apart from the input or exactly this rank's share of it.

use std::ops::Range;

use super::fold::{Operand, Operands, Reducer};
use super::{CHUNK, pieces};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::shared::Shm;
use crate::datatype::Buffer;
use crate::op::Op;

/// Less than this is not worth another rank's cache misses.
const SHORTEST_SLICE: usize = 512;

/// The order of `reduce_scatter::ring`. A rank reduces its predecessor's post and its own input
/// straight into its next post, so it copies only one share, and reads only its neighbour's cache.
pub async unsafe fn ring(
    shm: Shm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (comm, reducer) = (shm.comm, Reducer::new(shm.comm, op, input.whole)?);
    let successor = || comm.after(1)..comm.after(1) + 1;
    for piece in pieces(input.longest(), reducer.count_in(CHUNK)) {
        let first = shm.advance(comm.size);
        for (distance, step) in (1..=comm.size).zip(first..) {
            let own = clip(input.share(comm.before(distance)), &piece);
            let (len, is_own_share) = (own.len(), distance == comm.size);
            if len == 0 {
                continue;
            }
            if distance == 1 && !is_own_share {
                shm.post(step, own, 0..len, successor()).await;
                continue;
            }
            let result = clip(result, &piece);
            if distance == 1 {
                comm.copy(own, result);
                continue;
            }
            let partial = shm.read_exact(comm.before(1), step - 1, len).await.start();
            let is_safe = reducer.may_overwrite_left() || own.origin() != result.origin();
            match reducer.in_place(result).filter(|_| is_own_share && is_safe) {
                Some(out) => reducer.combine(own.origin(), partial, out),
                None => {
                    let post = shm.claim(step, len, successor()).await;
                    let own = reducer.in_place(own).unwrap_or_else(|| {
                        comm.pack(own, 0, post.memory);
                        post.memory
                    });
                    reducer.combine(own.start(), partial, post.memory);
                    shm.publish(post);
                    if is_own_share {
                        comm.unpack(result, 0, post.memory);
                    }
                }
            }
            shm.release(step - 1);
            shm.pause(len).await;
        }
        shm.release(first + comm.size as u64 - 1);
    }
    Ok(())
}

/// Those of `elements` that `buffer` has.
fn clip<'a>(buffer: Buffer<'a>, elements: &Range<usize>) -> Buffer<'a> {
    let count = elements.end.min(buffer.count()).saturating_sub(elements.start);
    buffer.elements(elements.start as isize, count)
}

/// The pairwise order, a piece of the vector at a time. The ranks below a node of the tree hold
/// its reduction in slices, so only one group's worth of data leaves each cache. At the top, the
/// slices are the shares.
pub async unsafe fn tree(
    shm: Shm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (comm, tree) = (shm.comm, &shm.arena.ordered);
    let (reducer, size) = (Reducer::new(comm, op, input.whole)?, input.whole.datatype().size());
    let share = input.start(comm.rank)..input.start(comm.rank + 1);
    for range in pieces(input.whole.count(), reducer.count_in(2 * CHUNK)) {
        let piece = clip(input.whole, &range);
        let within = |element: usize| element.clamp(range.start, range.end) - range.start;
        let slices_of = |run: &Range<usize>| {
            let lanes = (piece.len() / SHORTEST_SLICE).min(piece.count()).clamp(1, run.len());
            Partition::in_lanes(piece, run.len(), lanes)
        };
        let first = shm.advance(tree.groups.len() + 1);
        shm.post(first, piece, 0..piece.len(), tree.groups[0].span.clone()).await;
        for ((level, group), step) in tree.groups.iter().enumerate().zip(first..) {
            let above = tree.groups.get(level + 1);
            let wanted = match above {
                Some(_) => slices_of(&group.span).elements_of(comm.rank - group.span.start),
                None => within(share.start)..within(share.end),
            };
            if !wanted.is_empty() {
                let place = (range.start + wanted.start).wrapping_sub(share.start);
                let target = above.is_none().then(|| result.elements(place as isize, wanted.len()));
                let (out, post) = match target.and_then(|it| reducer.in_place(it)) {
                    Some(memory) => (memory, None),
                    None => {
                        let readers = above.map_or(0..0, |it| it.span.clone());
                        let post = shm.claim(step + 1, wanted.len() * size, readers).await;
                        (post.memory, Some(post))
                    }
                };
                // The members' slices end at different places, so take the stretch that all cover.
                let mut start = wanted.start;
                while start < wanted.end {
                    let (mut end, mut operands) = (wanted.end, Operands::new());
                    for run in group.runs() {
                        let slices = slices_of(&run);
                        let holder = slices.holder_of(start);
                        let slice = slices.elements_of(holder);
                        let posted =
                            shm.read_exact(run.start + holder, step, slice.len() * size).await;
                        let start = posted.start().offset(((start - slice.start) * size) as isize);
                        operands.push(Operand { first_rank: run.start, start });
                        end = end.min(slice.end);
                    }
                    let bytes = (start - wanted.start) * size..(end - wanted.start) * size;
                    reducer.fold(&operands, out.slice(bytes));
                    start = end;
                }
                if let Some(post) = post {
                    shm.publish(post);
                    target.inspect(|&it| comm.unpack(it, 0, out));
                }
            }
            shm.release(step);
        }
        shm.release(first + tree.groups.len() as u64);
        shm.pause(piece.len()).await;
    }
    Ok(())
}
