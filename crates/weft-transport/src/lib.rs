//! Ordered, exactly-once delivery between two ranks, over shared memory, TCP or RDMA.
//!
//! [`Transport`] is what the message protocols see, and [`Fabric`] implements it.

pub mod link;
pub mod net;
pub mod rdma;

mod contact;
mod copy;
mod fabric;
mod fault;
mod memory;
mod peer;
mod post;
mod random;
mod shm;
mod tiny;
mod transport;

pub use contact::{fingerprint, host_id};
pub use copy::{copy_bytes, move_bytes};
pub use fabric::{Directory, Fabric, Placement};
pub use fault::{ConnectLog, ContactError, Evidence, Fault, RdmaRequired};
pub use memory::{Bytes, Memory, MemoryKind, Pointer, Reduction};
pub use peer::{Peer, Peers, ProcessName};
pub use post::{Access, Capabilities, Path, Post, RemoteKey, Sink, Token, Way};
pub use random::random;
pub use shm::SharedMemory;
pub use tiny::Tiny;
pub use transport::Transport;
pub use weft_diagnostic::Warning;
