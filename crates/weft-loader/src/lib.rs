//! Which MPI a binary was built for, and how one of Weft's libraries takes its place.
//!
//! `mpirun` asks this of the program that it starts. `weft-preload` asks it inside every process of
//! the job, and so also sees what scripts start and what `dlopen` loads.

mod alias;
mod binary;
pub mod files;
mod libraries;
mod loaded;
mod name;
pub mod preload_list;
mod refusal;
mod search;

pub use alias::{Alias, Replacement};
pub use binary::Binary;
pub use libraries::{Libraries, PRELOAD};
pub use loaded::Loaded;
pub use name::{LibraryName, WITHOUT_VERSION};
pub use refusal::{Refusal, Refused};
pub use search::{Search, SearchPaths};
