//! Reduces packed operands where they lie.

use std::mem::MaybeUninit;

use crate::Result;
use crate::collective::shared::{LONGEST_ELEMENT, RADIX, split_point};
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::{Buffer, Datatype, Memory, Pointer};
use crate::op::Op;

/// Several operands are reduced a strip at a time, so that partial results stay in the L1 cache.
#[repr(align(64))]
struct Strip(MaybeUninit<[u8; LONGEST_ELEMENT]>);

/// The reduction of a run of ranks.
#[derive(Clone, Copy)]
pub struct Operand {
    pub first_rank: usize,
    pub start: Pointer,
}

pub type Operands = smallvec::SmallVec<[Operand; RADIX]>;

/// An operation and its datatype, for packed elements.
pub struct Reducer<'a> {
    comm: &'a Subcomm<'a>,
    op: &'a Op,
    datatype: &'a Datatype,
    /// Two strips as the datatype lays them out, unless that is how they are packed.
    unpacked: Option<Workspace<'a>>,
}

impl<'a> Reducer<'a> {
    /// The elements of `vector` have from 1 to [`LONGEST_ELEMENT`] bytes.
    #[inline(always)]
    pub fn new(comm: &'a Subcomm<'a>, op: &'a Op, vector: Buffer<'a>) -> Result<Self> {
        let datatype = vector.datatype();
        let is_packed = datatype.extent() == datatype.size() as isize
            && vector.as_contiguous().is_some_and(|it| it.start() == vector.origin());
        let strip = || vector.elements(0, vector.count().min(LONGEST_ELEMENT / datatype.size()));
        let unpacked = if is_packed { None } else { Some(Workspace::several(strip(), 2)?) };
        Ok(Self { comm, op, datatype, unpacked })
    }

    /// The memory of some of the vector's elements, if they are packed there.
    #[inline(always)]
    pub fn in_place(&self, elements: Buffer<'_>) -> Option<Memory> {
        self.unpacked.is_none().then(|| Memory::new(elements.origin(), elements.len()))
    }

    /// Whether a result may overwrite its left operand, and still has it on the left.
    #[inline(always)]
    pub fn may_overwrite_left(&self) -> bool {
        self.op.as_builtin().is_some()
    }

    /// The most whole elements in `bytes`, and at least one.
    #[inline(always)]
    pub fn count_in(&self, bytes: usize) -> usize {
        (bytes / self.datatype.size()).max(1)
    }

    /// `out = left op right`. `out` may be `right`, or `left` if the elements are not in place.
    #[inline(always)]
    pub unsafe fn combine(&self, left: Pointer, right: Pointer, out: Memory) {
        match &self.unpacked {
            _ if out.is_empty() => {}
            Some(unpacked) => self.combine_unpacked(unpacked, left, right, out),
            None => {
                let count = out.len() / self.datatype.size();
                let at = |origin| Buffer::at(origin, count, self.datatype);
                self.comm.combine(self.op, at(left), at(right), at(out.start()));
            }
        }
    }

    /// `post = own op partial`, where `own` is some of the vector's elements.
    #[inline(always)]
    pub unsafe fn combine_into_post(&self, own: Buffer<'_>, partial: Pointer, post: Memory) {
        self.combine(self.packed(own, post), partial, post);
    }

    /// Where some of the vector's elements are packed: in their place, or else now in `room`.
    #[inline(always)]
    pub unsafe fn packed(&self, elements: Buffer<'_>, room: Memory) -> Pointer {
        let memory = self.in_place(elements).unwrap_or_else(|| {
            self.comm.pack(elements, 0, room);
            room
        });
        memory.start()
    }

    #[inline(never)]
    unsafe fn combine_unpacked(
        &self,
        room: &Workspace<'_>,
        left: Pointer,
        right: Pointer,
        out: Memory,
    ) {
        for (offset, out) in self.strips(out) {
            let [left, right] = [(0, left), (1, right)].map(|(index, packed)| {
                let operand = room.nth(index).elements(0, out.len() / self.datatype.size());
                self.comm.unpack(operand, 0, Memory::new(packed.offset(offset), out.len()));
                operand
            });
            self.comm.combine(self.op, left, right, right);
            self.comm.pack(right, 0, out);
        }
    }

    fn strips(&self, all: Memory) -> impl Iterator<Item = (isize, Memory)> {
        let strip = self.count_in(LONGEST_ELEMENT) * self.datatype.size();
        super::pieces(all.len(), strip).map(move |it| (it.start as isize, all.slice(it)))
    }

    /// Reduces `operands` in the pairwise order. Only the last step writes to `out`.
    #[inline(always)]
    pub unsafe fn fold(&self, operands: &[Operand], out: Memory) {
        match operands {
            _ if out.is_empty() => {}
            [left, right] => self.combine(left.start, right.start, out),
            [only] => {
                self.comm.pack(Buffer::from_memory(Memory::new(only.start, out.len())), 0, out)
            }
            _ => self
                .strips(out)
                .for_each(|(offset, out)| _ = self.fold_strip(operands, offset, out)),
        }
    }

    /// Returns where the value is: in `out`, unless there is only one operand.
    #[inline(never)]
    unsafe fn fold_strip(&self, operands: &[Operand], offset: isize, out: Memory) -> Pointer {
        if let [only] = operands {
            return only.start.offset(offset);
        }
        let (left, right) = operands.split_at(split_point(operands.iter().map(|it| it.first_rank)));
        let mut strips = [const { Strip(MaybeUninit::uninit()) }; 2];
        let [first, second] =
            strips.each_mut().map(|it| Memory::host(it.0.as_mut_ptr().cast(), out.len()));
        self.combine(
            self.fold_strip(left, offset, first),
            self.fold_strip(right, offset, second),
            out,
        );
        out.start()
    }
}
