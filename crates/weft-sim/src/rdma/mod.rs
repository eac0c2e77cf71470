//! RDMA adapters in memory.

pub mod costs;
pub mod profile;

mod wire;

pub use profile::Profile;
pub use wire::Wire;
pub(crate) use wire::{Context, Pair, Registered};
