//! Datatypes.

pub mod buffer;
pub mod handle;
