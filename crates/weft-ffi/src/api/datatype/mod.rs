//! Datatypes.

pub mod attributes;
pub mod constructors;
pub mod contents;
pub mod enquiry;
pub mod lend;
pub mod pack;
pub mod unnamed;
