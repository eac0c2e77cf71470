//! The preconditions of each algorithm, and the rules that select one.
//!
//! All ranks must choose alike without talking. So a choice depends only on the number of ranks P,
//! on packed bytes (type maps may differ between ranks, signatures may not), on whether the host is
//! oversubscribed, on which ranks share a host, on whether they have mapped memory, and for a
//! reduction on its count and on whether it commutes. A program whose counts disagree gets an error
//! if its ranks still choose alike, and may hang if they do not.
//!
//! Only blocking calls have mapped memory, and not from the start. A reduction must give the same
//! bits with and without it. So on one host it has just two orders: that of a ring where
//! [`Shape::wants_host_ring`], and otherwise the pairwise order of `algorithm::pairing`.
//!
//! These have one algorithm each:
//!
//! | Operation | Algorithm | Steps |
//! |---|---|---|
//! | scan, exscan | recursive doubling | log P |
//! | gatherv, scatterv | linear, since only the root knows the sizes | P / window |
//! | alltoallv, alltoallw | pairwise, since each rank knows only its own sizes | P / window |
//! | neighbourhood collectives | linear | 1 |
//!
//! `tests/mpi/collective` has sizes on both sides of each threshold.

use std::ops::Range;

use weft_settings::collectives::Algorithm;
pub use weft_settings::collectives::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Gather, Reduce, ReduceScatter, Scatter,
};

use super::hierarchy::Hierarchy;
use super::shared::{LONGEST_ELEMENT, LONGEST_POST, RADIX};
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

const MEDIUM: Range<usize> = SMALL_ALLREDUCE + 1..64 * KIB + 1;

/// The peers that a rank can expect to keep connections to.
const CONNECTED_PEERS: usize = 32;

/// What a host's ranks send in one step of a multileader algorithm. It takes about one latency.
pub const MULTILEADER_STEP: usize = 32 * KIB;

/// Data's copies on its way between hosts take as long as a port takes to send it this many times.
pub const COPIES_ON_THE_WAY: usize = 16;

pub const BCAST_SEGMENT: usize = 128 * KIB;

/// What a choice depends on.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    ranks: usize,
    hierarchy: Option<&'a Hierarchy>,
    is_on_one_host: bool,
    is_oversubscribed: bool,
    has_shared_memory: bool,
    /// How many lanes make this call at once, through the same adapters.
    lanes: usize,
    /// Of one block for gather, scatter and alltoall, and otherwise of all the data.
    bytes: usize,
    /// The last three are for reductions.
    count: usize,
    element: usize,
    is_commutative: bool,
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn of(comm: &Subcomm<'a>, bytes: usize) -> Self {
        Self {
            ranks: comm.size,
            hierarchy: comm.hierarchy(),
            is_on_one_host: comm.is_on_one_host(),
            is_oversubscribed: comm.placement().is_oversubscribed,
            has_shared_memory: comm.has_shared_memory(),
            lanes: comm.lanes(),
            bytes,
            count: 0,
            element: 1,
            is_commutative: true,
        }
    }

    #[inline(always)]
    pub fn of_reduction(comm: &Subcomm<'a>, vector: Buffer<'_>, op: &Op) -> Self {
        let (count, element) = (vector.count(), vector.datatype().size());
        Self { count, element, is_commutative: op.is_commutative(), ..Self::of(comm, vector.len()) }
    }

    /// Whether there are two levels, and operands may be combined host by host.
    #[inline(always)]
    fn has_levels(&self) -> bool {
        self.hierarchy.is_some_and(|it| self.is_commutative || it.is_consecutive())
    }

    /// Whether every host has at least `ranks` ranks, in two levels.
    #[inline(always)]
    fn has_hosts_of(&self, ranks: usize) -> bool {
        self.has_levels() && self.hierarchy.is_some_and(|it| it.narrowest >= ranks)
    }

    #[inline(always)]
    fn hosts(&self) -> usize {
        self.hierarchy.map_or(0, |it| it.hosts())
    }

    /// A wide step saves several latencies, and costs a pass through each host's tree.
    #[inline(always)]
    fn wants_multileader(&self) -> bool {
        self.has_hosts_of(4) && self.hosts() > 4 && self.bytes * 8 <= MULTILEADER_STEP
    }

    /// A rank then holds at most one piece, of up to 16 KiB.
    #[inline(always)]
    fn wants_tree_for_each_piece(&self) -> bool {
        self.has_hosts_of(self.bytes.div_ceil(16 * KIB).max(4)) && self.hosts() > 4
    }

    /// It takes two steps between hosts. Below these lengths, one step with the whole vector and its
    /// copies costs less. Above them, a ring of all of a host's ranks does less work.
    #[inline(always)]
    fn wants_multileader_split(&self) -> bool {
        let (hosts, ranks) = (self.hosts(), self.hierarchy.map_or(0, |it| it.narrowest));
        let longest = match self.is_commutative {
            true => (ranks * ranks).min(2 * KIB) * KIB,
            false => SMALL_ALLREDUCE,
        };
        self.has_hosts_of(hosts)
            && hosts > 4
            && 2 * self.count >= hosts
            && (36 * KIB / (hosts + COPIES_ON_THE_WAY) + 1..=longest).contains(&self.bytes)
    }

    /// A step then costs a turn of the scheduler and not a message, so the fewest steps win.
    #[inline(always)]
    fn wants_few_steps(&self) -> bool {
        self.is_oversubscribed && self.ranks > 2
    }

    #[inline(always)]
    fn has_large_shares(&self) -> bool {
        self.bytes / self.ranks >= LARGE_BLOCK
    }

    /// A ring copies nothing and has two peers, but takes P - 1 steps.
    #[inline(always)]
    fn wants_ring(&self) -> bool {
        let share = if self.ranks <= CONNECTED_PEERS { LARGE_BLOCK } else { 8 * LARGE_BLOCK };
        self.ranks <= FEW_RANKS || self.bytes / self.ranks >= share
    }

    /// Within a host a step is cheaper, and a ring moves the least data between caches.
    #[inline(always)]
    fn wants_host_ring(&self) -> bool {
        self.bytes > SMALL_ALLREDUCE
            && self.is_on_one_host
            && self.is_commutative
            && self.count >= self.ranks
            && self.bytes / self.ranks >= 2 * KIB
            && !self.wants_few_steps()
    }

    /// Whether every rank can be given a share, and reduce-scatter will not be slow at it.
    #[inline(always)]
    fn divides_well(&self) -> bool {
        self.count >= self.ranks && (self.is_commutative || self.has_large_shares())
    }

    #[inline(always)]
    fn can_reduce_in_shared_memory(&self) -> bool {
        self.has_shared_memory && (1..=LONGEST_ELEMENT).contains(&self.element)
    }

    /// Whether posts beat messages. Among few ranks a post saves hardly a step or a copy, and the
    /// transport suits its stores to the pair's caches. Posts then win only at these `sizes`, both
    /// between cores that share a cache and between chiplets.
    #[inline(always)]
    fn wants_posts(&self, sizes: Range<usize>) -> bool {
        (self.ranks > FEW_RANKS || sizes.contains(&self.bytes) || self.wants_few_steps())
            && self.has_shared_memory
    }

    /// Whether one rank should reduce for its whole group in shared memory.
    #[inline(always)]
    fn is_too_short_to_share(&self) -> bool {
        let longest = if self.wants_few_steps() { SMALL_ALLREDUCE } else { KIB };
        self.bytes <= longest || self.bytes * self.ranks <= 2 * SMALL_ALLREDUCE
    }

    /// Ranks that form one group in shared memory each reduce all the operands. Where they take turns
    /// on a core, that work adds up to more than a tree of messages takes.
    #[inline(always)]
    fn would_repeat_work(&self) -> bool {
        self.wants_few_steps()
            && self.ranks <= RADIX
            && self.bytes * self.ranks > 2 * SMALL_ALLREDUCE
    }

    /// Whether a block for each rank fits one post.
    #[inline(always)]
    fn can_post_row(&self) -> bool {
        self.has_shared_memory && self.bytes * self.ranks <= LONGEST_POST
    }
}

#[inline(always)]
fn is_worth_pipelining(ranks: usize, bytes: usize) -> bool {
    ranks > 4 && bytes > 4 * BCAST_SEGMENT
}

/// Whether a gather or a scatter gains by copying blocks together, to send fewer messages.
#[inline(always)]
pub fn is_worth_aggregating(ranks: usize, block: usize) -> bool {
    ranks > 4 && block <= KIB
}

/// The choice among the algorithms of one operation.
pub trait Select: Algorithm {
    /// The precondition.
    fn is_possible(self, shape: Shape<'_>) -> bool;

    fn preferred(shape: Shape<'_>) -> Self;

    #[inline(always)]
    fn select(comm: &Subcomm<'_>, shape: Shape<'_>) -> Self {
        let Shape { bytes, count, element, is_commutative, .. } = shape;
        if !comm.placement().is_plain {
            return select_in_general(comm, bytes, count, element, is_commutative);
        }
        // Most of each rule then folds away.
        let is_on_one_host = comm.placement().is_on_one_host;
        Self::preferred(Shape {
            hierarchy: None,
            is_oversubscribed: false,
            lanes: 1,
            is_on_one_host,
            ..shape
        })
    }
}

/// It takes the shape in registers, so that the plain case builds none in memory.
#[inline(never)]
fn select_in_general<A: Select>(
    comm: &Subcomm<'_>,
    bytes: usize,
    count: usize,
    element: usize,
    is_commutative: bool,
) -> A {
    let shape = Shape { count, element, is_commutative, ..Shape::of(comm, bytes) };
    let forced = A::forced(&comm.placement().forced).filter(|it| it.is_possible(shape));
    let chosen = forced.unwrap_or_else(|| A::preferred(shape));
    if let Some(observer) = &comm.placement().observer {
        observer.count_algorithm([A::OPERATION, chosen.name(), comm.describe()]);
    }
    chosen
}

impl Select for Barrier {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Dissemination | Self::Knomial => true,
            Self::Shared => shape.has_shared_memory,
            Self::Hierarchical => shape.has_levels(),
            Self::Multileader => shape.has_hosts_of(2),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.has_shared_memory => Self::Shared,
            _ if shape.has_levels() && shape.wants_multileader() => Self::Multileader,
            _ if shape.has_levels() => Self::Hierarchical,
            _ if shape.wants_few_steps() => Self::Knomial,
            _ => Self::Dissemination,
        }
    }
}

impl Select for Bcast {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Binomial | Self::Pipelined => true,
            Self::Shared => shape.has_shared_memory,
            Self::Hierarchical | Self::SplitRail => shape.has_levels(),
            Self::Multileader => shape.has_hosts_of(2),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.wants_posts(512 * KIB..usize::MAX) => Self::Shared,
            _ if shape.has_levels() && shape.wants_tree_for_each_piece() => Self::Multileader,
            _ if shape.has_levels() && shape.bytes > 4 * KIB => Self::SplitRail,
            _ if shape.has_levels() => Self::Hierarchical,
            _ if is_worth_pipelining(shape.ranks, shape.bytes) => Self::Pipelined,
            _ => Self::Binomial,
        }
    }
}

/// A scatter is a gather run backwards. But only in a gather do posts let all ranks run ahead of the
/// root, which saves turns of the scheduler.
macro_rules! select_like_gather {
    ($($operation:ident: $runs_ahead:literal),*) => {$(
        impl Select for $operation {
            fn is_possible(self, shape: Shape<'_>) -> bool {
                match self {
                    Self::Binomial | Self::Linear => true,
                    Self::Shared => shape.can_post_row(),
                    Self::Hierarchical | Self::Multileader => shape.has_levels(),
                }
            }

            #[inline(always)]
            fn preferred(shape: Shape<'_>) -> Self {
                let is_small = is_worth_aggregating(shape.ranks, shape.bytes);
                match shape {
                    _ if shape.ranks <= 4 => Self::Linear,
                    // A tree of hosts saves the root messages, and copies the data at every level.
                    _ if shape.hierarchy.is_some_and(|it| it.widest * shape.bytes <= 2 * KIB) => Self::Hierarchical,
                    _ if shape.has_levels() => Self::Multileader,
                    _ if is_small && shape.can_post_row() => Self::Shared,
                    _ if $runs_ahead && shape.wants_few_steps() && shape.can_post_row() => Self::Shared,
                    _ if is_small => Self::Binomial,
                    _ => Self::Linear,
                }
            }
        }
    )*};
}

select_like_gather!(Gather: true, Scatter: false);

impl Select for Allgather {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Bruck | Self::Ring => true,
            Self::Shared => shape.has_shared_memory,
            Self::Hierarchical | Self::SplitRail => shape.has_levels(),
            Self::Multileader => shape.has_hosts_of(shape.hosts()),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.has_shared_memory && shape.bytes <= KIB => Self::Shared,
            _ if shape.wants_posts(MEDIUM) => Self::Shared,
            _ if shape.has_hosts_of(shape.hosts()) && shape.bytes <= 16 * KIB * shape.hosts() => {
                Self::Multileader
            }
            // Each lane has two peers for each host that it fetches from.
            _ if shape.has_hosts_of((2 * shape.hosts()).div_ceil(CONNECTED_PEERS)) => {
                Self::SplitRail
            }
            _ if shape.has_levels() => Self::Hierarchical,
            _ if shape.wants_ring() || (shape.is_on_one_host && shape.has_large_shares()) => {
                Self::Ring
            }
            _ => Self::Bruck,
        }
    }
}

impl Select for Alltoall {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Bruck | Self::Pairwise => true,
            Self::Shared => shape.can_post_row(),
            Self::Hierarchical => shape.has_levels(),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        let Shape { ranks, bytes, .. } = shape;
        // Gathering by host divides a rank's peers and messages by the size of a host. With many
        // small hosts, log P steps through the whole data still cost less than those messages.
        let is_worth_gathering = |hierarchy: &Hierarchy| {
            let longest = if ranks > 8 * CONNECTED_PEERS { 8 * LARGE_BLOCK } else { KIB };
            bytes <= longest
                && (shape.hosts() <= CONNECTED_PEERS || hierarchy.widest.pow(2) * bytes >= KIB)
        };
        match shape {
            _ if ranks < 8 => Self::Pairwise,
            _ if shape.hierarchy.is_some_and(is_worth_gathering) => Self::Hierarchical,
            _ if bytes <= KIB && shape.can_post_row() => Self::Shared,
            _ if bytes <= 256 => Self::Bruck,
            _ => Self::Pairwise,
        }
    }
}

impl Select for Reduce {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Binomial | Self::Rabenseifner => true,
            Self::Shared => shape.can_reduce_in_shared_memory(),
            Self::SplitRail => shape.has_levels(),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        // The root has to take in the whole vector in any case, so one other rank cannot help it.
        let can_divide = shape.ranks > 2 && shape.count >= shape.ranks;
        match shape {
            _ if shape.has_levels() => Self::SplitRail,
            _ if can_divide && shape.wants_host_ring() => Self::Rabenseifner,
            _ if shape.wants_posts(2 * KIB..usize::MAX) && shape.can_reduce_in_shared_memory() => {
                match shape.bytes > SMALL_ALLREDUCE {
                    true if can_divide => Self::Rabenseifner,
                    _ => Self::Shared,
                }
            }
            _ if can_divide && shape.bytes * shape.lanes > 64 * KIB && shape.divides_well() => {
                Self::Rabenseifner
            }
            _ => Self::Binomial,
        }
    }
}

impl Select for Allreduce {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::RecursiveDoubling | Self::Knomial | Self::Rabenseifner => true,
            Self::Ring => shape.is_commutative,
            Self::Shared => shape.can_reduce_in_shared_memory(),
            Self::Multileader => shape.has_hosts_of(2),
            Self::MultileaderSplit => shape.has_hosts_of(shape.hosts()),
            Self::SplitRail => shape.has_levels(),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        match shape {
            _ if shape.wants_posts(MEDIUM) && shape.can_reduce_in_shared_memory() => {
                match shape.is_too_short_to_share() {
                    true if shape.would_repeat_work() => Self::Knomial,
                    true => Self::Shared,
                    false => Self::Rabenseifner,
                }
            }
            _ if shape.has_levels() => match shape {
                _ if shape.wants_multileader_split() => Self::MultileaderSplit,
                _ if shape.wants_multileader() => Self::Multileader,
                _ => Self::SplitRail,
            },
            _ if shape.wants_host_ring() => Self::Rabenseifner,
            _ if shape.bytes * shape.lanes > SMALL_ALLREDUCE && shape.divides_well() => {
                Self::Rabenseifner
            }
            _ if shape.wants_knomial() => Self::Knomial,
            _ => Self::RecursiveDoubling,
        }
    }
}

impl Shape<'_> {
    /// For an allreduce of the whole vector by messages. Recursive doubling has the pairwise order
    /// only on a power of two.
    #[inline(always)]
    pub fn wants_knomial(&self) -> bool {
        self.wants_few_steps() || (self.is_on_one_host && !self.ranks.is_power_of_two())
    }
}

impl Select for ReduceScatter {
    fn is_possible(self, shape: Shape<'_>) -> bool {
        match self {
            Self::Allreduce | Self::Pairwise => true,
            Self::RecursiveHalving | Self::Ring => shape.is_commutative,
            Self::Shared => shape.can_reduce_in_shared_memory(),
            Self::SharedRing => shape.can_reduce_in_shared_memory() && shape.is_commutative,
            Self::SplitRail => shape.has_levels(),
        }
    }

    #[inline(always)]
    fn preferred(shape: Shape<'_>) -> Self {
        let is_shared = shape.wants_posts(MEDIUM) && shape.can_reduce_in_shared_memory();
        match shape {
            _ if shape.has_levels() => Self::SplitRail,
            _ if shape.wants_host_ring() && is_shared => Self::SharedRing,
            _ if shape.wants_host_ring() => Self::Ring,
            _ if shape.ranks <= FEW_RANKS && shape.is_commutative && !shape.wants_few_steps() => {
                Self::Ring
            }
            _ if is_shared => Self::Shared,
            _ if !shape.is_on_one_host && shape.is_commutative => match shape.wants_ring() {
                true => Self::Ring,
                false => Self::RecursiveHalving,
            },
            _ if shape.ranks > FEW_RANKS && shape.bytes <= SMALL_ALLREDUCE => Self::Allreduce,
            _ => Self::Pairwise,
        }
    }
}

#[cfg(test)]
mod tests {
    use weft_pmi::Layout;

    use super::*;

    fn sum(ranks: usize, bytes: usize, is_oversubscribed: bool) -> Shape<'static> {
        Shape {
            ranks,
            hierarchy: None,
            is_on_one_host: true,
            is_oversubscribed,
            has_shared_memory: false,
            lanes: 1,
            bytes,
            count: bytes,
            element: 1,
            is_commutative: true,
        }
    }

    #[test]
    fn an_oversubscribed_host_takes_the_knomial_tree_for_small_data() {
        assert_eq!(Barrier::preferred(sum(16, 0, true)), Barrier::Knomial);
        assert_eq!(Allreduce::preferred(sum(16, 8, true)), Allreduce::Knomial);
        assert_eq!(Allreduce::preferred(sum(16, 1 << 20, true)), Allreduce::Rabenseifner);
        for shape in [sum(16, 8, false), sum(2, 8, true)] {
            assert_eq!(Barrier::preferred(shape), Barrier::Dissemination);
            assert_eq!(Allreduce::preferred(shape), Allreduce::RecursiveDoubling);
        }
    }

    #[test]
    fn an_oversubscribed_host_posts_longer_blocks_and_repeats_no_long_reduction() {
        let shape = |bytes, is_oversubscribed| Shape {
            has_shared_memory: true,
            ..sum(16, bytes, is_oversubscribed)
        };
        assert_eq!(Gather::preferred(shape(3000, true)), Gather::Shared);
        assert_eq!(Gather::preferred(shape(3000, false)), Gather::Linear);
        assert_eq!(Allreduce::preferred(shape(800, true)), Allreduce::Shared);
        assert_eq!(Allreduce::preferred(shape(3000, true)), Allreduce::Knomial);
    }

    fn for_all_shapes(hierarchy: Option<&Hierarchy>, check: impl Fn(Shape<'_>)) {
        let sizes = (0..26).flat_map(|power| [1 << power, (1 << power) + 1, 3 << power]);
        for count in sizes.chain([0]) {
            for (ranks, element) in
                (1..40).chain([128]).flat_map(|it| [(it, 1), (it, 8), (it, 5000)])
            {
                for flags in 0..4 {
                    let (is_commutative, is_on_one_host) = (flags & 1 == 0, hierarchy.is_none());
                    let shape = sum(ranks, count * element, flags & 2 == 0);
                    check(Shape {
                        hierarchy,
                        is_on_one_host,
                        count,
                        element,
                        is_commutative,
                        ..shape
                    });
                }
            }
        }
    }

    #[test]
    fn the_preferred_algorithm_is_possible() {
        fn check<A: Select>(shape: Shape<'_>) {
            assert!(A::preferred(shape).is_possible(shape), "{:?}", A::preferred(shape));
        }
        let cyclic = Hierarchy::new(Layout::from_hosts((0..40).map(|it| it % 6)).unwrap(), 0);
        for (hierarchy, has_shared_memory) in [(None, false), (None, true), (Some(&cyclic), false)]
        {
            for_all_shapes(hierarchy, |shape| {
                let shape = Shape { has_shared_memory, ..shape };
                check::<Reduce>(shape);
                check::<Allreduce>(shape);
                check::<ReduceScatter>(shape);
                let shape = Shape { is_commutative: true, ..shape };
                check::<Barrier>(shape);
                check::<Bcast>(shape);
                check::<Gather>(shape);
                check::<Scatter>(shape);
                check::<Allgather>(shape);
                check::<Alltoall>(shape);
            });
        }
    }

    #[test]
    fn mapped_memory_does_not_change_the_order_of_a_reduction() {
        let rings = |shape: Shape<'_>| {
            let chosen = ReduceScatter::preferred(shape);
            assert_ne!(chosen, ReduceScatter::RecursiveHalving);
            let is_ring = matches!(chosen, ReduceScatter::Ring | ReduceScatter::SharedRing);
            let in_reduce = is_ring && Reduce::preferred(shape) == Reduce::Rabenseifner;
            [is_ring, in_reduce, is_ring && Allreduce::preferred(shape) == Allreduce::Rabenseifner]
        };
        for_all_shapes(None, |shape| {
            // A rank that is alone maps nothing.
            assert_eq!(rings(shape), rings(Shape { has_shared_memory: shape.ranks > 1, ..shape }));
        });
    }
}
