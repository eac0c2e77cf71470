//! Prints `mpi.h`, or the other source that its argument names.

use std::process::ExitCode;

use weft_ffi::fortran::source::{self, Dialect};

fn main() -> ExitCode {
    let text = match std::env::args().nth(1).as_deref() {
        None | Some("mpi.h") => weft_ffi::header::mpi_h(),
        Some("mpi-ext.h") => weft_ffi::header::mpi_ext_h(),
        Some("mpif.h") => source::mpif_h(),
        Some("mpif-ext.h") => source::mpif_ext_h(),
        Some("gnu.f90") => source::modules(Dialect::Gnu),
        Some("portable.f90") => source::modules(Dialect::Portable),
        Some(_) => {
            eprintln!(
                "usage: weft-header [mpi.h | mpi-ext.h | mpif.h | mpif-ext.h | gnu.f90 | portable.f90]"
            );
            return ExitCode::FAILURE;
        }
    };
    print!("{text}");
    ExitCode::SUCCESS
}
