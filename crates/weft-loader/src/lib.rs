//! Which MPI a binary was built for, and which of Weft's libraries takes its place.
//!
//! `mpirun` asks this of the program that it starts. The auditor, `weft-audit`, asks it inside every
//! process of the job, and so also sees what scripts start and what `dlopen` loads.

mod binary;
mod libraries;
mod loaded;
mod name;
mod refusal;

pub use binary::{Binary, unexported_definitions};
pub use libraries::{AUDITOR, Libraries};
pub use loaded::Loaded;
pub use name::LibraryName;
pub use refusal::Refusal;
