//! How a receiver's limit is divided, and its record of what it has lent.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use weft_transport::Peer;

use super::request::Request;

/// The memory that a waiting message takes beside its payload, in the queue and in its index.
pub const ENVELOPE_COST: usize = 256;

/// A sender's full share is the larger of this and one part in [`FULL_SHARES`] of the limit. More
/// would gain nothing.
const AMPLE_SHARE: usize = 16 << 20;
const FULL_SHARES: usize = 16;

/// Where not every rank can have a full share, they all start with one part in this many of the
/// limit between them.
const FIRST_PARTS: usize = 4;

/// However large the job, a first message of 256 bytes needs no round trip.
const LEAST_CREDIT: usize = ENVELOPE_COST + 256;

/// One part in this many of a share is for RTS frames.
const RTS_PARTS: usize = 8;

/// The credit of a sender that may take up `share` bytes.
fn credit_of(share: usize) -> usize {
    share - share / RTS_PARTS
}

/// The RTS frames that go with `credit`.
pub fn envelopes_beside(credit: usize) -> usize {
    (credit / (RTS_PARTS - 1) / ENVELOPE_COST).max(1)
}

/// The ranks of a job agree on these.
#[derive(Clone, Copy, Debug)]
pub struct CreditLimits {
    /// What each sender has without asking.
    pub first: usize,
    /// The most that a receiver lends to one sender.
    pub share: usize,
    /// The most that it lends to all.
    pub pool: usize,
    /// `first` is less than a sender would have in a job of two.
    pub may_borrow: bool,
    /// A sender pays for an RTS with credit while this many of its sends are unanswered.
    pub(super) free_envelopes: usize,
    /// It holds an RTS back while this many are.
    pub(super) most_envelopes: usize,
}

impl CreditLimits {
    /// For ranks that each hold at most `limit` bytes of messages that they have not asked for.
    pub fn of_job(limit: usize, ranks: usize) -> Self {
        let share = (limit / ranks.min(2)).min(AMPLE_SHARE.max(limit / FULL_SHARES));
        let full = credit_of(share);
        if share <= limit / ranks {
            // Only processes of larger jobs will borrow.
            return Self { share, pool: share, ..full.into() };
        }
        let first = credit_of(limit / FIRST_PARTS / ranks).max(LEAST_CREDIT).min(full);
        let (pool, most_envelopes) = (limit - limit / FIRST_PARTS, envelopes_beside(full));
        Self { share, pool, may_borrow: first < full, most_envelopes, ..first.into() }
    }
}

/// Each sender has this much, and nothing is lent.
impl From<usize> for CreditLimits {
    fn from(first: usize) -> Self {
        let envelopes = envelopes_beside(first);
        let (free_envelopes, most_envelopes) = (envelopes, envelopes);
        Self { first, share: 0, pool: 0, may_borrow: false, free_envelopes, most_envelopes }
    }
}

/// What one sender has of the pool.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Loan {
    pub credit: usize,
    pub prefetched: usize,
}

/// A message that its sender had no credit for, and that is [fetched](super::prefetch) before its
/// receive.
pub struct Prefetch {
    pub from: Peer,
    pub send: Request,
    pub len: usize,
    /// Its RTS has cost the sender credit.
    pub is_paid: bool,
    /// `None` until the pool has room.
    pub bytes: Option<Vec<u8>>,
    /// A receive that has matched while the bytes were on their way.
    pub receive: Option<Request>,
}

impl Prefetch {
    pub fn cost(&self) -> usize {
        self.len + ENVELOPE_COST
    }
}

#[derive(Default)]
pub struct CreditPool {
    pub free: usize,
    loans: HashMap<Peer, Loan>,
    /// The borrowers that may have credit to spare.
    pub recallable: BTreeSet<Peer>,
    /// The senders that have asked for credit, oldest first.
    pub requests: VecDeque<Peer>,
    /// By serial number.
    pub prefetches: HashMap<u64, Prefetch>,
    pub next_serial: u64,
    /// Those that wait for room.
    pub waiting: BTreeSet<u64>,
    /// Those whose sends have not ended, by [`message_id`](super::state::message_id).
    pub unfinished: HashMap<u64, u64>,
}

impl CreditPool {
    pub fn new(free: usize) -> Self {
        Self { free, ..Self::default() }
    }

    pub fn loan(&self, peer: Peer) -> Loan {
        self.loans.get(&peer).copied().unwrap_or_default()
    }

    /// Moves the difference into or out of the pool.
    pub fn set_loan(&mut self, peer: Peer, loan: Loan) {
        let old = match loan == Loan::default() {
            true => self.loans.remove(&peer),
            false => self.loans.insert(peer, loan),
        };
        let total = |loan: Loan| loan.credit + loan.prefetched;
        self.free = self.free + old.map_or(0, total) - total(loan);
        if loan.credit == 0 {
            self.recallable.remove(&peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_of_any_size_keeps_to_the_limit_and_lends_what_two_ranks_would_have() {
        for limit in [1 << 20, 256 << 20, 8 << 30] {
            let alone = CreditLimits::of_job(limit, 2);
            for ranks in [2, 3, 16, 17, 64, 8192, 2_000_000] {
                let job = CreditLimits::of_job(limit, ranks);
                let lent = if job.may_borrow { job.pool } else { 0 };
                let unasked = job.first + job.free_envelopes * ENVELOPE_COST;
                assert!(
                    job.first >= LEAST_CREDIT && job.first + job.share.min(lent) >= alone.first
                );
                assert_eq!(job.most_envelopes, alone.most_envelopes);
                assert!(
                    ranks * unasked + lent <= limit || job.free_envelopes == 1,
                    "{limit} among {ranks}: {job:?}"
                );
            }
        }
    }
}
