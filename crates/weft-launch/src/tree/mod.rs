//! The tree of processes through which the head reaches every host.

mod branch;
mod connection;
mod far_ends;
mod inbox;
mod link;
mod relay;
mod step;
mod uplink;

pub(crate) use branch::Branch;
pub(crate) use connection::listed;
pub(crate) use far_ends::FarEnds;
pub(crate) use inbox::Inbox;
#[cfg(test)]
pub(crate) use inbox::frame;
pub use relay::{serve_as_relay, serve_in_step};
pub(crate) use uplink::Uplink;
