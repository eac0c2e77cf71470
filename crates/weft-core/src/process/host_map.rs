//! Which ranks of a job share a host, as every rank knows it without asking.

use weft_pmi::Mapping;
use weft_transport::Peer;

/// It may only guide a choice of algorithm. Ranks that a launcher puts on one host may still be
/// unable to share memory.
#[derive(Clone, Debug)]
pub struct HostMap {
    mapping: Mapping,
    pretend_hosts: u32,
}

impl HostMap {
    pub fn new(mapping: Mapping, pretend_hosts: u32) -> Self {
        Self { mapping, pretend_hosts: pretend_hosts.max(1) }
    }

    /// Equal for the ranks of one host. `peer` is of this job.
    pub fn host_of(&self, peer: Peer) -> u64 {
        let real = self.mapping.host_of(peer.0).unwrap_or_default();
        u64::from(real) << 32 | u64::from(peer.0 % self.pretend_hosts)
    }
}
