//! Attribute caching.

mod built_in;
pub mod comm;
pub mod fortran;
pub mod keyval;

pub use keyval::Key;
