//! What Open MPI's `mpi.h` refers to besides the standard's functions and the built-in handles.

/// The built-in attribute callbacks of each class of object.
macro_rules! callbacks {
    ($($class:literal)*) => {
        weft_ffi::export_attribute_callbacks!(
            duplicate: [$(concat!("OMPI_C_MPI_", $class, "DUP_FN")),*],
            skip: [$(concat!("OMPI_C_MPI_", $class, "NULL_COPY_FN")),*],
            delete: [$(concat!("OMPI_C_MPI_", $class, "NULL_DELETE_FN")),*]
        );
    };
}

callbacks!("" "COMM_" "TYPE_" "WIN_");
