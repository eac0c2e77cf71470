//! Subarrays and distributed arrays (MPI 5.0, sections 5.1.3 and 5.1.4).
//!
//! Both are built a dimension at a time, fastest first. Each level picks some copies of the level
//! below and has the extent of the whole dimension.

use super::constructor::{DarrayDimension, Distribution, Order, SubarrayDimension};
use super::handle::{Block, Datatype, Shape};
use super::shape::{Bounds, overflow};
use crate::{Result, error};

/// The indices chosen in a dimension of `size`: from `start`, blocks of `length`, one every
/// `period`, cut off at `end`.
struct Selection {
    size: usize,
    start: usize,
    end: usize,
    length: usize,
    period: usize,
}

pub(super) fn subarray(
    dimensions: &[SubarrayDimension],
    order: Order,
    old: &Datatype,
) -> Result<Datatype> {
    let select = |(axis, &SubarrayDimension { size, subsize, start })| {
        if subsize > size {
            return Err(error!(
                Arg,
                "array_of_subsizes[{axis}] is {subsize}, but array_of_sizes[{axis}] is {size}"
            ));
        }
        if start > size - subsize {
            return Err(error!(
                Arg,
                "array_of_starts[{axis}] is {start}, but {subsize} elements from there do not fit \
                 in {size}"
            ));
        }
        Ok(Selection { size, start, end: start + subsize, length: subsize, period: size.max(1) })
    };
    nest(dimensions.iter().enumerate().map(select).collect::<Result<_>>()?, order, old)
}

pub(super) fn darray(
    size: usize,
    rank: usize,
    dimensions: &[DarrayDimension],
    order: Order,
    old: &Datatype,
) -> Result<Datatype> {
    if rank >= size {
        return Err(error!(Rank, "rank is {rank}, but size is {size}"));
    }
    let grid = dimensions.iter().try_fold(1usize, |grid, next| grid.checked_mul(next.processes));
    if grid != Some(size) {
        let grid: Vec<_> = dimensions.iter().map(|dimension| dimension.processes).collect();
        return Err(error!(Arg, "array_of_psizes is {grid:?}, whose product is not size, {size}"));
    }
    // The process grid is in row-major order whatever the array's order is.
    let mut later_processes = size;
    let select = |(axis, dimension): (usize, &DarrayDimension)| {
        later_processes /= dimension.processes;
        distribute(axis, dimension, rank / later_processes % dimension.processes)
    };
    nest(dimensions.iter().enumerate().map(select).collect::<Result<_>>()?, order, old)
}

fn distribute(axis: usize, dimension: &DarrayDimension, coordinate: usize) -> Result<Selection> {
    let &DarrayDimension { size, distribution, processes } = dimension;
    let length = match distribution {
        Distribution::Block(Some(0)) | Distribution::Cyclic(Some(0)) => {
            return Err(error!(Arg, "array_of_dargs[{axis}] is 0"));
        }
        Distribution::Block(Some(length)) if length.saturating_mul(processes) < size => {
            return Err(error!(
                Arg,
                "array_of_dargs[{axis}] is {length}, but {processes} such blocks do not cover {size}"
            ));
        }
        Distribution::Block(length) => length.unwrap_or(size.div_ceil(processes)),
        Distribution::Cyclic(length) => length.unwrap_or(1),
        Distribution::Whole(_) => size,
    };
    Ok(Selection {
        size,
        start: length.saturating_mul(coordinate).min(size),
        end: size,
        length,
        period: length.saturating_mul(processes).max(1),
    })
}

fn nest(mut selections: Vec<Selection>, order: Order, old: &Datatype) -> Result<Datatype> {
    if selections.is_empty() {
        return Err(error!(Arg, "ndims is 0"));
    }
    if order == Order::C {
        selections.reverse();
    }
    selections.iter().try_fold(old.clone(), |inner, selection| selection.of(inner))
}

impl Selection {
    fn of(&self, old: Datatype) -> Result<Datatype> {
        let unit = old.extent();
        let extent = isize::try_from(self.size).ok().and_then(|size| size.checked_mul(unit));
        let bounds = Bounds::Marked { lower_bound: 0, extent: extent.ok_or_else(overflow)? };
        // No index exceeds the size, so none of these products overflows.
        let bytes = |index: usize| index as isize * unit;
        let count = (self.end - self.start) / self.period;
        let last_start = self.start + count * self.period;
        let last =
            Block { offset: bytes(last_start), length: self.length.min(self.end - last_start) };
        let mut fields = Vec::new();
        if count != 0 {
            let (length, stride) = (self.length, bytes(self.period));
            let periods = Shape::Strided { count, length, stride, old: old.clone() };
            let block = Block { offset: bytes(self.start), length: 1 };
            fields.push((block, periods.finish(Bounds::Natural)?.into()));
        }
        fields.push((last, old));
        Ok(Shape::Fields(fields).finish(bounds)?.into())
    }
}
