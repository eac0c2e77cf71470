//! Temporary memory for algorithms.
//!
//! Each thread keeps a few blocks between calls. A repeated small call then allocates nothing, and
//! a repeated large one does not fault its pages in again.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::ptr::NonNull;

use crate::datatype::{Buffer, Datatype, Predefined};
use crate::{Result, error};

/// Enough for every predefined type.
const ALIGNMENT: usize = 16;
const SMALLEST_BLOCK: usize = 1 << 10;
const LARGEST_KEPT_BLOCK: usize = 4 << 20;
const KEPT_BLOCKS: usize = 4;

thread_local! {
    /// Smallest first.
    static SPARE_BLOCKS: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block owns its memory, and hands out only raw pointers to it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn obtain(len: usize) -> Option<Block> {
        let spare = SPARE_BLOCKS.try_with(|blocks| {
            let mut blocks = blocks.borrow_mut();
            let index = blocks.iter().position(|block| block.layout.size() >= len)?;
            Some(blocks.remove(index))
        });
        spare.ok().flatten().or_else(|| Self::allocate(len))
    }

    fn allocate(len: usize) -> Option<Block> {
        let len = match len {
            ..=LARGEST_KEPT_BLOCK => len.next_power_of_two().max(SMALLEST_BLOCK),
            _ => len,
        };
        let layout = Layout::from_size_align(len, ALIGNMENT).ok()?;
        // SAFETY: the layout is not empty.
        Some(Block { start: NonNull::new(unsafe { alloc_zeroed(layout) })?, layout })
    }

    fn release(self) {
        if self.layout.size() > LARGEST_KEPT_BLOCK {
            return;
        }
        // This fails only while the thread exits, and then the block is freed.
        let _ = SPARE_BLOCKS.try_with(|blocks| {
            let mut blocks = blocks.borrow_mut();
            let index = blocks.partition_point(|block| block.layout.size() < self.layout.size());
            blocks.insert(index, self);
            if blocks.len() > KEPT_BLOCKS {
                blocks.remove(0);
            }
        });
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the memory came from the global allocator with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

pub struct Workspace<'a> {
    /// Absent only during `drop`.
    block: Option<Block>,
    buffer: Buffer<'a>,
}

impl<'a> Workspace<'a> {
    /// Room for `count` elements, laid out as `datatype` says: an operation's function needs that.
    pub fn new(count: usize, datatype: &'a Datatype) -> Result<Self> {
        let footprint = datatype.footprint(count)?;
        // The address must be aligned, not the first byte.
        let low = footprint.start & -(ALIGNMENT as isize);
        let len = footprint.end.abs_diff(low);
        let block = Block::obtain(len)
            .ok_or_else(|| error!(NoMem, "cannot allocate {len} bytes of temporary memory"))?;
        let address = block.start.as_ptr().wrapping_offset(low.wrapping_neg());
        // SAFETY: the block covers every byte of the elements, and `buffer()` ties loans to `self`.
        let buffer = unsafe { Buffer::new(address, count, datatype) };
        Ok(Self { block: Some(block), buffer })
    }

    pub fn like(model: Buffer<'a>) -> Result<Self> {
        Self::new(model.count(), model.datatype())
    }

    /// Room for packed data.
    pub fn bytes(len: usize) -> Result<Self> {
        Self::new(len, Datatype::predefined(Predefined::Byte))
    }

    #[inline]
    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer
    }

    #[inline]
    pub fn part(&self, first: usize, count: usize) -> Buffer<'_> {
        debug_assert!(first + count <= self.buffer.count());
        self.buffer.elements(first as isize, count)
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            block.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ErrorClass;
    use crate::datatype::Predefined::{Char, Double, DoubleInt, Int, ShortInt};
    use crate::datatype::reference::{Sample, TypeMap, any_datatype, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_block_holds_every_byte_around_an_aligned_address(
            Sample(datatype) in any_datatype(&[Char, Double, ShortInt, DoubleInt]),
            count in 0..4usize,
        ) {
            let workspace = Workspace::new(count, &datatype).unwrap();
            let (address, block) = (workspace.buffer().address(), workspace.block.as_ref().unwrap());
            assert!(address.addr().is_multiple_of(ALIGNMENT));
            let owned = block.start.as_ptr()..block.start.as_ptr().wrapping_add(block.layout.size());
            let offsets = TypeMap::of(&datatype).bytes(count);
            assert!(offsets.into_iter().all(|at| owned.contains(&address.wrapping_offset(at))));
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        let refused = Workspace::new(1 << 58, Datatype::predefined(Int));
        assert_eq!(refused.err().unwrap().class(), ErrorClass::NoMem);
    }
}
