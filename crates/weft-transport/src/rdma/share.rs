//! A rank's share of its host's adapters.

use weft_verbs::Device;

use super::rail::Rail;

/// Where a rank stands among those that use its host's adapters.
#[derive(Clone, Copy, Debug)]
pub struct HostShare {
    /// Its index among the job's ranks on the host.
    pub local_rank: u32,
    pub local_ranks: u32,
    /// The job's ranks that it reaches over the network.
    pub remote_ranks: u32,
}

impl HostShare {
    /// The only rank of its host, with any number of peers.
    pub const ALONE: Self = Self { local_rank: 0, local_ranks: 1, remote_ranks: 0 };

    /// The pairs of ranks that may want a connection from this host, or 0 if that is not known.
    pub(super) fn remote_pairs(self) -> u64 {
        u64::from(self.local_ranks) * u64::from(self.remote_ranks)
    }

    /// The connections that the rank may hold on a device, if that has a limit. The job leaves over
    /// half of its queue pairs to others, such as the file system's client.
    pub(super) fn connections<D: Device>(self, rail: &Rail<D>) -> Option<usize> {
        let all = rail.device().most_queue_pairs().filter(|&all| all > 0)?;
        let share = ((all - 1) / 2 / self.local_ranks.max(1)) as usize;
        Some(share.saturating_sub(rail.datagram_ports().len()).max(1))
    }
}
