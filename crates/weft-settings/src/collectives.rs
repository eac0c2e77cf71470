//! The algorithms of each collective operation, by name, and the setting that forces them.
//!
//! `collective/selection.rs` in `weft-core` has their preconditions, and the rules that pick one.

use crate::value::Value;

/// The algorithms of one operation.
pub trait Algorithm: Copy + PartialEq + std::fmt::Debug + 'static {
    const OPERATION: &'static str;
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    fn forced(setting: &Collectives) -> Option<Self>;
}

macro_rules! algorithms {
    ($($type:ident $field:ident $operation:literal {
        $($(#[$doc:meta])* $variant:ident $name:literal,)+
    })+) => {
        $(#[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($(#[$doc])* $variant,)+
        }

        impl Algorithm for $type {
            const OPERATION: &'static str = $operation;
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            #[inline(always)]
            fn forced(setting: &Collectives) -> Option<Self> {
                setting.$field
            }
        })+

        /// The algorithm that is forced for each operation.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Collectives {
            $($field: Option<$type>,)+
        }

        impl Collectives {
            /// Every operation with every one of its algorithms.
            pub const NAMES: &[(&str, &str)] = &[$($(($operation, $name)),+),+];
        }

        impl Value for Collectives {
            const EXPECTED: &'static str = concat!(
                "a comma-separated list of OPERATION:ALGORITHM, from",
                $(" ", $operation, " (auto", $(", ", $name,)+ ")",)+
            );

            fn parse(text: &str) -> Option<Self> {
                let (text, mut chosen) = (text.to_ascii_lowercase().replace('_', "-"), Self::default());
                for item in text.split(',').map(str::trim).filter(|it| !matches!(*it, "" | "auto")) {
                    match item.split_once(':')? {
                        $(($operation, "auto") => chosen.$field = None,
                        $(($operation, $name) => chosen.$field = Some($type::$variant),)+)+
                        _ => return None,
                    }
                }
                Some(chosen)
            }

            fn show(&self) -> String {
                let items = [$(self.$field.map(|it| format!("{}:{}", $operation, it.name()))),+];
                items.into_iter().flatten().collect::<Vec<_>>().join(",")
            }
        }
    };
}

algorithms! {
    Barrier barrier "barrier" {
        /// log P steps that each double the number of ranks that a rank has heard from.
        Dissemination "dissemination",
        /// Up and down a k-nomial tree.
        Knomial "knomial",
        /// Up and down the tree of caches, in shared memory.
        Shared "shared",
        /// Dissemination among one leader from each host.
        Hierarchical "hierarchical",
        /// Each of a host's ranks exchanges with another host.
        Multileader "multileader",
    }
    Bcast bcast "bcast" {
        /// log P steps, in each of which the root sends everything.
        Binomial "binomial",
        /// A binary tree of segments, in which nobody sends the data more than twice.
        Pipelined "pipelined",
        Shared "shared",
        /// Among one leader from each host, then on each host.
        Hierarchical "hierarchical",
        /// Each piece goes down a tree of its own, in which each of a host's ranks sends to another host.
        Multileader "multileader",
        /// Each lane carries a slice down a tree of its own.
        SplitRail "split-rail",
    }
    Gather gather "gather" {
        /// log P steps that copy the blocks at each level.
        Binomial "binomial",
        Linear "linear",
        Shared "shared",
        /// On each host, then a binomial tree of hosts.
        Hierarchical "hierarchical",
        /// Runs of a host's ranks each send the root one message.
        Multileader "multileader",
    }
    Scatter scatter "scatter" {
        Binomial "binomial",
        Linear "linear",
        Shared "shared",
        Hierarchical "hierarchical",
        Multileader "multileader",
    }
    Allgather allgather "allgather" {
        /// log P steps through a packed copy of all the data.
        Bruck "bruck",
        /// P - 1 steps between the program's buffers.
        Ring "ring",
        Shared "shared",
        /// One leader from each host gathers, and broadcasts on its host.
        Hierarchical "hierarchical",
        /// Each of a host's ranks fetches the blocks of one other host.
        Multileader "multileader",
        /// Each lane fetches a part of the other hosts' blocks.
        SplitRail "split-rail",
    }
    Alltoall alltoall "alltoall" {
        /// log P steps that each move half of the data.
        Bruck "bruck",
        Pairwise "pairwise",
        Shared "shared",
        /// A host's blocks for one rank travel in one message.
        Hierarchical "hierarchical",
    }
    Reduce reduce "reduce" {
        /// log P steps with the whole vector.
        Binomial "binomial",
        /// Reduce-scatter, then gather: each rank does 1/P of the arithmetic.
        Rabenseifner "rabenseifner",
        /// Up the tree of caches with the whole vector, in shared memory.
        Shared "shared",
        /// Reduce-scatter on each host, a reduction in each lane, and a gather on the root's host.
        SplitRail "split-rail",
    }
    Allreduce allreduce "allreduce" {
        /// log P steps with the whole vector.
        RecursiveDoubling "recursive-doubling",
        /// Up and down a k-nomial tree.
        Knomial "knomial",
        /// Reduce-scatter, then allgather: each rank does 1/P of the arithmetic.
        Rabenseifner "rabenseifner",
        /// The same with a ring for both.
        Ring "ring",
        /// Up and down the tree of caches with the whole vector, in shared memory.
        Shared "shared",
        /// Each of a host's ranks exchanges the whole vector with another host.
        Multileader "multileader",
        /// Each host reduces one share, which a rank of every other host exchanges with it.
        MultileaderSplit "multileader-split",
        /// Reduce-scatter on each host, an allreduce in each lane, and an allgather on each host.
        SplitRail "split-rail",
    }
    ReduceScatter reduce_scatter "reduce-scatter" {
        /// log P steps that each halve the data.
        RecursiveHalving "recursive-halving",
        /// An allreduce, of which each rank keeps its share.
        Allreduce "allreduce",
        /// P - 1 steps of one share each, with every other rank.
        Pairwise "pairwise",
        /// P - 1 steps of one share each, with two neighbours.
        Ring "ring",
        /// Up the tree of caches, where the ranks below each node share its work.
        Shared "shared",
        /// A ring in shared memory.
        SharedRing "shared-ring",
        /// Reduce-scatter on each host, then in each lane.
        SplitRail "split-rail",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        for (operation, algorithm) in Collectives::NAMES {
            let text = format!("{operation}:{algorithm}");
            assert_eq!(Collectives::parse(&text).unwrap().show(), text);
        }
        let two = Collectives::parse("Reduce_scatter:ring, bcast:binomial,gather:auto").unwrap();
        assert_eq!(two.show(), "bcast:binomial,reduce-scatter:ring");
    }

    #[test]
    fn an_algorithm_of_another_operation_is_refused() {
        for text in ["ring", "bcast:ring", "allreduce", "scan:ring", "bcast:binomial;gather:linear"]
        {
            assert_eq!(Collectives::parse(text), None, "{text}");
        }
    }
}
