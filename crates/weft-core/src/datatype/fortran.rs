//! Fortran's kinds, as gfortran selects them (MPI 5.0, section 19.1.9).

use super::predefined::{Class, Format, Predefined};
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

/// Each integer kind with its decimal range.
const INTEGERS: [(i32, Predefined); 5] = [
    (2, Predefined::Integer1),
    (4, Predefined::Integer2),
    (9, Predefined::Integer4),
    (18, Predefined::Integer8),
    (38, Predefined::Integer16),
];

const LONG_DOUBLE_DIGITS: i32 =
    if matches!(Predefined::LongDouble.class(), Class::Real(Format::X87)) { 18 } else { 33 };

/// Each real kind with its decimal precision and range, and the complex type of that kind.
const REALS: [(i32, i32, Predefined, Predefined); 4] = [
    (6, 37, Predefined::Real4, Predefined::Complex8),
    (15, 307, Predefined::Real8, Predefined::Complex16),
    (LONG_DOUBLE_DIGITS, 4931, Predefined::LongDouble, Predefined::CLongDoubleComplex),
    (33, 4931, Predefined::Real16, Predefined::Complex32),
];

pub(super) fn integer(range: i32) -> Result<Predefined> {
    let kind = INTEGERS.iter().find(|kind| range <= kind.0);
    kind.map(|kind| kind.1).ok_or_else(|| error!(Arg, "r is {range}, which no integer kind has"))
}

/// The real and the complex type of the smallest kind that suffices.
pub(super) fn real(precision: Option<i32>, range: Option<i32>) -> Result<(Predefined, Predefined)> {
    if precision.is_none() && range.is_none() {
        return Err(error!(Arg, "p and r are both MPI_UNDEFINED"));
    }
    let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
    let kind = REALS.iter().find(|kind| precision <= kind.0 && range <= kind.1);
    kind.map(|kind| (kind.2, kind.3))
        .ok_or_else(|| error!(Arg, "p is {precision} and r is {range}, which no real kind has"))
}

impl TypeClass {
    /// The size-specific named type of this class.
    pub fn match_size(self, size: usize) -> Result<Predefined> {
        use Predefined::*;
        let sized: &[Predefined] = match self {
            Self::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            Self::Real => &[Real2, Real4, Real8, Real16],
            Self::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        let found = sized.iter().copied().find(|named| named.size() == size);
        found.ok_or_else(|| error!(Arg, "size is {size}, which no type of the class {self:?} has"))
    }
}
