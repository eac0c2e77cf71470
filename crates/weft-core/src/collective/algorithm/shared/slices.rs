//! Reductions in which a group of ranks holds its result in slices, and each reduces one.

use std::ops::Range;

use super::fold::{Operand, Operands, Reducer};
use super::{CHUNK, clip, pieces};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::shared::{Group, Shm};
use crate::datatype::Buffer;
use crate::op::Op;

/// Less than this is not worth another rank's cache misses, where all of a tree's ranks have a slice.
const SHORTEST_SLICE: usize = 512;

/// The same in a short allreduce, where few ranks have one.
const CACHE_LINE: usize = 64;

/// The ranks of a group that does not follow the tree. As many usually share a cache.
pub const RUN: usize = 8;

/// Reading this many posts takes about as long as one more step within a cache.
const FAN_IN: usize = 4;

/// The `len` ranks of `all` that `rank` is among. The last run may have fewer.
pub fn run_of(rank: usize, all: Range<usize>, len: usize) -> Range<usize> {
    let start = rank - (rank - all.start) % len;
    start..all.end.min(start + len)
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

    /// Where a run comes in the pairwise order.
    fn place(&self, index: usize) -> usize {
        match self {
            Self::Of(group) => group.members[index] as usize - group.span.start,
            Self::Even(..) => index,
        }
    }
}

/// This rank's input, or a piece of it that fits a post.
struct Piece<'a> {
    shm: Shm<'a>,
    reducer: &'a Reducer<'a>,
    input: Buffer<'a>,
    /// The most slices that it is cut into.
    lanes: usize,
}

impl<'a> Piece<'a> {
    fn new(shm: Shm<'a>, reducer: &'a Reducer<'a>, input: Buffer<'a>, lanes: usize) -> Self {
        Self { shm, reducer, input, lanes: lanes.min(input.count()).max(1) }
    }

    fn slices(&self, ranks: usize) -> Partition<'a> {
        Partition::in_lanes(self.input, ranks, self.lanes.min(ranks))
    }

    /// As one of `holders`, reduces this rank's slice of what `level` posts in `step`, and posts it
    /// in the next.
    async unsafe fn pass_up(
        &self,
        level: Level<'_>,
        step: u64,
        holders: Range<usize>,
        readers: Range<usize>,
    ) {
        let (slices, index) = (self.slices(holders.len()), self.shm.comm.rank - holders.start);
        if slices.lane_of(index).is_some() {
            self.fold(level, step, slices.elements_of(index), None, readers).await
        }
    }

    /// Reduces the `wanted` elements in the pairwise order of the runs. Without a `target` in which
    /// they lie packed, they go through a post of the next step. An empty input waits for the posts too.
    async unsafe fn fold(
        &self,
        level: Level<'_>,
        step: u64,
        wanted: Range<usize>,
        target: Option<Buffer<'_>>,
        readers: Range<usize>,
    ) {
        let (shm, size) = (self.shm, self.input.datatype().size());
        let (out, post) = match target.and_then(|it| self.reducer.in_place(it)) {
            Some(memory) => (memory, None),
            None => {
                let post = shm.claim(step + 1, wanted.len() * size, readers).await;
                (post.memory, Some(post))
            }
        };
        // The members' slices end at different places, so take the stretch that all cover.
        let mut start = wanted.start;
        loop {
            let (mut end, mut operands) = (wanted.end, Operands::new());
            while let Some(run) = level.run(operands.len()) {
                let slices = self.slices(run.len());
                let holder = slices.holder_of(start);
                let slice = slices.elements_of(holder);
                let posted = shm.read_exact(run.start + holder, step, slice.len() * size).await;
                let start = posted.start().offset(((start - slice.start) * size) as isize);
                operands.push(Operand { first_rank: level.place(operands.len()), start });
                end = end.min(slice.end);
            }
            let bytes = (start - wanted.start) * size..(end - wanted.start) * size;
            self.reducer.fold(&operands, out.slice(bytes));
            if end == wanted.end {
                break;
            }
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
        let input = clip(input, &range);
        let piece = Piece::new(shm, reducer, input, input.len() / SHORTEST_SLICE);
        let first = shm.advance(tree.groups.len() + 1);
        let last = first + tree.top() as u64;
        shm.post(first, piece.input, 0..piece.input.len(), tree.groups[0].span.clone()).await;
        for (pair, step) in tree.groups.windows(2).zip(first..) {
            let [holders, readers] = [0, 1].map(|it| pair[it].span.clone());
            piece.pass_up(Level::Of(&pair[0]), step, holders, readers).await;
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

/// The same with rings of `len` ranks, in the order of `reduce_scatter::ring`, and then the rings in
/// the pairwise order. A rank works through the vector 1 + 1 / `len` times, and in a tree twice.
/// Rings of two keep the pairwise order.
///
/// `len` divides [`RUN`]. `input` has an element for each rank of a run, and fits a post, or with
/// shorter rings a [`CHUNK`]. `result` is apart from it.
pub async unsafe fn rings(
    shm: Shm<'_>,
    len: usize,
    input: Buffer<'_>,
    share: Range<usize>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (comm, reducer) = (shm.comm, &Reducer::new(shm.comm, op, input)?);
    let [ring, run] = [len, RUN].map(|len| run_of(comm.rank, shm.everyone(), len));
    let (piece, first) = (Piece::new(shm, reducer, input, RUN), shm.advance(len + 2));
    let slices = piece.slices(ring.len());
    let before = |distance: usize| (comm.rank - ring.start + ring.len() - distance) % ring.len();
    let (mut last, successor) = (first + len as u64 - 1, ring.start + before(ring.len() - 1));
    // Where there are many rings, those of a run are merged before they leave their cache.
    let is_merged = len < RUN && comm.size > len * RUN;
    // A short ring starts late, so that all end in one step.
    for (distance, step) in (1..=ring.len()).zip(last + 1 - ring.len() as u64..) {
        let own = slices.share(before(distance));
        let readers = match step == last {
            true if is_merged => run.clone(),
            true => shm.everyone(),
            false => successor..successor + 1,
        };
        if distance == 1 {
            shm.post(step, own, 0..own.len(), readers).await;
            continue;
        }
        let post = shm.claim(step, own.len(), readers).await;
        let partial = shm.read_exact(ring.start + before(1), step - 1, own.len()).await;
        if len == 2 && comm.rank > ring.start {
            reducer.combine(partial.start(), reducer.packed(own, post.memory), post.memory);
        } else {
            reducer.combine_into_post(own, partial.start(), post.memory);
        }
        shm.publish(post);
        shm.release(step - 1);
    }
    if is_merged {
        piece.pass_up(Level::Even(run.clone(), len), last, run, shm.everyone()).await;
        shm.release(last);
        last += 1;
    }
    if !share.is_empty() {
        let level = Level::Even(shm.everyone(), if is_merged { RUN } else { len });
        piece.fold(level, last, share, Some(result), 0..0).await;
        shm.note_all_reached(first);
    }
    shm.release(first + len as u64 + 1);
    Ok(())
}

/// Some of a host's ranks, which all get the reduction of the inputs of the first few.
#[derive(Clone)]
pub struct Party {
    pub ranks: Range<usize>,
    pub operands: usize,
}

/// A short allreduce in the pairwise order, within each of several parties at once. All of the host's
/// ranks call it, with the count of the `longest` party's vector. Those in no party have an empty one.
pub async unsafe fn allreduce(
    shm: Shm<'_>,
    party: Party,
    input: Buffer<'_>,
    result: Buffer<'_>,
    longest: usize,
    op: &Op,
) -> Result<()> {
    let reducer = &Reducer::new(shm.comm, op, input)?;
    for range in pieces(longest, reducer.count_in(CHUNK)) {
        let (first, input) = (shm.advance(4), clip(input, &range));
        if !party.ranks.is_empty() {
            let lanes = (input.len() / CACHE_LINE).clamp(1, FAN_IN);
            let piece = Piece::new(shm, reducer, input, 1 << lanes.ilog2());
            piece.allreduce(&party, first, clip(result, &range)).await;
        }
        if party.operands == shm.comm.size {
            shm.note_all_reached(first);
        }
        shm.release(first + 3);
    }
    Ok(())
}

impl Piece<'_> {
    /// Neighbours reduce their operands in groups. In each run, a few ranks then reduce a part of
    /// the groups each, and all reduce the parts. So only one step leaves a cache, and in none does a
    /// rank read many posts. Few operands skip a step or two.
    async unsafe fn allreduce(&self, party: &Party, first: u64, result: Buffer<'_>) {
        let (shm, rank, Party { ranks, operands }) = (self.shm, self.shm.comm.rank, party.clone());
        let (all, run) = (ranks.start..ranks.start + operands, run_of(rank, ranks.clone(), RUN));
        let most_parts = |run: usize| (run / self.lanes).min(FAN_IN);
        let width = match operands {
            ..=RUN => 1,
            _ if operands <= FAN_IN * FAN_IN * most_parts(RUN) => FAN_IN,
            _ => RUN,
        };
        if all.contains(&rank) {
            let group = run_of(rank, all.clone(), width);
            let readers = if width == 1 { &ranks } else { &group };
            shm.post(first, self.input, 0..self.input.len(), readers.clone()).await;
            if width > 1 {
                self.pass_up(Level::Even(group.clone(), 1), first, group, ranks).await;
            }
        }
        let (mut level, mut step) = (Level::Even(all.clone(), width), first + u64::from(width > 1));
        let groups = operands.div_ceil(width);
        if groups * self.lanes.min(width) > RUN && most_parts(run.len()) > 1 {
            let span = width * groups.div_ceil(most_parts(run.len())).next_power_of_two();
            let parts = operands.div_ceil(span);
            let each = run.len() / parts;
            let helpers = run.start..run.start + parts * each;
            if helpers.contains(&rank) {
                let part = run_of(all.start + (rank - run.start) / each * span, all, span);
                let holders = run_of(rank, helpers.clone(), each);
                self.pass_up(Level::Even(part, width), step, holders, run).await;
            }
            (level, step) = (Level::Even(helpers, each), step + 1);
        }
        self.fold(level, step, 0..self.input.count(), Some(result), 0..0).await;
    }
}
