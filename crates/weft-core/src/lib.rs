//! MPI itself. The modules follow the chapters of the standard.

pub mod collective;
pub mod comm;
pub mod datatype;
pub mod dynamic;
pub mod engine;
pub mod environment;
pub mod error;
pub mod file;
pub mod group;
mod hardware;
pub mod info;
mod mutex;
pub mod op;
pub mod p2p;
pub mod process;
mod roster;
pub mod stream;
mod sync;
pub mod tool;
pub mod window;

pub use error::{Error, ErrorClass, Result};
pub use weft_diagnostic::Warning;
pub use weft_transport::{Peer, ProcessName};
