//! Temporary memory for algorithms.
//!
//! Each thread keeps a few blocks between calls. A repeated small call then allocates nothing. A
//! repeated large one finds its pages mapped, and still in the registration cache: freeing a large
//! block unmaps it, which ends its registration.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use weft_cuda::{DeviceBlock, Gpu};

use crate::datatype::{Buffer, Datatype, Pointer, Predefined};
use crate::{Result, error};

/// Enough for every predefined type, and what `calloc` gives.
const ALIGNMENT: usize = 16;
const SMALLEST_BLOCK: usize = 1 << 10;
/// The most that one thread keeps, in blocks and in all their bytes.
const CACHED_BLOCKS: usize = 4;
const CACHED_BYTES: usize = 64 << 20;

thread_local! {
    /// Smallest first.
    static CACHE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

struct Block {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a block owns its memory, and hands out only raw pointers to it.
unsafe impl Send for Block {}
// SAFETY: a shared block gives no access to its memory but through those pointers.
unsafe impl Sync for Block {}

impl Block {
    fn obtain(len: usize) -> Option<Block> {
        let spare = CACHE.try_with(|blocks| {
            let mut blocks = blocks.borrow_mut();
            let index = blocks.iter().position(|block| block.len >= len)?;
            Some(blocks.remove(index))
        });
        spare.ok().flatten().or_else(|| Self::allocate(len))
    }

    fn allocate(len: usize) -> Option<Block> {
        let len = match len {
            ..=CACHED_BYTES => len.next_power_of_two().max(SMALLEST_BLOCK),
            _ => len,
        };
        // Unlike some global allocators, `calloc` leaves fresh pages untouched until they are used.
        // SAFETY: it has no preconditions.
        Some(Block { start: NonNull::new(unsafe { libc::calloc(len, 1) }.cast())?, len })
    }

    fn release(self) {
        if self.len > CACHED_BYTES {
            return;
        }
        // This fails only while the thread exits, and then the block is freed.
        let _ = CACHE.try_with(|blocks| {
            let mut blocks = blocks.borrow_mut();
            let index = blocks.partition_point(|block| block.len < self.len);
            blocks.insert(index, self);
            while blocks.len() > CACHED_BLOCKS || bytes_of(&blocks) > CACHED_BYTES {
                blocks.remove(0);
            }
        });
    }
}

fn bytes_of(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.len).sum()
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the memory came from `calloc`.
        unsafe { libc::free(self.start.as_ptr().cast()) };
    }
}

enum Room {
    Host(Block),
    Device(Box<DeviceBlock>),
}

impl Room {
    /// On the GPU if there is one, and it has room.
    fn obtain(len: usize, gpu: Option<&'static Gpu>) -> Option<(Self, Pointer)> {
        if let Some(block) = gpu.and_then(|gpu| DeviceBlock::new(gpu, len)) {
            let start = Pointer::cuda(block.address());
            return Some((Self::Device(Box::new(block)), start));
        }
        let block = Block::obtain(len)?;
        let start = Pointer::host(block.start.as_ptr());
        Some((Self::Host(block), start))
    }

    #[inline(never)]
    fn release(self) {
        match self {
            Self::Host(block) => block.release(),
            Self::Device(block) => drop(block),
        }
    }
}

/// Room for a few numbers inside a future, where the cache would cost as much as their message.
#[repr(align(16))]
pub struct Inline(MaybeUninit<[u8; Self::LEN]>);

impl Inline {
    const LEN: usize = 256;

    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

pub struct Workspace<'a> {
    /// Absent if the memory is an [`Inline`], or there is none.
    block: Option<Room>,
    buffer: Buffer<'a>,
    /// The bytes from one buffer to the next, if it has several.
    stride: usize,
    copies: usize,
}

impl<'a> Workspace<'a> {
    /// Room for `count` elements, laid out as `datatype` says: an operation's function needs that.
    pub fn new(count: usize, datatype: &'a Datatype) -> Result<Self> {
        Self::with_copies(count, datatype, 1, None)
    }

    /// Room for `copies` buffers like `model`, in its kind of memory.
    pub fn several(model: Buffer<'a>, copies: usize) -> Result<Self> {
        match copies {
            0 => Ok(Self { block: None, buffer: model.elements(0, 0), stride: 0, copies }),
            _ => Self::with_copies(model.count(), model.datatype(), copies, model.gpu()),
        }
    }

    fn with_copies(
        count: usize,
        datatype: &'a Datatype,
        copies: usize,
        gpu: Option<&'static Gpu>,
    ) -> Result<Self> {
        let footprint = datatype.footprint(count)?;
        // The address must be aligned, not the first byte.
        let low = footprint.start & -(ALIGNMENT as isize);
        let stride = footprint.end.abs_diff(low).saturating_add(ALIGNMENT - 1) & !(ALIGNMENT - 1);
        let len = stride.saturating_mul(copies);
        let (block, start) = Room::obtain(len, gpu)
            .ok_or_else(|| error!(NoMem, "cannot allocate {len} bytes of temporary memory"))?;
        // SAFETY: the block covers every byte of the elements, and `buffer()` borrows `self`.
        let buffer = unsafe { Buffer::at(start.offset(low.wrapping_neg()), count, datatype) };
        Ok(Self { block: Some(block), buffer, stride, copies })
    }

    pub fn like(model: Buffer<'a>) -> Result<Self> {
        Self::several(model, 1)
    }

    /// Like [`Self::like`], in `inline` if the data fits there.
    #[inline(always)]
    pub fn like_or_inline(model: Buffer<'a>, inline: &'a mut Inline) -> Result<Self> {
        match model.as_contiguous() {
            Some(data) if data.start() == model.origin() && data.len() <= Inline::LEN => {
                let origin = Pointer::host(inline.0.as_mut_ptr().cast());
                // SAFETY: the elements are at most `LEN` bytes from their origin on, and `inline`
                // stays borrowed.
                let buffer = unsafe { Buffer::at(origin, model.count(), model.datatype()) };
                Ok(Self { block: None, buffer, stride: 0, copies: 1 })
            }
            _ => Self::like(model),
        }
    }

    /// Room for packed data.
    pub fn bytes(len: usize) -> Result<Self> {
        Self::new(len, Datatype::predefined(Predefined::Byte))
    }

    #[inline]
    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer
    }

    /// One of the buffers of [`Self::several`].
    #[inline]
    pub fn nth(&self, index: usize) -> Buffer<'_> {
        let offset = index * self.stride;
        assert!(index < self.copies);
        let origin = self.buffer.origin().offset(offset as isize);
        // SAFETY: the count is that of a valid buffer.
        unsafe { Buffer::at(origin, self.buffer.count(), self.buffer.datatype()) }
    }

    #[inline]
    pub fn part(&self, first: usize, count: usize) -> Buffer<'_> {
        debug_assert!(first + count <= self.buffer.count());
        self.buffer.elements(first as isize, count)
    }
}

impl Drop for Workspace<'_> {
    #[inline(always)]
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
            let address = workspace.buffer().origin().expect_host();
            let Some(Room::Host(block)) = &workspace.block else { panic!("it is on the host") };
            assert!(address.addr().is_multiple_of(ALIGNMENT));
            let owned = block.start.as_ptr()..block.start.as_ptr().wrapping_add(block.len);
            let offsets = TypeMap::of(&datatype).bytes(count);
            assert!(offsets.into_iter().all(|at| owned.contains(&address.wrapping_offset(at))));
        }
    }

    #[test]
    fn large_blocks_stay_mapped_between_calls_within_the_budget() {
        let cached = || CACHE.with_borrow(|blocks| bytes_of(blocks));
        let first = Workspace::bytes(CACHED_BYTES / 2 - 1).unwrap().buffer().origin();
        assert_eq!(cached(), CACHED_BYTES / 2);
        let three = [0; 3].map(|_| Workspace::bytes(CACHED_BYTES / 2).unwrap());
        assert_eq!((three[0].buffer().origin(), cached()), (first, 0));
        drop(three);
        assert_eq!(cached(), CACHED_BYTES);
        drop(Workspace::bytes(CACHED_BYTES + 1).unwrap());
        assert_eq!(cached(), CACHED_BYTES);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        let refused = Workspace::new(1 << 58, Datatype::predefined(Int));
        assert_eq!(refused.err().unwrap().class(), ErrorClass::NoMem);
    }
}
