//! Reads and writes of a peer's registered memory.

use std::slice;
use std::sync::Arc;

use weft_cuda::Gpu;
use weft_fabric::{Local, Remote};

use super::Ofi;
use super::operations::Role;
use super::regions::{Own, remote_of};
use super::waking::SOON;
use crate::link::Events;
use crate::memory::Memory;
use crate::peer::Peer;
use crate::post::{RemoteKey, Token};
use crate::rdma::memory::region::MemoryRegion;

/// A transfer is posted in this many parts, if their length stays within these bounds. A provider
/// that copies then has both ends at work sooner, and their completions show that the path works.
const PARTS: usize = 4;
const PART_BYTES: (usize, usize) = (256 << 10, 4 << 20);

/// The parts under way to one peer.
const PAIR_PARTS: u32 = 64;

/// A part of this length takes time from the other pairs.
const LONG_PART_BYTES: usize = 1 << 20;

pub struct Transfer {
    pub peer: Peer,
    token: Token,
    is_write: bool,
    memory: Memory,
    /// The memory itself, or a send buffer if it [`Self::is_bounced`].
    local: Local,
    is_bounced: bool,
    region: Option<Arc<MemoryRegion>>,
    to_flush: Option<&'static Gpu>,
    remote: Remote,
    /// The bytes that have been posted, and the parts of those that have not completed.
    posted: usize,
    parts: u32,
    has_failed: bool,
}

impl Ofi {
    /// # Safety
    /// `memory` stays valid for the transfer until `token` is reported.
    pub(super) unsafe fn start_transfer(
        &mut self,
        (peer, is_write): (Peer, bool),
        (rkey, offset): (&RemoteKey, usize),
        memory: Memory,
        token: Token,
    ) -> Option<()> {
        let pair =
            self.pairs.get_mut(peer).filter(|it| it.symptom.is_none() && !memory.is_empty())?;
        let is_bounced = self.regions.bounces(memory, self.message_bytes);
        let Own { local, region, to_flush } = if is_bounced {
            Own { local: self.buffers.take()?, region: None, to_flush: None }
        } else {
            // SAFETY: the transfer drops the region before it reports the token.
            unsafe { self.regions.own(memory, is_write) }?
        };
        if is_bounced && is_write {
            // SAFETY: the memory is readable, and the buffer is this transfer's and long enough.
            unsafe { memory.read(slice::from_raw_parts_mut(local.start(), memory.len())) };
        }
        pair.transfers += 1;
        pair.waiting.push_back(self.transfers.insert(Transfer {
            peer,
            token,
            is_write,
            memory,
            local,
            is_bounced,
            region,
            to_flush: to_flush.filter(|_| !is_write),
            remote: remote_of(rkey, offset),
            posted: 0,
            parts: 0,
            has_failed: false,
        }));
        self.post_parts(peer);
        if self.pairs.get(peer).is_some_and(|pair| !pair.waiting.is_empty()) {
            self.list(peer, SOON);
        }
        Some(())
    }

    /// True if it has posted any. An error is left in the pair's symptom.
    pub(super) fn post_parts(&mut self, peer: Peer) -> bool {
        let (Some(pair), Some(endpoint)) = (self.pairs.get_mut(peer), &mut self.endpoint) else {
            return false;
        };
        let before = pair.parts;
        while let Some(&index) = pair.waiting.front()
            && pair.parts < PAIR_PARTS
            && pair.symptom.is_none()
        {
            let transfer = &mut self.transfers[index];
            let offset = transfer.posted;
            let part = transfer.memory.len().div_ceil(PARTS).clamp(PART_BYTES.0, PART_BYTES.1);
            let len = (transfer.memory.len() - offset).min(part).min(self.transfer_bytes);
            let address = transfer.remote.address.wrapping_add(offset as u64);
            let (remote, local) =
                (Remote { address, ..transfer.remote }, transfer.local.part(offset, len));
            let operation = self.operations.start(Role::Part { transfer: index, len });
            // SAFETY: the transfer keeps the memory and its region until its parts have completed, the
            // endpoint has closed, or the peer, which alone could move the part on, has died.
            let posted = unsafe {
                endpoint.transfer(
                    transfer.is_write,
                    (pair.address, remote),
                    local,
                    operation.context(),
                )
            };
            if posted != Ok(true) {
                self.operations.end(operation);
                pair.symptom = posted.err().map(|error| error.to_string());
                break;
            }
            (transfer.posted, transfer.parts) = (offset + len, transfer.parts + 1);
            pair.parts += 1;
            pair.waiting.pop_front_if(|_| transfer.posted == transfer.memory.len());
        }
        pair.parts != before
    }

    pub(super) fn end_part(
        &mut self,
        index: usize,
        len: usize,
        error: Option<String>,
        events: &mut impl Events,
    ) {
        let transfer = &mut self.transfers[index];
        let Some(pair) = self.pairs.get_mut(transfer.peer) else { return };
        (transfer.parts, pair.parts) = (transfer.parts - 1, pair.parts - 1);
        pair.steps = pair.steps.wrapping_add(1);
        self.long_parts = self.long_parts.wrapping_add((len >= LONG_PART_BYTES).into());
        if let Some(error) = error {
            (transfer.has_failed, pair.was_cut_short) = (true, true);
            let (peer, what) = (transfer.peer, if transfer.is_write { "write" } else { "read" });
            self.break_pair(peer, format!("a {what} failed: {error}"), events);
        }
        let transfer = &self.transfers[index];
        if transfer.parts == 0 && transfer.posted == transfer.memory.len() {
            self.end_transfer(index, events);
        }
    }

    fn end_transfer(&mut self, index: usize, events: &mut impl Events) {
        let Transfer {
            peer, token, is_write, memory, local, is_bounced, to_flush, has_failed, ..
        } = self.transfers.remove(index);
        if let Some(pair) = self.pairs.get_mut(peer) {
            pair.transfers -= 1;
        }
        if is_bounced {
            if !(is_write || has_failed) {
                // SAFETY: the memory is writable until the token is reported, and the read has
                // filled that much of the buffer.
                unsafe { memory.write(slice::from_raw_parts(local.start(), memory.len())) };
            }
            self.buffers.give_back(local);
        }
        events.transfer_ended(token, !has_failed && to_flush.is_none_or(Gpu::flush_writes));
    }

    /// Reports the transfers with `peer` as failed. Their parts are in no provider's hands any more,
    /// or else the peer is dead.
    pub(super) fn fail_transfers(&mut self, peer: Peer, events: &mut impl Events) {
        let Some(pair) = self.pairs.get_mut(peer).filter(|pair| pair.transfers > 0) else { return };
        pair.was_cut_short |= std::mem::take(&mut pair.parts) > 0;
        pair.waiting.clear();
        self.operations.for_each(|role| {
            if let Role::Part { transfer, .. } = *role
                && let transfer = &mut self.transfers[transfer]
                && transfer.peer == peer
            {
                let bounce = std::mem::take(&mut transfer.is_bounced).then_some(transfer.local);
                *role = Role::Abandoned { bounce, _region: transfer.region.clone() };
            }
        });
        let own = self.transfers.iter().filter(|(_, transfer)| transfer.peer == peer);
        for index in Vec::from_iter(own.map(|(index, _)| index)) {
            self.transfers[index].has_failed = true;
            self.end_transfer(index, events);
        }
    }
}
