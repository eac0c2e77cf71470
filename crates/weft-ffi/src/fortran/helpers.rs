//! The procedures that only Fortran has, and macros that export them under each family's names.

use std::ffi::c_int;

use super::copies::Lookup;
use super::library::Library;
use super::section::Section;
use crate::constants::names::{MPI_ERR_ARG, MPI_F_STATUS_SIZE};

/// An `ierror` that `mpi_f08` lets a caller leave out.
pub type OptionalError<'a> = Option<&'a mut c_int>;

pub fn report(ierror: OptionalError, code: c_int) {
    if let Some(ierror) = ierror {
        *ierror = code;
    }
}

/// `MPI_Sizeof` for a variable of any type.
///
/// # Safety
/// `variable` must be the address of gfortran's descriptor of one.
pub unsafe fn size_of_described(variable: usize) -> c_int {
    // SAFETY: `variable` is the address of a descriptor, which scalars have here too.
    unsafe { Section::element_len(variable) as c_int }
}

/// `MPI_Status_f2f08` and `MPI_Status_f082f`. The two kinds of status have the same layout.
///
/// # Safety
/// Each pointer must be the address of a status, or a sentinel.
pub unsafe fn copy_status(library: &Library, from: *const c_int, to: *mut c_int) -> c_int {
    let copies = Lookup::new(library.symbols);
    let is_ignored = |address: usize| {
        let mut sentinels = library.mpif.statuses().into_iter().chain(library.f08.statuses());
        sentinels.any(|(sentinel, _)| sentinel.is_or_is_copied_at(address, &copies))
    };
    if is_ignored(from.addr()) || is_ignored(to.addr()) {
        return MPI_ERR_ARG.value(library.abi);
    }
    // SAFETY: neither is a sentinel, so both are statuses.
    unsafe { to.copy_from(from, MPI_F_STATUS_SIZE.value(library.abi) as usize) };
    0
}

/// Exports `==` and `/=` for every type of handle, whose name goes between `prefix` and a suffix.
#[macro_export]
macro_rules! export_fortran_comparisons {
    ($prefix:literal, $equal:literal, $unequal:literal) => {
        $crate::export_fortran_comparisons!($prefix, $equal, $unequal:
            "comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session"
            "win");
    };
    ($prefix:literal, $equal:literal, $unequal:literal: $($handle:literal)*) => {
        $crate::export_as!([$(concat!($prefix, $handle, $equal)),*]
            (one: &i32, other: &i32) -> i32 { (one == other).into() });
        $crate::export_as!([$(concat!($prefix, $handle, $unequal)),*]
            (one: &i32, other: &i32) -> i32 { (one != other).into() });
    };
}

/// Exports `MPI_COMM_DUP_FN` and its kin for attributes of this type. In each name, one of `starts`
/// goes between `prefix` and the rest.
#[macro_export]
macro_rules! export_fortran_attribute_callbacks {
    ($prefix:literal, $suffix:literal, $value:ty: $($start:literal)*) => {
        $crate::export_as!([$(concat!($prefix, $start, "null_copy_fn", $suffix)),*]
            (_: usize, _: usize, _: usize, _: usize, _: usize, flag: &mut i32, ierror: &mut i32)
            -> () { (*flag, *ierror) = (0, 0) });
        $crate::export_as!([$(concat!($prefix, $start, "dup_fn", $suffix)),*]
            (_: usize, _: usize, _: usize, value: &$value, copy: &mut $value, flag: &mut i32,
                ierror: &mut i32)
            -> () { (*copy, *flag, *ierror) = (*value, 1, 0) });
        $crate::export_as!([$(concat!($prefix, $start, "null_delete_fn", $suffix)),*]
            (_: usize, _: usize, _: usize, _: usize, ierror: &mut i32) -> () { *ierror = 0 });
    };
}

/// Exports `MPI_CONVERSION_FN_NULL` under each `RUST_NAME = "symbol";`, as a `Sentinel`. It is never
/// called by MPI, and fails if anything else calls it.
#[macro_export]
macro_rules! export_fortran_no_conversion {
    ($($name:ident = $symbol:literal;)*) => {$(
        const $name: $crate::fortran::Sentinel = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn exported(
                _: usize, _: usize, _: usize, _: usize, _: usize, _: usize, ierror: &mut i32,
            ) {
                // Equal bodies would be merged, and all then known by one name. A program that is not
                // position-independent gives each name an address of its own.
                ::std::hint::black_box($symbol);
                *ierror = -1;
            }
            $crate::fortran::Sentinel(exported as *const ())
        };
    )*};
}

/// Exports `MPI_Sizeof` for each `"type" = bytes`, whose name goes between `prefix` and each suffix.
#[macro_export]
macro_rules! export_fortran_sizeof {
    ($prefix:literal, $suffixes:tt: $($type:literal = $bytes:literal),*) => {
        $($crate::export_fortran_sizeof!($prefix, $type, $bytes, $suffixes);)*
    };
    ($prefix:literal, $type:literal, $bytes:literal, [$($suffix:literal)*]) => {
        $crate::export_as!([$(concat!($prefix, $type, $suffix)),*]
            (_: usize, size: &mut i32, ierror: $crate::fortran::helpers::OptionalError) -> () {
                *size = $bytes;
                $crate::fortran::helpers::report(ierror, 0);
            });
    };
}

/// Exports both conversions of statuses, whose names go between each `prefix` and `suffix`.
#[macro_export]
macro_rules! export_fortran_status_conversions {
    ($library:ident: $($prefix:literal $suffix:literal),*) => {
        $crate::export_as!(
            [$(concat!($prefix, "status_f2f08", $suffix), concat!($prefix, "status_f082f", $suffix)),*]
            (from: *const i32, to: *mut i32, ierror: $crate::fortran::helpers::OptionalError) -> () {
                // SAFETY: the caller passed two statuses, or sentinels.
                let code = unsafe { $crate::fortran::helpers::copy_status(&$library, from, to) };
                $crate::fortran::helpers::report(ierror, code);
            });
    };
}

/// Exports the pointers by which C recognises a status that Fortran wants ignored.
#[macro_export]
macro_rules! export_fortran_ignored_statuses {
    ($($name:ident = $sentinel:expr;)*) => {$(
        #[unsafe(no_mangle)]
        static $name: $crate::fortran::Sentinel = $sentinel;
    )*};
}

/// Exports the helpers whose names are the same in every family.
#[macro_export]
macro_rules! export_fortran_helpers {
    ($library:ident) => {
        $crate::export_fortran_attribute_callbacks!("mpi_", "_", i32: "");
        $crate::export_fortran_attribute_callbacks!("mpi_", "_", isize: "comm_" "type_" "win_");
        $crate::export_fortran_status_conversions!($library:
            "mpi_" "_", "pmpi_" "_", "mpi_" "_f08_", "pmpi_" "_f08_");
        $crate::export_fortran_ignored_statuses! {
            MPI_F_STATUS_IGNORE = $library.mpif.status_ignore;
            MPI_F_STATUSES_IGNORE = $library.mpif.statuses_ignore;
            MPI_F08_STATUS_IGNORE = $library.f08.status_ignore;
            MPI_F08_STATUSES_IGNORE = $library.f08.statuses_ignore;
        }
        // Its purpose is served by the compiler not knowing that it does nothing.
        $crate::export_as!(
            ["mpi_f_sync_reg_", "mpi_f_sync_reg_f08_", "pmpi_f_sync_reg_", "pmpi_f_sync_reg_f08_"]
            (_: usize) -> () {});
    };
}
