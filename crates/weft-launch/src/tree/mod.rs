//! The tree of processes through which the head reaches every host.

mod channel;
mod children;
mod connection;
mod contacts;
mod inbox;
mod peers;
mod relay;
mod step;
mod uplink;

pub(crate) use children::Children;
pub(crate) use connection::listed;
pub(crate) use inbox::{Inbox, frame};
pub(crate) use peers::Peers;
pub use relay::{serve_as_relay, serve_in_step};
pub(crate) use uplink::Uplink;
