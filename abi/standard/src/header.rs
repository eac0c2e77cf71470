//! Prints `mpi.h`.

fn main() {
    print!("{}", weft_ffi::header::mpi_h());
}
