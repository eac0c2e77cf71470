//! Turns an access of a program into an operation with buffers of its own.

use weft_core::datatype::{Buffer, Constructor, Datatype, Predefined};
use weft_core::op::Builtin;
use weft_core::window::{Operation, Target};

use super::checker::{Checker, Effect, Record};
use super::layout::{BLOCK, CELL, COUNTER, Footprint, STRIDE, SUMS, WORD, word};
use super::program::Access;
use crate::Dice;
use crate::scenario::buffers::Buffers;
use crate::world::Seat;

/// An operation that is not yet complete at its origin.
pub struct Issued {
    pub target: usize,
    pub record: Record,
    /// The data or the result. An atomic has three words: the result, its operand, and the value
    /// to compare with.
    pub buffer: Vec<u8>,
}

/// What `access` does, and where. `None` if it would conflict with pending operations anywhere.
pub fn plan(
    access: Access,
    (checker, memory): (&Checker, &[u8]),
    dice: &mut Dice,
) -> Option<(Effect, Footprint)> {
    let shift = dice.roll(1 << 16);
    Some(match access {
        Access::Put(shape) | Access::Get(shape) => {
            let is_put = matches!(access, Access::Put(_));
            let room = checker.room_for(is_put).into_iter().max_by_key(|room| room.len())?;
            (
                if is_put { Effect::Put } else { Effect::Get },
                Footprint::within(room, shape, 1, shift),
            )
        }
        Access::Accumulate(shape) => (Effect::Add, Footprint::within(SUMS, shape, WORD, shift)),
        Access::FetchAndAdd => (Effect::FetchAndIncrement, Footprint::contiguous(COUNTER)),
        // Peeking makes most swaps succeed, and the others race for the same value.
        Access::CompareAndSwap => {
            (Effect::CompareAndSwap(word(memory, CELL.start)), Footprint::contiguous(CELL))
        }
    })
}

impl Issued {
    pub fn new(target: usize, record: Record, buffers: &mut Buffers, seat: &Seat) -> Self {
        let (serial, len) = (record.serial, record.footprint.span.len());
        let mut words = |len, value: &dyn Fn(usize) -> u64| {
            let mut buffer = buffers.empty(len, seat);
            for (index, word) in buffer.chunks_mut(WORD).enumerate() {
                word.copy_from_slice(&value(index).to_ne_bytes());
            }
            buffer
        };
        let buffer = match record.effect {
            Effect::Add => words(len, &|_| serial as u64),
            Effect::FetchAndIncrement => words(3 * WORD, &|index| [u64::MAX, 1, 0][index]),
            Effect::CompareAndSwap(old) => {
                words(3 * WORD, &|index| [u64::MAX, serial as u64, old][index])
            }
            Effect::Put | Effect::Get => buffers.filled(serial, len, seat),
        };
        Self { target, record, buffer }
    }

    /// The count and the datatype of both ends.
    pub fn datatype(&self) -> (usize, Datatype) {
        let Footprint { span, is_strided } = &self.record.footprint;
        let is_bytes = matches!(self.record.effect, Effect::Put | Effect::Get);
        let old =
            Datatype::predefined(if is_bytes { Predefined::Byte } else { Predefined::Uint64 });
        if !is_strided {
            return (span.len() / old.size(), old.clone());
        }
        let (count, length) = (span.len() / STRIDE, BLOCK / old.size());
        let vector =
            Constructor::Hvector { count, length, stride: STRIDE as isize, old: old.clone() };
        let datatype = Datatype::new(vector).unwrap();
        datatype.commit();
        (1, datatype)
    }

    /// # Safety
    /// `self` is kept, with its buffer untouched, until the operation is complete at the origin.
    pub unsafe fn operation<'a>(
        &mut self,
        (count, datatype): &'a (usize, Datatype),
    ) -> Operation<'a> {
        let displacement = self.record.footprint.span.start as isize;
        let target = Target { rank: self.target, displacement, count: *count, datatype };
        let start = self.buffer.as_mut_ptr();
        // SAFETY: the buffer is as long as the footprint's span, which the datatype describes, or
        // has the three words of an atomic.
        unsafe {
            let at = |index: usize| Buffer::new(start.add(index * WORD), *count, datatype);
            match self.record.effect {
                Effect::Put => Operation::put(at(0), target),
                Effect::Get => Operation::get(at(0), target),
                Effect::Add => Operation::accumulate(at(0), target, Builtin::Sum),
                Effect::FetchAndIncrement => {
                    Operation::get_accumulate(at(1), at(0), target, Builtin::Sum)
                }
                Effect::CompareAndSwap(_) => {
                    Operation::compare_and_swap(at(1), at(2), at(0), target)
                }
            }
        }
        .unwrap()
    }
}
