//! The tool information interface (MPI 5.0, section 15.3).
//!
//! Every Weft setting is a control variable, and the engine's levels are performance variables.
//! These functions call no error handler: they return an `MPI_T_ERR_` code.

pub mod categories;
pub mod control;
mod conventions;
pub mod enumerations;
pub mod events;
pub mod lifecycle;
pub mod performance;

pub use enumerations::Enumeration;
