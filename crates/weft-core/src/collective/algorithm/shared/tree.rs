//! Barrier, reduce and allreduce, up a host's tree and down again.
//!
//! A group's leader reads its members' posts, and posts their reduction. The top group has no
//! leader: whoever needs the result reads its members, which saves a step.

use super::fold::{Operand, Operands, Reducer};
use super::{CHUNK, pieces};
use crate::Result;
use crate::collective::shared::{Shm, Tree};
use crate::datatype::{Buffer, Memory};
use crate::op::Op;

#[inline(always)]
pub unsafe fn barrier(shm: Shm<'_>) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (tree, rank) = (&shm.arena.nearest, shm.comm.rank);
        // A rank posts once on the way up and once on the way down.
        let up = shm.advance(2);
        for (level, group) in tree.groups[..=tree.led].iter().enumerate() {
            if level == tree.led {
                shm.publish(shm.claim(up, 0, shm.everyone()).await);
            }
            if level < tree.led || level == tree.top() {
                for &member in group.members.iter().filter(|&&it| it as usize != rank) {
                    shm.read(member as usize, up).await;
                }
            }
        }
        if let Some(parent) = tree.parent() {
            shm.read(parent, up + 1).await;
        }
        if tree.led > 0 {
            shm.publish(shm.claim(up + 1, 0, shm.everyone()).await);
        }
        shm.note_all_reached(up);
        shm.release(up + 1);
    }
}

/// With no `root` it is an allreduce. `result` counts only where it is wanted, and there `input` may be the same buffer.
#[inline(always)]
pub unsafe fn reduce(
    shm: Shm<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
    root: Option<usize>,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let reducer = Reducer::new(shm.comm, op, input)?;
        let piece =
            if input.len() <= CHUNK / 2 { input.count() } else { reducer.count_in(CHUNK / 2) };
        for piece in pieces(input.count(), piece) {
            let [input, result] =
                [input, result].map(|it| it.elements(piece.start as isize, piece.len()));
            reduce_piece(shm, &reducer, input, result, root).await;
        }
        Ok(())
    }
}

/// The members of level `k` post in step `k`. One more step takes the result down.
#[inline(always)]
unsafe fn reduce_piece(
    shm: Shm<'_>,
    reducer: &Reducer<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    root: Option<usize>,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (tree, rank, len) = (&shm.arena.ordered, shm.comm.rank, input.len());
        let first = shm.advance(tree.groups.len() + 1);
        let (top, down) = (tree.top(), first + tree.groups.len() as u64);
        // An input that no other rank reads is used where it is.
        let is_private = tree.led > 0 || (top == 0 && root == Some(rank));
        let is_safe = reducer.may_overwrite_left() || input.origin() != result.origin();
        let mut own = match reducer.in_place(input).filter(|_| is_private && is_safe) {
            Some(memory) => memory,
            None => shm.post(first, input, 0..len, readers(shm, tree, 0, root)).await,
        };
        for level in 0..tree.led {
            let step = first + level as u64;
            let post = shm.claim(step + 1, len, readers(shm, tree, level + 1, root)).await;
            fold_group(shm, reducer, (level, step), own, post.memory).await;
            shm.publish(post);
            shm.release(step);
            own = post.memory;
        }
        if root.is_none_or(|root| root == rank) {
            let parent = tree.parent().filter(|_| root.is_none());
            let has_children = tree.led > 0 && root.is_none();
            let in_place = reducer.in_place(result).filter(|_| !has_children);
            match (parent, in_place) {
                (Some(parent), _) => {
                    let value = shm.read_exact(parent, down, len).await;
                    if has_children {
                        shm.post(down, Buffer::from_memory(value), 0..len, shm.everyone()).await;
                    }
                    shm.comm.unpack(result, 0, value);
                }
                (None, Some(out)) => fold_group(shm, reducer, (top, down - 1), own, out).await,
                (None, None) => {
                    let post = shm.claim(down, len, shm.everyone()).await;
                    fold_group(shm, reducer, (top, down - 1), own, post.memory).await;
                    shm.publish(post);
                    shm.comm.unpack(result, 0, post.memory);
                }
            }
            shm.note_all_reached(first);
        }
        shm.release(down);
    }
}

/// The ranks that read a member's post on `level`.
#[inline(always)]
fn readers(shm: Shm<'_>, tree: &Tree, level: usize, root: Option<usize>) -> std::ops::Range<usize> {
    let reader = if level < tree.top() { Some(tree.groups[level].span.start) } else { root };
    reader.map_or(shm.everyone(), |reader| reader..reader + 1)
}

/// Reduces what the members of this rank's group on `level` post in `step`. `own` is this rank's.
#[inline(always)]
unsafe fn fold_group(
    shm: Shm<'_>,
    reducer: &Reducer<'_>,
    (level, step): (usize, u64),
    own: Memory,
    out: Memory,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let mut operands = Operands::new();
        for &member in &shm.arena.ordered.groups[level].members {
            let memory = match member as usize {
                member if member == shm.comm.rank => own,
                member => shm.read_exact(member, step, out.len()).await,
            };
            operands.push(Operand { first_rank: member as usize, start: memory.start() });
        }
        reducer.fold(&operands, out);
    }
}
