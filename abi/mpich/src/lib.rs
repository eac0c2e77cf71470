//! `libmpi.so.12`: the ABI of MPICH, Intel MPI and MVAPICH.

mod fortran;
mod symbols;

weft_ffi::export_entry_points!(weft_ffi::abi::Abi::Mpich, std::ffi::c_int);
weft_ffi::export_vendor_entry_points!(weft_ffi::abi::Abi::Mpich, std::ffi::c_int);
weft_ffi::export_mpich_entry_points!(weft_ffi::abi::Abi::Mpich, std::ffi::c_int);
