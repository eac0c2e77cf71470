//! `libmpi_abi.so.1`: the MPI 5.0 standard ABI.

mod fortran;

weft_ffi::export_entry_points!(weft_ffi::abi::Abi::Standard, *mut std::ffi::c_void);
