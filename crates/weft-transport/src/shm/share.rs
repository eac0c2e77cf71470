//! Shares one large copy between the two processes that it joins.
//!
//! The receiver asks the sender for help, and both then claim chunks from one counter. A sender
//! that is computing claims none, so the receiver never waits for it to come back into MPI.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::cross_memory::AddressSpace;

/// Smaller chunks would be mostly system call, and larger ones leave one side idle at the end.
const CHUNK_RANGE: (u64, u64) = (64 << 10, 1 << 20);

/// A copy from the sender's address space to the receiver's.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Job {
    pub source: u64,
    pub destination: u64,
    pub len: u64,
    /// Tells this job from earlier ones, whose requests for help may still be in the ring.
    pub number: u64,
    pub chunk_len: u64,
}

impl Job {
    /// The length of the chunks that the kernel copies for both ends.
    pub fn kernel_chunk_len(len: u64) -> u64 {
        len.div_ceil(2).next_multiple_of(64).clamp(CHUNK_RANGE.0, CHUNK_RANGE.1)
    }

    pub fn chunks(&self) -> u32 {
        self.len.div_ceil(self.chunk_len) as u32
    }

    /// Up to `most` of the chunks that [`Share::next`] offers, if it offers any of this job's.
    fn chunks_at(&self, next: u64, most: u32) -> Option<Range<u32>> {
        let (number, first) = ((next >> 32) as u32, next as u32);
        let chunks = first..first.saturating_add(most).min(self.chunks());
        (number == self.number as u32 && !chunks.is_empty()).then_some(chunks)
    }

    pub fn part(&self, chunks: Range<u32>) -> Job {
        let [start, end] =
            [chunks.start, chunks.end].map(|chunk| self.len.min(u64::from(chunk) * self.chunk_len));
        let (source, destination) = (self.source + start, self.destination + start);
        Job { source, destination, len: end - start, ..*self }
    }

    /// Has the kernel do the whole job, which is part of a read of ours from `memory`.
    pub fn pull(&self, memory: &mut Option<AddressSpace>) -> bool {
        let into = std::ptr::with_exposed_provenance_mut(self.destination as usize);
        // SAFETY: the destination is part of the buffer that the read was promised.
        let read =
            |from: &mut AddressSpace| unsafe { from.read(self.source, into, self.len as usize) };
        memory.as_mut().is_some_and(read)
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Share {
    /// The job's number above the index of its next chunk.
    next: AtomicU64,
    finished: AtomicU32,
    failed: AtomicBool,
}

impl Share {
    /// Opens `job`. Every chunk of the one before it has finished.
    pub fn begin(&self, job: &Job) {
        self.finished.store(0, Relaxed);
        self.failed.store(false, Relaxed);
        self.next.store(job.number << 32, Release);
    }

    /// Whether `job` has chunks left to claim.
    pub fn is_open(&self, job: &Job) -> bool {
        job.chunks_at(self.next.load(Relaxed), 1).is_some()
    }

    /// Takes up to `most` chunks of `job` for the caller alone. `None` if none is left.
    pub fn claim(&self, job: &Job, most: u32) -> Option<Range<u32>> {
        let claim = |next| Some(next + job.chunks_at(next, most)?.len() as u64);
        job.chunks_at(self.next.fetch_update(AcqRel, Acquire, claim).ok()?, most)
    }

    /// Runs `copy` on chunks of `job` until none is left to claim.
    pub fn work(&self, job: &Job, mut copy: impl FnMut(&Job) -> bool) {
        while let Some(claimed) = self.claim(job, 1) {
            if self.failed.load(Relaxed) || !copy(&job.part(claimed)) {
                self.failed.store(true, Relaxed);
            }
            self.finished.fetch_add(1, Release);
        }
    }

    /// Whether all chunks were copied, once neither side is at work on any.
    pub fn outcome(&self, job: &Job) -> Option<bool> {
        (self.finished.load(Acquire) == job.chunks()).then(|| !self.failed.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(number: u64, len: u64) -> Job {
        Job { source: 0, destination: 1 << 40, len, number, chunk_len: Job::kernel_chunk_len(len) }
    }

    #[test]
    fn two_workers_cover_every_byte_once() {
        let (share, job) = (Share::default(), job(1, (37 << 20) + 5));
        share.begin(&job);
        let work = || {
            let mut copied = Vec::new();
            share.work(&job, |chunk| {
                copied.push((chunk.source, chunk.len));
                std::thread::yield_now();
                chunk.destination - chunk.source == 1 << 40
            });
            copied
        };
        let mut copied = std::thread::scope(|scope| {
            let helper = scope.spawn(work);
            [work(), helper.join().unwrap()].concat()
        });
        copied.sort();
        let end = copied.iter().fold(0, |end, &(start, len)| {
            assert_eq!(start, end);
            end + len
        });
        assert_eq!((end, share.outcome(&job)), (job.len, Some(true)));
    }

    #[test]
    fn a_late_helper_leaves_the_next_job_alone() {
        let share = Share::default();
        share.begin(&job(2, 1 << 20));
        share.work(&job(1, 1 << 20), |_| panic!("copied for a job that has ended"));
        assert_eq!(share.outcome(&job(2, 1 << 20)), None);
    }

    #[test]
    fn a_run_of_chunks_stops_at_the_end_of_the_job() {
        let (share, job) = (Share::default(), job(1, (5 << 20) + 7));
        share.begin(&job);
        let claims = [2, u32::MAX, 1].map(|most| share.claim(&job, most));
        assert_eq!(claims, [Some(0..2), Some(2..6), None]);
        let rest = job.part(2..6);
        assert_eq!((rest.source, rest.len), (2 << 20, (3 << 20) + 7));
    }

    #[test]
    fn one_failed_chunk_fails_the_job() {
        let (share, job) = (Share::default(), job(1, 4 << 20));
        share.begin(&job);
        share.work(&job, |chunk| chunk.source != 1 << 20);
        assert_eq!(share.outcome(&job), Some(false));
    }
}
