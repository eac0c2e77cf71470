//! Info objects.

pub mod handle;
