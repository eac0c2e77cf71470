//! The Fortran entry points.
//!
//! Each exported procedure hands its arguments to [`call`], which turns them into the words that
//! the C entry point takes, as a list of [`Pass`] says. The Fortran variants of `Abi` give handles
//! Fortran's size and numbers, so arrays of handles and of statuses pass through as they are.

mod callbacks;
mod collective;
mod copies;
pub mod helpers;
mod invocation;
pub(crate) mod kinds;
mod library;
mod pass;
mod section;
pub mod source;
mod text;

pub use invocation::call;
pub use library::{Interface, Library, Sentinel, Sentinels, Symbol, Variable};
pub use pass::Pass;

/// For each procedure, the function that all its exported names share.
#[doc(hidden)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, non_snake_case, unused)]
pub mod procedures {
    use super::Pass::*;
    use super::{Interface, Library, call};
    use crate::abi::Form;

    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}
