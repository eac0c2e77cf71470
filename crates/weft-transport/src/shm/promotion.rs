//! Which peers have rings, and how a pair changes between the inbox and a ring in order.
//!
//! The reader owns the budget, and sends `GRANT` to a busy peer. That passes a ring, and goes on in
//! the inbox until the ring is mapped. Its last frame there says that the ring follows.
//!
//! Only the writer closes a ring: when it is idle, or when the reader has revoked it for a busier
//! peer. The reader finishes the ring before it takes that peer's next frame from the inbox. Both ends
//! notice those changes at their ticks, so closing wakes nobody.

use std::cmp::Reverse;
use std::mem::replace;
use std::time::{Duration, Instant};

use super::connection::{Connection, GRANT, Inbound, Inflow, Outbound, RING_FOLLOWS};
use super::lease::Closed;
use super::segment::Segment;
use super::stores::Stores;
use super::{ConnectionId, Shm};
use crate::frame::Frame;
use crate::post::Post;

/// Scores halve in this time.
pub const TICK: Duration = Duration::from_millis(50);

/// A writer closes a ring after this long with no frame. Making another takes a ten-thousandth of it.
pub const IDLE: Duration = Duration::from_secs(1);

/// A busy peer has this score, and one part in [`BUSY_SHARE`] of all scores. Where all ranks of a
/// large host talk alike, rings for a few would cost memory and gain nothing.
pub const BUSY: u32 = 64;
const BUSY_SHARE: u64 = 64;

/// A peer takes the ring of one whose score is this many times lower.
const DISPLACING_LEAD: u32 = 4;
/// Rings revoked in one tick. It bounds the time that a shifting pattern loses to making rings.
const MOST_REVOKED: usize = 4;

pub struct Budget {
    /// How many more rings this process may grant.
    rings_left: u32,
    total_score: u64,
    ticked_at: Option<Instant>,
}

impl Budget {
    pub fn new(rings: u32) -> Self {
        Self { rings_left: rings, total_score: 0, ticked_at: None }
    }

    /// For a peer that will never give up its ring by itself.
    pub fn take_back(&mut self, inflow: &Inflow) {
        self.rings_left +=
            u32::from(matches!(inflow, Inflow::Granted | Inflow::Accepted(_) | Inflow::Ring));
    }

    #[cfg(test)]
    pub fn rings_left(&self) -> u32 {
        self.rings_left
    }

    fn is_busy(&self, Connection { score, inflow, .. }: &Connection) -> bool {
        *score >= BUSY
            && u64::from(*score) * BUSY_SHARE >= self.total_score
            && matches!(inflow, Inflow::Inbox)
    }
}

/// The reader's side.
impl Shm {
    /// Notes a frame in the inbox, and grants its sender a ring if that is due.
    pub(super) fn count_frame(&mut self, id: ConnectionId) {
        self.activate(id);
        let (connection, budget) = (&mut self.connections[id.index()], &mut self.budget);
        connection.score = connection.score.saturating_add(1);
        budget.total_score += 1;
        // After a refusal, the next frame brings another try.
        if budget.rings_left > 0
            && budget.is_busy(connection)
            && connection.push_to_inbox(&self.sockets, GRANT, 0, |_, _| {}) == Post::Done
        {
            budget.rings_left -= 1;
            connection.inflow = Inflow::Granted;
        }
    }

    #[cold]
    pub(super) fn start_ring(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id.index()];
        let Inflow::Accepted(segment) = replace(&mut connection.inflow, Inflow::Ring) else {
            panic!("a peer has announced a ring that it has not passed")
        };
        self.inbound.push(Inbound::new(segment, connection.peer, id.0, false));
    }

    /// Lets go of a ring whose writer has left it. False if the next poll finds frames there.
    #[cold]
    pub(super) fn end_ring(&mut self, id: ConnectionId) -> bool {
        let is_finished = |ring: &mut Inbound| ring.connection == id.0 && !ring.reader.has_frame();
        let finished = (self.inbound.extract_if(.., is_finished).next())
            .or_else(|| self.parked.extract_if(.., is_finished).next());
        match &finished {
            Some(ring) => self.release(id, &ring.reader.memory),
            None => _ = self.unpark(),
        }
        finished.is_some()
    }

    fn release(&mut self, id: ConnectionId, segment: &Segment) {
        let connection = &mut self.connections[id.index()];
        connection.buffers.end_reading(segment.given_back());
        segment.lease().release();
        // With its old score, it would take the room back before the peer that needs it.
        (connection.inflow, connection.peers_pool, connection.score) = (Inflow::Inbox, None, 0);
        self.budget.rings_left += 1;
    }

    fn end_closed_ring(&mut self, id: ConnectionId) {
        let inflow = &mut self.connections[id.index()].inflow;
        match replace(inflow, Inflow::Inbox) {
            Inflow::Accepted(segment) if segment.lease().is_closed(Closed::Unused) => {
                self.release(id, &segment);
            }
            other => *inflow = other,
        }
    }

    /// Adds the rings' frames to the scores, and lets go of those that have been closed.
    fn count_rings(&mut self) {
        let mut closed = Vec::new();
        for ring in self.inbound.iter_mut().chain(&mut self.parked).filter(|it| !it.is_permanent) {
            let (score, frames) =
                (&mut self.connections[ring.connection as usize].score, ring.reader.frames());
            *score = score.saturating_add(frames.wrapping_sub(replace(&mut ring.counted, frames)));
            if ring.reader.memory.lease().is_closed(Closed::Used) {
                closed.push(ConnectionId(ring.connection));
            }
        }
        closed.into_iter().for_each(|id| _ = self.end_ring(id));
    }

    /// Revokes the quietest rings, as far as much busier peers lack one.
    fn make_room(&self) {
        let active = self.active.iter().map(|id| &self.connections[id.index()]);
        let mut waiting: Vec<_> = active.filter(|it| self.budget.is_busy(it)).collect();
        if waiting.len() <= self.budget.rings_left as usize {
            return;
        }
        waiting.sort_unstable_by_key(|connection| Reverse(connection.score));
        let score = |ring: &Inbound| self.connections[ring.connection as usize].score;
        let granted = self.inbound.iter().chain(&self.parked).filter(|ring| !ring.is_permanent);
        let mut rings: Vec<_> = granted.collect();
        // One that is revoked already goes on standing for the room that a peer needs.
        rings.sort_unstable_by_key(|ring| (!ring.reader.memory.lease().is_revoked(), score(ring)));
        let unserved = &waiting[self.budget.rings_left as usize..];
        for (busy, ring) in unserved.iter().zip(rings).take(MOST_REVOKED) {
            if busy.score / DISPLACING_LEAD > score(ring) {
                ring.reader.memory.lease().revoke();
            }
        }
    }
}

/// The writer's side.
impl Shm {
    #[cold]
    pub(super) fn handle_grant(&mut self, id: ConnectionId) {
        self.drop_released_ring(id);
        self.offer_ring(id);
    }

    pub(super) fn try_send_to_inbox(
        &mut self,
        id: ConnectionId,
        kind: u8,
        frame: impl Frame,
    ) -> Post {
        let (connection, len) = (&mut self.connections[id.index()], frame.size());
        if connection.is_permanent {
            return Post::Again;
        }
        let is_last = matches!(&connection.outbound, Outbound::Offered(ring) if ring.memory.lease().is_accepted());
        let label = u16::from(kind) | if is_last { RING_FOLLOWS } else { 0 };
        let fill = |slot: &mut [u8], stores: &mut Stores| stores.write(&frame, slot);
        let post = connection.push_to_inbox(&self.sockets, label, len, fill);
        if post == Post::Again {
            connection.refused = Some(len);
            self.activate(id);
        } else if is_last
            && let Outbound::Offered(ring) = replace(&mut connection.outbound, Outbound::None)
        {
            connection.outbound = Outbound::Open(ring);
        } else {
            connection.refused = None;
        }
        post
    }

    fn drop_released_ring(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id.index()];
        if matches!(&connection.outbound, Outbound::Closed(ring) if ring.memory.lease().is_released())
        {
            connection.reclaim(&mut self.free);
            connection.buffers.end_writing();
            (connection.outbound, connection.last_use) = (Outbound::None, None);
        }
    }

    /// True if a refused frame has to go another way now.
    fn review_outbound(&mut self, id: ConnectionId, now: Instant) -> bool {
        let connection = &mut self.connections[id.index()];
        let (ring, how) = match &connection.outbound {
            _ if connection.is_permanent => return false,
            Outbound::Offered(ring) => (ring, Closed::Unused),
            Outbound::Open(ring) => (ring, Closed::Used),
            Outbound::Undelivered(..) => {
                self.offer_ring(id);
                return false;
            }
            Outbound::Closed(_) | Outbound::None => {
                connection.buffers.recall(&mut self.free);
                self.drop_released_ring(id);
                return false;
            }
        };
        connection.last_use.take_if(|(frames, _)| *frames != ring.frames());
        let (_, used_at) = *connection.last_use.get_or_insert((ring.frames(), now));
        if now - used_at < IDLE && !ring.memory.lease().is_revoked() {
            return false;
        }
        ring.memory.lease().close(how);
        if let Outbound::Offered(ring) | Outbound::Open(ring) =
            replace(&mut connection.outbound, Outbound::None)
        {
            connection.outbound = Outbound::Closed(ring);
        }
        connection.refused.take().is_some()
    }
}

impl Shm {
    /// Lets the rings follow the traffic. True if a waiter may have something to do.
    pub(super) fn tick(&mut self, now: Instant) -> bool {
        let ticked_at = *self.budget.ticked_at.get_or_insert(now);
        let ticks = now.saturating_duration_since(ticked_at).div_duration_f32(TICK) as u32;
        if ticks == 0 || self.inbox.is_none() {
            return false;
        }
        let mut any = self.unpark();
        self.count_rings();
        let mut active = std::mem::take(&mut self.active);
        for &id in &active {
            self.end_closed_ring(id);
            any |= self.review_outbound(id, now);
        }
        let scores = active.iter().map(|id| u64::from(self.connections[id.index()].score));
        self.budget.total_score = scores.sum();
        self.active.append(&mut active);
        self.make_room();
        self.age(ticks);
        self.budget.ticked_at = Some(now);
        any
    }

    /// Halves the scores, and frees what only busy peers need.
    fn age(&mut self, ticks: u32) {
        let mut is_pool_used = false;
        self.active.retain(|id| {
            let connection = &mut self.connections[id.index()];
            connection.score = connection.score.unbounded_shr(ticks);
            let uses_pool =
                !matches!(connection.outbound, Outbound::None) || connection.buffers.has_lent();
            is_pool_used |= uses_pool;
            connection.is_active = uses_pool
                || connection.score > 0
                || connection.refused.is_some()
                || !matches!(connection.inflow, Inflow::Inbox);
            connection.is_active
        });
        self.budget.total_score = self.budget.total_score.unbounded_shr(ticks);
        self.pool.take_if(|_| !is_pool_used);
    }
}
