//! Allgather in shared memory. A block is posted once however many read it.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::{CHUNK, pieces};
use crate::collective::algorithm::join;
use crate::collective::blocks::Blocks;
use crate::collective::shared::{LONGEST_POST, RADIX, Shm};
use crate::datatype::{Buffer, Memory};

/// A leader copies this much in the time that a rank takes to find a post.
const POST_OVERHEAD: usize = 128;

/// How many times as often a rank pauses while it has duties.
const URGENCY: usize = 16;

/// This rank's block is in place.
pub async unsafe fn allgather(shm: Shm<'_>, blocks: Blocks<'_>) {
    for piece in pieces(blocks.longest(shm.comm.size), CHUNK) {
        let board = Board::new(shm, blocks, piece);
        board.give().await;
        board.take().await;
        board.release();
    }
}

/// The posts of one allgather. A rank may give and take side by side, and then releases them.
pub struct Board<'a> {
    shm: Shm<'a>,
    blocks: Blocks<'a>,
    /// The bytes of each block that this is about.
    piece: Range<usize>,
    step: u64,
    /// The levels of the tree on which leaders join their groups' blocks, so that a rank reads few posts.
    levels: usize,
}

impl<'a> Board<'a> {
    #[inline(always)]
    pub fn new(shm: Shm<'a>, blocks: Blocks<'a>, piece: Range<usize>) -> Self {
        let is_joined = shm.comm.size > RADIX && is_worth_joining(shm, blocks, &piece);
        Self::with_levels(shm, blocks, piece, if is_joined { shm.arena.ordered.top() } else { 0 })
    }

    /// For whole blocks, each of which can be had as soon as it is given.
    pub fn direct(shm: Shm<'a>, blocks: Blocks<'a>, longest: usize) -> Self {
        Self::with_levels(shm, blocks, 0..longest, 0)
    }

    #[inline(always)]
    fn with_levels(shm: Shm<'a>, blocks: Blocks<'a>, piece: Range<usize>, levels: usize) -> Self {
        Self { shm, blocks, piece, step: shm.advance(levels + 1), levels }
    }

    #[inline(always)]
    fn part(&self, block: Buffer<'_>) -> Range<usize> {
        self.piece.start..self.piece.end.min(block.len())
    }

    fn joined(&self, ranks: Range<usize>) -> Buffer<'a> {
        self.blocks.joined(ranks).expect("only adjacent blocks are joined")
    }

    /// The readers of a member's post on `level`.
    #[inline(always)]
    fn readers(&self, level: usize) -> Range<usize> {
        if level == self.levels {
            return self.shm.everyone();
        }
        let leader = self.shm.arena.ordered.groups[level].span.start;
        leader..leader + 1
    }

    /// Posts this rank's block, which is in place.
    #[inline(always)]
    pub unsafe fn give(&self) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let (shm, tree) = (self.shm, &self.shm.arena.ordered);
            let own = self.blocks.get(shm.comm.rank);
            if !self.part(own).is_empty() {
                shm.post(self.step, own, self.part(own), self.readers(0)).await;
            }
            for level in 0..tree.led.min(self.levels) {
                self.join(level).await;
            }
        }
    }

    async unsafe fn join(&self, level: usize) {
        let (shm, group) = (self.shm, &self.shm.arena.ordered.groups[level]);
        let (step, len) = (self.step + level as u64, self.joined(group.span.clone()).len());
        if len == 0 {
            return;
        }
        let (post, mut offset) = (shm.claim(step + 1, len, self.readers(level + 1)).await, 0);
        for run in group.runs() {
            let len = self.joined(run.clone()).len();
            if len > 0 {
                let posted = Buffer::from_memory(shm.read_exact(run.start, step, len).await);
                shm.comm.pack(posted, 0, post.memory.slice(offset..offset + len));
                offset += len;
            }
        }
        shm.publish(post);
    }

    /// The post of `rank` on a [`Board::direct`].
    pub async fn posted(&self, rank: usize) -> Buffer<'_> {
        let len = self.blocks.get(rank).len();
        Buffer::from_memory(self.shm.read_exact(rank, self.step, len).await)
    }

    /// Fills in the other ranks' blocks.
    #[inline(always)]
    pub unsafe fn take(&self) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            let (shm, comm) = (self.shm, self.shm.comm);
            if self.levels > 0 {
                return self.take_joined().await;
            }
            for rank in (1..comm.size).map(|distance| comm.after(distance)) {
                let block = self.blocks.get(rank);
                if !self.part(block).is_empty() {
                    let posted = shm.read_exact(rank, self.step, self.part(block).len()).await;
                    comm.unpack(block, self.piece.start, posted);
                    shm.pause(posted.len()).await;
                }
            }
        }
    }

    async unsafe fn take_joined(&self) {
        let nearest = self.shm.arena.ordered.groups[self.levels - 1].span.start;
        for (rank, blocks) in self.sources(nearest) {
            let posted = self.shm.read_exact(rank, self.last_step(), blocks.len()).await;
            self.shm.comm.unpack(blocks, 0, posted);
            self.shm.pause(posted.len()).await;
        }
    }

    /// The posts to take, and where each goes. A joined one has this rank's own block too.
    fn sources(&self, first: usize) -> SmallVec<[(usize, Buffer<'a>); RADIX]> {
        let mut sources: SmallVec<_> = match self.levels {
            0 => {
                let others = self.shm.everyone().filter(|&it| it != self.shm.comm.rank);
                others.map(|rank| (rank, self.blocks.get(rank))).collect()
            }
            top => {
                let runs = self.shm.arena.ordered.groups[top].runs();
                runs.map(|run| (run.start, self.joined(run))).collect()
            }
        };
        sources.retain(|(_, blocks): &mut (_, Buffer<'_>)| !blocks.is_empty());
        let earlier = sources.partition_point(|&(rank, _)| rank < first);
        sources.rotate_left(earlier);
        sources
    }

    /// Takes whole blocks as they come from other hosts, which is from about that of `first` on
    /// and round. Meanwhile it sees to the `duties` that other ranks wait for.
    pub async unsafe fn take_beside(&self, first: usize, duties: impl Future<Output = ()>) {
        let (shm, step, is_busy) = (self.shm, self.last_step(), AtomicBool::new(true));
        let duties = async {
            duties.await;
            is_busy.store(false, Relaxed);
        };
        let take = async {
            let mut sources = self.sources(first);
            for next in 0..sources.len() {
                let pending = &mut sources[next..];
                let (index, posted) = self.read_any(pending, step).await;
                pending[..=index].rotate_right(1);
                shm.comm.unpack(pending[0].1, 0, posted);
                let urgency = if is_busy.load(Relaxed) { URGENCY } else { 1 };
                shm.pause(urgency * posted.len()).await;
            }
        };
        join(duties, take).await
    }

    /// Reads one of the first few `sources`. Only the very first wakes a rank that sleeps.
    async fn read_any(&self, sources: &[(usize, Buffer<'_>)], step: u64) -> (usize, Memory) {
        let read =
            |index: usize| self.shm.read_exact(sources[index].0, step, sources[index].1.len());
        let mut first = pin!(read(0));
        poll_fn(|task| {
            match sources.iter().take(RADIX).position(|it| self.shm.has_posted(it.0, step)) {
                Some(index @ 1..) => pin!(read(index)).poll(task).map(|it| (index, it)),
                _ => first.as_mut().poll(task).map(|it| (0, it)),
            }
        })
        .await
    }

    #[inline(always)]
    fn last_step(&self) -> u64 {
        self.step + self.levels as u64
    }

    #[inline(always)]
    pub fn release(self) {
        self.shm.release(self.last_step());
    }
}

/// Whether joining leaves at most a third as many posts, and saves more than its copies cost. Where
/// ranks take turns on a core, its extra step costs more than either.
#[inline(never)]
fn is_worth_joining(shm: Shm<'_>, blocks: Blocks<'_>, piece: &Range<usize>) -> bool {
    let (tree, size) = (&shm.arena.ordered, shm.comm.size);
    let is_short = blocks.joined(0..size).is_some_and(|all| all.len() <= LONGEST_POST);
    if !is_short || *piece != (0..blocks.longest(size)) || shm.comm.placement().is_oversubscribed {
        return false;
    }
    let (mut posts, mut joined, mut longest) = (0, 0, 0);
    for run in tree.groups[tree.top()].runs() {
        let len = blocks.joined(run.clone()).map_or(0, |it| it.len());
        posts += run.filter(|&rank| !blocks.get(rank).is_empty()).count();
        (joined, longest) = (joined + usize::from(len > 0), longest.max(len));
    }
    posts > RADIX && 3 * joined <= posts && longest <= CHUNK.min((posts - joined) * POST_OVERHEAD)
}
