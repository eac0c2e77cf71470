//! RDMA adapters in memory.

pub mod costs;
pub mod profile;

mod wire;

pub use profile::Profile;
pub(crate) use wire::{AddressHandle, CompletionQueue, Context, DatagramPair, Pair, Registered};
pub use wire::{DatagramFaults, Sent, Wire};
