//! How much memory a rail pins. All of it counts against the limit on locked memory, as do the
//! queues of most adapters, so there are smaller layouts for when that limit is low.

use super::credits::SPARE_RECEIVES;
use crate::link::{SEGMENT_BYTES, SLAB_BYTES};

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
        first_connections: 8,
        needs: 8 << 20,
    },
    Sizes {
        window: 8,
        refill_after: 1,
        shared_receives: 10,
        send_depth: 32,
        staging_slots: 8,
        first_connections: 4,
        needs: 512 << 10,
    },
    Sizes {
        window: 2,
        refill_after: 0,
        shared_receives: 2,
        send_depth: 8,
        staging_slots: 1,
        first_connections: 1,
        needs: 0,
    },
];

/// About 4 MiB: more would only push the buffers out of the cache.
const MOST_SHARED_RECEIVES: u32 = 512;

impl Sizes {
    /// The layouts worth trying, largest first. The smallest is always among them.
    pub fn fitting(memlock: Option<u64>, queue_depth: u32) -> impl Iterator<Item = Sizes> {
        LAYOUTS.into_iter().filter(move |sizes| {
            let depth = sizes.send_depth.max(sizes.receives());
            sizes.needs == 0 || (sizes.needs <= memlock.unwrap_or(u64::MAX) && depth <= queue_depth)
        })
    }

    /// This layout and the smaller ones.
    pub fn and_smaller(self) -> impl Iterator<Item = Sizes> {
        LAYOUTS.into_iter().filter(move |sizes| sizes.needs <= self.needs)
    }

    /// The receive buffers of a connection that has its own.
    pub fn receives(self) -> u32 {
        u32::from(self.window) + SPARE_RECEIVES + self.refill_after
    }

    /// How far a shared receive queue may grow: to a quarter of the limit.
    pub fn most_shared_receives(self, memlock: Option<u64>) -> u32 {
        let affordable = memlock.map_or(u64::MAX, |limit| limit / 4 / SEGMENT_BYTES as u64);
        affordable.clamp(self.shared_receives.into(), MOST_SHARED_RECEIVES.into()) as u32
    }
}

/// How many of the send pool's slabs may be registered: an eighth of the limit.
pub fn most_slabs(memlock: Option<u64>) -> usize {
    memlock.map_or(usize::MAX, |limit| (limit / 8 / SLAB_BYTES as u64) as usize)
}

/// How much of the program's own memory may be registered at once: half of the limit, so that
/// large messages never leave a new connection without buffers.
pub fn most_user_bytes(memlock: Option<u64>) -> u64 {
    memlock.map_or(u64::MAX, |limit| limit / 2)
}
