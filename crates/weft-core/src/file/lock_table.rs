//! The range locks of atomic mode, for ranks that share memory. A lock that nobody contends for costs
//! no message and no system call.
//!
//! Each access takes a slot, and then waits for the conflicting accesses that took theirs earlier, so
//! locks are FIFO. A holder only reads or writes the file, so a waiter need not make progress.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use rustix::thread::futex;
use smallvec::SmallVec;
use weft_transport::SharedMemory;

use super::mode::Direction;
use super::pointer::map;
use crate::Result;
use crate::collective::{Exchange, Team};
use crate::mutex::Latch;

/// Accesses that hold or await a lock at once. More wait for a slot.
const SLOTS: usize = 1024;

const FREE: u32 = 0;
/// Set in every ticket, so that none is `FREE`.
const TAKEN: u32 = 1;
/// Set beside a ticket while a thread sleeps on it.
const AWAITED: u32 = 2;
const TICKET_STEP: u32 = 4;

/// All zeros is an empty table. Only a slot's `state` changes outside the latch.
#[repr(C)]
struct Table {
    latch: Latch,
    tickets: AtomicU32,
    /// The slots from here on are free.
    used: AtomicUsize,
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Slot {
    /// `FREE` or a ticket. It is a futex.
    state: AtomicU32,
    is_write: AtomicBool,
    start: AtomicU64,
    end: AtomicU64,
}

/// Slots, each with the ticket that has to leave it.
type Earlier<'a> = SmallVec<[(&'a Slot, u32); 8]>;

pub(super) struct LockTable(SharedMemory);

impl LockTable {
    /// Collective.
    pub async fn new(team: &Team, exchange: &Exchange<'_>) -> Result<Self> {
        map(team, exchange, size_of::<Table>()).await.map(Self)
    }

    /// Runs `work` while no other rank or thread has a conflicting access to `range`.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: Range<u64>,
        work: impl FnOnce() -> T,
    ) -> T {
        // SAFETY: the mapping starts on a page, began as zeros, and holds only atomics.
        let table = unsafe { &*self.0.address().cast::<Table>() };
        loop {
            let (slot, earlier) = table.join(direction == Direction::Write, &range);
            earlier.iter().for_each(|&(slot, ticket)| slot.wait_for_release(ticket));
            if let Some(slot) = slot {
                let result = work();
                slot.release();
                return result;
            }
        }
    }
}

impl Table {
    /// Takes a slot, and says what to wait for. In a full table, that is an access to make room.
    fn join(&self, is_write: bool, range: &Range<u64>) -> (Option<&Slot>, Earlier<'_>) {
        let (mut own, mut earlier) = (None, Earlier::new());
        let own_ticket = self.latch.hold(|| {
            let mut used = 0;
            for (index, slot) in self.slots[..self.used.load(Relaxed)].iter().enumerate() {
                let ticket = slot.ticket();
                if ticket == FREE {
                    own.get_or_insert(index);
                    continue;
                }
                used = index + 1;
                if slot.conflicts(is_write, range) {
                    earlier.push((slot, ticket));
                }
            }
            let own_ticket = self.tickets.fetch_add(TICKET_STEP, Relaxed) | TAKEN;
            let index = *own.get_or_insert(used);
            let Some(slot) = self.slots.get(index) else {
                earlier.push((&self.slots[0], self.slots[0].ticket()));
                return own_ticket;
            };
            slot.is_write.store(is_write, Relaxed);
            slot.start.store(range.start, Relaxed);
            slot.end.store(range.end, Relaxed);
            // A waiter that finds this ticket must see what the slot's last holder did.
            slot.state.store(own_ticket, Release);
            self.used.store(used.max(index + 1), Relaxed);
            own_ticket
        });
        // The latest first, so that a release wakes the next in line and not all of them.
        earlier.sort_unstable_by_key(|&(_, ticket)| Reverse(ticket.wrapping_sub(own_ticket)));
        (own.and_then(|index| self.slots.get(index)), earlier)
    }
}

impl Slot {
    fn ticket(&self) -> u32 {
        self.state.load(Acquire) & !AWAITED
    }

    fn conflicts(&self, is_write: bool, range: &Range<u64>) -> bool {
        (is_write || self.is_write.load(Relaxed))
            && range.start < self.end.load(Relaxed)
            && self.start.load(Relaxed) < range.end
    }

    /// Sleeps until `ticket` has left the slot.
    fn wait_for_release(&self, ticket: u32) {
        while ticket != FREE && self.ticket() == ticket {
            // Either call fails if the state has changed, which the loop then sees.
            let _ = self.state.compare_exchange(ticket, ticket | AWAITED, Relaxed, Relaxed);
            let _ = futex::wait(&self.state, futex::Flags::empty(), ticket | AWAITED, None);
        }
    }

    fn release(&self) {
        if self.state.swap(FREE, Release) & AWAITED != 0 {
            futex::wake(&self.state, futex::Flags::empty(), i32::MAX as u32)
                .expect("the word is mapped");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> Box<Table> {
        // SAFETY: all zeros is an empty table.
        Box::new(unsafe { std::mem::zeroed() })
    }

    #[test]
    fn an_access_waits_for_the_earlier_ones_that_conflict_with_it_the_latest_first() {
        let table = empty();
        let awaited = |is_write, range| {
            let (_, earlier) = table.join(is_write, &range);
            Vec::from_iter(earlier.iter().map(|(_, ticket)| ticket / TICKET_STEP))
        };
        assert_eq!(awaited(false, 0..10), [0; 0]);
        assert_eq!(awaited(false, 5..15), [0; 0]);
        assert_eq!(awaited(true, 15..20), [0; 0]);
        assert_eq!(awaited(true, 9..11), [1, 0]);
        assert_eq!(awaited(false, 10..16), [3, 2]);
        table.slots[0].release();
        assert_eq!(awaited(true, 0..10), [3, 1]);
        assert_eq!(awaited(false, 9..10), [5, 3]);
    }

    #[test]
    fn a_full_table_has_room_after_a_release() {
        let table = empty();
        assert!((0..SLOTS).all(|_| table.join(false, &(0..1)).0.is_some()));
        let (slot, earlier) = table.join(false, &(0..1));
        assert!(slot.is_none() && earlier.len() == 1);
        earlier[0].0.release();
        assert!(table.join(false, &(0..1)).0.is_some());
    }
}
