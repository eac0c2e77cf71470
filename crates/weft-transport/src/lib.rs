//! Ordered, exactly-once delivery between two ranks, over shared memory, TCP or RDMA.

pub mod link;
pub mod net;
pub mod rdma;

mod peer;
mod post;

pub use peer::{Peer, Peers, ProcessName};
pub use post::{Access, Fault, Limits, Path, Post, Region, Sink, Token};
