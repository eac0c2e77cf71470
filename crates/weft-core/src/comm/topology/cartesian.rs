//! Grids and tori. Ranks are in row-major order: the last coordinate changes fastest.

use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub len: usize,
    pub periodic: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    dimensions: Vec<Dimension>,
}

impl Cartesian {
    pub fn new(lens: &[i32], periodic: impl IntoIterator<Item = bool>) -> Result<Self> {
        if let Some(index) = lens.iter().position(|&len| len <= 0) {
            return Err(error!(Dims, "dims[{index}] is {}, but must be positive", lens[index]));
        }
        if lens.iter().try_fold(1i32, |nodes, &len| nodes.checked_mul(len)).is_none() {
            return Err(error!(
                Arg,
                "dims is {lens:?}, which is more nodes than there can be ranks"
            ));
        }
        let dimension = |(&len, periodic)| Dimension { len: len as usize, periodic };
        Ok(Self { dimensions: lens.iter().zip(periodic).map(dimension).collect() })
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn nodes(&self) -> usize {
        self.dimensions.iter().map(|dimension| dimension.len).product()
    }

    pub fn coordinates(&self, rank: usize) -> impl Iterator<Item = usize> {
        self.strided().map(move |(dimension, stride)| rank / stride % dimension.len)
    }

    /// Coordinates wrap in periodic dimensions.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<usize> {
        let terms = self.strided().zip(coordinates).enumerate();
        terms
            .map(|(index, ((dimension, stride), &at))| {
                dimension.place(at.into()).map(|at| at * stride).ok_or_else(|| {
                    let len = dimension.len;
                    error!(Arg, "coords[{index}] is {at}, in a non-periodic dimension of {len}")
                })
            })
            .sum()
    }

    /// The ranks `distance` before and after `rank` in one dimension.
    pub fn shift(&self, rank: usize, direction: i32, distance: i32) -> Result<[Option<usize>; 2]> {
        let found = usize::try_from(direction).ok().and_then(|index| self.strided().nth(index));
        let (dimension, stride) = found.ok_or_else(|| {
            let count = self.dimensions.len();
            error!(Arg, "direction is {direction}, but the grid has {count} dimensions")
        })?;
        Ok(dimension.either_side(stride, rank, distance.into()))
    }

    /// For each dimension, the neighbour below and then the one above.
    pub(super) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        self.strided()
            .flat_map(|(dimension, stride)| dimension.either_side(stride, rank, 1))
            .collect()
    }

    /// The grid of the dimensions to `keep` that runs through `rank`, and its nodes' ranks here.
    pub(super) fn slice(&self, rank: usize, keep: &[bool]) -> (Self, Vec<usize>) {
        let (mut dimensions, mut ranks) = (Vec::new(), vec![rank]);
        for ((dimension, stride), _) in self.strided().zip(keep).filter(|&(_, &keep)| keep) {
            let offset = rank / stride % dimension.len * stride;
            let line = |from: usize| (0..dimension.len).map(move |at| from - offset + at * stride);
            ranks = ranks.into_iter().flat_map(line).collect();
            dimensions.push(dimension);
        }
        (Self { dimensions }, ranks)
    }

    /// Each dimension, with the difference in rank that one step along it makes.
    fn strided(&self) -> impl Iterator<Item = (Dimension, usize)> {
        self.dimensions.iter().scan(self.nodes(), |stride, &dimension| {
            *stride /= dimension.len;
            Some((dimension, *stride))
        })
    }
}

impl Dimension {
    fn place(self, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.len as i64);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }

    fn either_side(self, stride: usize, rank: usize, distance: i64) -> [Option<usize>; 2] {
        let here = rank / stride % self.len;
        [-distance, distance]
            .map(|step| self.place(here as i64 + step).map(|at| rank - here * stride + at * stride))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    fn grid() -> Cartesian {
        Cartesian::new(&[2, 3, 4], [false, true, false]).unwrap()
    }

    #[test]
    fn ranks_and_coordinates_are_row_major() {
        assert_eq!(grid().coordinates(17).collect::<Vec<_>>(), [1, 1, 1]);
        assert_eq!(grid().rank_at(&[1, -1, 3]).unwrap(), 23);
        assert_eq!(grid().rank_at(&[1, 0, 4]).unwrap_err().class(), ErrorClass::Arg);
    }

    #[test]
    fn shifts_wrap_or_fall_off() {
        assert_eq!(grid().neighbours(0), [None, Some(12), Some(8), Some(4), None, Some(1)]);
        assert_eq!(grid().shift(5, 1, i32::MIN).unwrap(), [Some(1), Some(9)]);
        assert_eq!(grid().shift(5, 3, 1).unwrap_err().class(), ErrorClass::Arg);
    }

    #[test]
    fn a_slice_keeps_its_dimensions_in_order() {
        let (slice, ranks) = grid().slice(17, &[true, false, true]);
        assert_eq!(slice, Cartesian::new(&[2, 4], [false, false]).unwrap());
        assert_eq!(ranks, [4, 5, 6, 7, 16, 17, 18, 19]);
    }
}
