//! RDMA adapters in memory, behind the seam of `weft-verbs`.

pub mod profile;

mod adapter;
mod wire;

pub use profile::Profile;
pub use wire::Wire;
