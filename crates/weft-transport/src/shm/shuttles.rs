//! Buffers that change owner with each frame that they carry.
//!
//! A core that has just read a line can write it with little or no traffic between the caches,
//! whereas a ring's writer must win each line back from its reader. So the receiver of a shuttle
//! keeps it for its next frame to that peer. An end that has none uses the ring, so nothing is ever
//! asked back or waited for.

use std::ptr::{self, NonNull};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::segment::FRAME;

/// The bytes of one shuttle.
pub const SHUTTLE: usize = FRAME;
/// How many each end brings at most.
pub const MOST_SHUTTLES: usize = u32::BITS as usize;
/// A longer frame takes this many in a row, from a multiple of this.
const CONVOY: usize = 4;
const CONVOY_STARTS: u64 = 0x1111_1111_1111_1111;

/// Where the shuttles of one segment lie.
#[derive(Clone, Copy)]
pub struct Depot(pub NonNull<[[u8; SHUTTLE]]>);

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Depot {}

/// What the ring carries in place of the frame.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Waybill {
    len: u16,
    /// The first shuttle, as the sender numbers them.
    number: u16,
    label: u16,
}

impl Waybill {
    #[inline(always)]
    fn count(self) -> usize {
        if usize::from(self.len) <= SHUTTLE { 1 } else { CONVOY }
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        ((1 << self.count()) - 1) << self.number
    }
}

/// One end's view of a pair's shuttles. The peer's have the low numbers, and so are used first:
/// they have all come here by being read.
#[derive(Default)]
pub struct Shuttles {
    /// The peer's, and ours.
    depots: [Option<Depot>; 2],
    /// A bit for each that this end owns.
    here: u64,
}

impl Shuttles {
    /// # Safety
    /// The depot stays mapped as long as `self`, and only the peer's `Shuttles` uses it too.
    pub unsafe fn add_own(&mut self, depot: Depot) {
        assert!(depot.0.len() <= MOST_SHUTTLES && self.depots[1].replace(depot).is_none());
        self.here |= ((1 << depot.0.len()) - 1) << MOST_SHUTTLES;
    }

    /// # Safety
    /// As for [`Self::add_own`].
    pub unsafe fn add_peers(&mut self, depot: Depot) {
        self.depots[0] = Some(depot);
    }

    /// Room for a frame, if this end has any. It is ours until [`Self::dispatch`].
    #[inline(always)]
    pub fn find(&self, label: u16, len: usize) -> Option<(Waybill, *mut [u8])> {
        let starts = if len <= SHUTTLE {
            self.here
        } else if len <= CONVOY * SHUTTLE {
            (0..CONVOY).fold(CONVOY_STARTS, |starts, place| starts & self.here >> place)
        } else {
            0
        };
        let bill = Waybill { len: len as u16, number: starts.trailing_zeros() as u16, label };
        (starts != 0).then(|| (bill, self.room(bill)))
    }

    /// Gives up the shuttles whose waybill is now in the ring.
    #[inline(always)]
    pub fn dispatch(&mut self, bill: Waybill) {
        self.here &= !bill.bits();
    }

    /// Takes over the shuttles that a frame of the ring names, and gives the frame that they hold.
    #[inline(always)]
    pub fn receive(&mut self, waybill: &[u8]) -> (u16, &[u8]) {
        let mut bill = Waybill::read_from_bytes(waybill).expect("a waybill has a fixed length");
        bill.number ^= MOST_SHUTTLES as u16;
        let room = self.room(bill);
        assert!(self.here & bill.bits() == 0, "a peer has sent a shuttle that it did not own");
        self.here |= bill.bits();
        // SAFETY: the room lies in a depot. The ring has ordered the peer's writes before this, and
        // nobody writes there again without `find`, which this borrow rules out.
        (bill.label, unsafe { &*room })
    }

    #[inline(always)]
    fn room(&self, bill: Waybill) -> *mut [u8] {
        let (number, len) = (usize::from(bill.number), usize::from(bill.len));
        let Depot(depot) = self.depots[number / MOST_SHUTTLES].expect("a shuttle has a depot");
        let place = number % MOST_SHUTTLES;
        assert!(place + bill.count() <= depot.len() && len <= CONVOY * SHUTTLE);
        let start = depot.cast::<u8>().as_ptr().wrapping_add(place * SHUTTLE);
        ptr::slice_from_raw_parts_mut(start, len)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    /// Two ends, and the frames on their way to each.
    struct Pair {
        ends: [Shuttles; 2],
        wires: [VecDeque<(Waybill, Vec<u8>)>; 2],
        _memory: [Vec<[u8; SHUTTLE]>; 2],
    }

    impl Pair {
        fn new(counts: [usize; 2]) -> Self {
            let mut memory = counts.map(|count| vec![[0; SHUTTLE]; count]);
            let depots = memory.each_mut().map(|own| Depot(NonNull::from(&mut own[..])));
            let ends = [0, 1].map(|side| {
                let mut end = Shuttles::default();
                // SAFETY: the pair keeps the memory, and reaches it only through its ends.
                unsafe { (end.add_own(depots[side]), end.add_peers(depots[1 - side])) };
                end
            });
            Self { ends, wires: Default::default(), _memory: memory }
        }

        /// The address that it wrote to.
        fn send(&mut self, side: usize, kind: u8, len: usize) -> Option<usize> {
            let (bill, room) = self.ends[side].find(kind.into(), len)?;
            // SAFETY: `find` has given the room.
            unsafe { (*room).fill(kind) };
            self.ends[side].dispatch(bill);
            self.wires[1 - side].push_back((bill, vec![kind; len]));
            Some(room.addr())
        }

        fn receive(&mut self, side: usize) -> Option<()> {
            let (bill, sent) = self.wires[side].pop_front()?;
            assert!(self.ends[side].receive(bill.as_bytes()) == (sent[0].into(), &sent[..]));
            Some(())
        }
    }

    #[test]
    fn an_answer_goes_back_in_the_shuttle_of_its_question() {
        for len in [100, SHUTTLE, SHUTTLE + 1, CONVOY * SHUTTLE] {
            let mut pair = Pair::new([MOST_SHUTTLES; 2]);
            let rooms = [0, 1, 0, 1].map(|side| {
                let room = pair.send(side, 7, len);
                pair.receive(1 - side).and(room).unwrap()
            });
            assert_eq!(rooms, [rooms[0]; 4]);
        }
    }

    #[test]
    fn a_frame_that_fits_nothing_is_left_to_the_ring() {
        assert!(Pair::new([MOST_SHUTTLES; 2]).send(0, 1, CONVOY * SHUTTLE + 1).is_none());
        let mut pair = Pair::new([2, 2]);
        let sent = [SHUTTLE + 1, 100, 100, 100].map(|len| pair.send(0, 1, len).is_some());
        assert_eq!(sent, [false, true, true, false]);
    }

    proptest! {
        #[test]
        fn no_frame_overwrites_another_and_no_shuttle_is_lost(
            counts in prop::array::uniform2(prop::sample::select(&[1, 2, 4, 8, MOST_SHUTTLES][..])),
            steps in prop::collection::vec((0..2usize, prop::option::of(1..2 * SHUTTLE)), 0..250),
        ) {
            let mut pair = Pair::new(counts);
            for ((side, len), kind) in steps.into_iter().zip(0..) {
                match len {
                    Some(len) => _ = pair.send(side, kind, len),
                    None => _ = pair.receive(side),
                }
            }
            while pair.receive(0).or(pair.receive(1)).is_some() {}
            let owned: u32 = pair.ends.iter().map(|end| end.here.count_ones()).sum();
            prop_assert_eq!(owned as usize, counts[0] + counts[1]);
        }
    }
}
