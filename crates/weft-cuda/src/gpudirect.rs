//! The driver's part in letting a network adapter read and write device memory.

use std::ffi::c_int;
use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};

use crate::driver::{Attribute, STREAM_NON_BLOCKING, Status, Stream};
use crate::{Address, Allocation, Gpu};

/// `CUdevice_attribute`.
const GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
const FLUSH_WRITES_OPTIONS: c_int = 117;
const WRITES_ORDERING: c_int = 118;
const DMA_BUF_SUPPORTED: c_int = 124;

const FLUSH_BY_HOST: c_int = 1;
const FLUSH_CURRENT_CONTEXT: c_int = 0;
/// Both an ordering and a scope: the writes are visible to the GPU that has the memory.
const OWNER: c_int = 100;
const HANDLE_DMA_BUF: c_int = 1;

/// What a GPU offers an adapter.
#[derive(Clone, Copy)]
pub struct Support {
    pub has_dma_buf: bool,
    /// A kernel that is running may miss what an adapter has written, until [`Gpu::flush_writes`].
    pub needs_flush: bool,
}

/// The allocations that a buffer lies in. Only a range from `cuMemMap` has several.
pub struct Extent {
    pub gpu: &'static Gpu,
    /// From the start of the first to the end of the last.
    pub range: Range<Address>,
    pub buffer_ids: Vec<u64>,
}

impl Extent {
    /// Or why no adapter may be given the buffer.
    pub fn of(buffer: Range<Address>) -> Result<Self, &'static str> {
        const BROKEN: &str = "the buffer is not all on one GPU";
        let first = Allocation::of(buffer.start).ok_or(BROKEN)?;
        let gpu = Gpu::holding(&first);
        if first.is_managed {
            return Err("managed memory moves between the GPU and the host");
        } else if first.context.0 != 0 {
            let range = first.base..first.base + first.len as u64;
            let extent = Self { gpu, range, buffer_ids: vec![first.buffer_id] };
            return first.contains(buffer).then_some(extent).ok_or(BROKEN);
        } else if gpu.is_from_pool(buffer.start) {
            return Err("a pool may move its memory");
        }
        let (_current, mut buffer_ids) = (gpu.enter(), Vec::new());
        let mut range = buffer.start..buffer.start;
        while range.end < buffer.end {
            let piece = Allocation::of(range.end).filter(|it| it.ordinal == first.ordinal);
            buffer_ids.push(piece.ok_or(BROKEN)?.buffer_id);
            // An `Allocation` has the whole reservation, and this call the one mapping.
            let (mut base, mut len) = (0, 0);
            // SAFETY: it stores one value in each place.
            let status =
                unsafe { (gpu.driver.cuMemGetAddressRange_v2)(&mut base, &mut len, range.end) };
            if status != Status::SUCCESS || base + len as u64 <= range.end {
                return Err(BROKEN);
            }
            range = range.start.min(base)..base + len as u64;
        }
        Ok(Self { gpu, range, buffer_ids })
    }
}

impl Gpu {
    /// Or why it offers nothing.
    pub fn gpudirect_support(&self) -> Result<Support, &'static str> {
        let needs_flush = self.attribute(WRITES_ORDERING) < OWNER;
        if self.attribute(GPU_DIRECT_RDMA_SUPPORTED) == 0 {
            Err("the GPU or its driver has no GPUDirect RDMA")
        } else if needs_flush && self.attribute(FLUSH_WRITES_OPTIONS) & FLUSH_BY_HOST == 0 {
            Err("the GPU cannot flush an adapter's writes")
        } else {
            Ok(Support { has_dma_buf: self.attribute(DMA_BUF_SUPPORTED) != 0, needs_flush })
        }
    }

    /// 0 if the driver is too old to know it.
    fn attribute(&self, attribute: c_int) -> c_int {
        let mut value = 0;
        // SAFETY: it stores one number.
        let status =
            unsafe { (self.driver.cuDeviceGetAttribute)(&mut value, attribute, self.device) };
        status.result().map_or(0, |()| value)
    }

    fn is_from_pool(&self, address: Address) -> bool {
        let mut pool = 0;
        // SAFETY: it stores one handle.
        let status = unsafe {
            (self.driver.cuPointerGetAttributes)(1, &Attribute::Pool, &(&raw mut pool), address)
        };
        status != Status::SUCCESS || pool != 0
    }

    /// A dma-buf of whole pages of the host's size. It keeps the memory alive while anything uses it.
    pub fn export_dma_buf(&self, pages: Range<Address>) -> Option<OwnedFd> {
        let (export, _current) = (self.driver.cuMemGetHandleForAddressRange?, self.enter());
        let (mut file, len) = (-1, (pages.end - pages.start) as usize);
        // SAFETY: the driver checks the range, and stores a new descriptor.
        unsafe {
            export(&mut file, pages.start, len, HANDLE_DMA_BUF, 0).result().ok()?;
            Some(OwnedFd::from_raw_fd(file))
        }
    }

    /// Has the program's `cuMemcpy` to this allocation end before it returns, since an adapter waits
    /// for no copy. Memory from `cuMemMap` refuses, and relies on the wait for the default stream.
    pub fn synchronize_copies(&self, address: Address) {
        let _current = self.enter();
        // SAFETY: it reads one number.
        _ = unsafe { (self.driver.cuPointerSetAttribute)(&1, Attribute::SyncMemops, address) };
    }

    /// Waits until the GPU sees all that adapters have written. False if it cannot.
    pub fn flush_writes(&self) -> bool {
        let (flush, _current) = (self.driver.cuFlushGPUDirectRDMAWrites, self.enter());
        // SAFETY: it takes no pointer.
        flush.is_some_and(|it| unsafe { it(FLUSH_CURRENT_CONTEXT, OWNER) } == Status::SUCCESS)
    }

    /// A copy for a self-test, which waits for no other work and may fail. False if it has.
    ///
    /// # Safety
    /// Both ranges are valid and apart.
    pub unsafe fn try_copy(&self, to: Address, from: Address, len: usize) -> bool {
        let (driver, _current, mut stream) = (self.driver, self.enter(), Stream::default());
        // SAFETY: the stream is ours, and is idle before the ranges go back to the caller.
        unsafe {
            if (driver.cuStreamCreateWithPriority)(&mut stream, STREAM_NON_BLOCKING, 0)
                != Status::SUCCESS
            {
                return false;
            }
            let mut status = (driver.cuMemcpyAsync)(to, from, len, stream);
            if status == Status::SUCCESS {
                status = (driver.cuStreamSynchronize)(stream);
            }
            _ = (driver.cuStreamDestroy_v2)(stream);
            status == Status::SUCCESS
        }
    }
}
