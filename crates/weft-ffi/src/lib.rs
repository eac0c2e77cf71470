//! The C and Fortran entry points of MPI, each declared once.
//!
//! The functions are in [`api`]. The build script generates [`entry`] from their signatures, and the
//! crate of each ABI exports that with [`export_entry_points!`].
//! `docs/internals/bindings.md` is the guide.

pub mod abi;
pub mod api;
pub mod call;
mod check;
pub mod constants;
pub mod error;
mod export;
pub mod fortran;
pub mod function;
pub mod handle;
pub mod header;
mod other_abis;
pub mod param;
pub mod prelude;
pub mod runtime;
pub mod word;

#[global_allocator]
static ALLOCATOR: weft_limits::Allocator = weft_limits::Allocator;

/// For each declared function, the code that converts its arguments, calls it and reports errors.
#[doc(hidden)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, non_snake_case, unused)]
pub mod entry {
    include!(concat!(env!("OUT_DIR"), "/entry.rs"));
}
