//! Posts: data that one rank leaves in shared memory for others to read in place.
//!
//! All ranks count *steps* alike. In a step a rank may make one post: it claims a cell, and blocks
//! if the data needs them, fills them, and stamps the cell with the step. Readers wait for the
//! stamp, and release the step when they have finished. A claim waits until the readers of what
//! it replaces have released that, so a writer runs ahead by at most its cells and blocks.
//!
//! A rank must release a step before it waits for a post that is more than one step later,
//! unless each writer's posts of all those steps fit its blocks together.
//!
//! A post can also be published in *parts*, over several steps in which its writer makes no other.
//! It is the post of the last of them, and its stamp says how much of it has been filled.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::task::{Poll, Waker, ready};

use super::arena::{Arena, BLOCK, BLOCKS, CELLS, HAS_FAILED, INLINE, IS_LAST, LONGEST_POST, Lease};
use crate::collective::subcomm::Subcomm;
use crate::datatype::{Buffer, Memory};
use crate::error;
use crate::process::ListedWait;

/// Looks at a flag between two turns of the progress loop, where nothing else wants the core.
const SPINS: u32 = 16;

/// Calls that never have to wait still make progress for the rest of MPI, once in this many steps.
const STEPS_IN_A_TURN: u64 = 64;

/// Copying this much takes less than a latency of the network.
const BYTES_IN_A_TURN: u64 = 8 << 10;

/// The number of the line with [`Flags::released`](super::arena::Flags::released).
const RELEASED: usize = CELLS;

/// A host's ranks, with the memory that they share.
#[derive(Clone, Copy)]
pub struct Shm<'a> {
    pub comm: &'a Subcomm<'a>,
    pub arena: &'a Arena,
}

/// The data of a post, which is its writer's from the claim until it is published.
#[derive(Clone, Copy)]
pub struct Post {
    pub memory: Memory,
    /// For readers that do not know how many posts follow.
    pub is_last: bool,
    step: u64,
    block: usize,
}

/// How far one wait has gone.
#[derive(Default)]
struct Waiter<'a> {
    has_waited: bool,
    /// Present once the thread is about to sleep.
    listed: Option<ListedWait<'a>>,
}

/// Ranks are staggered, or the cells of one step would all fall in one set of a cache.
#[inline(always)]
fn cell_of(rank: usize, step: u64) -> usize {
    ((step + rank as u64) % CELLS as u64) as usize
}

impl<'a> Shm<'a> {
    /// The first of the next `steps` steps.
    #[inline(always)]
    pub fn advance(self, steps: usize) -> u64 {
        let last = self.arena.step.load(Relaxed);
        self.arena.step.store(last + steps as u64, Relaxed);
        if last % STEPS_IN_A_TURN + steps as u64 >= STEPS_IN_A_TURN
            && let Some(progress) = &self.arena.progress
        {
            progress.take_turn();
        }
        last + 1
    }

    #[inline(always)]
    pub fn everyone(self) -> Range<usize> {
        0..self.comm.size
    }

    /// Room for this rank's post in `step`, which only `readers` will read.
    #[inline(always)]
    pub fn claim(
        self,
        step: u64,
        len: usize,
        readers: Range<usize>,
    ) -> impl Future<Output = Post> + Send {
        let (arena, rank, mut waiter) = (self.arena, self.comm.rank, Waiter::default());
        poll_fn(
            #[inline(always)]
            move |task| {
                let cell = &arena.cells[cell_of(rank, step)];
                ready!(self.poll_lease(cell, &mut waiter, task.waker()));
                let mut block = 0;
                if len > INLINE {
                    block =
                        ready!(self.poll_blocks(step, len, &readers, &mut waiter, task.waker()));
                }
                cell.renew(step, &readers);
                let memory = self.memory(rank, step, block, len);
                Poll::Ready(Post { memory, is_last: true, step, block })
            },
        )
    }

    #[inline(never)]
    fn poll_blocks(
        self,
        step: u64,
        len: usize,
        readers: &Range<usize>,
        waiter: &mut Waiter<'a>,
        waker: &Waker,
    ) -> Poll<usize> {
        assert!(len <= LONGEST_POST, "a post of {len} bytes");
        let (next, count) = (self.arena.next_block.load(Relaxed) as usize, len.div_ceil(BLOCK));
        let first = if next + count <= BLOCKS { next } else { 0 };
        let leases = &self.arena.blocks[first..first + count];
        for lease in leases {
            ready!(self.poll_lease(lease, waiter, waker));
        }
        leases.iter().for_each(|lease| lease.renew(step, readers));
        self.arena.next_block.store((first + count) as u32, Relaxed);
        Poll::Ready(first)
    }

    #[inline(always)]
    fn poll_lease(self, lease: &Lease, waiter: &mut Waiter<'a>, waker: &Waker) -> Poll<()> {
        match lease.step.load(Relaxed) <= self.arena.released_by_all.load(Relaxed) {
            true => Poll::Ready(()),
            false => self.poll_readers(lease, waiter, waker),
        }
    }

    #[inline(never)]
    fn poll_readers(self, lease: &Lease, waiter: &mut Waiter<'a>, waker: &Waker) -> Poll<()> {
        let (arena, step) = (self.arena, lease.step.load(Relaxed));
        let [first, end] = [&lease.first_reader, &lease.end_of_readers].map(|it| it.load(Relaxed));
        let (readers, mut least) = (first as usize..end as usize, u64::MAX);
        for reader in readers.clone().filter(|&reader| reader != self.comm.rank) {
            let known = &arena.released[reader];
            if known.load(Relaxed) < step {
                let flag = &arena.flags(reader).released.0;
                ready!(self.poll_flag(flag, step, (reader, RELEASED), waiter, waker));
                known.store(flag.load(Acquire), Relaxed);
            }
            least = least.min(known.load(Relaxed));
        }
        if readers == self.everyone() {
            arena.released_by_all.store(least, Relaxed);
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn memory(self, rank: usize, step: u64, block: usize, len: usize) -> Memory {
        let start = match len {
            ..=INLINE => self.arena.flags(rank).cells[cell_of(rank, step)].payload.get().cast(),
            _ => {
                assert!(block * BLOCK + len <= BLOCKS * BLOCK, "a post lies outside its blocks");
                self.arena.block(rank, block)
            }
        };
        Memory::host(start, len)
    }

    /// Hands a claimed post to its readers. If the call has failed here, it then fails there too.
    #[inline(always)]
    pub fn publish(self, post: Post) {
        self.publish_part(post, post.step);
    }

    /// Hands over the parts of a post up to that of step `part`.
    #[inline(always)]
    pub fn publish_part(self, post: Post, part: u64) {
        let (rank, Post { memory, is_last, step, block }) = (self.comm.rank, post);
        let marks =
            (IS_LAST * u64::from(is_last)) | (HAS_FAILED * u64::from(self.comm.has_failed()));
        let line = cell_of(rank, step);
        let cell = &self.arena.flags(rank).cells[line];
        cell.header.store(memory.len() as u64 | (block as u64) << 32 | marks, Relaxed);
        self.store(&cell.stamp, part, line);
    }

    /// Claims, fills and publishes a post with the packed `bytes` of `buffer`. Returns its data.
    ///
    /// # Safety
    /// `buffer` is readable.
    #[inline(always)]
    pub unsafe fn post(
        self,
        step: u64,
        buffer: Buffer<'_>,
        bytes: Range<usize>,
        readers: Range<usize>,
    ) -> impl Future<Output = Memory> + Send {
        #[inline(always)]
        async move {
            let post = self.claim(step, bytes.len(), readers).await;
            // SAFETY: `buffer` is readable, and no other rank touches a claimed post.
            unsafe { self.comm.pack(buffer, bytes.start, post.memory) };
            self.publish(Post { is_last: bytes.end == buffer.len(), ..post });
            post.memory
        }
    }

    /// The post of `rank` in `step`. It stays as it is until this rank releases the step.
    #[inline(always)]
    pub fn read(self, rank: usize, step: u64) -> impl Future<Output = Post> + Send {
        self.read_with(rank, step, step, |post| post)
    }

    /// A post of another length fails the call, and gives `len` meaningless bytes.
    #[inline(always)]
    pub fn read_exact(
        self,
        rank: usize,
        step: u64,
        len: usize,
    ) -> impl Future<Output = Memory> + Send {
        self.read_part(rank, step, step, len)
    }

    /// The same for a post in parts. Only those up to that of step `part` may be read.
    #[inline(always)]
    pub fn read_part(
        self,
        rank: usize,
        step: u64,
        part: u64,
        len: usize,
    ) -> impl Future<Output = Memory> + Send {
        self.read_with(
            rank,
            step,
            part,
            #[inline(always)]
            move |post| match post.memory.len() {
                posted if posted == len => post.memory,
                posted => {
                    self.comm.fail_by_length(rank, posted, len);
                    self.memory(rank, step, 0, len)
                }
            },
        )
    }

    /// Whether the post of `rank` in `step` is there. Asking does not count as a wait for it.
    #[inline(always)]
    pub fn has_posted(self, rank: usize, step: u64) -> bool {
        let line = cell_of(rank, step);
        match self.comm.meter() {
            Some(meter) => meter.peek_flag(rank, line, step),
            None => self.arena.flags(rank).cells[line].stamp.load(Relaxed) >= step,
        }
    }

    #[inline(always)]
    fn read_with<T>(
        self,
        rank: usize,
        step: u64,
        part: u64,
        finish: impl Fn(Post) -> T + Send,
    ) -> impl Future<Output = T> + Send {
        let (line, mut waiter) = (cell_of(rank, step), Waiter::default());
        poll_fn(
            #[inline(always)]
            move |task| {
                let cell = &self.arena.flags(rank).cells[line];
                ready!(self.poll_flag(&cell.stamp, part, (rank, line), &mut waiter, task.waker()));
                let header = cell.header.load(Relaxed);
                if header & HAS_FAILED != 0 {
                    self.fail_with(rank);
                }
                let (len, block) = (header as u32 as usize, (header >> 32) as u8 as usize);
                let memory = self.memory(rank, step, block, len);
                Poll::Ready(finish(Post { memory, is_last: header & IS_LAST != 0, step, block }))
            },
        )
    }

    #[cold]
    fn fail_with(self, rank: usize) {
        let rank = self.comm.rank_in_group(rank);
        self.comm.fail(error!(
            Other,
            "the call has failed on rank {rank}: the ranks' counts or datatypes may disagree"
        ));
    }

    /// Says that this rank has finished with all posts up to those of `step`.
    #[inline(always)]
    pub fn release(self, step: u64) {
        self.store(&self.arena.flags(self.comm.rank).released.0, step, RELEASED);
    }

    /// Notes that every rank has posted in `step`, which saves asking them about earlier steps.
    #[inline(always)]
    pub fn note_all_reached(self, step: u64) {
        self.arena.released_by_all.store(step - 1, Relaxed);
    }

    /// There is no fence between the store and the look at the sleepers. A rank that joins them at
    /// that moment looks at the flag again after its first sleep, which is short.
    #[inline(always)]
    fn store(self, flag: &AtomicU64, step: u64, line: usize) {
        flag.store(step, Release);
        if let Some(meter) = self.comm.meter() {
            meter.store_flag(line, step);
        }
        if self.arena.flags(self.comm.rank).sleepers.0.load(Relaxed) != 0 {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(self) {
        let sleepers = self.arena.flags(self.comm.rank).sleepers.0.swap(0, SeqCst);
        let Some(progress) = &self.arena.progress else { return };
        for rank in self.everyone() {
            if sleepers >> (rank % 64) & 1 != 0 && rank != self.comm.rank {
                progress.wake_peer(self.comm.peer(rank));
            }
        }
    }

    /// Ready once `flag`, which is in that line of that rank, has reached `step`.
    #[inline(always)]
    fn poll_flag(
        self,
        flag: &AtomicU64,
        step: u64,
        (rank, line): (usize, usize),
        waiter: &mut Waiter<'a>,
        waker: &Waker,
    ) -> Poll<()> {
        let is_set = || flag.load(Acquire) >= step;
        let Some(progress) = &self.arena.progress else {
            let meter = self.comm.meter().expect("only the simulator has no process");
            return meter.load_flag(rank, line, step, waker).map(|()| assert!(is_set()));
        };
        let mut spins = 0;
        while !is_set() {
            if spins >= SPINS || !progress.may_spin() {
                self.keep_waiting(rank, waiter);
                // The writer may have stored just before it could see this rank among the sleepers.
                if !is_set() {
                    return Poll::Pending;
                }
            }
            spins += 1;
            std::hint::spin_loop();
        }
        if waiter.has_waited {
            // The progress loop backs off for as long as it sees no event.
            progress.wake_waiters();
        }
        Poll::Ready(())
    }

    #[inline(never)]
    fn keep_waiting(self, writer: usize, waiter: &mut Waiter<'a>) {
        let Some(progress) = &self.arena.progress else { return };
        if self.arena.health.is_broken() {
            let closure = progress.with_engine(|engine| engine.closure(self.comm.context()));
            self.comm.fail(closure.expect("a broken team's lane is closed"));
            // The next poll finds the flag set.
            return progress.wake_waiters();
        }
        // A notice that is there from the start is left over from an earlier wait.
        if progress.is_about_to_sleep() && waiter.has_waited {
            waiter.listed = Some(progress.list_wait(self.comm.pattern(writer)));
        }
        waiter.has_waited = true;
        let (sleepers, bit) = (&self.arena.flags(writer).sleepers.0, 1 << (self.comm.rank % 64));
        if waiter.listed.is_some() && sleepers.load(Relaxed) & bit == 0 {
            sleepers.fetch_or(bit, SeqCst);
        }
    }

    /// Counts bytes that were moved, and now and then lets a stage between hosts move on beside this one.
    #[inline(always)]
    pub fn pause(self, moved: usize) -> impl Future<Output = ()> + Send {
        let moved = self.arena.moved.load(Relaxed) + moved as u64;
        let mut is_due = moved >= BYTES_IN_A_TURN && self.comm.placement().hierarchy.is_some();
        self.arena.moved.store(if moved >= BYTES_IN_A_TURN { 0 } else { moved }, Relaxed);
        poll_fn(move |task| {
            if !std::mem::take(&mut is_due) {
                return Poll::Ready(());
            }
            self.arena.progress.as_ref().inspect(|it| it.wake_waiters());
            task.waker().wake_by_ref();
            Poll::Pending
        })
    }
}

impl Lease {
    #[inline(always)]
    fn renew(&self, step: u64, readers: &Range<usize>) {
        self.step.store(step, Relaxed);
        self.first_reader.store(readers.start as u32, Relaxed);
        self.end_of_readers.store(readers.end as u32, Relaxed);
    }
}
