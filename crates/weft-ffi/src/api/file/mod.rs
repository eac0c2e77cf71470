//! I/O.

pub mod datarep;
pub mod manage;
pub mod read;
mod transfer;
pub mod view;
pub mod write;

pub use weft_core::file::File;

crate::handle_kind!(File, File);
