//! Owned twins of the arguments of a collective, for operations that outlive their call.

use super::algorithm::neighbor::Neighbors;
use super::blocks::{Blocks, Shares};
use super::exchange::Root;
use crate::datatype::{Buffer, KeptBuffer};
use crate::op::Op;

pub trait Keep {
    type Kept: Send + Sync + 'static;

    fn keep(self) -> Self::Kept;
}

/// The inverse of [`Keep`].
pub trait Lend<'a> {
    type Lent;

    fn lend(&'a self) -> Self::Lent;
}

impl<T: Keep> Keep for Option<T> {
    type Kept = Option<T::Kept>;

    fn keep(self) -> Self::Kept {
        self.map(T::keep)
    }
}

impl<'a, T: Lend<'a>> Lend<'a> for Option<T> {
    type Lent = Option<T::Lent>;

    fn lend(&'a self) -> Self::Lent {
        self.as_ref().map(T::lend)
    }
}

/// Declares both directions for one kind of argument.
macro_rules! twins {
    ($lent:ty, $kept:ty, |$borrowed:ident| $keep:expr, |$owned:ident| $lend:expr) => {
        #[allow(clippy::extra_unused_lifetimes, reason = "not every argument borrows")]
        impl<'a> Keep for $lent {
            type Kept = $kept;

            fn keep(self) -> $kept {
                let $borrowed = self;
                $keep
            }
        }

        impl<'a> Lend<'a> for $kept {
            type Lent = $lent;

            fn lend(&'a self) -> $lent {
                let $owned = self;
                $lend
            }
        }
    };
}

twins!(Root, Root, |root| root, |root| *root);
twins!(&'a Op, Op, |op| op.clone(), |op| op);
twins!(Buffer<'a>, KeptBuffer, |buffer| Buffer::keep(&buffer), |kept| kept.get());

pub enum KeptBlocks {
    Even(KeptBuffer),
    Listed(Vec<KeptBuffer>),
}

twins!(
    Blocks<'a>,
    KeptBlocks,
    |blocks| {
        let listed = |len| (0..len).map(|index| Keep::keep(blocks.get(index))).collect();
        match blocks {
            Blocks::Even(first) => KeptBlocks::Even(Keep::keep(first)),
            Blocks::Listed(buffers) => KeptBlocks::Listed(listed(buffers.len())),
            Blocks::Kept(buffers) => KeptBlocks::Listed(buffers.to_vec()),
            Blocks::Split(split) => KeptBlocks::Listed(listed(split.ranks)),
        }
    },
    |kept| match kept {
        KeptBlocks::Even(first) => Blocks::Even(first.get()),
        KeptBlocks::Listed(buffers) => Blocks::Kept(buffers),
    }
);

pub struct KeptShares(Option<Vec<usize>>);

twins!(
    Shares<'a>,
    KeptShares,
    |shares| match shares {
        Shares::Even => KeptShares(None),
        Shares::Ending(ends) => KeptShares(Some(ends.to_vec())),
    },
    |kept| kept.0.as_deref().map_or(Shares::Even, Shares::Ending)
);

pub struct KeptNeighbors {
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
    cartesian: bool,
}

twins!(
    Neighbors<'a>,
    KeptNeighbors,
    |neighbors| KeptNeighbors {
        sources: neighbors.sources.to_vec(),
        destinations: neighbors.destinations.to_vec(),
        cartesian: neighbors.cartesian,
    },
    |kept| Neighbors {
        sources: &kept.sources,
        destinations: &kept.destinations,
        cartesian: kept.cartesian,
    }
);
