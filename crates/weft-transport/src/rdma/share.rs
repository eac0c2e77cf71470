//! A rank's share of its host's adapters.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use weft_verbs::{Device, Error};

use super::timer::Timer;
use crate::peer::Peer;

/// Longer than any connection's turn. If no place is freed in this time, those who hold them are
/// stopped, or of other jobs.
const PATIENCE: Duration = Duration::from_secs(3);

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

/// The peers that wait, in order, for a place within the quota.
///
/// The layer above must accept a connection before it can judge it, and closes others afterwards.
#[derive(Default)]
pub struct WaitingList {
    peers: VecDeque<Peer>,
    /// Runs from the last freed place, while anyone waits.
    patience: Option<Timer>,
    has_given_up: bool,
}

impl WaitingList {
    /// Ready once it is the turn of `peer` to take one of `free` places, or none is to be expected.
    pub fn poll(&mut self, peer: Peer, free: usize) -> Poll<Result<(), Error>> {
        let position = self.peers.iter().position(|&other| other == peer);
        let has_place = position.unwrap_or(self.peers.len()) < free;
        if has_place || self.has_given_up {
            self.remove(peer);
            return Poll::Ready(if has_place { Ok(()) } else { Err(SHARE_USED) });
        }
        if position.is_none() {
            self.peers.push_back(peer);
        }
        Poll::Pending
    }

    pub fn remove(&mut self, peer: Peer) {
        self.peers.retain(|&other| other != peer);
    }

    pub fn note_freed_place(&mut self) {
        (self.patience, self.has_given_up) = (None, false);
    }

    pub fn service(&mut self, now: Instant) {
        if self.peers.is_empty() {
            self.patience = None;
        } else {
            self.has_given_up |= self.patience.get_or_insert(Timer::new(PATIENCE)).is_up(now);
        }
    }
}
