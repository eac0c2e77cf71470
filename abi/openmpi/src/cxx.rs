//! What a C++ program imports from `libmpi_cxx` merely by including the `mpi.h` of Open MPI 4,
//! whose inline classes refer to it. The C++ bindings as a whole, which MPI 3.0 removed, are not here.

use std::ffi::{c_int, c_void};

use weft_ffi::abi::Abi;
use weft_ffi::handle::HandleClass;

/// An `MPI::Comm`, an `MPI::Datatype` or an `MPI::Win`.
#[repr(C)]
struct Wrapper {
    virtual_table: *const c_void,
    handle: *mut c_void,
}

/// `MPI::Comm::Comm()`. The class is abstract, so a subclass sets the virtual table.
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
unsafe extern "C" fn construct_comm(this: *mut Wrapper) {
    let null = HandleClass::Comm.word_of(HandleClass::Comm.null(), Abi::OpenMpi);
    // SAFETY: a constructor is given its object.
    unsafe { (*this).handle = null as *mut c_void };
}

/// `MPI::Datatype::Free()`.
#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
unsafe extern "C" fn free_datatype(this: *mut Wrapper) {
    // SAFETY: a method is given its object.
    unsafe { crate::PMPI_Type_free((&raw mut (*this).handle).cast()) };
}

/// `MPI::Win::Free()`.
#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
unsafe extern "C" fn free_window(this: *mut Wrapper) {
    // SAFETY: a method is given its object.
    unsafe { crate::PMPI_Win_free((&raw mut (*this).handle).cast()) };
}

/// Only `MPI::Op::Init` leads to the two functions below.
fn refuse_operation() -> ! {
    weft_ffi::error::abort(1, "MPI::Op::Init: Weft has no C++ bindings; call MPI_Op_create instead")
}

#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(_op: *mut c_void, _function: *mut c_void) {
    refuse_operation()
}

#[unsafe(no_mangle)]
extern "C" fn ompi_mpi_cxx_op_intercept(_input: *mut c_void, _inout: *mut c_void, _: *mut c_int) {
    refuse_operation()
}
