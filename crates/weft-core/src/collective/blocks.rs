//! Buffers that have a part for each rank.

use crate::datatype::{Buffer, RetainedBuffer};

/// One buffer for each rank of a group, or for each neighbour.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// The first of a row of equal blocks.
    Even(Buffer<'a>),
    Listed(&'a [Buffer<'a>]),
    Retained(&'a [RetainedBuffer]),
    /// The shares of one vector.
    Partition(&'a Partition<'a>),
}

impl<'a> Blocks<'a> {
    #[inline]
    pub fn get(self, index: usize) -> Buffer<'a> {
        match self {
            Self::Even(first) => first.elements((index * first.count()) as isize, first.count()),
            Self::Listed(buffers) => buffers[index],
            Self::Retained(buffers) => buffers[index].get(),
            Self::Partition(partition) => partition.share(index),
        }
    }

    /// The packed bytes of the first `blocks` blocks.
    pub(super) fn total_len(self, blocks: usize) -> usize {
        match self {
            Self::Even(first) => first.len() * blocks,
            _ => (0..blocks).map(|index| self.get(index).len()).sum(),
        }
    }
}

/// `blocks` equal blocks as one buffer, from the one numbered `start`.
#[inline]
pub fn row(first: Buffer<'_>, start: usize, blocks: usize) -> Buffer<'_> {
    first.elements((start * first.count()) as isize, blocks * first.count())
}

/// How a vector is divided among the ranks, in order.
#[derive(Clone, Copy)]
pub enum Shares<'a> {
    /// As equally as its count allows.
    Even,
    /// For each rank, the number of the element that follows its share.
    Ending(&'a [usize]),
}

/// A vector and its division.
pub struct Partition<'a> {
    pub whole: Buffer<'a>,
    pub shares: Shares<'a>,
    pub ranks: usize,
}

impl<'a> Partition<'a> {
    pub fn even(whole: Buffer<'a>, ranks: usize) -> Self {
        Self { whole, shares: Shares::Even, ranks }
    }

    /// The number of the first element of `rank`'s share. One past the last rank, it is the count.
    pub fn start(&self, rank: usize) -> usize {
        let count = self.whole.count();
        match self.shares {
            Shares::Even => rank * (count / self.ranks) + rank.min(count % self.ranks),
            Shares::Ending(ends) => rank.checked_sub(1).map_or(0, |previous| ends[previous]),
        }
    }

    pub fn share(&self, rank: usize) -> Buffer<'a> {
        let start = self.start(rank);
        self.whole.elements(start as isize, self.start(rank + 1) - start)
    }
}
