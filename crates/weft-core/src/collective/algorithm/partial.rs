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
}

impl<'a> Partial<'a> {
    /// All three buffers have one count and datatype. `input` may be `result` itself.
    #[inline(always)]
    pub fn new(op: &'a Op, input: Buffer<'a>, result: Buffer<'a>, spare: Buffer<'a>) -> Self {
        Self { op, result, spare: spare.origin(), value: input.origin() }
    }

    #[inline(always)]
    unsafe fn at(&self, origin: Pointer) -> Buffer<'a> {
        Buffer::at(origin, self.result.count(), self.result.datatype())
    }

    #[inline(always)]
    pub unsafe fn value(&self) -> Buffer<'a> {
        self.at(self.value)
    }

    /// Where to receive the next operand. Call [`Partial::reduce`] with the same side afterwards.
    #[inline(always)]
    pub unsafe fn receive_buffer(&self, side: Side) -> Buffer<'a> {
        self.at(self.free_and_other(side).0)
    }

    #[inline(always)]
    pub unsafe fn reduce(&mut self, comm: &Subcomm<'_>, side: Side) {
        let (received, other) = self.free_and_other(side);
        let (left, right, out) = match side {
            Side::Before => (received, self.value, other),
            Side::After => (self.value, received, received),
        };
        // A built-in operation can overwrite either operand.
        let out = if self.op.as_builtin().is_some() { self.result.origin() } else { out };
        comm.combine(self.op, self.at(left), self.at(right), self.at(out));
        self.value = out;
    }

    /// Receives and reduces an operand.
    pub async unsafe fn reduce_from(&mut self, comm: &Subcomm<'_>, from: usize, side: Side) {
        comm.recv(self.receive_buffer(side), from).await;
        self.reduce(comm, side);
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
        let writes_other = side == Side::Before && self.op.as_builtin().is_none();
        if self.value == result || (self.value != self.spare && writes_other) {
            (self.spare, result)
        } else {
            (result, self.spare)
        }
    }
}
