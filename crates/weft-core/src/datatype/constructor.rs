//! The arguments of each datatype constructor (MPI 5.0, section 5.1), stored as they were given.

use super::predefined::Predefined;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

/// How one dimension of a distributed array is distributed. `None` asks for the default block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block(Option<usize>),
    Cyclic(Option<usize>),
    /// Not distributed. The block has no effect, and is kept for `MPI_Type_get_contents`.
    Whole(Option<i32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubarrayDimension {
    pub size: usize,
    pub subsize: usize,
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DarrayDimension {
    pub size: usize,
    pub distribution: Distribution,
    pub processes: usize,
}

/// One call of a constructor on old types `T`. Strides and displacements count extents of the old
/// type, except in the `H` forms and `Struct`, where they count bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Constructor<T> {
    Dup { old: T },
    Contiguous { count: usize, old: T },
    Vector { count: usize, length: usize, stride: isize, old: T },
    Hvector { count: usize, length: usize, stride: isize, old: T },
    Indexed { lengths: Vec<usize>, displacements: Vec<isize>, old: T },
    Hindexed { lengths: Vec<usize>, displacements: Vec<isize>, old: T },
    IndexedBlock { length: usize, displacements: Vec<isize>, old: T },
    HindexedBlock { length: usize, displacements: Vec<isize>, old: T },
    Struct { lengths: Vec<usize>, displacements: Vec<isize>, types: Vec<T> },
    Subarray { dimensions: Vec<SubarrayDimension>, order: Order, old: T },
    Darray { size: usize, rank: usize, dimensions: Vec<DarrayDimension>, order: Order, old: T },
    Resized { lower_bound: isize, extent: isize, old: T },
    F90Integer { range: i32 },
    F90Real { precision: Option<i32>, range: Option<i32> },
    F90Complex { precision: Option<i32>, range: Option<i32> },
    ValueIndex { value: Predefined, index: Predefined },
}

/// The body of `old_types` and of `old_types_mut`.
macro_rules! old_types {
    ($constructor:expr, $only:path) => {
        match $constructor {
            Self::Dup { old }
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => $only(old),
            Self::Struct { types, .. } => types,
            Self::F90Integer { .. }
            | Self::F90Real { .. }
            | Self::F90Complex { .. }
            | Self::ValueIndex { .. } => Default::default(),
        }
    };
}

impl<T> Constructor<T> {
    pub fn old_types(&self) -> &[T] {
        old_types!(self, std::slice::from_ref)
    }

    pub(super) fn old_types_mut(&mut self) -> &mut [T] {
        old_types!(self, std::slice::from_mut)
    }

    /// Whether the result counts as predefined: committed from the start, and never freed.
    pub fn is_predefined(&self) -> bool {
        self.old_types().is_empty() && !matches!(self, Self::Struct { .. })
    }
}
