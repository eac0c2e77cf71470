//! What the ranks of one job on one host tell each other about the network, under any launcher.
//!
//! A marker is a name that one of them holds in the kernel, and that the others can see.

use zerocopy::IntoBytes;

use super::address::Address;
use crate::contact::fingerprint;

#[derive(Clone, Copy)]
pub enum HostFlag<'a> {
    /// A connection that worked has fallen silent. So a first connection that gets no answer has
    /// met an outage, and not a firewall.
    TcpLost,
    /// The same for RDMA to one host. An idle queue pair notices no outage, so this is set ahead.
    RdmaWorked(&'a Address),
    /// Its holder reports the outage for the whole host.
    Reporter,
}

impl HostFlag<'_> {
    pub fn name(self, job: u64) -> u64 {
        let (kind, host) = match self {
            Self::TcpLost => ("tcp", ""),
            Self::RdmaWorked(address) => ("rdma", &*address.host),
            Self::Reporter => ("reporter", ""),
        };
        fingerprint(&[job.as_bytes(), kind.as_bytes(), host.as_bytes()])
    }
}
