//! What the standard promises of one rank's part of a window.
//!
//! The checker is told when calls begin and end, and reads the part's memory at those moments. It
//! knows nothing of the protocols or of the programs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use weft_core::window::LockKind;

use super::layout::{CELL, COUNTER, DATA, Footprint, PART_BYTES, SUMS, WORD, gaps, word};
use crate::messages::content;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Stores the content that goes with the operation's serial number.
    Put,
    Get,
    /// Adds the serial number to each word.
    Add,
    FetchAndIncrement,
    /// Stores the serial number in place of this value.
    CompareAndSwap(u64),
}

/// An operation that is not yet complete at both ends.
#[derive(Clone, Debug)]
pub struct Record {
    pub serial: usize,
    pub origin: usize,
    pub effect: Effect,
    pub footprint: Footprint,
}

struct Pending {
    record: Record,
    /// How many epochs its origin had started here by `MPI_Win_start`.
    epoch: usize,
    /// The increments that were complete when it was issued.
    earlier_increments: u64,
}

/// An exclusive lock, with the part as it was at the grant and what its holder has touched since.
struct Snapshot {
    memory: Vec<u8>,
    touched: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Checker {
    rank: usize,
    /// The part with every complete put and addition, and no other.
    expected: Vec<u8>,
    pending: Vec<Pending>,
    /// What fetch-and-adds have returned, and the latest value of each origin.
    counts: BTreeSet<u64>,
    latest_count: BTreeMap<usize, u64>,
    /// The values that compare-and-swaps have offered, and each replaced value's successor.
    offered: BTreeSet<u64>,
    successors: BTreeMap<u64, u64>,
    holders: BTreeMap<usize, LockKind>,
    snapshot: Option<Snapshot>,
    /// By origin: how many epochs have been posted for it, and how many it has started.
    epochs: BTreeMap<usize, [usize; 2]>,
}

impl Checker {
    pub fn new(rank: usize, memory: &[u8]) -> Self {
        Self { rank, expected: memory.to_vec(), offered: [0].into(), ..Self::default() }
    }

    /// Where a put, or else a get, would conflict with no pending operation.
    pub fn room_for(&self, is_put: bool) -> Vec<Range<usize>> {
        gaps(DATA, self.spans(|effect| effect == Effect::Put || is_put && effect == Effect::Get))
    }

    pub fn issued(&mut self, record: Record) {
        if let Effect::CompareAndSwap(_) = record.effect {
            self.offered.insert(record.serial as u64);
        }
        if let Some(snapshot) = &mut self.snapshot
            && self.holders.contains_key(&record.origin)
        {
            snapshot.touched.push(record.footprint.span.clone());
        }
        let epoch = self.epochs.get(&record.origin).map_or(0, |epochs| epochs[1]);
        self.pending.push(Pending { record, epoch, earlier_increments: self.counts.len() as u64 });
    }

    /// An operation that fetches is complete at its origin, whose buffer holds `result`. The
    /// operations of one origin are reported in the order of issue.
    pub fn fetched(&mut self, serial: usize, result: &[u8]) {
        let position = self.pending.iter().position(|it| it.record.serial == serial).unwrap();
        let Pending { record, earlier_increments, .. } = self.pending.remove(position);
        let what = format_args!("{record:?} on rank {}", self.rank);
        match record.effect {
            Effect::Get => {
                for block in record.footprint.blocks() {
                    let got = &result[record.footprint.at_origin(&block)];
                    assert!(*got == self.expected[block], "data: {what} got wrong bytes");
                }
            }
            Effect::FetchAndIncrement => {
                let count = word(result, 0);
                let is_new = count >= earlier_increments && self.counts.insert(count);
                assert!(is_new, "exactly once: {what} got {count}, which is old");
                let previous = self.latest_count.insert(record.origin, count);
                assert!(previous < Some(count), "order: {what} overtook an earlier one");
            }
            Effect::CompareAndSwap(expected) => {
                let old = word(result, 0);
                assert!(self.offered.contains(&old), "data: {what} got {old}");
                let is_first =
                    old != expected || self.successors.insert(old, serial as u64).is_none();
                assert!(is_first, "atomicity: {what} replaced what another had replaced");
            }
            Effect::Put | Effect::Add => unreachable!("it fetches nothing"),
        }
    }

    /// The puts and additions of `origin` must now be in `memory`.
    pub fn flushed(&mut self, origin: usize, memory: &[u8]) {
        self.complete(memory, |pending| pending.record.origin == origin);
    }

    pub fn posted(&mut self, origin: usize) {
        self.epochs.entry(origin).or_default()[0] += 1;
    }

    pub fn started(&mut self, origin: usize) {
        let [posted, started] = self.epochs.entry(origin).or_default();
        *started += 1;
        assert!(started <= posted, "order: rank {origin} started before rank {} posted", self.rank);
    }

    /// The exposure epoch has ended, so all that was issued in it must be in `memory`.
    pub fn waited(&mut self, memory: &[u8]) {
        let epochs = self.epochs.clone();
        self.complete(memory, |pending| {
            epochs.get(&pending.record.origin).is_some_and(|&[posted, _]| pending.epoch <= posted)
        });
    }

    /// Every rank has closed its epochs and reached a barrier.
    pub fn quiesced(&mut self, memory: &[u8]) {
        self.complete(memory, |_| true);
        assert!(self.pending.is_empty(), "a barrier was reached in an epoch");
        let chain = std::iter::successors(Some(0), |value| self.successors.get(value).copied());
        let (swaps, last) = chain.enumerate().last().unwrap();
        let is_chain = (swaps, last) == (self.successors.len(), word(memory, CELL.start));
        assert!(is_chain, "atomicity: the swaps on rank {} do not form one chain", self.rank);
    }

    /// `origin` is known to hold the lock.
    pub fn locked(&mut self, origin: usize, kind: LockKind, memory: &[u8]) {
        self.holders.insert(origin, kind);
        let is_exclusive = self.holders.values().any(|&kind| kind == LockKind::Exclusive);
        let Self { rank, holders, .. } = self;
        assert!(!is_exclusive || holders.len() == 1, "exclusion: {holders:?} all hold rank {rank}");
        if kind == LockKind::Exclusive {
            self.snapshot = Some(Snapshot { memory: memory.to_vec(), touched: Vec::new() });
        }
    }

    /// `origin` is about to give up any lock that it holds.
    pub fn unlocking(&mut self, origin: usize, memory: &[u8]) {
        if self.holders.remove(&origin) == Some(LockKind::Exclusive) {
            let snapshot = self.snapshot.take().unwrap();
            for gap in gaps(0..PART_BYTES, snapshot.touched) {
                let is_same = memory[gap.clone()] == snapshot.memory[gap];
                assert!(
                    is_same,
                    "exclusion: rank {} changed under rank {origin}'s lock",
                    self.rank
                );
            }
        }
    }

    fn spans(&self, is_wanted: impl Fn(Effect) -> bool) -> Vec<Range<usize>> {
        let records = self.pending.iter().map(|pending| &pending.record);
        records.filter(|it| is_wanted(it.effect)).map(|it| it.footprint.span.clone()).collect()
    }

    /// Completes the chosen puts and additions, and checks the whole part.
    fn complete(&mut self, memory: &[u8], is_chosen: impl Fn(&Pending) -> bool) {
        let is_done = |it: &mut Pending| {
            matches!(it.record.effect, Effect::Put | Effect::Add) && is_chosen(it)
        };
        for Pending { record, .. } in self.pending.extract_if(.., is_done) {
            record.apply(&mut self.expected);
        }
        let rank = self.rank;
        for gap in gaps(DATA, self.spans(|effect| effect == Effect::Put)) {
            let is_right = memory[gap.clone()] == self.expected[gap.clone()];
            assert!(is_right, "data: bytes {gap:?} of rank {rank} are not those of the last puts");
        }

        // A pending addition may or may not have been applied.
        let records = || self.pending.iter().map(|pending| &pending.record);
        if memory[SUMS] != self.expected[SUMS] {
            let mut most = self.expected.clone();
            records().filter(|it| it.effect == Effect::Add).for_each(|it| it.apply(&mut most));
            for at in SUMS.step_by(WORD) {
                let (sum, allowed) = (word(memory, at), word(&self.expected, at)..=word(&most, at));
                assert!(
                    allowed.contains(&sum),
                    "exactly once: a sum of rank {rank} is {sum}, not {allowed:?}"
                );
            }
        }
        let pending = records().filter(|it| it.effect == Effect::FetchAndIncrement).count();
        let (count, least) = (word(memory, COUNTER.start), self.counts.len() as u64);
        let allowed = least..=least + pending as u64;
        assert!(
            allowed.contains(&count),
            "exactly once: rank {rank} counts {count}, not {allowed:?}"
        );
    }
}

impl Record {
    fn apply(&self, memory: &mut [u8]) {
        let data = content(self.serial, self.footprint.span.len());
        for block in self.footprint.blocks() {
            if self.effect == Effect::Put {
                memory[block.clone()].copy_from_slice(&data[self.footprint.at_origin(&block)]);
                continue;
            }
            for at in block.step_by(WORD) {
                let sum = word(memory, at) + self.serial as u64;
                memory[at..at + WORD].copy_from_slice(&sum.to_ne_bytes());
            }
        }
    }
}
