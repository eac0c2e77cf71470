//! A rank's share of its host's adapters.

use weft_verbs::{Device, Error};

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

    /// `wanted` is the user's own budget, which stands even if it is more than the rank's share.
    pub(super) fn quota(
        self,
        device: &impl Device,
        datagram_ports: usize,
        wanted: Option<u32>,
    ) -> Quota {
        let all = device.most_queue_pairs().filter(|&all| all > 0).unwrap_or(u32::MAX);
        let share = |of_job: u32| {
            let share = (of_job / self.local_ranks.max(1)) as usize;
            share.saturating_sub(datagram_ports).max(wanted.unwrap_or(1) as usize)
        };
        let usual = share((all - 1) / 2);
        Quota { usual, most: share(all / 4 * 3).max(usual) }
    }
}

/// The connections that a rank may hold on a device. The rest of its queue pairs are left to others,
/// such as the file system's client.
#[derive(Clone, Copy)]
pub struct Quota {
    /// The job then holds under half of the queue pairs.
    pub usual: usize,
    /// Three quarters, for when the layer above exceeds its budget for pairs that have no other way.
    pub most: usize,
}

/// Stands for the device's refusal where the rank has not asked, having reached its quota.
pub const SHARE_USED: Error = Error { verb: "ibv_create_qp", errno: libc::EDQUOT };
