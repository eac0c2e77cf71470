//! Info objects.

pub mod entries;
pub mod environment;
