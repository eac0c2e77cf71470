//! Ordered, exactly-once delivery between two ranks, over shared memory, TCP, verbs or libfabric.
//!
//! [`Transport`] is what the message protocols see, and [`Fabric`] implements it.

pub mod link;
pub mod net;
pub mod rdma;

mod advice;
mod capabilities;
mod contact;
mod control;
mod copy;
mod fabric;
mod fault;
mod frame;
mod memory;
mod ofi;
mod peer;
mod peer_map;
mod post;
mod random;
mod shm;
mod transport;

pub use capabilities::{Capabilities, FRAME_HEADER, Rma, frame_for};
pub use weft_verbs::deferred;

pub use advice::{Advice, Pieces};
pub use contact::{fingerprint, host_id, is_oversubscribed};
pub use control::ControlPath;
pub use copy::{copy_bytes, move_bytes};
pub use fabric::{Directory, Fabric, Placement};
pub use fault::{ConnectLog, ContactError, Evidence, Fault, RdmaRequired};
pub use frame::Frame;
pub use memory::{Memory, MemoryKind, Place, Pointer};
pub use ofi::{Wish, may_pin_across_forks};
pub use peer::{Peer, Peers, ProcessName};
pub use peer_map::PeerMap;
pub use post::{Access, Path, Post, RemoteKey, Sink, Token};
pub use random::random;
pub use shm::{SharedMemory, capabilities as shm_capabilities};
pub use transport::Transport;
pub use weft_diagnostic::Warning;
