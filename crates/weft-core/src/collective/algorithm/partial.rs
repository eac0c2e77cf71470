//! A reduction's result so far.
//!
//! A user's operation overwrites its right operand, so a partial result moves between two buffers
//! instead of being copied.

use crate::collective::link::Link;
use crate::collective::selection::Reduction;
use crate::datatype::Buffer;
use crate::op::Op;

/// Where the ranks behind an arriving operand stand, relative to those already reduced.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

pub struct Partial<'a> {
    op: &'a Op,
    input: Buffer<'a>,
    /// The buffer for the result, and a spare one.
    slots: [Buffer<'a>; 2],
    /// The slot with the value. `None` while that is still the input, which may be read-only.
    holder: Option<usize>,
    absorbed_any: bool,
}

impl<'a> Partial<'a> {
    /// All three buffers have one count and datatype. `input` may be `result` itself.
    pub fn new(op: &'a Op, input: Buffer<'a>, result: Buffer<'a>, spare: Buffer<'a>) -> Self {
        let holder = (input.address() == result.address()).then_some(0);
        Self { op, input, slots: [result, spare], holder, absorbed_any: false }
    }

    pub fn value(&self) -> Buffer<'a> {
        self.holder.map_or(self.input, |slot| self.slots[slot])
    }

    /// `side`, or the other one if the operation commutes and that saves a copy.
    ///
    /// The answer is the same in place, so that the result has the same bits.
    pub fn cheapest(&self, side: Side) -> Side {
        match (self.op.is_commutative(), self.absorbed_any) {
            (false, _) => side,
            (true, false) => Side::After,
            (true, true) => Side::Before,
        }
    }

    /// Where to receive the next operand. Call [`Partial::absorb`] with the same side afterwards.
    pub fn landing(&self, side: Side) -> Buffer<'a> {
        self.slots[self.landing_slot(side)]
    }

    pub fn absorb(&mut self, side: Side) {
        let landed = self.landing_slot(side);
        let (left, right, holder) = match side {
            Side::Before => (self.slots[landed], self.value(), 1 - landed),
            // A built-in operation can overwrite either operand.
            Side::After if self.op.as_builtin().is_some() => (self.value(), self.slots[landed], 0),
            Side::After => (self.value(), self.slots[landed], landed),
        };
        // SAFETY: as in `combine`. The result replaces `left` only for a built-in operation, and
        // those commute.
        unsafe { self.op.combine(left, right, self.slots[holder]) };
        self.holder = Some(holder);
        self.absorbed_any = true;
    }

    /// Receives and absorbs an operand.
    pub async fn take_from(&mut self, link: &Link<'_>, from: usize, side: Side) {
        link.receive(self.landing(side), from).await;
        self.absorb(side);
    }

    /// Leaves the value in the result buffer.
    pub fn settle(self, link: &Link<'_>) {
        if self.holder != Some(0) {
            link.copy(self.value(), self.slots[0]);
        }
    }

    /// The first operand lands so that the value comes to lie in the result buffer.
    fn landing_slot(&self, side: Side) -> usize {
        self.holder.map_or(usize::from(side == Side::Before), |holder| 1 - holder)
    }
}

/// Replaces `right` with `left op right`.
pub fn combine(op: &Op, left: Buffer<'_>, right: Buffer<'_>) {
    // SAFETY: both are valid (see `link`), distinct, and of one count and datatype, for which
    // the caller of the collective has checked the operation.
    unsafe { op.apply(left, right) };
}

#[inline]
pub fn describe(link: &Link<'_>, vector: Buffer<'_>, op: &Op) -> Reduction {
    let commutative = op.is_commutative();
    Reduction {
        ranks: link.size(),
        count: vector.count(),
        bytes: vector.len(),
        commutative,
        is_crowded: link.is_crowded,
    }
}
