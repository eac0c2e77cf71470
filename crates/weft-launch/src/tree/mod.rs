//! The tree of processes through which the head reaches every host.

mod branch;
mod connection;
mod link;
mod relay;
mod remote;
mod uplink;

pub(crate) use branch::Branch;
pub(crate) use link::Outbox;
pub use relay::serve_as_relay;
pub(crate) use remote::{Remote, Target};
pub(crate) use uplink::Uplink;
