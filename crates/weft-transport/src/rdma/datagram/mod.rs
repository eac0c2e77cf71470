//! Unreliable datagrams on InfiniBand and RoCE.
//!
//! A rank has a queue pair on each of at most two ports, which its `address` publishes.

pub mod address;
mod port;
mod queue;

pub use address::{MOST_PORTS, PublishedPort};
pub use port::{DatagramPort, Neighbour};
pub use queue::DatagramQueue;
