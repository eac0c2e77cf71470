//! What Open MPI's `mpif.h` and its modules, as gfortran compiles them, refer to.

use weft_ffi::abi::Abi;
use weft_ffi::constants::names::MPI_F_STATUS_SIZE;
use weft_ffi::fortran::{Library, Sentinel, Sentinels};

const STATUS: usize = 4 * MPI_F_STATUS_SIZE.value(Abi::OpenMpi) as usize;

weft_ffi::export_fortran_variables! {
    BOTTOM = "mpi_fortran_bottom_", 4;
    IN_PLACE = "mpi_fortran_in_place_", 4;
    STATUS_IGNORE = "mpi_fortran_status_ignore_", STATUS;
    STATUSES_IGNORE = "mpi_fortran_statuses_ignore_", STATUS;
    ERRCODES_IGNORE = "mpi_fortran_errcodes_ignore_", 4;
    UNWEIGHTED = "mpi_fortran_unweighted_", 4;
    WEIGHTS_EMPTY = "mpi_fortran_weights_empty_", 4;
    ARGV_NULL = "mpi_fortran_argv_null_", 1;
    ARGVS_NULL = "mpi_fortran_argvs_null_", 1;
}

weft_ffi::export_fortran_no_conversion! {
    NO_CONVERSION = "mpi_conversion_fn_null_";
    F08_NO_CONVERSION = "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null";
}

const SENTINELS: Sentinels = Sentinels {
    bottom: BOTTOM.at(0),
    in_place: IN_PLACE.at(0),
    buffer_automatic: Sentinel::NONE,
    status_ignore: STATUS_IGNORE.at(0),
    statuses_ignore: STATUSES_IGNORE.at(0),
    errcodes_ignore: ERRCODES_IGNORE.at(0),
    unweighted: UNWEIGHTED.at(0),
    weights_empty: WEIGHTS_EMPTY.at(0),
    argv_null: ARGV_NULL.at(0),
    argvs_null: ARGVS_NULL.at(0),
    no_conversion: [NO_CONVERSION, F08_NO_CONVERSION],
};

static LIBRARY: Library =
    Library { abi: Abi::OpenMpiFortran, symbols: SYMBOLS, mpif: SENTINELS, f08: SENTINELS };

weft_ffi::export_openmpi_fortran!(LIBRARY);
weft_ffi::export_fortran_helpers!(LIBRARY);
weft_ffi::export_fortran_attribute_callbacks!("__mpi_f08_callbacks_MOD_mpi_", "", isize:
    "comm_" "type_" "win_");

// Open MPI 5.0 moved the types to another module.
weft_ffi::export_fortran_comparisons!("__mpi_f08_types_MOD_ompi_", "_op_eq", "_op_ne");
weft_ffi::export_fortran_comparisons!("__mpi_types_MOD_ompi_", "_op_eq", "_op_ne");

weft_ffi::export_fortran_sizeof!("mpi_sizeof_",
    ["_scalar_" "_r1_" "_r2_" "_r3_" "_r4_" "_r5_" "_r6_" "_r7_" "_r8_" "_r9_" "_r10_" "_r11_"
        "_r12_" "_r13_" "_r14_" "_r15_"]:
    "character" = 1, "logical" = 4, "int8" = 1, "int16" = 2, "int32" = 4, "int64" = 8, "real32" = 4,
    "real64" = 8, "real128" = 16, "complex32" = 8, "complex64" = 16, "complex128" = 32);

weft_ffi::export_as!(["mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"] (_: usize) -> () {});
