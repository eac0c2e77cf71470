//! Every constant of MPI, with its value in every ABI. `mpi.h` is written from these tables.

pub mod errors;
pub mod handles;
pub mod integers;
pub mod pointers;
mod table;
pub mod tool;
pub mod vendor;

pub use table::{Constant, Section, Spelling};

/// All the constants, under their C names.
pub mod names {
    pub use super::errors::names::*;
    pub use super::handles::names::*;
    pub use super::integers::names::*;
    pub use super::pointers::names::*;
    pub use super::tool::names::*;
}

pub fn sections() -> impl Iterator<Item = &'static Section> {
    [integers::SECTIONS, handles::SECTIONS, pointers::SECTIONS, errors::SECTIONS, tool::SECTIONS]
        .into_iter()
        .flatten()
}
