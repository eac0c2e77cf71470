//! Handles: how they are numbered, and the tables that lead from one to its object.
//!
//! Inside Weft a handle is an `i32`, its *code*. A built-in handle's code is its value in the
//! standard ABI. Any other code is negative, and is the handle's value in every ABI:
//!
//! ```text
//! 31 30 | 29 .. 26 | 25 .. 22   | 21 .. 0
//!  1  1 | class    | generation | slot
//! ```
//!
//! That is MPICH's shape for an "indirect" handle, it cannot be mistaken for a built-in one, and it
//! fits a Fortran integer. Requests use the low 26 bits for the engine's own index.

mod attachment;
mod class;
mod id;
pub mod objects;
mod table;

pub use attachment::{attach, attachment, detach};
pub use class::HandleClass;
pub use id::{Claim, Claimed, HandleCell, Id, Kind, RawHandle, Ref};
pub use table::is_live;
