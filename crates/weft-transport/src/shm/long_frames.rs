//! Chooses the place for a frame that does not fit a cell: a bounce buffer, or the ring's own bytes.
//!
//! The ring takes what the pool cannot, so a peer that holds buffers and stops delays nobody else.

use zerocopy::IntoBytes;

use super::bounce::{Buffer, Descriptor, Handover};
use super::connection::{BOUNCED, RECALL};
use super::segment::FRAME;
use super::{ConnectionId, Shm};
use crate::frame::Frame;
use crate::post::Post;

/// A shorter frame prefers the ring, where it lies next to the one before.
const DENSE: usize = 2 << 10;

/// Frames that find no warm buffer, from one recall of the other peers' to the next.
const RECALL_PERIOD: u32 = 1024;

impl Shm {
    /// Also takes every frame of a pair that has no open ring, which keeps that out of each sender.
    #[inline(never)]
    pub(super) fn try_send_long(&mut self, id: ConnectionId, kind: u8, frame: impl Frame) -> Post {
        let (len, index) = (frame.size(), id.index());
        let connection = &mut self.connections[index];
        let Some(ring) = connection.open_ring() else {
            return self.try_send_to_inbox(id, kind, frame);
        };
        if !ring.has_room(size_of::<Descriptor>()) {
            connection.refused = Some(len);
            return Post::Again;
        }
        let warm = connection.buffers.take_warm();
        let Some(buffer) = warm.or_else(|| self.take_cold_buffer(index, len)) else {
            if len > FRAME {
                self.connections[index].refused = Some(len);
                return Post::Again;
            }
            return self.push(id, kind.into(), len, |slot, stores| stores.write(&frame, slot));
        };
        let connection = &mut self.connections[index];
        let pool = match buffer.handover {
            Handover::Returning => connection.peers_pool.as_ref(),
            Handover::Transient | Handover::Lent => self.pool.as_ref().map(|(pool, _)| pool),
        };
        let bytes = pool.expect("a buffer has a pool").buffer(buffer.index, len);
        // SAFETY: the buffer is this end's until the descriptor is in the ring.
        let slot = unsafe { &mut *bytes };
        if buffer.handover == Handover::Transient {
            connection.stores.write(&frame, slot);
        } else {
            frame.write(slot);
        }
        let descriptor = Descriptor { len: len as u32, kind, buffer };
        let fill = |cell: &mut [u8], _: &mut _| cell.copy_from_slice(descriptor.as_bytes());
        self.push(id, BOUNCED, size_of::<Descriptor>(), fill)
    }

    /// `None` if the ring suits the frame better, or no buffer is free.
    #[inline(never)]
    fn take_cold_buffer(&mut self, index: usize, len: usize) -> Option<Buffer> {
        if self.connections[index].is_foreign {
            return None;
        }
        self.cold_frames = (self.cold_frames + 1) % RECALL_PERIOD;
        if self.cold_frames == 0 {
            self.recall_from_all_but(index);
        }
        let connection = &mut self.connections[index];
        if len < DENSE && !self.free.can_lend() && connection.open_ring()?.has_room(len) {
            return None;
        }
        if self.free.is_empty() {
            connection.reclaim(&mut self.free);
        }
        if self.free.is_empty() {
            for id in &self.active {
                let holder = &mut self.connections[id.index()];
                if holder.buffers.has_transient() {
                    holder.reclaim(&mut self.free);
                }
            }
        }
        self.connections[index].buffers.take_free(&mut self.free)
    }

    /// Lets lent buffers follow the traffic. It also takes in the answers to the recall before.
    #[cold]
    fn recall_from_all_but(&mut self, index: usize) {
        for other in self.active.iter().map(|id| id.index()) {
            let connection = &mut self.connections[other];
            if connection.buffers.has_lent() {
                connection.reclaim(&mut self.free);
            }
            if other != index && connection.buffers.has_lent() {
                connection.buffers.recall(&mut self.free);
                // A full ring is asked next time.
                let _ = connection.push(&self.sockets, RECALL, 0, |_, _| {});
            }
        }
    }
}
