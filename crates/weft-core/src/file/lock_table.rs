//! The range locks of atomic mode, for ranks that share memory. A lock that nobody contends for costs
//! no message and no system call.
//!
//! Each access takes a slot, and then waits for the conflicting accesses that took theirs earlier, so
//! locks are FIFO. A holder only reads or writes the file, so a waiter need not make progress.
//!
//! A waiter frees the slot of a rank that has died. If that had begun to write, the slot stays as a
//! mark, and reads of its range fail.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use rustix::io::Errno;
use rustix::thread::futex::{self, Timespec};
use smallvec::SmallVec;
use weft_transport::SharedMemory;

use super::mode::Direction;
use super::pointer::map;
use crate::Result;
use crate::collective::{Exchange, Team};
use crate::mutex::{Latch, Sharers};
use crate::roster::Roster;

/// Accesses that hold or await a lock at once. More wait for a slot.
const SLOTS: usize = 1024;

const FREE: u32 = 0;
/// Set in every ticket, so that none is `FREE`.
const TAKEN: u32 = 1;
/// Set beside a ticket while a thread sleeps on it.
const AWAITED: u32 = 2;
/// Set beside a ticket for good, when its rank has died in a write.
const TORN: u32 = 4;
const TICKET_STEP: u32 = 8;

/// How long a waiter sleeps before it asks whether the holder lives.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// All zeros is an empty table. Only a slot's `state` and `has_begun` change outside the latch.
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
    holder: AtomicU32,
    is_write: AtomicBool,
    has_begun: AtomicBool,
    start: AtomicU64,
    end: AtomicU64,
}

/// Slots, each with the ticket that has to leave it.
type Earlier<'a> = SmallVec<[(&'a Slot, u32); 8]>;

pub(super) struct LockTable((SharedMemory, Roster));

impl LockTable {
    /// Collective.
    pub async fn new(team: &Team, exchange: &Exchange<'_>) -> Result<Self> {
        map(team, exchange, size_of::<Table>()).await.map(Self)
    }

    /// Runs `work` while no other rank or thread has a conflicting access to `range`. `None` for a
    /// read of bytes that a dead rank was writing.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: Range<u64>,
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        let ((memory, roster), is_write) = (&self.0, direction == Direction::Write);
        // SAFETY: the mapping starts on a page, began as zeros, and holds only atomics.
        let table = unsafe { &*memory.address().cast::<Table>() };
        loop {
            let (slot, earlier) = table.join(roster, is_write, &range);
            let torn =
                earlier.iter().filter(|(slot, ticket)| !slot.wait_for_release(roster, *ticket));
            let may_run = torn.count() == 0 || is_write;
            if let Some(slot) = slot {
                slot.has_begun.store(true, Relaxed);
                let result = may_run.then(work);
                slot.release();
                return result;
            }
        }
    }
}

impl Table {
    /// Takes a slot, and says what to wait for. In a full table, that is an access to make room.
    fn join(
        &self,
        sharers: &impl Sharers,
        is_write: bool,
        range: &Range<u64>,
    ) -> (Option<&Slot>, Earlier<'_>) {
        let (mut own, mut earlier) = (None, Earlier::new());
        let own_ticket = self.latch.hold(sharers, false, || {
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
            slot.holder.store(sharers.me(), Relaxed);
            slot.has_begun.store(false, Relaxed);
            slot.is_write.store(is_write, Relaxed);
            slot.start.store(range.start, Relaxed);
            slot.end.store(range.end, Relaxed);
            // A waiter that finds this ticket must see what the slot's last holder did.
            slot.state.store(own_ticket, Release);
            self.used.store(used.max(index + 1), Relaxed);
            own_ticket
        });
        let own_ticket = own_ticket.expect("a slot counts only once it is whole");
        // The latest first, so that a release wakes the next in line and not all of them.
        earlier.sort_unstable_by_key(|&(_, ticket)| Reverse(ticket.wrapping_sub(own_ticket)));
        (own.and_then(|index| self.slots.get(index)), earlier)
    }
}

impl Slot {
    fn ticket(&self) -> u32 {
        self.state.load(Acquire) & !(AWAITED | TORN)
    }

    fn conflicts(&self, is_write: bool, range: &Range<u64>) -> bool {
        (is_write || self.is_write.load(Relaxed))
            && range.start < self.end.load(Relaxed)
            && self.start.load(Relaxed) < range.end
    }

    /// Sleeps until `ticket` has left the slot. False if it never will, since its write is torn.
    fn wait_for_release(&self, sharers: &impl Sharers, ticket: u32) -> bool {
        while ticket != FREE && self.ticket() == ticket {
            if self.state.load(Relaxed) == ticket | TORN {
                return false;
            }
            // Either call fails if the state has changed, which the loop then sees.
            let _ = self.state.compare_exchange(ticket, ticket | AWAITED, Relaxed, Relaxed);
            let slept =
                futex::wait(&self.state, futex::Flags::empty(), ticket | AWAITED, Some(&PATIENCE));
            if slept == Err(Errno::TIMEDOUT) && sharers.has_died(self.holder.load(Relaxed)) {
                let is_torn = self.is_write.load(Relaxed) && self.has_begun.load(Relaxed);
                // It fails if the slot has gone to another access, whose fields those may have been.
                let next = if is_torn { ticket | TORN } else { FREE };
                let _ = self.state.compare_exchange(ticket | AWAITED, next, Release, Relaxed);
            }
        }
        true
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

    /// The process with this number, which takes all others for dead.
    struct Survivor(u32);

    impl Sharers for Survivor {
        fn me(&self) -> u32 {
            self.0
        }

        fn has_died(&self, other: u32) -> bool {
            other != self.0
        }
    }

    #[test]
    fn a_dead_holder_loses_its_slot_unless_it_had_begun_to_write() {
        for (is_write, has_begun) in [(false, true), (true, false), (true, true)] {
            let (table, is_torn) = (empty(), is_write && has_begun);
            table
                .join(&Survivor(1), is_write, &(0..10))
                .0
                .unwrap()
                .has_begun
                .store(has_begun, Relaxed);
            for conflicts in [1, usize::from(is_torn)] {
                let (slot, earlier) = table.join(&Survivor(2), true, &(9..20));
                assert_eq!(earlier.len(), conflicts);
                for &(slot, ticket) in &earlier {
                    assert_eq!(slot.wait_for_release(&Survivor(2), ticket), !is_torn);
                }
                slot.unwrap().release();
            }
        }
    }

    fn empty() -> Box<Table> {
        // SAFETY: all zeros is an empty table.
        Box::new(unsafe { std::mem::zeroed() })
    }

    #[test]
    fn an_access_waits_for_the_earlier_ones_that_conflict_with_it_the_latest_first() {
        let table = empty();
        let awaited = |is_write, range| {
            let (_, earlier) = table.join(&Survivor(1), is_write, &range);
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
        assert!((0..SLOTS).all(|_| table.join(&Survivor(1), false, &(0..1)).0.is_some()));
        let (slot, earlier) = table.join(&Survivor(1), false, &(0..1));
        assert!(slot.is_none() && earlier.len() == 1);
        earlier[0].0.release();
        assert!(table.join(&Survivor(1), false, &(0..1)).0.is_some());
    }
}
