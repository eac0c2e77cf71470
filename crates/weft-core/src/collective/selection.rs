//! The algorithms of each operation, and the rules that select one.
//!
//! All ranks must choose alike without talking. So a choice depends only on the number of ranks P,
//! on packed bytes (type maps may differ between ranks, signatures may not), on whether the host is
//! oversubscribed, on which ranks share a host, and for a reduction on its count and on whether it
//! commutes. Nothing depends on timing, which is why a reduction gives the same bits on every run.
//! A program whose counts disagree gets an error if its ranks still choose alike, and may hang if
//! they do not.
//!
//! These have one algorithm each:
//!
//! | Operation | Algorithm | Steps |
//! |---|---|---|
//! | scan, exscan | recursive doubling | log P |
//! | gatherv, scatterv | linear, since only the root knows the sizes | P / window |
//! | alltoallv, alltoallw | pairwise, since each rank knows only its own sizes | P / window |
//! | any alltoall in place | one swap at a time, so one block of memory is enough | P |
//! | neighbourhood collectives | linear | 1 |
//!
//! `tests/mpi/collective` has sizes on both sides of each threshold.

use super::hierarchy::Hierarchy;
use super::subcomm::Subcomm;
use crate::datatype::Buffer;
use crate::op::Op;

const KIB: usize = 1 << 10;

/// With this many ranks or fewer, log P steps are no fewer than P - 1.
const FEW_RANKS: usize = 3;

/// From this size, a message's bytes cost more than its start, so more but direct messages win.
const LARGE_BLOCK: usize = 8 * KIB;

/// Beyond this, an allreduce is worth dividing among the ranks.
const SMALL_ALLREDUCE: usize = 16 * KIB;

pub const BCAST_SEGMENT: usize = 128 * KIB;

/// What a choice depends on.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    ranks: usize,
    hierarchy: Option<&'a Hierarchy>,
    is_oversubscribed: bool,
    /// Of one block for gather, scatter and alltoall, and otherwise of all the data.
    bytes: usize,
    /// The last two are for reductions.
    count: usize,
    is_commutative: bool,
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn of(comm: &Subcomm<'a>, bytes: usize) -> Self {
        Self {
            ranks: comm.size,
            hierarchy: comm.hierarchy(),
            is_oversubscribed: comm.is_oversubscribed(),
            bytes,
            count: 0,
            is_commutative: true,
        }
    }

    #[inline(always)]
    pub fn of_reduction(comm: &Subcomm<'a>, vector: Buffer<'_>, op: &Op) -> Self {
        let (count, is_commutative) = (vector.count(), op.is_commutative());
        Self { count, is_commutative, ..Self::of(comm, vector.len()) }
    }

    /// Whether there are two levels, and operands may be combined host by host.
    #[inline(always)]
    fn has_levels(&self) -> bool {
        self.hierarchy.is_some_and(|it| self.is_commutative || it.is_consecutive())
    }

    /// A step then costs a turn of the scheduler and not a message, so the fewest steps win.
    #[inline(always)]
    fn wants_few_steps(&self) -> bool {
        self.is_oversubscribed && self.ranks > 2
    }

    fn has_large_shares(&self) -> bool {
        self.bytes / self.ranks >= LARGE_BLOCK
    }

    /// Whether every rank can be given a share, and reduce-scatter will not be slow at it.
    fn divides_well(&self) -> bool {
        self.count >= self.ranks && (self.is_commutative || self.has_large_shares())
    }
}

#[inline(always)]
pub fn is_worth_pipelining(ranks: usize, bytes: usize) -> bool {
    ranks > 4 && bytes > 4 * BCAST_SEGMENT
}

/// Whether a gather or a scatter gains by copying blocks together, to send fewer messages.
#[inline(always)]
pub fn is_worth_aggregating(ranks: usize, block: usize) -> bool {
    ranks > 4 && block <= KIB
}

#[derive(Clone, Copy)]
pub enum Barrier {
    /// log P steps that each double the number of ranks that a rank has heard from.
    Dissemination,
    /// Up and down a tree of radix 16.
    Knomial,
    /// Binomial trees on each host, and dissemination among the leaders.
    Hierarchical,
}

impl Barrier {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.has_levels() => Self::Hierarchical,
            _ if shape.wants_few_steps() => Self::Knomial,
            _ => Self::Dissemination,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Bcast {
    /// log P steps, in each of which the root sends everything.
    Binomial,
    /// A binary tree of segments, in which nobody sends the data more than twice.
    Pipelined,
    /// Among the leaders, then on each host.
    Hierarchical,
}

impl Bcast {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.has_levels() => Self::Hierarchical,
            _ if is_worth_pipelining(shape.ranks, shape.bytes) => Self::Pipelined,
            _ => Self::Binomial,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Gather {
    /// log P steps that copy the blocks at each level.
    Binomial,
    Linear,
}

impl Gather {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        if is_worth_aggregating(shape.ranks, shape.bytes) { Self::Binomial } else { Self::Linear }
    }
}

pub type Scatter = Gather;

#[derive(Clone, Copy)]
pub enum Allgather {
    /// log P steps through a packed copy of all the data.
    Bruck,
    /// P - 1 steps between the program's buffers.
    Ring,
}

impl Allgather {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        if shape.ranks > FEW_RANKS && !shape.has_large_shares() { Self::Bruck } else { Self::Ring }
    }
}

#[derive(Clone, Copy)]
pub enum Alltoall {
    /// log P steps that each move half of the data.
    Bruck,
    Pairwise,
}

impl Alltoall {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        if shape.ranks >= 8 && shape.bytes <= 256 { Self::Bruck } else { Self::Pairwise }
    }
}

#[derive(Clone, Copy)]
pub enum Reduce {
    /// log P steps with the whole vector, in rank order.
    Binomial,
    /// Reduce-scatter, then gather: each rank does 1/P of the arithmetic.
    Rabenseifner,
}

impl Reduce {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        let is_large = shape.ranks > 2 && shape.bytes > 64 * KIB && shape.divides_well();
        if is_large { Self::Rabenseifner } else { Self::Binomial }
    }
}

#[derive(Clone, Copy)]
pub enum Allreduce {
    /// log P steps with the whole vector, in rank order.
    RecursiveDoubling,
    /// Up and down a tree of radix 16, in rank order.
    Knomial,
    /// Reduce-scatter, then allgather: each rank does 1/P of the arithmetic.
    Rabenseifner,
    /// Binomial trees on each host, and recursive doubling among the leaders.
    Hierarchical,
}

impl Allreduce {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        let is_small = shape.bytes <= SMALL_ALLREDUCE;
        match shape {
            _ if is_small && shape.has_levels() => Self::Hierarchical,
            _ if !is_small && shape.divides_well() => Self::Rabenseifner,
            _ if shape.wants_few_steps() => Self::Knomial,
            _ => Self::RecursiveDoubling,
        }
    }
}

#[derive(Clone, Copy)]
pub enum ReduceScatter {
    /// log P steps that each halve the data. Needs an operation that commutes.
    RecursiveHalving,
    /// An allreduce in log P steps, of which each rank keeps its share.
    RecursiveDoubling,
    /// P - 1 steps of one share each, in rank order.
    Pairwise,
}

impl ReduceScatter {
    #[inline(always)]
    pub fn select(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.ranks <= FEW_RANKS || shape.has_large_shares() => Self::Pairwise,
            _ if shape.is_commutative => Self::RecursiveHalving,
            _ if shape.bytes <= SMALL_ALLREDUCE => Self::RecursiveDoubling,
            _ => Self::Pairwise,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(ranks: usize, bytes: usize, is_oversubscribed: bool) -> Shape<'static> {
        Shape {
            ranks,
            hierarchy: None,
            is_oversubscribed,
            bytes,
            count: bytes,
            is_commutative: true,
        }
    }

    #[test]
    fn an_oversubscribed_host_takes_the_knomial_tree_for_small_data() {
        assert!(matches!(Barrier::select(sum(16, 0, true)), Barrier::Knomial));
        assert!(matches!(Allreduce::select(sum(16, 8, true)), Allreduce::Knomial));
        assert!(matches!(Allreduce::select(sum(16, 1 << 20, true)), Allreduce::Rabenseifner));
        for shape in [sum(16, 8, false), sum(2, 8, true)] {
            assert!(matches!(Barrier::select(shape), Barrier::Dissemination));
            assert!(matches!(Allreduce::select(shape), Allreduce::RecursiveDoubling));
        }
    }
}
