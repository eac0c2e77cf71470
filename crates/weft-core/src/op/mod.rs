//! Reduction operations (MPI 5.0, section 6.9).
//!
//! A built-in operation is a kernel over packed elements. Contiguous buffers are given to it as
//! they are; any others are packed first. `device` has the kernels for GPUs.

mod builtin;
mod device;
mod kernel;
mod location;
mod operation;
mod staged;
#[cfg(test)]
mod tests;

pub use builtin::Builtin;
pub(crate) use kernel::Kernel;
pub use operation::Op;
