fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    link_mpi_library("libmpi.so.40");
}

include!("../../link/link.rs");
