//! Conversions between C and Fortran, which the standard ABI replaced with `toint` and `fromint`.
//! In this ABI a handle is the same number in both languages, and a status the same five integers.

use std::ffi::c_int;

use weft_ffi::abi::Abi;
use weft_ffi::constants::names::{MPI_ERR_OTHER, MPI_F_STATUS_SIZE, MPI_STATUS_IGNORE};

type Status = [c_int; MPI_F_STATUS_SIZE.value(Abi::Mpich) as usize];

/// Exports a function under each of several names and their `PMPI_` twins.
macro_rules! export {
    ($($name:ident)*: $parameters:tt -> $result:ty $body:block) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("MPI_", stringify!($name)))]
            unsafe extern "C" fn plain $parameters -> $result $body

            #[unsafe(export_name = concat!("PMPI_", stringify!($name)))]
            unsafe extern "C" fn profiled $parameters -> $result $body
        };
    )*};
}

export! {
    Comm_c2f Comm_f2c Errhandler_c2f Errhandler_f2c Group_c2f Group_f2c Info_c2f Info_f2c
    Message_c2f Message_f2c Op_c2f Op_f2c Request_c2f Request_f2c Session_c2f Session_f2c
    Type_c2f Type_f2c Win_c2f Win_f2c:
    (handle: c_int) -> c_int { handle }
}

export! { File_c2f: (file: isize) -> c_int { file as c_int } }
export! { File_f2c: (file: c_int) -> isize { file as isize } }

export! {
    Status_c2f Status_f2c Status_c2f08 Status_f082c Status_f2f08 Status_f082f:
    (from: *const Status, to: *mut Status) -> c_int {
        // SAFETY: the caller passed two statuses, or special pointers.
        unsafe { copy_status(from, to) }
    }
}

/// # Safety
/// Each pointer is null, `MPI_STATUS_IGNORE` or the address of a status.
unsafe fn copy_status(from: *const Status, to: *mut Status) -> c_int {
    let is_special = |word: i64| word == 0 || MPI_STATUS_IGNORE.matches(word, Abi::Mpich);
    if is_special(from as i64) || is_special(to as i64) {
        return MPI_ERR_OTHER.value(Abi::Mpich);
    }
    // SAFETY: neither is special, so both are statuses.
    unsafe { to.copy_from(from, 1) };
    0
}
