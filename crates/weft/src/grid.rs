//! Cartesian topologies.

use std::ops::Deref;

use weft_core::comm::topology::{Cartesian, fill_dims};
use weft_core::error;

use crate::{Comm, Result};

/// A communicator whose ranks form a grid of `N` dimensions. The last coordinate changes fastest.
pub struct Grid<'job, const N: usize> {
    comm: Comm<'job>,
    shape: Cartesian,
}

impl<'job, const N: usize> Grid<'job, N> {
    /// Arranges all the ranks of `comm`. Each length that is zero is chosen to make the grid as
    /// square as it can be. A dimension that is `periodic` wraps around. Collective.
    pub fn new(comm: &Comm<'job>, lens: [usize; N], periodic: [bool; N]) -> Result<Self> {
        if lens.iter().any(|&len| len > comm.size()) {
            return Err(error!(Dims, "lens is {lens:?}, but there are {} ranks", comm.size()));
        }
        let mut lens = lens.map(|len| len as i32);
        fill_dims(comm.size() as i32, &mut lens)?;
        Ok(Self { shape: Cartesian::new(&lens, periodic)?, comm: comm.duplicate()? })
    }

    /// The number of ranks along each dimension.
    pub fn lens(&self) -> [usize; N] {
        std::array::from_fn(|dimension| self.shape.dimensions()[dimension].len)
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; N] {
        let mut coordinates = self.shape.coordinates(self.rank());
        std::array::from_fn(|_| coordinates.next().unwrap_or_default())
    }

    /// For each dimension, the ranks before and after this one. Beyond an edge there is none.
    pub fn neighbours(&self) -> [[Option<usize>; 2]; N] {
        std::array::from_fn(|dimension| {
            self.shape.shift(self.rank(), dimension as i32, 1).expect("the grid has N dimensions")
        })
    }
}

impl<'job, const N: usize> Deref for Grid<'job, N> {
    type Target = Comm<'job>;

    fn deref(&self) -> &Comm<'job> {
        &self.comm
    }
}
