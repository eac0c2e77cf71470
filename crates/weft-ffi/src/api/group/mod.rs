//! Groups.

pub mod handle;
pub mod operations;
