//! How much memory a rail pins. All of it counts against the limit on locked memory, as do the
//! queues of most adapters, so there are smaller layouts for when that limit is low.

use weft_settings::rdma::Rdma as Settings;

use super::credits::SPARE_RECEIVES;
use super::memory::buffers::PAGE_BYTES;
use crate::link::BATCH_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// The batches that one peer may have under way to us.
    pub window: u16,
    /// Emptied receive buffers wait until there are more than this, and are then posted together.
    pub refill_after: u32,
    /// The buffers that each peer adds to a shared receive queue. Senders retry when it is empty.
    pub shared_receives: u32,
    pub send_depth: u32,
    /// Buffers through which data is copied when it is small or cannot be registered.
    pub staging_slots: u32,
    /// The connections that the first completion queue has room for.
    pub first_connections: u32,
    /// The size of the shared receive queue, if the user has given one.
    asked_shared_receives: Option<u32>,
    /// False if the user has given a number of buffers.
    pub is_elastic: bool,
    /// The lowest limit on locked memory under which this layout is tried.
    needs: u64,
}

const LAYOUTS: [Sizes; 3] = [
    Sizes {
        window: 32,
        refill_after: 7,
        shared_receives: 40,
        send_depth: 64,
        staging_slots: 32,
        first_connections: 32,
        asked_shared_receives: None,
        is_elastic: true,
        needs: 8 << 20,
    },
    Sizes {
        window: 8,
        refill_after: 1,
        shared_receives: 10,
        send_depth: 32,
        staging_slots: 8,
        first_connections: 4,
        asked_shared_receives: None,
        is_elastic: true,
        needs: 512 << 10,
    },
    Sizes {
        window: 2,
        refill_after: 0,
        shared_receives: 2,
        send_depth: 8,
        staging_slots: 1,
        first_connections: 1,
        asked_shared_receives: None,
        is_elastic: true,
        needs: 0,
    },
];

/// About 4 MiB: more would only push the buffers out of the cache.
const MOST_SHARED_RECEIVES: u32 = 512;

const MOST_DATAGRAM_RECEIVES: u32 = 512;

/// What a rank pins in all, the program's own memory apart.
const MOST_PINNED_BYTES: usize = 32 << 20;

/// It holds the full windows of 46 peers. Frames beyond it are copied once more.
const MOST_SLAB_BYTES: u64 = 12 << 20;

/// What an adapter pins for a connection's send queue and completions, at the largest inline size.
const QUEUE_BYTES: usize = 20 << 10;

impl Sizes {
    /// The layouts worth trying, largest first. The smallest is always among them.
    pub fn fitting(memlock: Option<u64>, queue_depth: u32) -> impl Iterator<Item = Sizes> {
        LAYOUTS.into_iter().filter(move |sizes| {
            let depth = sizes.send_depth.max(sizes.receives());
            sizes.needs == 0 || (sizes.needs <= memlock.unwrap_or(u64::MAX) && depth <= queue_depth)
        })
    }

    /// This layout with the buffer counts that the settings give, as far as the device allows.
    pub fn as_asked(self, settings: &Settings, queue_depth: u32) -> Sizes {
        let (peer, shared) = (settings.rdma_peer_buffers, settings.rdma_shared_buffers);
        // Emptied buffers that wait to be posted must never be all that there are.
        let fewest = peer.into_iter().chain(shared).min();
        let Some(refill_after) = fewest.map(|count| self.refill_after.min(count / 4)) else {
            return self;
        };
        let deepest = queue_depth.saturating_sub(SPARE_RECEIVES + refill_after).max(2);
        Sizes {
            window: peer.map_or(self.window, |count| count.min(deepest) as u16),
            refill_after,
            shared_receives: self.shared_receives.min(shared.unwrap_or(u32::MAX)),
            asked_shared_receives: shared,
            is_elastic: false,
            // So that the plain layout is the next to be tried.
            needs: self.needs + 1,
            ..self
        }
    }

    /// This layout and the smaller ones.
    pub fn and_smaller(self) -> impl Iterator<Item = Sizes> {
        let smaller = LAYOUTS.into_iter().filter(move |sizes| sizes.needs < self.needs);
        std::iter::once(self).chain(smaller)
    }

    pub fn is_smallest(self) -> bool {
        self.needs == 0
    }

    /// The buffers that a shared receive queue should have for so many connections.
    pub fn shared_receives_for(self, connections: u32) -> u32 {
        self.asked_shared_receives.unwrap_or(self.shared_receives.saturating_mul(connections))
    }

    /// The receive buffers of a connection that has its own.
    pub fn receives(self) -> u32 {
        u32::from(self.window) + SPARE_RECEIVES + self.refill_after
    }

    /// The completions that a connection may have outstanding, apart from those of a shared queue.
    pub fn completions(self, shares_receives: bool) -> u32 {
        self.send_depth + if shares_receives { 0 } else { self.receives() }
    }

    /// How far a shared receive queue may grow: to a quarter of the limit. A host's `rails` together
    /// have no more than two would.
    pub fn most_shared_receives(self, memlock: Option<u64>, rails: usize) -> u32 {
        let affordable = memlock.map_or(u64::MAX, |limit| limit / 4 / BATCH_BYTES as u64);
        let most = self
            .asked_shared_receives
            .unwrap_or((2 * MOST_SHARED_RECEIVES / rails.max(2) as u32).max(self.shared_receives));
        affordable.clamp(self.shared_receives.into(), most.into()) as u32
    }
}

/// The buffers of a datagram queue pair.
#[derive(Clone, Copy, Debug)]
pub struct DatagramSizes {
    pub receives: u32,
    pub send_depth: u32,
    /// For the datagrams that are too long for a place's own cell.
    pub staging_slots: u32,
}

impl DatagramSizes {
    /// They take about a sixteenth of the limit on locked memory. `None` if too few would be left
    /// to be of use.
    pub fn fitting(memlock: Option<u64>, queue_depth: u32) -> Option<Self> {
        let affordable = memlock.map_or(u64::MAX, |limit| limit / 16 / PAGE_BYTES as u64);
        let receives = affordable.min(queue_depth.min(MOST_DATAGRAM_RECEIVES).into()) as u32;
        let (send_depth, staging_slots) = ((receives / 4).max(8), (receives / 16).max(2));
        (receives >= 16).then_some(Self { receives, send_depth, staging_slots })
    }
}

/// How many peers fit in [`MOST_PINNED_BYTES`], each with `lanes` connections over `rails` rails.
pub fn most_peers_by_memory(rails: usize, lanes: usize, shares_receives: bool) -> usize {
    let (sizes, batches) = (LAYOUTS[0], |count: u32| count as usize * BATCH_BYTES);
    let shared = if shares_receives { batches(MOST_SHARED_RECEIVES) } else { 0 };
    let datagrams =
        batches(MOST_DATAGRAM_RECEIVES / 16) + MOST_DATAGRAM_RECEIVES as usize * (PAGE_BYTES + 128);
    let fixed = MOST_SLAB_BYTES as usize
        + rails.min(2) * (shared + datagrams)
        + rails * batches(sizes.staging_slots + sizes.shared_receives);
    let lane =
        QUEUE_BYTES + PAGE_BYTES + if shares_receives { 0 } else { batches(sizes.receives()) };
    MOST_PINNED_BYTES.saturating_sub(fixed) / (lanes * lane)
}

/// Whether a pair may open further rails to stripe over. Under a low limit, those would take the
/// memory that another peer's first connection needs.
pub fn affords_striping(memlock: Option<u64>) -> bool {
    memlock.is_none_or(|limit| limit >= LAYOUTS[0].needs)
}

/// How much of the send pool may be registered, on all rails together: an eighth of the limit.
pub fn most_slab_bytes(memlock: Option<u64>) -> u64 {
    memlock.map_or(u64::MAX, |limit| limit / 8).min(MOST_SLAB_BYTES)
}

/// How much of the program's own memory may be registered at once: half of the limit, so that
/// large messages never leave a new connection without buffers.
pub fn most_user_bytes(memlock: Option<u64>) -> u64 {
    memlock.map_or(u64::MAX, |limit| limit / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asked_counts_are_used_as_far_as_the_device_and_the_limit_allow() {
        let asked = |peer, shared| {
            let settings = Settings {
                rdma_peer_buffers: peer,
                rdma_shared_buffers: shared,
                ..Settings::default()
            };
            LAYOUTS[0].as_asked(&settings, 128)
        };
        assert_eq!(asked(None, None), LAYOUTS[0]);
        assert_eq!(asked(Some(64), None).window, 64);
        assert_eq!(asked(Some(1024), None).receives(), 128);
        assert_eq!(asked(Some(64), None).and_smaller().nth(1), Some(LAYOUTS[0]));
        assert_eq!(asked(None, Some(1024)).most_shared_receives(None, 1), 1024);
        assert_eq!(asked(None, Some(1024)).most_shared_receives(Some(8 << 20), 1), 248);
        let least = asked(None, Some(2));
        assert_eq!((least.most_shared_receives(None, 1), least.refill_after), (2, 0));
    }
}
