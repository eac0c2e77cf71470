//! Communicators.

pub mod create;
pub mod handle;
pub mod inter;
pub mod properties;
