//! Error classes, strings and handlers.

pub mod codes;
pub mod handlers;
