//! One-sided communication.

pub mod access;
pub mod create;
mod handle;
pub mod properties;
pub mod synchronize;

pub use handle::Window;
