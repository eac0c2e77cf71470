//! Buffers that have a part for each rank.

use std::ops::Range;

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
    Ranges(&'a Ranges<'a>),
}

/// Parts of one vector, which need not cover it or be in order.
pub struct Ranges<'a> {
    pub whole: Buffer<'a>,
    pub ranks: usize,
    /// The elements of a rank.
    pub range: &'a (dyn Fn(usize) -> Range<usize> + Sync),
}

impl<'a> Blocks<'a> {
    #[inline]
    pub fn get(self, index: usize) -> Buffer<'a> {
        match self {
            Self::Even(first) => first.elements((index * first.count()) as isize, first.count()),
            Self::Listed(buffers) => buffers[index],
            Self::Retained(buffers) => buffers[index].get(),
            Self::Partition(partition) => partition.share(index),
            Self::Ranges(ranges) => part(ranges.whole, (ranges.range)(index)),
        }
    }

    /// The blocks of `ranks` as one buffer, if blocks of this kind are adjacent.
    pub(super) fn joined(self, ranks: Range<usize>) -> Option<Buffer<'a>> {
        match self {
            Self::Even(first) => Some(row(first, ranks.start, ranks.len())),
            Self::Partition(it) => Some(part(it.whole, it.start(ranks.start)..it.start(ranks.end))),
            _ => None,
        }
    }

    /// The packed bytes of the longest of the first `blocks` blocks.
    pub(super) fn longest(self, blocks: usize) -> usize {
        match self {
            Self::Even(first) => first.len(),
            _ => (0..blocks).map(|index| self.get(index).len()).max().unwrap_or(0),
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

#[inline]
fn part(whole: Buffer<'_>, elements: Range<usize>) -> Buffer<'_> {
    whole.elements(elements.start as isize, elements.len())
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
#[derive(Clone, Copy)]
pub struct Partition<'a> {
    pub whole: Buffer<'a>,
    pub shares: Shares<'a>,
    pub ranks: usize,
    /// How many shares there are. Their holders are spread evenly over the ranks, from rank 0.
    pub lanes: usize,
}

impl<'a> Partition<'a> {
    pub fn new(whole: Buffer<'a>, shares: Shares<'a>, ranks: usize) -> Self {
        Self { whole, shares, ranks, lanes: ranks }
    }

    pub fn even(whole: Buffer<'a>, ranks: usize) -> Self {
        Self::new(whole, Shares::Even, ranks)
    }

    pub fn in_lanes(whole: Buffer<'a>, ranks: usize, lanes: usize) -> Self {
        Self { lanes, ..Self::even(whole, ranks) }
    }

    fn lanes_before(&self, rank: usize) -> usize {
        if self.lanes == self.ranks { rank } else { (rank * self.lanes).div_ceil(self.ranks) }
    }

    pub fn lane_of(&self, rank: usize) -> Option<usize> {
        Some(self.lanes_before(rank)).filter(|&lane| lane < self.lanes_before(rank + 1))
    }

    /// The number of the first element of `rank`'s share. One past the last rank, it is the count.
    pub fn start(&self, rank: usize) -> usize {
        let (count, lane) = (self.whole.count(), self.lanes_before(rank));
        match self.shares {
            // In proportion, so that a division into twice as many shares has the same seams.
            Shares::Even => {
                lane * (count / self.lanes) + (lane * (count % self.lanes)).div_ceil(self.lanes)
            }
            Shares::Ending(ends) => lane.checked_sub(1).map_or(0, |previous| ends[previous]),
        }
    }

    pub fn elements_of(&self, rank: usize) -> Range<usize> {
        self.start(rank)..self.start(rank + 1)
    }

    pub fn share(&self, rank: usize) -> Buffer<'a> {
        part(self.whole, self.elements_of(rank))
    }

    /// The rank whose share has `element`.
    pub fn holder_of(&self, element: usize) -> usize {
        let lane = match self.shares {
            Shares::Even => element * self.lanes / self.whole.count().max(1),
            Shares::Ending(ends) => ends.partition_point(|&end| end <= element),
        };
        lane * self.ranks / self.lanes
    }

    /// The elements of the longest share.
    pub fn longest(&self) -> usize {
        match self.shares {
            Shares::Even => self.whole.count().div_ceil(self.lanes),
            Shares::Ending(_) => {
                (0..self.ranks).map(|it| self.elements_of(it).len()).max().unwrap_or(0)
            }
        }
    }
}
