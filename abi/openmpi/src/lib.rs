//! `libmpi.so.40`: the ABI of Open MPI 3.0 to 5.0.

mod cxx;
mod fortran;
mod objects;
mod persistent_collectives;
mod symbols;

weft_ffi::export_entry_points!(weft_ffi::abi::Abi::OpenMpi, *mut std::ffi::c_void);
weft_ffi::export_vendor_entry_points!(weft_ffi::abi::Abi::OpenMpi, *mut std::ffi::c_void);
