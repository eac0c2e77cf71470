//! Reads that their source feeds through its ring, piece by piece, while it is inside MPI.
//!
//! Two cores that copy into and out of a large ring beat the kernel, which pins each page. But the
//! source may leave to compute at any time. So both ends claim the pieces from one counter, and the
//! reader has the kernel fetch some whenever the ring brings none.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use zerocopy::FromBytes;

use super::link::Link;
use super::ring::LINE;
use super::segment::STREAM_FRAME;
use super::share::{Job, Share};
use crate::copy::copy_bytes;

pub const PIECE_LEN: u64 = (STREAM_FRAME - LINE) as u64;

/// The job's number and the piece's, padded so that the data starts a line.
pub type Heading = [u64; LINE / size_of::<u64>()];

/// Turns with no piece before the reader turns to the kernel. They outlast the copy of one piece.
const PATIENCE: u32 = 100;

/// The pieces in one system call. They are few at first, since a source that comes back has no part
/// in them.
const RUNS: (u32, u32) = (2, 32);

/// A peer's read of our memory.
#[derive(Clone, Copy)]
pub struct Feed {
    pub link: usize,
    pub job: Job,
}

impl Feed {
    /// Claims the next piece, which the caller must send at once. `None` if none is left.
    pub fn claim(&self, share: &Share) -> Option<(Heading, &[u8])> {
        let claimed = share.claim(&self.job, 1)?;
        let mut heading = Heading::default();
        [heading[0], heading[1]] = [self.job.number, claimed.start.into()];
        let piece = self.job.part(claimed);
        let start = with_exposed_provenance(piece.source as usize);
        // SAFETY: the reader asks only for memory that we have exposed to it, and its read cannot
        // end without this piece, so the memory is lent until the piece has been sent.
        Some((heading, unsafe { std::slice::from_raw_parts(start, piece.len as usize) }))
    }
}

/// How far a read that is being fed has come.
pub struct Intake {
    /// Pieces that are not in place, whoever has claimed them.
    missing: u32,
    idle_turns: u32,
    /// How many pieces to ask of the kernel next.
    run: u32,
    /// Some pieces may still be unclaimed.
    pub is_open: bool,
    pub was_fed: bool,
    has_failed: bool,
}

impl Intake {
    pub fn new(job: &Job) -> Self {
        let missing = job.chunks();
        Self {
            missing,
            idle_turns: 0,
            run: RUNS.0,
            is_open: true,
            was_fed: false,
            has_failed: false,
        }
    }

    /// Puts the piece that `frame` holds into its place.
    pub fn take(&mut self, job: &Job, frame: &[u8]) {
        let ([number, index, ..], data) = Heading::read_from_prefix(frame).expect("it is headed");
        assert!(number == job.number && index < job.chunks().into(), "a piece of no read came");
        let piece = job.part(index as u32..index as u32 + 1);
        assert_eq!(piece.len, data.len() as u64, "a piece has the wrong length");
        let into = with_exposed_provenance_mut(piece.destination as usize);
        // SAFETY: the piece is part of the buffer that the read was promised, and is not the ring.
        unsafe { copy_bytes(data.as_ptr(), into, data.len()) };
        self.missing -= 1;
        (self.idle_turns, self.run, self.was_fed) = (0, RUNS.0, true);
    }

    /// Notes a turn with nothing to do. After enough of them, it has the kernel fetch some pieces.
    pub fn idle(&mut self, job: &Job, link: &mut Link) {
        if !self.is_open {
            return;
        }
        if self.idle_turns < PATIENCE {
            self.idle_turns += 1;
            return std::hint::spin_loop();
        }
        let share = link.outbound.as_ref().expect("it carried the request").memory.share();
        let most = if self.has_failed { u32::MAX } else { self.run };
        let Some(claimed) = share.claim(job, most) else { return self.is_open = false };
        self.missing -= claimed.len() as u32;
        self.has_failed = self.has_failed || !job.part(claimed).pull(&mut link.memory);
        self.run = (self.run * 4).min(RUNS.1);
    }

    /// Whether all pieces were copied, once no more can come.
    pub fn outcome(&self) -> Option<bool> {
        (self.missing == 0).then_some(!self.has_failed)
    }
}
