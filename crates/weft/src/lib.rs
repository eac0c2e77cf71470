//! Safe MPI, straight on Weft's core. It needs no C toolchain and no system MPI.
//!
//! ```
//! use weft::Op;
//!
//! fn main() -> weft::Result<()> {
//!     weft::run(|world| {
//!         let total = world.all_reduce_one(world.rank() + 1, &Op::SUM)?;
//!         assert_eq!(total, world.size() * (world.size() + 1) / 2);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! `cargo run` makes a job of one rank, and `mpirun -n 4 target/debug/PROGRAM` one of four.
//!
//! | To | Use |
//! |---|---|
//! | Send, receive and call collectives | [`Comm`] |
//! | Send a struct | [`Data`] |
//! | Overlap communication with work | [`Comm::scope`] |
//! | Arrange ranks in a grid | [`Grid`] |
//! | Reach into another rank's memory | [`Window`] |
//! | Pass a GPU's memory | [`DeviceSlice`] |
//! | Share a file | [`File`] |
//! | Go on after a rank has died | [`Comm::shrink`] |
//!
//! A call that is *collective* must be made by every rank of its communicator, in the same order.

#![deny(missing_docs)]

mod collective;
mod comm;
mod data;
mod file;
mod grid;
mod job;
mod message;
mod op;
mod recovery;
mod scope;
mod slice;
mod unwind;
mod window;

pub use comm::Comm;
pub use data::{Data, Layout};
pub use file::File;
pub use grid::Grid;
pub use job::run;
pub use message::{Dest, Source, Status, Tag};
pub use op::{Integer, Number, Op};
pub use recovery::Deferred;
pub use scope::{Incoming, Request, Scope};
pub use slice::{DeviceSlice, Slice, SliceMut};
pub use weft_core::comm::Agreed;
pub use weft_core::{Error, ErrorClass};
pub use weft_derive::Data;
pub use window::{Epoch, Window};

/// The result of a call, whose error has one of MPI's classes and names the argument at fault.
pub type Result<T, E = Error> = std::result::Result<T, E>;
