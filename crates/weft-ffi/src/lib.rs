//! The C entry points of MPI, each declared once.
