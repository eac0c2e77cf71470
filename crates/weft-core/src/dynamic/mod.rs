//! Process creation and connection (MPI 5.0, sections 11.8 to 11.10).
//!
//! Every new connection ends in [`Comm::join`](crate::comm::Comm::join). They differ in how the two
//! leaders first learn each other's contact: a spawned job finds its parent's in the environment,
//! and the others exchange theirs over a socket.

mod connect;
mod hosts;
mod name_file;
mod names;
mod own_launcher;
mod port;
mod port_name;
mod spawn;
mod stream;

pub use self::connect::{accept, connect, disconnect, join};
pub use self::names::Names;
pub use self::own_launcher::OwnLaunchers;
pub use self::port::Ports;
pub use self::spawn::{Command, connect_to_parent, spawn};
