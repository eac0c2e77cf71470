//! Datatypes.

pub mod attributes;
pub mod buffer;
pub mod constructors;
pub mod contents;
pub mod enquiry;
pub mod handle;
pub mod pack;
pub mod unnamed;
