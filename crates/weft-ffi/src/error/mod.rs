//! From an error to what the caller sees: a code, a string and a call to an error handler.

pub mod code;
pub mod errhandler;
mod failure;
mod owner;
mod raise;

pub use failure::Failure;
pub use owner::{Owner, abort};
pub use raise::{raise, raise_in_tool};
