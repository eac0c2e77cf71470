//! Reduction operations.

use std::sync::Arc;

use weft_core::datatype::{Buffer, Pointer};
use weft_core::op::{self, Builtin};
use weft_core::process::Process;

use crate::Data;
use crate::data::zeroed;
use crate::slice::{recv_buffer, send_buffer};
use crate::unwind::without_unwinding;

/// A type that has arithmetic: an integer or a float.
pub trait Number: Data {}

/// A type that has bitwise operations.
pub trait Integer: Number {}

macro_rules! mark {
    ($marker:ident: $($number:ty)*) => {$(impl $marker for $number {})*};
}

mark!(Number: i8 i16 i32 i64 i128 isize u8 u16 u32 u64 usize f32 f64);
mark!(Integer: i8 i16 i32 i64 i128 isize u8 u16 u32 u64 usize);

/// How a reduction combines two values of `T`.
///
/// An operation exists only for the types on which it is defined:
///
/// ```compile_fail,E0599
/// let op = weft::Op::<f64>::BIT_XOR;
/// ```
pub struct Op<T>(Kind<T>);

enum Kind<T> {
    Builtin(Builtin),
    User { combine: Arc<dyn Fn(T, T) -> T + Send + Sync>, is_commutative: bool },
}

impl<T: Number> Op<T> {
    /// Adds. Integers wrap.
    pub const SUM: Self = Self::builtin(Builtin::Sum);
    /// Multiplies. Integers wrap.
    pub const PRODUCT: Self = Self::builtin(Builtin::Prod);
    /// Takes the smaller.
    pub const MIN: Self = Self::builtin(Builtin::Min);
    /// Takes the larger.
    pub const MAX: Self = Self::builtin(Builtin::Max);
}

impl<T: Integer> Op<T> {
    /// `&`.
    pub const BIT_AND: Self = Self::builtin(Builtin::Band);
    /// `|`.
    pub const BIT_OR: Self = Self::builtin(Builtin::Bor);
    /// `^`.
    pub const BIT_XOR: Self = Self::builtin(Builtin::Bxor);
}

impl<T: Data> Op<T> {
    const fn builtin(op: Builtin) -> Self {
        Self(Kind::Builtin(op))
    }

    /// An associative operation, whose first operand comes from the lower ranks. If it panics, the
    /// job ends.
    pub fn new(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self(Kind::User { combine: Arc::new(combine), is_commutative: false })
    }

    /// The same for one whose operands may be swapped, which allows faster algorithms.
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self(Kind::User { combine: Arc::new(combine), is_commutative: true })
    }

    pub(crate) fn as_builtin(&self) -> Option<Builtin> {
        if let Kind::Builtin(op) = self.0 { Some(op) } else { None }
    }

    pub(crate) fn bind(&self, process: &Arc<Process>) -> crate::Result<op::Op> {
        /// Bounds the copies that `apply` makes.
        const BATCH: usize = 1024;
        let op = match &self.0 {
            Kind::Builtin(op) => op::Op::builtin(*op),
            Kind::User { combine, is_commutative } => {
                let (combine, process) = (combine.clone(), process.clone());
                let function = move |left, right, len| {
                    // SAFETY: the core passes two arrays of that many elements.
                    let work = || unsafe { apply(&*combine, left, right, len) };
                    without_unwinding(&process, "a reduction's operation", work);
                };
                op::Op::user(function, *is_commutative, BATCH)
            }
        };
        op.check(T::layout().0).map(|()| op)
    }
}

/// Works on copies, since the core's arrays need not be aligned, nor include the last padding.
///
/// # Safety
/// Each address must be a host address of `len` elements in the layout of `T`, and `right` must be writable.
unsafe fn apply<T: Data>(combine: &dyn Fn(T, T) -> T, left: *mut u8, right: *mut u8, len: usize) {
    let (mut lefts, mut results) = (zeroed::<T>(len), zeroed::<T>(len));
    // SAFETY: both arrays and both vectors hold `len` elements, and only `right` and the vectors
    // are written.
    unsafe {
        let [left, right] =
            [left, right].map(|address| Buffer::at(Pointer::host(address), len, T::layout().0));
        recv_buffer(&mut lefts).copy_from(left);
        recv_buffer(&mut results).copy_from(right);
        lefts.iter().zip(&mut results).for_each(|(&left, result)| *result = combine(left, *result));
        right.copy_from(send_buffer(&results));
    }
}
