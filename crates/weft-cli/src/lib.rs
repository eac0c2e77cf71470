//! The weft program: mpirun and the compiler wrappers.
