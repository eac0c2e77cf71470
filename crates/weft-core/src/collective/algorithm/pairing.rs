//! The pairwise order of a reduction, for operands that arrive one at a time.
//!
//! Ranks 0 and 1 are combined, and 2 and 3, and so on; then those results in pairs, and so on up.
//! A run with no partner goes up as it is. The lower ranks are always on the left. A binomial tree,
//! recursive doubling on a power of two, and the trees in shared memory all have this order.

use smallvec::SmallVec;

use crate::Result;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// The reduction of a run of ranks, of which `rank` is one.
#[derive(Clone, Copy)]
struct Subtotal {
    rank: usize,
    /// Its buffer in the workspace. The input has none.
    slot: Option<usize>,
}

/// Operands must arrive in rising order of their rank XOR this one's, so that runs end in turn.
pub struct Pairing<'a> {
    comm: &'a Subcomm<'a>,
    op: &'a Op,
    input: Buffer<'a>,
    room: Workspace<'a>,
    /// A bit for each buffer of `room` that is in use.
    taken: u64,
    stack: SmallVec<[Subtotal; 12]>,
}

impl<'a> Pairing<'a> {
    /// With room for the operands of an aligned run of `ranks` ranks, which has this one.
    pub fn new(comm: &'a Subcomm<'a>, op: &'a Op, input: Buffer<'a>, ranks: usize) -> Result<Self> {
        let levels = ranks.next_power_of_two().ilog2() as usize;
        let room = Workspace::several(input, if ranks > 1 { levels + 1 } else { 0 })?;
        let stack = SmallVec::from_elem(Subtotal { rank: comm.rank, slot: None }, 1);
        Ok(Self { comm, op, input, room, taken: 0, stack })
    }

    /// Where to receive the operand of `rank`, or of a run that starts there.
    pub unsafe fn buffer_for(&mut self, rank: usize) -> Buffer<'_> {
        while let [.., lower, upper] = self.stack[..]
            && (lower.rank ^ upper.rank).ilog2() < (upper.rank ^ rank).ilog2()
        {
            self.merge();
        }
        let slot = Some(self.take_slot());
        self.stack.push(Subtotal { rank, slot });
        self.buffer(slot)
    }

    /// The reduction of all that has been received.
    pub unsafe fn total(&mut self) -> Buffer<'_> {
        while self.stack.len() > 1 {
            self.merge();
        }
        self.buffer(self.stack[0].slot)
    }

    fn take_slot(&mut self) -> usize {
        let slot = self.taken.trailing_ones() as usize;
        self.taken |= 1 << slot;
        slot
    }

    fn buffer(&self, slot: Option<usize>) -> Buffer<'_> {
        slot.map_or(self.input, |slot| self.room.nth(slot))
    }

    unsafe fn merge(&mut self) {
        let mut pair = [(); 2].map(|()| self.stack.pop().expect("there are two to merge"));
        pair.sort_by_key(|it| it.rank);
        let [left, right] = pair;
        let slot = Some(right.slot.unwrap_or_else(|| self.take_slot()));
        self.comm.combine(
            self.op,
            self.buffer(left.slot),
            self.buffer(right.slot),
            self.buffer(slot),
        );
        left.slot.inspect(|slot| self.taken &= !(1 << slot));
        self.stack.push(Subtotal { rank: left.rank, slot });
    }
}
