//! Delivery between hosts: sequenced frames over RDMA where it works, and over TCP elsewhere.
//!
//! Each rank listens on one TCP port for each address family. The first frame for a peer makes an
//! authenticated connection to it. If both ends have RDMA, that connection carries the link's
//! handshake and then stays in reserve; otherwise it carries the frames.
//!
//! Frames are numbered above both, and kept until they are acknowledged. So a broken connection
//! and a dead link have one cure: shut the old path at both ends, and resend on the new one.
//!
//! | Layer | Modules |
//! |---|---|
//! | The whole | `endpoint`, `table`, `channel` |
//! | Connecting | `connector`, `dial`, `handshake`, `address` |
//! | One connection | `input`, `output`, `bulk` |
//! | Sequencing | `sequence`, `record` |
//! | System calls | `os` |

mod address;
mod bulk;
mod channel;
mod connector;
mod dial;
mod endpoint;
mod handshake;
mod input;
mod os;
mod output;
mod record;
mod sequence;
mod table;
#[cfg(test)]
mod tests;

pub use address::Reach;
pub use endpoint::Endpoint;

/// One process's end of the network.
pub type Network = Endpoint<crate::rdma::Rdma>;
