//! Communicators.

pub mod handle;
