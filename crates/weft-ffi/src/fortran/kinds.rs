//! `MPI_REAL` and its kin in a program whose default kinds a compiler flag has widened.
//!
//! Some such programs pass their 8-byte reals as `MPI_REAL`. Others know that every MPI keeps it at
//! 4 bytes, and use it for `real(4)`. Either guess would corrupt the others' data. So there `mpif.h`
//! and the modules give these names a *marked* handle. It takes its size from the buffer where
//! `mpi_f08` describes one, else from a setting, and is otherwise an error.

use weft_core::datatype::Predefined;

use super::section::Class::{self, Complex, Integer, Logical, Real};
use crate::handle::HandleClass;
use crate::prelude::*;

/// A marked handle is the usual one plus a multiple of this. `templates/marks.f90.in` computes it with
/// no division, of which compilers warn, and with no intrinsic that a variable may be named after.
const MARK: i32 = 4096;

/// The multiple for 8 bytes, and for reals of 10 or 16.
const DOUBLE: i32 = 7;
const QUADRUPLE: i32 = 127;

/// A datatype whose meaning a flag may change.
pub struct Widened {
    pub usual: Constant,
    class: Class,
    /// The bytes in an element of a buffer that suits `usual`.
    element_len: usize,
    /// The same with elements twice as long.
    double: Option<Constant>,
    /// The Fortran parameter that holds its mark, if it gets one.
    pub mark: Option<&'static str>,
}

macro_rules! widened {
    ($($usual:ident: $class:ident $len:literal, $double:expr, $mark:expr;)*) => {
        &[$(Widened { usual: $usual, class: $class, element_len: $len, double: $double, mark: $mark }),*]
    };
}

/// `MPI_DOUBLE_PRECISION` gets no mark, because programs use it for `real(8)` under any flag.
pub const WIDENED: &[Widened] = widened! {
    MPI_DOUBLE_PRECISION: Real 8, None, None;
    MPI_DOUBLE_COMPLEX: Complex 16, None, None;
    MPI_2DOUBLE_PRECISION: Real 8, None, None;
    MPI_REAL: Real 4, Some(MPI_REAL8), Some("WEFT_REAL_MARK");
    MPI_COMPLEX: Complex 8, Some(MPI_COMPLEX16), Some("WEFT_REAL_MARK");
    MPI_2REAL: Real 4, Some(MPI_2DOUBLE_PRECISION), Some("WEFT_REAL_MARK");
    MPI_REAL4: Real 4, Some(MPI_REAL8), Some("WEFT_REAL4_MARK");
    MPI_COMPLEX8: Complex 8, Some(MPI_COMPLEX16), Some("WEFT_REAL4_MARK");
    MPI_INTEGER: Integer 4, Some(MPI_INTEGER8), Some("WEFT_INTEGER_MARK");
    MPI_2INTEGER: Integer 4, None, Some("WEFT_INTEGER_MARK");
    MPI_LOGICAL: Logical 4, Some(MPI_LOGICAL8), Some("WEFT_INTEGER_MARK");
};

#[inline(always)]
pub fn is_marked(code: i32) -> bool {
    (MARK..(QUADRUPLE + 1) * MARK).contains(&code)
}

impl Widened {
    #[inline]
    fn of(code: i32) -> Option<&'static Self> {
        let usual = if is_marked(code) { code % MARK } else { code };
        WIDENED.iter().find(|each| each.usual.code() == usual)
    }

    fn of_marked(code: i32) -> Option<&'static Self> {
        Self::of(code).filter(|found| is_marked(code) && found.mark.is_some())
    }
}

/// The datatype of a marked handle, if the setting says what it is.
#[cold]
#[inline(never)]
pub fn by_setting(code: i32, named: fn(i32) -> Option<Predefined>) -> Option<Predefined> {
    let widened = Widened::of_marked(code)?;
    match crate::runtime::started()?.settings().general.fortran_type_size {
        4 => named(widened.usual.code()),
        8 if code / MARK == DOUBLE => named(widened.double?.code()),
        _ => None,
    }
}

/// What is wrong with a handle that leads to no datatype, if it is a marked one.
pub fn explain(code: i32) -> Option<String> {
    let Widened { usual, double, .. } = Widened::of_marked(code)?;
    let fix = match double.filter(|_| code / MARK == DOUBLE) {
        Some(double) => format!(
            "if its buffers have the wide kind, use {} or set WEFT_FORTRAN_TYPE_SIZE=8; \
             if they have kind 4, set WEFT_FORTRAN_TYPE_SIZE=4",
            double.name
        ),
        None => {
            "use a datatype of the buffers' size; for kind 4, set WEFT_FORTRAN_TYPE_SIZE=4".into()
        }
    };
    Some(format!(
        "{}, whose size is ambiguous\n  \
         cause    a flag such as -fdefault-real-8 or -fdefault-integer-8 has widened its Fortran type\n  \
         fix      {fix}",
        usual.name
    ))
}

/// The handle to use for `word`, given the elements of its buffer. An operation of the program's
/// would be shown that handle and not know it, so `may_replace` is false beside one.
#[inline]
pub fn for_elements(
    word: i64,
    (class, len): (Class, usize),
    may_replace: impl FnOnce() -> bool,
    arg: Arg,
) -> Result<i64> {
    let code = HandleClass::Datatype.decode(word, arg.abi);
    let Some(widened) = Widened::of(code).filter(|found| found.class == class) else {
        return Ok(word);
    };
    if is_marked(code) {
        let suited = match len / widened.element_len {
            1 => Some(widened.usual),
            2 => widened.double,
            _ => None,
        };
        return Ok(suited.filter(|_| may_replace()).map_or(word, |suited| suited.code().into()));
    }
    // Programs do send an 8-byte integer as two of `MPI_INTEGER`.
    if len > widened.element_len && matches!(class, Real | Complex) {
        return Err(too_narrow(widened, len, arg));
    }
    Ok(word)
}

#[cold]
fn too_narrow(widened: &Widened, len: usize, arg: Arg) -> Error {
    let sized = if widened.class == Real { "MPI_REAL" } else { "MPI_COMPLEX" };
    error!(
        Type,
        "{arg} is {}, for elements of {} bytes, but those of the buffer have {len}\n  \
         fix      use {sized}{len}, or compile without flags such as -fdefault-real-8",
        widened.usual.name,
        widened.element_len
    )
}
