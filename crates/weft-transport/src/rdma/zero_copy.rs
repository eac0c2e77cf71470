//! Registers the program's memory, and reads and writes it over a peer's lanes.
//!
//! With no eager limit in the settings, a buffer is registered only where the rail's measured costs
//! say that this pays. With one, every buffer above it is. Device memory is wherever GPUDirect works.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use weft_settings::rdma::Rdma as Settings;
use weft_verbs::Verbs;

use super::gpudirect::{GpuDirect, Reachable};
use super::memory::cache::RegistrationCache;
use super::memory::region::MemoryRegion;
use super::rails::{ConnectionId, Rails};
use super::remote_keys::{RemoteKeys, SharedRegions, key_on, predates};
use super::stripes::{self, TransferHandle};
use super::transfers::{Direction, TransferRequest};
use super::wireup::Lane;
use crate::advice::Advice;
use crate::link::BATCH_BYTES;
use crate::memory::Memory;
use crate::post::{Access, RemoteKey, Token};

/// The longest message that is always copied.
pub fn eager_limit(settings: &Settings) -> usize {
    // Up to this size a round trip costs more than copying does, on any adapter.
    settings.rdma_eager_limit.map_or(128 << 10, |limit| limit.0)
}

pub struct ZeroCopy {
    cache: RegistrationCache,
    gpudirect: GpuDirect,
    keys: RemoteKeys,
    pub eager_limit: usize,
    /// Whether measured costs decide what is registered.
    is_automatic: bool,
}

impl ZeroCopy {
    pub fn new<V: Verbs>(rails: &Rails<V>, allows_gpudirect: bool) -> Self {
        let Settings { rdma_eager_limit: limit, rdma_registration_cache, .. } = *rails.settings();
        let runtime = rails.runtime.clone();
        Self {
            gpudirect: GpuDirect::new(runtime.clone(), allows_gpudirect),
            cache: RegistrationCache::new(runtime, rails.most_user_bytes, rdma_registration_cache),
            keys: RemoteKeys::default(),
            eager_limit: eager_limit(rails.settings()),
            is_automatic: limit.is_none(),
        }
    }

    /// How many stripes `len` bytes are worth.
    pub fn stripes_in(&self, len: usize) -> usize {
        (len / (self.eager_limit / 2).max(4096)).max(1)
    }

    pub fn service<V: Verbs>(&mut self, rails: &mut Rails<V>, now: Instant) {
        self.cache.service();
        self.gpudirect.service(now);
        if std::mem::take(&mut rails.lacks_memory) {
            self.cache.clear();
        }
        rails.free_numbers(|rail| {
            self.cache.leave(rail);
            self.gpudirect.leave(rail);
            self.keys.leave(rail)
        });
    }

    pub fn advise<V: Verbs>(
        &mut self,
        rails: &mut Rails<V>,
        lanes: &[Lane],
        memory: Memory,
    ) -> Advice {
        if !memory.is_host() {
            return self
                .gpudirect
                .reach(rails, lanes, memory)
                .map_or(Advice::COPY, |_| Advice::READ);
        }
        let (Some(first), true) = (lanes.first(), self.is_automatic) else { return Advice::READ };
        let rail = &mut rails[first.id];
        // Copies take only the first lane.
        let copying_fills =
            rail.copying_fills(first.id.connection(), first.proposal.megabits) && lanes.len() == 1;
        let may_register = self.cache.could_hold(memory.len());
        let pieces =
            may_register.then(|| rail.pieces(first.proposal.megabits, memory.len())).flatten();
        let is_reused = self.is_reused(first.id.rail(), memory);
        let prefers_eager = copying_fills || !(is_reused || pieces.is_some());
        Advice { is_reused, may_register, pieces, prefers_eager }
    }

    /// Counts a use of a buffer, and says whether a region of it exists or is worth making.
    fn is_reused(&mut self, rail: u32, memory: Memory) -> bool {
        self.cache.note_use(rail, memory) || self.keys.windows.find(rail, memory).is_some()
    }

    /// # Safety
    /// The memory stays valid for `access` until the key is deregistered.
    pub unsafe fn register<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        lanes: &[Lane],
        memory: Memory,
        access: Access,
    ) -> Option<RemoteKey> {
        let count = match access {
            Access::ReadWrite => lanes.len(),
            Access::Read => self.stripes_in(memory.len()),
            // Each further rail would cost another registration, which is the bottleneck already.
            Access::ReadOnce | Access::Destination => 1,
        };
        if !memory.is_host() {
            // SAFETY: it has this function's contract.
            return unsafe { self.register_on_gpu(rails, (lanes, count), memory, access) };
        }
        let lanes = &lanes[..count.min(lanes.len())];
        let register = |windows: &SharedRegions, number| {
            let rail = &rails[lanes.iter().find(|lane| lane.id.rail() == number)?.id];
            let (target, cache) = (rail.target(number), &mut self.cache);
            let needed = match access {
                Access::Read | Access::ReadOnce => READABLE,
                Access::Destination => rail.local_access(Direction::Read),
                Access::ReadWrite => WINDOW,
            };
            // SAFETY: the key's entry drops its regions when it is deregistered, and the memory is
            // valid until then.
            unsafe {
                let known = || windows.find(number, memory).or_else(|| cache.get(target, memory));
                let known = (access == Access::Read).then(known).flatten();
                known.or_else(|| cache.get_uncached(target, memory, needed))
            }
        };
        self.keys.insert(lanes.iter().map(|lane| lane.id.rail()), memory, access, register)
    }

    /// On up to `count` of the lanes.
    ///
    /// # Safety
    /// As for [`Self::register`].
    #[cold]
    unsafe fn register_on_gpu<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        (lanes, count): (&[Lane], usize),
        memory: Memory,
        access: Access,
    ) -> Option<RemoteKey> {
        let buffer = self.gpudirect.reach(rails, lanes, memory)?;
        buffer.count_use();
        let register = |windows: &SharedRegions, number| {
            let lane = lanes.iter().find(|lane| lane.id.rail() == number)?;
            // SAFETY: the key's entry drops its regions when it is deregistered, and the memory is
            // valid until then.
            unsafe {
                if access == Access::ReadWrite {
                    return self.gpudirect.uncached(rails, lane, &buffer, WINDOW);
                }
                windows.find(number, memory).or_else(|| self.gpudirect.cached(rails, lane, &buffer))
            }
        };
        // A window's key names every rail, or its origins would ask for it again and again.
        let is_asked = |&rail: &u32| access == Access::ReadWrite || buffer.is_on(rail);
        let numbers = lanes.iter().map(|lane| lane.id.rail()).filter(is_asked).take(count);
        self.keys.insert(numbers, memory, access, register)
    }

    pub fn poll_key(&self, rkey: &mut RemoteKey) -> Poll<bool> {
        self.keys.poll(rkey)
    }

    pub fn deregister(&mut self, rkey: &RemoteKey) {
        self.keys.remove(rkey);
    }

    /// Starts a read or a write at `offset` in a peer's memory, striped if it is long.
    ///
    /// # Safety
    /// `local` stays valid, as `direction` needs, until `token` is reported.
    pub unsafe fn transfer<V: Verbs>(
        &mut self,
        (rails, lanes): (&mut Rails<V>, &[Lane]),
        direction: Direction,
        (rkey, offset): (&RemoteKey, usize),
        local: Memory,
        token: Token,
    ) -> bool {
        let stripes = self.stripes_in(local.len());
        // A refusal makes the caller ask for the window again, and it then has all the keys.
        if stripes > 1 && lanes.iter().any(|lane| predates(rkey, lane.remote_rail)) {
            return false;
        }
        let on_gpu = match local.is_host() {
            true => None,
            false => match self.gpudirect.reach(rails, lanes, local) {
                None => return false,
                reachable => reachable,
            },
        };
        let mut usable = (lanes.iter())
            .filter(|lane| on_gpu.as_ref().is_none_or(|it| it.is_on(lane.id.rail())))
            .filter_map(|lane| Some((lane, key_on(rkey, lane.remote_rail)?)));
        let Some(first) = usable.next() else { return false };
        let to_flush = on_gpu.as_ref().inspect(|it| it.count_use()).and_then(Reachable::to_flush);
        let destination = self.keys.destinations.find(first.0.id.rail(), local);
        let is_single = stripes == 1 || lanes.len() == 1 || destination.is_some();
        let is_registered =
            on_gpu.is_none() && destination.is_none() && self.is_worth_a_region(first.0.id, local);
        let mut start = |(lane, remote_key): (&Lane, u32), from: usize, len, handle| {
            let remote = rkey.address.wrapping_add((offset + from) as u64);
            let local = local.slice(from..from + len);
            let request = TransferRequest { direction, local, remote, remote_key, to_flush };
            // SAFETY: the stripe is part of `local`, and holds its region until it ends. The token is
            // reported only after the last stripe.
            unsafe {
                let own = match &on_gpu {
                    Some(buffer) => (self.keys.windows.find(lane.id.rail(), local))
                        .or_else(|| self.gpudirect.cached(rails, lane, buffer)),
                    None if is_registered => self.local_region(rails, lane.id, &request),
                    None => None,
                };
                let region = own.or_else(|| destination.clone());
                rails[lane.id].start_transfer(lane.id.connection(), request, handle, region)
            }
        };
        let mut handle = TransferHandle::Whole(token);
        if is_single {
            return start(first, 0, local.len(), handle);
        }

        let usable: Vec<_> = [first].into_iter().chain(usable).take(stripes).collect();
        let weigh = |&(lane, _): &(&Lane, u32)| {
            let twins = usable.iter().filter(|(other, _)| is_same_path(other, lane));
            u64::from(lane.proposal.megabits) / twins.count() as u64 + 1
        };
        let weights: Vec<_> = usable.iter().map(weigh).collect();
        let mut has_started = false;
        for (&lane, range) in usable.iter().zip(stripes::cut(local.len(), &weights)) {
            if range.is_empty() {
                continue;
            }
            if !start(lane, range.start, range.len(), handle.share()) {
                handle.mark_failed();
                break;
            }
            has_started = true;
        }
        has_started
    }

    /// Otherwise the local side of a transfer is copied through staging slots.
    fn is_worth_a_region(&mut self, id: ConnectionId, local: Memory) -> bool {
        local.len() > BATCH_BYTES && (!self.is_automatic || self.is_reused(id.rail(), local))
    }

    /// # Safety
    /// The request's local memory stays valid until the result is dropped.
    unsafe fn local_region<V: Verbs>(
        &mut self,
        rails: &Rails<V>,
        id: ConnectionId,
        &TransferRequest { direction, local, .. }: &TransferRequest,
    ) -> Option<Arc<MemoryRegion>> {
        let (target, needed) = (rails[id].target(id.rail()), rails[id].local_access(direction));
        // SAFETY: the cache needs the memory valid while the region is held, as this function does.
        unsafe {
            let known = self.keys.windows.find(id.rail(), local);
            let known = known.or_else(|| self.cache.get(target, local));
            let may_add = known.is_none() && !self.is_automatic;
            if may_add { self.cache.get_uncached(target, local, needed) } else { known }
        }
    }
}

/// Asking for no more than is needed lets read-only pages be sent.
pub const READABLE: weft_verbs::Access =
    weft_verbs::Access { remote_read: true, ..weft_verbs::Access::LOCAL_READ };

/// A window is never cached, because its key lets peers write and so must end with it.
pub const WINDOW: weft_verbs::Access = weft_verbs::Access {
    local_write: true,
    remote_read: true,
    remote_write: true,
    // It stays registered while the program is free to use its memory.
    locks_pages: true,
    // No completion at the target guards a put.
    relaxed_ordering: false,
};

/// A bond has several lanes on one path.
fn is_same_path(one: &Lane, other: &Lane) -> bool {
    one.proposal.config.is_same_path(&other.proposal.config)
}
