//! Shares one large copy between the two processes that it joins.
//!
//! The receiver asks the sender for help, and both then claim chunks from one counter. A sender
//! that is computing claims none, so the receiver never waits for it to come back into MPI.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use zerocopy::{FromBytes, Immutable, IntoBytes};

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
}

impl Job {
    fn chunk_len(&self) -> u64 {
        self.len.div_ceil(2).next_multiple_of(64).clamp(CHUNK_RANGE.0, CHUNK_RANGE.1)
    }

    pub fn chunks(&self) -> u32 {
        self.len.div_ceil(self.chunk_len()) as u32
    }

    fn chunk(&self, index: u32) -> Job {
        let offset = u64::from(index) * self.chunk_len();
        Job {
            source: self.source + offset,
            destination: self.destination + offset,
            len: self.chunk_len().min(self.len - offset),
            number: self.number,
        }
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

    /// Runs `copy` on chunks of `job` until none is left to claim.
    pub fn work(&self, job: &Job, mut copy: impl FnMut(&Job) -> bool) {
        let claim = |next: u64| {
            let open =
                next >> 32 == job.number & u64::from(u32::MAX) && (next as u32) < job.chunks();
            open.then_some(next + 1)
        };
        while let Ok(claimed) = self.next.fetch_update(AcqRel, Acquire, claim) {
            if self.failed.load(Relaxed) || !copy(&job.chunk(claimed as u32)) {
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
        Job { source: 0, destination: 1 << 40, len, number }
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
    fn one_failed_chunk_fails_the_job() {
        let (share, job) = (Share::default(), job(1, 4 << 20));
        share.begin(&job);
        share.work(&job, |chunk| chunk.source != 1 << 20);
        assert_eq!(share.outcome(&job), Some(false));
    }
}
