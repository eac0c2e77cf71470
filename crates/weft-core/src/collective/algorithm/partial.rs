//! A reduction's result so far.
//!
//! A user's operation overwrites its right operand, so a partial result moves between two buffers
//! instead of being copied.

use crate::collective::subcomm::Subcomm;
use crate::datatype::{Buffer, Pointer};
use crate::op::Op;

/// Where the ranks behind an arriving operand stand, relative to those already reduced.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

pub struct Partial<'a> {
    op: &'a Op,
    result: Buffer<'a>,
    spare: Pointer,
    /// The origin of `result`, of the spare buffer, or at first of the input, which is only read.
    value: Pointer,
    has_reduced: bool,
}

impl<'a> Partial<'a> {
    /// All three buffers have one count and datatype. `input` may be `result` itself.
    #[inline(always)]
    pub fn new(op: &'a Op, input: Buffer<'a>, result: Buffer<'a>, spare: Buffer<'a>) -> Self {
        Self { op, result, spare: spare.origin(), value: input.origin(), has_reduced: false }
    }

    #[inline(always)]
    unsafe fn at(&self, origin: Pointer) -> Buffer<'a> {
        Buffer::at(origin, self.result.count(), self.result.datatype())
    }

    #[inline(always)]
    pub unsafe fn value(&self) -> Buffer<'a> {
        self.at(self.value)
    }

    /// `side`, or the other one if the operation commutes and that saves a copy.
    ///
    /// The answer is the same in place, so that the result has the same bits.
    pub fn cheapest(&self, side: Side) -> Side {
        match (self.op.is_commutative(), self.has_reduced) {
            (false, _) => side,
            (true, false) => Side::After,
            (true, true) => Side::Before,
        }
    }

    /// Where to receive the next operand. Call [`Partial::reduce`] with the same side afterwards.
    #[inline(always)]
    pub unsafe fn receive_buffer(&self, side: Side) -> Buffer<'a> {
        self.at(self.free_and_other(side).0)
    }

    #[inline(always)]
    pub unsafe fn reduce(&mut self, side: Side) {
        let (received, other) = self.free_and_other(side);
        let (left, right, out) = match side {
            Side::Before => (received, self.value, other),
            // A built-in operation commutes, so it can overwrite either operand.
            Side::After if self.op.as_builtin().is_some() => {
                (self.value, received, self.result.origin())
            }
            Side::After => (self.value, received, received),
        };
        self.op.combine(self.at(left), self.at(right), self.at(out));
        (self.value, self.has_reduced) = (out, true);
    }

    /// Receives and reduces an operand.
    pub async unsafe fn reduce_from(&mut self, comm: &Subcomm<'_>, from: usize, side: Side) {
        comm.recv(self.receive_buffer(side), from).await;
        self.reduce(side);
    }

    /// Leaves the value in the result buffer.
    #[inline(always)]
    pub unsafe fn store(&self, comm: &Subcomm<'_>) {
        if self.value != self.result.origin() {
            comm.copy(self.value(), self.result);
        }
    }

    /// The writable buffer that receives next, and the other. The first operand is received so
    /// that the value comes to lie in the result buffer.
    #[inline(always)]
    fn free_and_other(&self, side: Side) -> (Pointer, Pointer) {
        let result = self.result.origin();
        if self.value == result || (self.value != self.spare && side == Side::Before) {
            (self.spare, result)
        } else {
            (result, self.spare)
        }
    }
}
