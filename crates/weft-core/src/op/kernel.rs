//! The loop for each built-in operation on each kind of element.

use std::cmp::Ordering;
use std::num::Wrapping;
use std::ops::{Add, BitOr, Mul, Sub};
use std::sync::OnceLock;

use half::{bf16, f16};
use multiversion::multiversion;

use super::builtin::Builtin;
use super::location::Location;
use crate::datatype::wide_float::{Quad, X87};
use crate::datatype::{Class, Element, Format, Memory, Predefined};

type Loop = unsafe fn(*const u8, *const u8, *mut u8, usize);

#[derive(Clone, Copy)]
pub(crate) enum Kernel {
    Loop(Loop),
    Location(Location),
}

impl Kernel {
    /// `None` if the operation is not defined on the element.
    #[inline(always)]
    pub fn find(op: Builtin, element: Element) -> Option<Self> {
        /// A search costs more than a short reduction.
        static CACHE: [[OnceLock<Loop>; Builtin::ALL.len()]; Predefined::ALL.len()] =
            [const { [const { OnceLock::new() }; _] }; _];
        let Element::Named(named) = element else { return Self::search(op, element) };
        let known = &CACHE[named as usize][op as usize];
        known.get().map_or_else(
            || Self::search_and_cache(op, element, known),
            |&found| Some(Self::Loop(found)),
        )
    }

    #[inline(never)]
    fn search_and_cache(op: Builtin, element: Element, known: &OnceLock<Loop>) -> Option<Self> {
        let found = Self::search(op, element);
        if let Some(Self::Loop(function)) = found {
            known.get_or_init(|| function);
        }
        found
    }

    #[inline(never)]
    fn search(op: Builtin, element: Element) -> Option<Self> {
        let found = match (element.class(), element.size()) {
            (Class::Integer(Format::Signed), 1) => integer::<i8, u8>(op),
            (Class::Integer(Format::Signed), 2) => integer::<i16, u16>(op),
            (Class::Integer(Format::Signed), 4) => integer::<i32, u32>(op),
            (Class::Integer(Format::Signed), 8) => integer::<i64, u64>(op),
            (Class::Integer(Format::Signed), 16) => integer::<i128, u128>(op),
            (Class::Integer(Format::Unsigned), 1) => integer::<u8, u8>(op),
            (Class::Integer(Format::Unsigned), 2) => integer::<u16, u16>(op),
            (Class::Integer(Format::Unsigned), 4) => integer::<u32, u32>(op),
            (Class::Integer(Format::Unsigned), 8) => integer::<u64, u64>(op),
            (Class::Real(Format::Ieee), 2) => real::<f16>(op),
            (Class::Real(Format::Ieee), 4) => real::<f32>(op),
            (Class::Real(Format::Ieee), 8) => real::<f64>(op),
            (Class::Real(Format::Ieee), 16) => real::<Quad>(op),
            (Class::Real(Format::Bfloat), _) => real::<bf16>(op),
            (Class::Complex(Format::Ieee), 4) => arithmetic::<Complex<f16>>(op),
            (Class::Complex(Format::Ieee), 8) => arithmetic::<Complex<f32>>(op),
            (Class::Complex(Format::Ieee), 16) => arithmetic::<Complex<f64>>(op),
            (Class::Complex(Format::Ieee), 32) => arithmetic::<Complex<Quad>>(op),
            #[cfg(target_arch = "x86_64")]
            (Class::Real(Format::X87), _) => real::<X87>(op),
            #[cfg(target_arch = "x86_64")]
            (Class::Complex(Format::X87), _) => arithmetic::<Complex<X87>>(op),
            (Class::Logical, 1) => logical::<u8>(op),
            (Class::Logical, 2) => logical::<u16>(op),
            (Class::Logical, 4) => logical::<u32>(op),
            (Class::Logical, 8) => logical::<u64>(op),
            (Class::Logical, 16) => logical::<u128>(op),
            (Class::Byte, _) => bitwise(op),
            (Class::Pair(value, index), _) => {
                let wanted = match op {
                    Builtin::MinLoc => Ordering::Less,
                    Builtin::MaxLoc => Ordering::Greater,
                    _ => return None,
                };
                return Some(Self::Location(Location::new(wanted, value, index)));
            }
            _ => None,
        };
        found.map(Self::Loop)
    }
}

impl Kernel {
    /// `out = left op right`, over packed elements at any alignment.
    ///
    /// # Safety
    /// `out` holds whole elements, and the operands are as long. It is one of them, or overlaps neither.
    ///
    /// # Panics
    /// Unless all are host memory.
    #[inline(always)]
    pub unsafe fn on_host(self, left: Memory, right: Memory, out: Memory) {
        let len = out.len();
        let [left, right, out] =
            [left, right, out].map(|it| it.host_start().expect("it is host memory"));
        // SAFETY: the ranges hold whole elements, of the type that `search` chose the code for.
        unsafe {
            match self {
                Self::Loop(function) => function(left, right, out, len),
                Self::Location(location) => location.run(left, right, out, len),
            }
        }
    }
}

/// The [`Loop`] that applies a closure to elements of a type.
macro_rules! looped {
    ($type:ty, $closure:expr) => {
        // SAFETY: only `on_host` calls a `Loop`, with whole elements of this type.
        Some(|left, right, out, len| unsafe { each::<$type, _>(left, right, out, len, $closure) })
    };
}

/// # Safety
/// As for [`Kernel::on_host`], with `len` bytes at each address.
#[multiversion(targets("x86_64+avx+avx2"))]
unsafe fn each<T: Copy, F: Fn(T, T) -> T>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
    combine: F,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let count = len / size_of::<T>();
    // The vectoriser guards a loop with a test for overlap, which equal pointers would fail. So
    // each way of working in place has a loop in which it can see that they are one pointer.
    // SAFETY: each pointer is valid for `len` bytes, which are `count` elements.
    unsafe {
        if right == out {
            plain_loop(left, out, out, count, combine);
        } else if left == out {
            plain_loop(out, right, out, count, combine);
        } else {
            plain_loop(left, right, out, count, combine);
        }
    }
}

/// # Safety
/// Each pointer must be valid for `count` elements.
#[inline(always)]
unsafe fn plain_loop<T>(
    left: *const T,
    right: *const T,
    out: *mut T,
    count: usize,
    combine: impl Fn(T, T) -> T,
) {
    for index in 0..count {
        // SAFETY: the index is below `count`.
        unsafe {
            let (left, right) =
                (left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(combine(left, right));
        }
    }
}

trait Ring: Copy + Add<Output = Self> + Mul<Output = Self> {}
impl<T: Copy + Add<Output = T> + Mul<Output = T>> Ring for T {}

/// A number read as C reads a condition.
trait Truth: Copy + PartialOrd {
    const FALSE: Self;
    const TRUE: Self;

    fn is_true(self) -> bool {
        self != Self::FALSE
    }

    fn of(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }
}

macro_rules! truth {
    ($($type:ty: $zero:expr, $one:expr;)*) => {
        $(impl Truth for $type {
            const FALSE: Self = $zero;
            const TRUE: Self = $one;
        })*
    };
}

truth! {
    u8: 0, 1;
    u16: 0, 1;
    u32: 0, 1;
    u64: 0, 1;
    u128: 0, 1;
    f16: f16::ZERO, f16::ONE;
    bf16: bf16::ZERO, bf16::ONE;
    f32: 0.0, 1.0;
    f64: 0.0, 1.0;
    Quad: Quad(0), Quad::ONE;
    X87: X87(0), X87::ONE;
}

/// Only ordering depends on the sign; all else is done on the unsigned type `U`, and wraps.
fn integer<T: Copy + PartialOrd, U: Truth>(op: Builtin) -> Option<Loop>
where
    Wrapping<U>: Ring,
{
    arithmetic::<Wrapping<U>>(op)
        .or_else(|| ordering::<T>(op))
        .or_else(|| bitwise(op))
        .or_else(|| conditions::<U>(op))
}

/// The standard has no logical operations on reals, but programs built for MPICH may use them.
fn real<T: Ring + Truth>(op: Builtin) -> Option<Loop> {
    arithmetic::<T>(op).or_else(|| ordering::<T>(op)).or_else(|| conditions::<T>(op))
}

fn conditions<T: Truth>(op: Builtin) -> Option<Loop> {
    match op {
        Builtin::Land => looped!(T, |a, b| T::of(a.is_true() & b.is_true())),
        Builtin::Lor => looped!(T, |a, b| T::of(a.is_true() | b.is_true())),
        Builtin::Lxor => looped!(T, |a, b| T::of(a.is_true() ^ b.is_true())),
        _ => None,
    }
}

fn arithmetic<T: Ring>(op: Builtin) -> Option<Loop> {
    match op {
        Builtin::Sum => looped!(T, |a, b| a + b),
        Builtin::Prod => looped!(T, |a, b| a * b),
        _ => None,
    }
}

fn ordering<T: Copy + PartialOrd>(op: Builtin) -> Option<Loop> {
    match op {
        Builtin::Min => looped!(T, |a, b| if a < b { a } else { b }),
        Builtin::Max => looped!(T, |a, b| if a > b { a } else { b }),
        _ => None,
    }
}

fn bitwise(op: Builtin) -> Option<Loop> {
    match op {
        Builtin::Band => looped!(u8, |a, b| a & b),
        Builtin::Bor => looped!(u8, |a, b| a | b),
        Builtin::Bxor => looped!(u8, |a, b| a ^ b),
        _ => None,
    }
}

/// A true result is one of the operands, because Fortran compilers disagree on the bits of `.TRUE.`.
fn logical<T: Truth + BitOr<Output = T>>(op: Builtin) -> Option<Loop> {
    match op {
        Builtin::Land => looped!(T, |a, b| if a.is_true() { b } else { a }),
        Builtin::Lor => looped!(T, |a, b| if a.is_true() { a } else { b }),
        Builtin::Lxor => {
            looped!(T, |a, b| if a.is_true() && b.is_true() { T::FALSE } else { a | b })
        }
        _ => None,
    }
}

/// Not `num_complex`, because the wide formats have only the three operators used here.
#[derive(Clone, Copy)]
#[repr(C)]
struct Complex<T>(T, T);

impl<T: Ring> Add for Complex<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<T: Ring + Sub<Output = T>> Mul for Complex<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}
