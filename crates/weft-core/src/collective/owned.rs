//! Owned copies of the arguments of a collective, for operations that outlive their call.

use super::algorithm::neighbor::Neighbors;
use super::blocks::{Blocks, Shares};
use super::exchange::Root;
use crate::datatype::{Buffer, RetainedBuffer};
use crate::op::Op;

pub trait IntoOwned {
    type Owned: Send + Sync + 'static;

    fn into_owned(self) -> Self::Owned;
}

/// The inverse of [`IntoOwned`].
pub trait AsBorrowed<'a> {
    type Borrowed;

    fn as_borrowed(&'a self) -> Self::Borrowed;
}

impl<T: IntoOwned> IntoOwned for Option<T> {
    type Owned = Option<T::Owned>;

    fn into_owned(self) -> Self::Owned {
        self.map(T::into_owned)
    }
}

impl<'a, T: AsBorrowed<'a>> AsBorrowed<'a> for Option<T> {
    type Borrowed = Option<T::Borrowed>;

    fn as_borrowed(&'a self) -> Self::Borrowed {
        self.as_ref().map(T::as_borrowed)
    }
}

/// Declares both directions for one kind of argument.
macro_rules! convert {
    ($borrowed_type:ty, $owned_type:ty, |$borrowed:ident| $into_owned:expr, |$owned:ident| $as_borrowed:expr) => {
        #[allow(clippy::extra_unused_lifetimes, reason = "not every argument borrows")]
        impl<'a> IntoOwned for $borrowed_type {
            type Owned = $owned_type;

            fn into_owned(self) -> $owned_type {
                let $borrowed = self;
                $into_owned
            }
        }

        impl<'a> AsBorrowed<'a> for $owned_type {
            type Borrowed = $borrowed_type;

            fn as_borrowed(&'a self) -> $borrowed_type {
                let $owned = self;
                $as_borrowed
            }
        }
    };
}

convert!(Root, Root, |root| root, |root| *root);
convert!(&'a Op, Op, |op| op.clone(), |op| op);
convert!(Buffer<'a>, RetainedBuffer, |buffer| Buffer::retain(&buffer), |owned| owned.get());

pub enum OwnedBlocks {
    Even(RetainedBuffer),
    Listed(Vec<RetainedBuffer>),
}

convert!(
    Blocks<'a>,
    OwnedBlocks,
    |blocks| {
        let listed = |len| (0..len).map(|index| IntoOwned::into_owned(blocks.get(index))).collect();
        match blocks {
            Blocks::Even(first) => OwnedBlocks::Even(IntoOwned::into_owned(first)),
            Blocks::Listed(buffers) => OwnedBlocks::Listed(listed(buffers.len())),
            Blocks::Retained(buffers) => OwnedBlocks::Listed(buffers.to_vec()),
            Blocks::Partition(partition) => OwnedBlocks::Listed(listed(partition.ranks)),
            Blocks::Ranges(ranges) => OwnedBlocks::Listed(listed(ranges.ranks)),
        }
    },
    |owned| match owned {
        OwnedBlocks::Even(first) => Blocks::Even(first.get()),
        OwnedBlocks::Listed(buffers) => Blocks::Retained(buffers),
    }
);

pub struct OwnedShares(Option<Vec<usize>>);

convert!(
    Shares<'a>,
    OwnedShares,
    |shares| match shares {
        Shares::Even => OwnedShares(None),
        Shares::Ending(ends) => OwnedShares(Some(ends.to_vec())),
    },
    |owned| owned.0.as_deref().map_or(Shares::Even, Shares::Ending)
);

pub struct OwnedNeighbors {
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
    cartesian: bool,
}

convert!(
    Neighbors<'a>,
    OwnedNeighbors,
    |neighbors| OwnedNeighbors {
        sources: neighbors.sources.to_vec(),
        destinations: neighbors.destinations.to_vec(),
        cartesian: neighbors.cartesian,
    },
    |owned| Neighbors {
        sources: &owned.sources,
        destinations: &owned.destinations,
        cartesian: owned.cartesian,
    }
);
