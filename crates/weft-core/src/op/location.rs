//! `MPI_MINLOC` and `MPI_MAXLOC` on packed pairs of any value type and any index type.

use std::cmp::Ordering;

use half::{bf16, f16};

use crate::datatype::wide_float::{Quad, X87};
use crate::datatype::{Class, Format, Predefined};

type Compare = unsafe fn(*const u8, *const u8) -> Option<Ordering>;

#[derive(Clone, Copy)]
pub(crate) struct Location {
    /// How the winning value compares with the other.
    wanted: Ordering,
    value: Predefined,
    index: Predefined,
}

impl Location {
    pub fn new(wanted: Ordering, value: Predefined, index: Predefined) -> Self {
        Self { wanted, value, index }
    }

    /// # Safety
    /// As for [`Kernel::on_host`](super::Kernel::on_host), with `len` bytes at each address.
    pub unsafe fn run(self, left: *const u8, right: *const u8, out: *mut u8, len: usize) {
        let (values, indices) = (comparison(self.value), comparison(self.index));
        let (index_offset, size) = (self.value.size(), self.value.size() + self.index.size());
        for offset in (0..len).step_by(size) {
            // SAFETY: each of the three has a whole pair at this offset.
            unsafe {
                let (left, right) = (left.add(offset), right.add(offset));
                let left_wins = match values(left, right) {
                    Some(Ordering::Equal) => {
                        indices(left.add(index_offset), right.add(index_offset))
                            == Some(Ordering::Less)
                    }
                    order => order == Some(self.wanted),
                };
                std::ptr::copy(if left_wins { left } else { right }, out.add(offset), size);
            }
        }
    }
}

fn comparison(number: Predefined) -> Compare {
    match (number.class(), number.size()) {
        (Class::Integer(Format::Signed), 1) => compare::<i8>,
        (Class::Integer(Format::Signed), 2) => compare::<i16>,
        (Class::Integer(Format::Signed), 4) => compare::<i32>,
        (Class::Integer(Format::Signed), 8) => compare::<i64>,
        (Class::Integer(Format::Signed), 16) => compare::<i128>,
        (Class::Integer(Format::Unsigned), 1) => compare::<u8>,
        (Class::Integer(Format::Unsigned), 2) => compare::<u16>,
        (Class::Integer(Format::Unsigned), 4) => compare::<u32>,
        (Class::Integer(Format::Unsigned), 8) => compare::<u64>,
        (Class::Real(Format::Ieee), 2) => compare::<f16>,
        (Class::Real(Format::Ieee), 4) => compare::<f32>,
        (Class::Real(Format::Ieee), 8) => compare::<f64>,
        (Class::Real(Format::Ieee), 16) => compare::<Quad>,
        (Class::Real(Format::X87), _) => compare::<X87>,
        (Class::Real(Format::Bfloat), _) => compare::<bf16>,
        _ => unreachable!("pairs are made of integers and reals"),
    }
}

/// # Safety
/// Both addresses must hold a `T`, which need not be aligned.
unsafe fn compare<T: PartialOrd>(left: *const u8, right: *const u8) -> Option<Ordering> {
    // SAFETY: each address holds a `T`, and the reads need no alignment.
    unsafe { left.cast::<T>().read_unaligned().partial_cmp(&right.cast::<T>().read_unaligned()) }
}
