//! Buffers in device memory: finding them, and packing and unpacking them.
//!
//! A datatype of absolute addresses may span both kinds of memory. Its buffer counts as a GPU's, and
//! is copied run by run, since the driver copies between any addresses.

use std::ops::Range;

use weft_cuda::{Address, Allocation, DeviceBlock, Fence, Gpu, HostBlock, STAGE, usage};
use weft_transport::{Memory, MemoryKind, Pointer};

use super::buffer::Buffer;
use super::handle::Datatype;
use super::kernel;

/// The most that passes through one block of device memory between two buffers with gaps.
const DEVICE_STAGE: usize = 16 << 20;

/// See [`MemoryKind::of`].
#[cold]
#[inline(never)]
pub(super) fn classify(address: *mut u8, count: usize, datatype: &Datatype) -> Pointer {
    let gpu = find_gpu(address.addr() as Address, count, datatype);
    match gpu {
        Some(gpu) => gpu.follow_program(),
        None if count > 0 => weft_cuda::foreign::refuse(address.addr() as Address),
        None => {}
    }
    Pointer::new(address, if gpu.is_some() { MemoryKind::Cuda } else { MemoryKind::Host })
}

/// The origin itself may be `MPI_BOTTOM`, or lie outside the data.
fn find_gpu(origin: Address, count: usize, datatype: &Datatype) -> Option<&'static Gpu> {
    let at = |offset: isize| Gpu::of(origin.wrapping_add_signed(offset as i64));
    let span = datatype.span(count).ok().filter(|span| !span.is_empty())?;
    at(span.start).or_else(|| match origin {
        _ if count <= datatype.node().dense_count => None,
        0 => datatype.runs(0, count * datatype.size()).find_map(|run| at(run.offset)),
        _ => at(span.end - 1),
    })
}

impl<'a> Buffer<'a> {
    /// `None` if all its data is in host memory, as that of a part of a mixed buffer may be.
    #[inline(always)]
    pub fn gpu(&self) -> Option<&'static Gpu> {
        if self.is_host() { None } else { self.look_for_gpu() }
    }

    #[cold]
    fn look_for_gpu(self) -> Option<&'static Gpu> {
        find_gpu(self.address(), self.count(), self.datatype()).or_else(|| {
            self.datatype().runs(0, self.len()).find_map(|run| Gpu::of(self.address_at(run.offset)))
        })
    }

    /// # Safety
    /// [`Self::gpu`] is `None`.
    #[inline(always)]
    pub unsafe fn on_host(&self) -> Buffer<'a> {
        // SAFETY: the count is that of a valid buffer.
        unsafe { Buffer::at(Pointer::host(self.origin().as_ptr()), self.count(), self.datatype()) }
    }

    fn address(&self) -> Address {
        self.origin().addr() as Address
    }

    fn address_at(&self, offset: isize) -> Address {
        self.address().wrapping_add_signed(offset as i64)
    }

    /// Whether a kernel of `gpu` can reach the packed bytes in `range`.
    pub(crate) fn lies_on(&self, gpu: &Gpu, range: Range<usize>) -> bool {
        let mut last = None::<Allocation>;
        let mut holds = |offsets: Range<isize>| {
            let addresses = self.address_at(offsets.start)..self.address_at(offsets.end);
            if !last.is_some_and(|it| it.contains(addresses.clone())) {
                last = Allocation::of(addresses.start).filter(|it| Gpu::holding(it).is(gpu));
            }
            last.is_some_and(|it| it.contains(addresses))
        };
        self.datatype().span(self.count()).is_ok_and(&mut holds)
            || (self.datatype().runs(range.start, range.len())).all(|run| {
                // A run may cross from one `cuMemMap` allocation into the next.
                holds(run.offset..run.end())
                    || (holds(run.offset..run.offset + 1) && holds(run.end() - 1..run.end()))
            })
    }

    /// Starts to copy the packed bytes in `range` to `packed`, or back. `is_mapped` says whether
    /// kernels can reach that memory.
    ///
    /// # Safety
    /// The range lies in the buffer. Both sides are valid and apart until the fence is done.
    pub unsafe fn enqueue<const PACK: bool>(
        &self,
        gpu: &'static Gpu,
        range: Range<usize>,
        (packed, is_mapped): (Address, bool),
    ) -> Fence {
        let (datatype, (offset, len)) = (self.datatype(), (range.start, range.len()));
        let copy = |run: Address, done: usize, len: usize| {
            let (to, from) =
                if PACK { (packed + done as u64, run) } else { (run, packed + done as u64) };
            // SAFETY: each run lies in the buffer, and together they are as long as the packed side.
            unsafe { gpu.copy(to, from, len) }
        };
        if let Some(run) = self.as_contiguous() {
            return copy((run.addr() + offset) as Address, 0, len);
        }
        let obstacle = match is_mapped {
            false => Some("there is no pinned memory"),
            true => (!self.lies_on(gpu, range)).then_some("the data is not all on one GPU"),
        };
        let launched = match obstacle {
            Some(why) => {
                usage::count("packing", "staging", why);
                None
            }
            // SAFETY: the GPU reaches both sides, which are lent until the fence is done.
            None => unsafe {
                kernel::enqueue::<PACK>(gpu, datatype, self.address(), offset, packed, len)
            },
        };
        launched.unwrap_or_else(|| {
            let mut done = 0;
            datatype.for_each_run(offset, len, |run| {
                copy(self.address_at(run.offset), done, run.len);
                done += run.len;
            });
            gpu.fence()
        })
    }

    /// Packs or unpacks a buffer with gaps, where either side is tagged as a GPU's.
    ///
    /// # Safety
    /// As for `transfer`, and the range must lie within the buffer.
    #[cold]
    pub(super) unsafe fn walk_with_device<const PACK: bool>(&self, offset: usize, packed: Memory) {
        let (gpu, address) = (self.gpu(), packed.addr() as Address);
        // SAFETY: each arm moves the range's bytes between the two sides, through blocks of its own
        // that outlive their copies.
        unsafe {
            if let Some(gpu) = gpu.filter(|gpu| Gpu::of(address).is_some_and(|it| it.is(gpu))) {
                return self
                    .enqueue::<PACK>(gpu, offset..offset + packed.len(), (address, true))
                    .wait();
            }
            for done in (0..packed.len()).step_by(STAGE) {
                let part = packed.slice(done..packed.len().min(done + STAGE));
                let range = offset + done..offset + done + part.len();
                let mut block = gpu.map(|gpu| HostBlock::new(gpu, part.len()));
                let mut ordinary = vec![0; if block.is_some() { 0 } else { part.len() }];
                let stage = Memory::from_mut_slice(
                    block.as_mut().map_or(&mut ordinary, |it| it.bytes_mut()),
                );
                if !PACK {
                    stage.copy_from(part);
                }
                match gpu.zip(block.as_ref()) {
                    Some((gpu, block)) => self.enqueue::<PACK>(gpu, range, block.place()).wait(),
                    None => self.on_host().transfer::<PACK>(range.start, stage),
                }
                if PACK {
                    part.copy_from(stage);
                }
            }
        }
    }

    /// Copies between two buffers with gaps, where either is tagged as a GPU's.
    ///
    /// # Safety
    /// As for `copy_from`, and both hold `len` packed bytes.
    #[cold]
    pub(super) unsafe fn copy_with_device(&self, source: Buffer, len: usize) {
        let mut stage = Stage::new(self.gpu().filter(|_| !source.is_host()), len.min(DEVICE_STAGE));
        for offset in (0..len).step_by(DEVICE_STAGE) {
            let stage = stage.memory().slice(0..DEVICE_STAGE.min(len - offset));
            // SAFETY: the stage is apart from both buffers, and is filled before it is read.
            unsafe {
                source.pack_into(offset, stage);
                self.unpack_from(offset, stage);
            }
        }
    }
}

/// Room for packed bytes, on a GPU if it has any.
pub(crate) enum Stage {
    Device(DeviceBlock, usize),
    Host(Vec<u8>),
}

impl Stage {
    pub fn new(gpu: Option<&'static Gpu>, len: usize) -> Self {
        let block = gpu.and_then(|gpu| DeviceBlock::new(gpu, len));
        block.map_or_else(|| Self::Host(vec![0; len]), |block| Self::Device(block, len))
    }

    pub fn memory(&mut self) -> Memory {
        match self {
            Self::Device(block, len) => Memory::new(Pointer::cuda(block.address()), *len),
            Self::Host(bytes) => Memory::from_mut_slice(bytes),
        }
    }
}
