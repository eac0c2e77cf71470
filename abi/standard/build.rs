fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    link_mpi_library("libmpi_abi.so.1");
}

include!("../../link/link.rs");
