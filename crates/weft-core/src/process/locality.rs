//! Which ranks of a job share a host, as every rank knows it without asking.

use std::sync::Arc;

use weft_pmi::{Layout, Mapping};
use weft_transport::Peer;

use crate::group::Group;

/// Where the job's ranks run. All its ranks agree on each field but `host_id`.
pub struct Locality {
    /// Equal in processes that can share memory.
    pub host_id: u64,
    pub is_on_one_host: bool,
    /// The job is on one host, and has more ranks than that has cores.
    pub is_oversubscribed: bool,
    /// `None` if the job is on one host, or its launcher does not say.
    pub host_map: Option<Arc<HostMap>>,
}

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
        u64::from(self.mapping.host_of(peer.0)) << 32 | u64::from(peer.0 % self.pretend_hosts)
    }

    /// The ranks of `group`, which is all of this job and not empty, sorted by host. For the first
    /// ranks of the job in their order, such as the world, it takes no look at each member.
    pub fn layout(&self, group: &Group) -> Layout {
        let layout = match self.pretend_hosts == 1 && *group == Group::range(Peer(0), group.size())
        {
            true => Layout::new(&self.mapping, group.size() as u32),
            false => Layout::from_hosts(group.peers().map(|peer| self.host_of(peer))),
        };
        layout.expect("the group is not empty")
    }
}
