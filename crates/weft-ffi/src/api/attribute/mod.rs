//! Attribute caching.

pub mod comm;
pub mod keyval;

pub use keyval::Key;
