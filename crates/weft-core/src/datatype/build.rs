//! Makes a datatype from a constructor's arguments.

use std::iter::repeat;

use super::constructor::Constructor;
use super::handle::{Block, Datatype, Shape};
use super::predefined::{Class, Element, Predefined};
use super::shape::{Bounds, overflow};
use super::{array, fortran};
use crate::{Result, error};

impl Datatype {
    pub fn new(constructor: Constructor<Datatype>) -> Result<Datatype> {
        Self::from_call(constructor, false)
    }

    /// Also records the answer to [`Datatype::has_large_counts`].
    pub fn from_call(constructor: Constructor<Datatype>, large_counts: bool) -> Result<Datatype> {
        let (shape, bounds) = shape_of(&constructor)?;
        let mut node = shape.finish(bounds)?;
        if let Constructor::Dup { old } = &constructor {
            node.committed = old.is_committed().into();
        }
        node.large_counts = large_counts;
        node.origin = Some(Box::new(constructor));
        Ok(node.into())
    }

    /// The pair type for `MPI_MINLOC` and `MPI_MAXLOC`, if values of one type can be ordered and
    /// the other can be an index.
    pub fn value_index(value: Predefined, index: Predefined) -> Option<Datatype> {
        let named = Predefined::ALL.iter().find(|pair| pair.class() == Class::Pair(value, index));
        match named {
            Some(&named) => Some(Self::predefined(named).clone()),
            None => Self::new(Constructor::ValueIndex { value, index }).ok(),
        }
    }
}

fn shape_of(constructor: &Constructor<Datatype>) -> Result<(Shape, Bounds)> {
    let strided = |count, length, stride, old: &Datatype| Shape::Strided {
        count,
        length,
        stride,
        old: old.clone(),
    };
    let scalar = |named| Shape::Element(Element::Named(named));
    let shape = match *constructor {
        Constructor::Dup { ref old } => Shape::of(old),
        Constructor::Contiguous { count, ref old } => strided(1, count, 0, old),
        Constructor::Vector { count, length, stride, ref old } => {
            let stride = if count > 1 { stride.checked_mul(old.extent()) } else { Some(0) };
            strided(count, length, stride.ok_or_else(overflow)?, old)
        }
        Constructor::Hvector { count, length, stride, ref old } => {
            strided(count, length, stride, old)
        }
        Constructor::Indexed { ref lengths, ref displacements, ref old } => {
            same_len(lengths, displacements)?;
            blocks(lengths.iter().copied(), displacements, old.extent(), old)?
        }
        Constructor::Hindexed { ref lengths, ref displacements, ref old } => {
            same_len(lengths, displacements)?;
            blocks(lengths.iter().copied(), displacements, 1, old)?
        }
        Constructor::IndexedBlock { length, ref displacements, ref old } => {
            blocks(repeat(length), displacements, old.extent(), old)?
        }
        Constructor::HindexedBlock { length, ref displacements, ref old } => {
            blocks(repeat(length), displacements, 1, old)?
        }
        Constructor::Struct { ref lengths, ref displacements, ref types } => {
            same_len(lengths, displacements)?;
            same_len(lengths, types)?;
            let blocks = lengths
                .iter()
                .zip(displacements)
                .map(|(&length, &offset)| Block { offset, length });
            return Ok((
                Shape::Fields(blocks.zip(types.iter().cloned()).collect()),
                Bounds::Padded,
            ));
        }
        Constructor::Subarray { ref dimensions, order, ref old } => {
            Shape::of(&array::subarray(dimensions, order, old)?)
        }
        Constructor::Darray { size, rank, ref dimensions, order, ref old } => {
            Shape::of(&array::darray(size, rank, dimensions, order, old)?)
        }
        Constructor::Resized { lower_bound, extent, ref old } => {
            return Ok((Shape::of(old), Bounds::Marked { lower_bound, extent }));
        }
        Constructor::F90Integer { range } => scalar(fortran::integer(range)?),
        Constructor::F90Real { precision, range } => scalar(fortran::real(precision, range)?.0),
        Constructor::F90Complex { precision, range } => scalar(fortran::real(precision, range)?.1),
        Constructor::ValueIndex { value, index } => Shape::Element(unnamed_pair(value, index)?),
    };
    Ok((shape, Bounds::Natural))
}

pub(super) fn unnamed_pair(value: Predefined, index: Predefined) -> Result<Element> {
    let pair = Element::Pair { value, index };
    match (value.class(), index.class()) {
        (Class::Integer(_) | Class::Real(_), Class::Integer(_)) => Ok(pair),
        _ => Err(error!(Type, "{pair} is not a value that can be ordered and an integer index")),
    }
}

fn same_len<A, B>(first: &[A], second: &[B]) -> Result<()> {
    if first.len() == second.len() {
        return Ok(());
    }
    Err(error!(Arg, "the constructor's arrays have {} and {} entries", first.len(), second.len()))
}

fn blocks(
    lengths: impl Iterator<Item = usize>,
    displacements: &[isize],
    unit: isize,
    old: &Datatype,
) -> Result<Shape> {
    let blocks = lengths.zip(displacements).filter(|&(length, _)| length != 0).map(
        |(length, displacement)| Some(Block { offset: displacement.checked_mul(unit)?, length }),
    );
    let blocks = blocks.collect::<Option<_>>().ok_or_else(overflow)?;
    Ok(Shape::Blocks { blocks, old: old.clone() })
}
