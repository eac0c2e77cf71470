//! Every algorithm that has an alternative, what it needs, and when it is used.
//!
//! All ranks must choose alike without talking. So a choice depends only on the number of ranks P,
//! on packed bytes (type maps may differ between ranks, signatures may not), on whether the job
//! outnumbers the cores of its one host, on which ranks share a host, and for a reduction on its
//! count and on whether it commutes. Nothing depends on timing, which is why a reduction gives the
//! same bits on every run. A program whose counts disagree gets an error if its ranks still choose
//! alike, and may hang if they do not.
//!
//! A team on several hosts, with more than one rank on some, runs barriers, broadcasts and small
//! allreduces through one leader on each host.
//!
//! These have one algorithm each:
//!
//! | Operation | Algorithm | Steps |
//! |---|---|---|
//! | scan, exscan | prefix doubling | log P |
//! | gatherv, scatterv | direct, since only the root knows the sizes | P / window |
//! | alltoallv, alltoallw | pairwise, since each rank knows only its own sizes | P / window |
//! | any alltoall in place | one swap at a time, so one block of memory is enough | P |
//! | neighbourhood collectives | direct | 1 |
//!
//! `tests/mpi/collective` has sizes on both sides of each threshold.

const KIB: usize = 1 << 10;

/// With this many ranks or fewer, log P steps are no fewer than P - 1.
const FEW_RANKS: usize = 3;

/// From this size, a message's bytes cost more than its start, so more but direct messages win.
const LARGE_BLOCK: usize = 8 * KIB;

pub enum Barrier {
    /// log P steps that each double the number of ranks that a rank has heard from.
    Dissemination,
    /// As [`Allreduce::Wide`].
    Wide,
}

pub fn barrier(ranks: usize, is_crowded: bool) -> Barrier {
    if is_crowded && ranks > 2 { Barrier::Wide } else { Barrier::Dissemination }
}

pub enum Bcast {
    /// log P steps, in each of which the root sends everything.
    Binomial,
    /// A binary tree of [`BCAST_SEGMENT`]s, in which nobody sends the data more than twice.
    Pipelined,
}

pub const BCAST_SEGMENT: usize = 128 * KIB;

pub fn bcast(ranks: usize, bytes: usize) -> Bcast {
    if ranks > 4 && bytes > 4 * BCAST_SEGMENT { Bcast::Pipelined } else { Bcast::Binomial }
}

/// For gather and scatter.
pub enum Rooted {
    /// log P steps. Needs equal blocks, and copies them at each level.
    Binomial,
    Direct,
}

pub fn rooted(ranks: usize, block: usize) -> Rooted {
    if ranks > 4 && block <= KIB { Rooted::Binomial } else { Rooted::Direct }
}

pub enum Allgather {
    /// log P steps through a packed copy of all the data.
    Bruck,
    /// P - 1 steps between the user's buffers.
    Ring,
}

pub fn allgather(ranks: usize, total: usize) -> Allgather {
    if ranks > FEW_RANKS && total / ranks < LARGE_BLOCK {
        Allgather::Bruck
    } else {
        Allgather::Ring
    }
}

pub enum Alltoall {
    /// log P steps that each move half of the data. Needs equal blocks.
    Bruck,
    Pairwise,
}

pub fn alltoall(ranks: usize, block: usize) -> Alltoall {
    if ranks >= 8 && block <= 256 { Alltoall::Bruck } else { Alltoall::Pairwise }
}

/// What the choice for a reduction depends on.
pub struct Reduction {
    pub ranks: usize,
    pub count: usize,
    pub bytes: usize,
    pub commutative: bool,
    pub is_crowded: bool,
}

impl Reduction {
    fn has_large_shares(&self) -> bool {
        self.bytes / self.ranks >= LARGE_BLOCK
    }

    /// Whether every rank can be given a share, and reduce-scatter will not be slow at it.
    fn splits_well(&self) -> bool {
        self.count >= self.ranks && (self.commutative || self.has_large_shares())
    }
}

pub enum Reduce {
    /// log P steps with the whole vector, in rank order.
    Binomial,
    /// Reduce-scatter, then gather: each rank does 1/P of the arithmetic.
    Split,
}

pub fn reduce(reduction: &Reduction) -> Reduce {
    if reduction.ranks > 2 && reduction.bytes > 64 * KIB && reduction.splits_well() {
        Reduce::Split
    } else {
        Reduce::Binomial
    }
}

pub enum Allreduce {
    /// log P steps with the whole vector, in rank order.
    Doubling,
    /// Up and down a tree with 16 branches, in rank order: few steps, in which few ranks work.
    Wide,
    /// Reduce-scatter, then allgather: each rank does 1/P of the arithmetic.
    Split,
}

/// Beyond this, an allreduce is worth sharing out.
const SMALL_ALLREDUCE: usize = 16 * KIB;

/// Whether an allreduce goes through leaders. They combine host by host, and share nothing out.
pub fn reduces_by_host(bytes: usize, allows_host_order: bool) -> bool {
    bytes <= SMALL_ALLREDUCE && allows_host_order
}

pub fn allreduce(reduction: &Reduction) -> Allreduce {
    if reduction.bytes > SMALL_ALLREDUCE && reduction.splits_well() {
        Allreduce::Split
    } else if reduction.is_crowded && reduction.ranks > 2 {
        Allreduce::Wide
    } else {
        Allreduce::Doubling
    }
}

pub enum ReduceScatter {
    /// log P steps that each halve the data. Needs an operation that commutes.
    Halving,
    /// An allreduce in log P steps, of which each rank keeps its share.
    Doubling,
    /// P - 1 steps of one share each, in rank order.
    Pairwise,
}

pub fn reduce_scatter(reduction: &Reduction) -> ReduceScatter {
    if reduction.ranks <= FEW_RANKS || reduction.has_large_shares() {
        ReduceScatter::Pairwise
    } else if reduction.commutative {
        ReduceScatter::Halving
    } else if reduction.bytes <= 16 * KIB {
        ReduceScatter::Doubling
    } else {
        ReduceScatter::Pairwise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_job_takes_the_wide_tree_for_small_data() {
        let sum = |ranks, bytes, is_crowded| {
            allreduce(&Reduction { ranks, count: bytes, bytes, commutative: true, is_crowded })
        };
        assert!(matches!((barrier(16, true), sum(16, 8, true)), (Barrier::Wide, Allreduce::Wide)));
        assert!(matches!(sum(16, 1 << 20, true), Allreduce::Split));
        for (ranks, is_crowded) in [(16, false), (2, true)] {
            assert!(matches!(barrier(ranks, is_crowded), Barrier::Dissemination));
            assert!(matches!(sum(ranks, 8, is_crowded), Allreduce::Doubling));
        }
    }
}
