//! What MPICH's `mpi.h` refers to besides the standard's functions.

use std::ffi::{c_int, c_void};

use weft_ffi::abi::Abi;
use weft_ffi::constants::names;

/// Exported pointers. A program reads their values and hands them back, so any values serve that
/// Weft recognises.
macro_rules! pointers {
    ($($symbol:ident = $constant:ident;)*) => {$(
        #[unsafe(no_mangle)]
        static $symbol: isize = names::$constant.value(Abi::Mpich) as isize;
    )*};
}

pointers! {
    MPI_UNWEIGHTED = MPI_UNWEIGHTED;
    MPI_WEIGHTS_EMPTY = MPI_WEIGHTS_EMPTY;
    MPI_T_PVAR_ALL_HANDLES = MPI_T_PVAR_ALL_HANDLES;
}

/// `MPI_COMM_DUP_FN` and its relatives: copies an attribute's value.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy callback is given room for both results.
    unsafe {
        copy.write(value);
        flag.write(1);
    }
    0
}
