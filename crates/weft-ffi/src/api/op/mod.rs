//! Reduction operations.

pub mod entries;
pub mod handle;

pub use handle::{Op, bind};
