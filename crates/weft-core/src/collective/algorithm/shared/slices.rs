//! Long reductions in which a group of ranks holds its result in slices, and each reduces one.

use std::ops::Range;

use super::fold::{Operand, Operands, Reducer};
use super::{CHUNK, clip, pieces};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::shared::{Group, Shm};
use crate::datatype::Buffer;
use crate::op::Op;

/// Less than this is not worth another rank's cache misses.
pub const SHORTEST_SLICE: usize = 512;

/// The ranks of a group that does not follow the tree. As many usually share a cache.
pub const RUN: usize = 8;

/// The [`RUN`] ranks of `all` that `rank` is among. The last run may have fewer.
pub fn run_of(rank: usize, all: Range<usize>) -> Range<usize> {
    let start = rank - (rank - all.start) % RUN;
    start..all.end.min(start + RUN)
}

/// A group whose members are runs of ranks, each of which has posted its reduction in slices.
enum Level<'a> {
    Of(&'a Group),
    /// All the ranks, and the length of a run.
    Even(Range<usize>, usize),
}

impl Level<'_> {
    fn span(&self) -> Range<usize> {
        match self {
            Self::Of(Group { span, .. }) | Self::Even(span, _) => span.clone(),
        }
    }

    fn run(&self, index: usize) -> Option<Range<usize>> {
        let start = |index: usize| match self {
            Self::Of(group) => group.members.get(index).map(|&it| it as usize),
            Self::Even(span, len) => Some(span.start + index * len).filter(|it| span.contains(it)),
        };
        Some(start(index)?..start(index + 1).unwrap_or(self.span().end))
    }
}

/// This rank's input, or a piece of it that fits a post.
struct Piece<'a> {
    shm: Shm<'a>,
    reducer: &'a Reducer<'a>,
    input: Buffer<'a>,
}

impl<'a> Piece<'a> {
    fn slices(&self, ranks: usize) -> Partition<'a> {
        let lanes = (self.input.len() / SHORTEST_SLICE).min(self.input.count()).clamp(1, ranks);
        Partition::in_lanes(self.input, ranks, lanes)
    }

    /// Reduces this rank's slice of what `level` posts in `step`, and posts it in the next.
    async unsafe fn pass_up(&self, level: Level<'_>, step: u64, readers: Range<usize>) {
        let span = level.span();
        let wanted = self.slices(span.len()).elements_of(self.shm.comm.rank - span.start);
        self.fold(level, step, wanted, None, readers).await
    }

    /// Reduces the `wanted` elements in the pairwise order of the runs. Without a `target` in which
    /// they lie packed, they go through a post of the next step.
    async unsafe fn fold(
        &self,
        level: Level<'_>,
        step: u64,
        wanted: Range<usize>,
        target: Option<Buffer<'_>>,
        readers: Range<usize>,
    ) {
        let (shm, size) = (self.shm, self.input.datatype().size());
        if wanted.is_empty() {
            return;
        }
        let (out, post) = match target.and_then(|it| self.reducer.in_place(it)) {
            Some(memory) => (memory, None),
            None => {
                let post = shm.claim(step + 1, wanted.len() * size, readers).await;
                (post.memory, Some(post))
            }
        };
        // The members' slices end at different places, so take the stretch that all cover.
        let mut start = wanted.start;
        while start < wanted.end {
            let (mut end, mut operands) = (wanted.end, Operands::new());
            while let Some(run) = level.run(operands.len()) {
                let slices = self.slices(run.len());
                let holder = slices.holder_of(start);
                let slice = slices.elements_of(holder);
                let posted = shm.read_exact(run.start + holder, step, slice.len() * size).await;
                let start = posted.start().offset(((start - slice.start) * size) as isize);
                operands.push(Operand { first_rank: run.start - level.span().start, start });
                end = end.min(slice.end);
            }
            let bytes = (start - wanted.start) * size..(end - wanted.start) * size;
            self.reducer.fold(&operands, out.slice(bytes));
            start = end;
        }
        if let Some(post) = post {
            shm.publish(post);
            target.inspect(|&it| shm.comm.unpack(it, 0, out));
        }
    }
}

/// Leaves the elements `share` of the host's reduction in `result`, which is apart from the input
/// or exactly those elements of it.
///
/// It has the pairwise order, and goes a piece of the vector at a time. Only one group's worth of
/// data leaves each cache. At the top of the tree, the slices are the shares.
pub async unsafe fn tree(
    shm: Shm<'_>,
    input: Buffer<'_>,
    share: Range<usize>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (tree, reducer) = (&shm.arena.ordered, &Reducer::new(shm.comm, op, input)?);
    for range in pieces(input.count(), reducer.count_in(2 * CHUNK)) {
        let piece = Piece { shm, reducer, input: clip(input, &range) };
        let first = shm.advance(tree.groups.len() + 1);
        let last = first + tree.top() as u64;
        shm.post(first, piece.input, 0..piece.input.len(), tree.groups[0].span.clone()).await;
        for (pair, step) in tree.groups.windows(2).zip(first..) {
            piece.pass_up(Level::Of(&pair[0]), step, pair[1].span.clone()).await;
            shm.release(step);
        }
        let within = |element: usize| element.clamp(range.start, range.end) - range.start;
        let wanted = within(share.start)..within(share.end);
        if !wanted.is_empty() {
            let place = range.start + wanted.start - share.start;
            let target = result.elements(place as isize, wanted.len());
            piece.fold(Level::Of(&tree.groups[tree.top()]), last, wanted, Some(target), 0..0).await;
            shm.note_all_reached(first);
        }
        shm.release(last + 1);
        shm.pause(piece.input.len()).await;
    }
    Ok(())
}

/// The same with a ring in each run, in the order of `reduce_scatter::ring`, and then the runs in
/// the pairwise order. A rank then works through the vector about once, and in a tree twice.
///
/// `input` fits a post, and has an element and [`SHORTEST_SLICE`] bytes for each rank of a run.
/// `result` is apart from it.
pub async unsafe fn rings(
    shm: Shm<'_>,
    input: Buffer<'_>,
    share: Range<usize>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (comm, reducer) = (shm.comm, &Reducer::new(shm.comm, op, input)?);
    let (piece, run) = (Piece { shm, reducer, input }, run_of(comm.rank, shm.everyone()));
    let (first, slices) = (shm.advance(RUN + 1), piece.slices(run.len()));
    let before = |distance: usize| (comm.rank - run.start + run.len() - distance) % run.len();
    let (last, successor) = (first + RUN as u64 - 1, run.start + before(run.len() - 1));
    // A short run starts late, so that all end in one step.
    for (distance, step) in (1..=run.len()).zip(last + 1 - run.len() as u64..) {
        let own = slices.share(before(distance));
        let readers = if step == last { shm.everyone() } else { successor..successor + 1 };
        if distance == 1 {
            shm.post(step, own, 0..own.len(), readers).await;
            continue;
        }
        let post = shm.claim(step, own.len(), readers).await;
        let partial = shm.read_exact(run.start + before(1), step - 1, own.len()).await;
        reducer.combine_into_post(own, partial.start(), post.memory);
        shm.publish(post);
        shm.release(step - 1);
    }
    if !share.is_empty() {
        piece.fold(Level::Even(shm.everyone(), RUN), last, share, Some(result), 0..0).await;
        shm.note_all_reached(first);
    }
    shm.release(last + 1);
    Ok(())
}

/// An allreduce in the pairwise order within each of several crews at once. All of the host's ranks
/// call it, and those in no crew have an empty one. `input` fits a post.
pub async unsafe fn allreduce_in_crews(
    shm: Shm<'_>,
    crew: Range<usize>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (reducer, first) = (&Reducer::new(shm.comm, op, input)?, shm.advance(3));
    if !crew.is_empty() {
        let (piece, run) = (Piece { shm, reducer, input }, run_of(shm.comm.rank, crew.clone()));
        shm.post(first, input, 0..input.len(), run.clone()).await;
        let (top, step) = match run == crew {
            true => (Level::Even(crew, 1), first),
            false => {
                piece.pass_up(Level::Even(run, 1), first, crew.clone()).await;
                (Level::Even(crew, RUN), first + 1)
            }
        };
        piece.fold(top, step, 0..input.count(), Some(result), 0..0).await;
    }
    shm.release(first + 2);
    Ok(())
}
