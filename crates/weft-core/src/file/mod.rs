//! Parallel I/O (MPI 5.0, chapter 14), on the POSIX interface. `docs/behaviour.md` has the user's view.
//!
//! Nothing is cached, and no byte is written that the caller did not give: there is no
//! read-modify-write, so writers of disjoint bytes need no locks on a coherent file system.

mod access;
mod aggregate;
mod aggregators;
mod coherence;
mod coordinator;
mod file_system;
mod footprint;
mod handle;
mod hints;
mod independent;
mod lock_table;
mod lustre;
mod mode;
mod opening;
mod pointer;
mod queue;
mod representation;
mod storage;
#[cfg(test)]
mod tests;
mod transfer;
mod view;

pub use access::Positioning;
pub use handle::{File, Whence};
pub use mode::{Access, Direction, Mode};
pub use representation::{Conversion, Representation, UserRepresentation};
pub use storage::delete;
pub use view::View;
