//! What MPICH's `mpif.h` and its modules, as gfortran compiles them, refer to.

use weft_ffi::abi::Abi;
use weft_ffi::constants::names::MPI_F_STATUS_SIZE;
use weft_ffi::fortran::helpers::{OptionalError, report};
use weft_ffi::fortran::{Library, Sentinels};

const STATUS: usize = 4 * MPI_F_STATUS_SIZE.value(Abi::Mpich) as usize;

weft_ffi::export_fortran_variables! {
    BUFFERS_AND_STATUS = "mpipriv1_", 8 + STATUS;
    STATUSES_AND_CODES = "mpipriv2_", STATUS + 4;
    ARGUMENTS = "mpiprivc_", 2;
    UNWEIGHTED = "mpifcmb5_", 4;
    WEIGHTS_EMPTY = "mpifcmb9_", 4;
    BUFFER_AUTOMATIC = "mpifcmba_", 4;

    F08_BOTTOM = "MPIR_F08_MPI_BOTTOM", 4;
    F08_IN_PLACE = "MPIR_F08_MPI_IN_PLACE", 4;
    F08_STATUS = "MPIR_F08_MPI_STATUS_IGNORE_OBJ", STATUS;
    F08_STATUSES = "MPIR_F08_MPI_STATUSES_IGNORE_OBJ", STATUS;
    F08_BUFFER_AUTOMATIC = "__mpi_f08_link_constants_MOD_mpi_buffer_automatic", 4;
    F08_CODES = "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore", 4;
    F08_UNWEIGHTED = "__mpi_f08_link_constants_MOD_mpi_unweighted", 4;
    F08_WEIGHTS_EMPTY = "__mpi_f08_link_constants_MOD_mpi_weights_empty", 4;
    F08_ARGV = "__mpi_f08_link_constants_MOD_mpi_argv_null", 1;
    F08_ARGVS = "__mpi_f08_link_constants_MOD_mpi_argvs_null", 1;
}

weft_ffi::export_fortran_no_conversion! {
    NO_CONVERSION = "mpi_conversion_fn_null_";
    F08_NO_CONVERSION = "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null";
    F08_NO_LARGE_CONVERSION = "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c";
}

static LIBRARY: Library = Library {
    abi: Abi::MpichFortran,
    symbols: SYMBOLS,
    mpif: Sentinels {
        bottom: BUFFERS_AND_STATUS.at(0),
        in_place: BUFFERS_AND_STATUS.at(4),
        buffer_automatic: BUFFER_AUTOMATIC.at(0),
        status_ignore: BUFFERS_AND_STATUS.at(8),
        statuses_ignore: STATUSES_AND_CODES.at(0),
        errcodes_ignore: STATUSES_AND_CODES.at(STATUS),
        unweighted: UNWEIGHTED.at(0),
        weights_empty: WEIGHTS_EMPTY.at(0),
        argvs_null: ARGUMENTS.at(0),
        argv_null: ARGUMENTS.at(1),
        no_conversion: [NO_CONVERSION; 2],
    },
    f08: Sentinels {
        bottom: F08_BOTTOM.at(0),
        in_place: F08_IN_PLACE.at(0),
        buffer_automatic: F08_BUFFER_AUTOMATIC.at(0),
        status_ignore: F08_STATUS.at(0),
        statuses_ignore: F08_STATUSES.at(0),
        errcodes_ignore: F08_CODES.at(0),
        unweighted: F08_UNWEIGHTED.at(0),
        weights_empty: F08_WEIGHTS_EMPTY.at(0),
        argv_null: F08_ARGV.at(0),
        argvs_null: F08_ARGVS.at(0),
        no_conversion: [F08_NO_CONVERSION, F08_NO_LARGE_CONVERSION],
    },
};

weft_ffi::export_mpich_fortran!(LIBRARY);
weft_ffi::export_fortran_helpers!(LIBRARY);
weft_ffi::export_fortran_attribute_callbacks!("__mpi_f08_callbacks_MOD_mpi_", "", isize:
    "comm_" "type_" "win_");
weft_ffi::export_fortran_status_conversions!(LIBRARY:
    "__mpi_f08_types_MOD_mpi_" "", "__mpi_f08_types_MOD_pmpi_" "");
// MPICH's `mpi_f08` adds an optional `ierror`. Its `mpif.h` form stores one too, but a caller that
// follows the standard passes none there, and the store would go to a stray address.
weft_ffi::export_as!(["mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"]
    (_: usize, ierror: OptionalError) -> () { report(ierror, 0) });

weft_ffi::export_fortran_comparisons!("__mpi_constants_MOD_", "eq", "neq");
weft_ffi::export_fortran_comparisons!("__mpi_f08_types_MOD_mpi_", "_eq", "_neq");
// A handle beside an integer.
weft_ffi::export_fortran_comparisons!("__mpi_f08_types_MOD_mpi_", "_f08_eq_f", "_f08_neq_f");
weft_ffi::export_fortran_comparisons!("__mpi_f08_types_MOD_mpi_", "_f_eq_f08", "_f_neq_f08");

// The names without a size are those of MPICH 4.0.
weft_ffi::export_fortran_sizeof!("__mpi_sizeofs_MOD_mpi_sizeof_", ["" "v"]:
    "ch1" = 1, "i1" = 1, "i2" = 2, "i4" = 4, "i8" = 8, "l4" = 4, "r4" = 4, "r8" = 8, "cx8" = 8,
    "cx16" = 16, "ch" = 1, "i" = 4, "l" = 4, "r" = 4, "d" = 8, "cx" = 8);
weft_ffi::export_fortran_sizeof!("__mpi_f08_types_MOD_mpi_sizeof_", [""]:
    "character" = 1, "logical" = 4, "xint8" = 1, "xint16" = 2, "xint32" = 4, "xint64" = 8,
    "xreal32" = 4, "xreal64" = 8, "xreal128" = 16, "xcomplex32" = 8, "xcomplex64" = 16,
    "xcomplex128" = 32);
