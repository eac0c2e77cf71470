//! What Open MPI's `mpi.h` refers to besides the standard's functions and the built-in handles.

use std::ffi::{c_int, c_void};

/// The built-in attribute callbacks of one class of object.
macro_rules! callbacks {
    ($($duplicate:ident $skip:ident $delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $duplicate(
            _object: *mut c_void,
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

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $skip(
            _object: *mut c_void,
            _keyval: c_int,
            _extra_state: *mut c_void,
            _value: *mut c_void,
            _copy: *mut *mut c_void,
            flag: *mut c_int,
        ) -> c_int {
            // SAFETY: a copy callback is given room for the flag.
            unsafe { flag.write(0) };
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $delete(
            _object: *mut c_void,
            _keyval: c_int,
            _value: *mut c_void,
            _extra_state: *mut c_void,
        ) -> c_int {
            0
        }
    )*};
}

callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN;
}
