//! The MPI functions, by chapter of the standard. `docs/internals/bindings.md` says how to
//! declare one.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the standard fixes the signatures")]

pub mod attribute;
pub mod collective;
pub mod comm;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod errors;
pub mod file;
pub mod group;
pub mod info;
pub mod op;
pub mod p2p;
pub mod session;
pub mod tool;
pub mod topology;
pub mod vendor;
pub mod window;
