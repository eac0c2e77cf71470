//! Groups.

pub mod handle;
