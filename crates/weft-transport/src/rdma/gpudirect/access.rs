//! The two ways in which an adapter comes to reach a GPU's memory.

use std::ops::Range;
use std::os::fd::AsFd;

use weft_cuda::{Address, Gpu};
use weft_verbs::{Access, Domain, Error, Registration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    DmaBuf,
    /// The module `nvidia_peermem` lets an ordinary registration work.
    PeerMemory,
}

/// A way that has passed the self-test for one GPU and one adapter.
#[derive(Clone, Copy)]
pub struct Route {
    pub way: Way,
    pub needs_flush: bool,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::DmaBuf => "GPUDirect by dma-buf",
            Self::PeerMemory => "GPUDirect by peer memory",
        }
    }

    /// Requests name the memory by the GPU's addresses.
    ///
    /// # Safety
    /// Whenever a request uses the keys, the range is in the allocations that it was in during this call.
    pub unsafe fn register(
        self,
        (gpu, domain): (&Gpu, &dyn Domain),
        range: Range<Address>,
        access: Access,
    ) -> Result<Registration, Error> {
        gpu.synchronize_copies(range.start);
        // The GPU's pages cannot be discarded, and a flush covers only writes that keep their order.
        let access = Access { locks_pages: false, relaxed_ordering: false, ..access };
        let len = (range.end - range.start) as usize;
        if self == Self::PeerMemory {
            // SAFETY: the same allocations have the same pages, and the processor touches none.
            return unsafe { domain.register(range.start as *mut u8, len, access) };
        }
        let page = rustix::param::page_size() as u64;
        let pages = range.start / page * page..range.end.next_multiple_of(page);
        let refused = Error { verb: "cuMemGetHandleForAddressRange", errno: libc::EOPNOTSUPP };
        let file = gpu.export_dma_buf(pages.clone()).ok_or(refused)?;
        domain.register_dma_buf((file.as_fd(), range.start - pages.start), range, access)
    }
}
