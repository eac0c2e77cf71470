//! What Weft's own `mpif.h` and modules refer to.

use weft_ffi::abi::Abi;
use weft_ffi::constants::names::MPI_F_STATUS_SIZE;
use weft_ffi::fortran::helpers::{OptionalError, report, size_of_described};
use weft_ffi::fortran::{Library, Sentinels};

const STATUS: usize = 4 * MPI_F_STATUS_SIZE.code() as usize;

weft_ffi::export_fortran_variables! {
    BUFFERS = "weft_buffers_", 12;
    ARRAYS = "weft_arrays_", 12;
    ARGUMENTS = "weft_arguments_", 2;
    STATUSES = "weft_statuses_", 2 * STATUS;
    F08_STATUSES = "weft_f08_statuses_", 2 * STATUS;
}

weft_ffi::export_fortran_no_conversion! {
    NO_CONVERSION = "mpi_conversion_fn_null_";
    NO_LARGE_CONVERSION = "mpi_conversion_fn_null_c_";
}

const MPIF: Sentinels = Sentinels {
    bottom: BUFFERS.at(0),
    in_place: BUFFERS.at(4),
    buffer_automatic: BUFFERS.at(8),
    status_ignore: STATUSES.at(0),
    statuses_ignore: STATUSES.at(STATUS),
    unweighted: ARRAYS.at(0),
    weights_empty: ARRAYS.at(4),
    errcodes_ignore: ARRAYS.at(8),
    argv_null: ARGUMENTS.at(0),
    argvs_null: ARGUMENTS.at(1),
    no_conversion: [NO_CONVERSION, NO_LARGE_CONVERSION],
};

static LIBRARY: Library = Library {
    abi: Abi::StandardFortran,
    symbols: SYMBOLS,
    mpif: MPIF,
    f08: Sentinels {
        status_ignore: F08_STATUSES.at(0),
        statuses_ignore: F08_STATUSES.at(STATUS),
        ..MPIF
    },
};

weft_ffi::export_standard_fortran!(LIBRARY);
weft_ffi::export_fortran_helpers!(LIBRARY);
weft_ffi::export_fortran_comparisons!("weft_", "_eq_", "_ne_");
weft_ffi::export_fortran_sizeof!("mpi_sizeof_", ["_"]:
    "integer1" = 1, "integer2" = 2, "integer4" = 4, "integer8" = 8, "real4" = 4, "real8" = 8,
    "complex4" = 8, "complex8" = 16);

#[unsafe(no_mangle)]
unsafe extern "C" fn mpi_sizeof_f08ts_(variable: usize, size: &mut i32, ierror: OptionalError) {
    // SAFETY: only the modules for gfortran name this, and it passes a descriptor.
    *size = unsafe { size_of_described(variable) };
    report(ierror, 0);
}

weft_ffi::export_as!(["mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"] (_: usize) -> () {});
