//! Attribute caching.

pub mod keyval;
