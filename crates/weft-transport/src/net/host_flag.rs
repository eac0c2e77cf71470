//! Flags that the ranks of one job on one host share, under any launcher.
//!
//! A flag is an abstract socket name. It is set while one rank holds it, and the others can test
//! it.

use zerocopy::IntoBytes;

use super::address::Address;
use crate::contact::fingerprint;

#[derive(Clone, Copy)]
pub enum HostFlag<'a> {
    /// A connection that worked has gone silent. So a first connect that gets no answer has met an
    /// outage, and not a firewall.
    TcpLost,
    /// This host has answered before, so its silence is an outage too.
    Reached(&'a Address),
    /// RDMA to this host has worked. An idle queue pair detects no outage, so this is set
    /// beforehand.
    RdmaWorked(&'a Address),
    /// Its holder reports the outage for the whole host.
    Reporter,
}

impl HostFlag<'_> {
    pub fn name(self, job: u64) -> u64 {
        let (kind, host) = match self {
            Self::TcpLost => ("tcp", ""),
            Self::Reached(address) => ("reached", &*address.host),
            Self::RdmaWorked(address) => ("rdma", &*address.host),
            Self::Reporter => ("reporter", ""),
        };
        fingerprint(&[job.as_bytes(), kind.as_bytes(), host.as_bytes()])
    }
}
