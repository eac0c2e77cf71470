//! What MPICH's `mpi.h` refers to besides the standard's functions.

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

// The callbacks that do nothing are null pointers.
weft_ffi::export_attribute_callbacks!(duplicate: ["MPIR_Dup_fn"], skip: [], delete: []);
