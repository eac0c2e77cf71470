//! Pointers with a special meaning.
//!
//! In the MPICH ABI the special weights are exported variables, so their values are ours to choose.
//! Its `DUP_FN`s are the address of the real function `MPIR_Dup_fn`, which needs no recognising.
//! All of Open MPI's attribute callbacks are real functions too.

super::table::constants! {
    /// Special buffers
    BUFFERS: Cast("void *") {
        MPI_BOTTOM = 0, 0, 0;
        MPI_IN_PLACE = 1, -1, 1;
        MPI_BUFFER_AUTOMATIC = 2, -2, 4;
    }

    /// Unwanted statuses
    STATUSES: Cast("MPI_Status *") {
        MPI_STATUS_IGNORE = 0, 1, 0;
        MPI_STATUSES_IGNORE = 0, 1, 0;
    }

    /// Special arrays of int
    INT_ARRAYS: Cast("int *") {
        MPI_ERRCODES_IGNORE = 0, 0, 0;
        MPI_UNWEIGHTED = 10, 10, 2;
        MPI_WEIGHTS_EMPTY = 11, 11, 3;
    }

    /// No arguments for a spawned program
    ARGV: Cast("char **") {
        MPI_ARGV_NULL = 0, 0, 0;
    }

    /// No arguments for any spawned program
    ARGVS: Cast("char ***") {
        MPI_ARGVS_NULL = 0, 0, 0;
    }

    /// Communicator attributes: built-in copy callbacks
    COMM_COPY: Cast("MPI_Comm_copy_attr_function *") {
        MPI_COMM_NULL_COPY_FN = 0, 0, 0;
        MPI_COMM_DUP_FN = 1, 1, 1;
    }

    /// Communicator attributes: built-in delete callbacks
    COMM_DELETE: Cast("MPI_Comm_delete_attr_function *") {
        MPI_COMM_NULL_DELETE_FN = 0, 0, 0;
    }

    /// Datatype attributes: built-in copy callbacks
    TYPE_COPY: Cast("MPI_Type_copy_attr_function *") {
        MPI_TYPE_NULL_COPY_FN = 0, 0, 0;
        MPI_TYPE_DUP_FN = 1, 1, 1;
    }

    /// Datatype attributes: built-in delete callbacks
    TYPE_DELETE: Cast("MPI_Type_delete_attr_function *") {
        MPI_TYPE_NULL_DELETE_FN = 0, 0, 0;
    }

    /// Window attributes: built-in copy callbacks
    WIN_COPY: Cast("MPI_Win_copy_attr_function *") {
        MPI_WIN_NULL_COPY_FN = 0, 0, 0;
        MPI_WIN_DUP_FN = 1, 1, 1;
    }

    /// Window attributes: built-in delete callbacks
    WIN_DELETE: Cast("MPI_Win_delete_attr_function *") {
        MPI_WIN_NULL_DELETE_FN = 0, 0, 0;
    }

    /// MPI-1 attributes: built-in copy callbacks
    OLD_COPY: Cast("MPI_Copy_function *") {
        MPI_NULL_COPY_FN = 0, 0, 0;
        MPI_DUP_FN = 1, 1, 1;
    }

    /// MPI-1 attributes: built-in delete callbacks
    OLD_DELETE: Cast("MPI_Delete_function *") {
        MPI_NULL_DELETE_FN = 0, 0, 0;
    }

    /// No data conversion
    CONVERSION: Cast("MPI_Datarep_conversion_function *") {
        MPI_CONVERSION_FN_NULL = 0, 0, 0;
    }

    /// No data conversion, large-count form
    LARGE_CONVERSION: Cast("MPI_Datarep_conversion_function_c *") {
        MPI_CONVERSION_FN_NULL_C = 0, 0, 0;
    }
}
