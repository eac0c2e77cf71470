//! A kernel with its arguments, ready for a stream.

use std::ptr;

use super::pack::PARAMETERS;
use crate::driver::{Function, Stream};
use crate::{Fence, Gpu};

const THREADS: u32 = 256;
/// Several times what the largest GPUs run at once. With more work than that, threads loop.
const MOST_BLOCKS: usize = 8192;

pub struct Launch {
    gpu: &'static Gpu,
    function: Function,
    pub(super) blocks: u32,
    parameters: [u64; PARAMETERS],
    /// The work in Weft's own stream that uploads the kernel's table.
    pub(crate) upload: Option<Fence>,
}

impl Launch {
    /// `items` is how many threads could have work.
    pub(super) fn new(gpu: &'static Gpu, function: Function, items: usize, given: &[u64]) -> Self {
        let blocks = items.div_ceil(THREADS as usize).clamp(1, MOST_BLOCKS) as u32;
        let mut parameters = [0; PARAMETERS];
        parameters[..given.len()].copy_from_slice(given);
        Self { gpu, function, blocks, parameters, upload: None }
    }

    /// Starts it in Weft's stream.
    ///
    /// # Safety
    /// The GPU can reach the memory that it was prepared for, which is lent until the fence is done.
    pub unsafe fn enqueue(self) -> Fence {
        // SAFETY: `enqueue` makes the context current, and the memory is lent.
        self.gpu.enqueue(|stream| unsafe { self.start(stream) })
    }

    /// # Safety
    /// The stream's context is the GPU's, and is current. The memory is lent until the kernel ends.
    pub(crate) unsafe fn start(mut self, stream: Stream) {
        let mut places = self.parameters.each_mut().map(|value| ptr::from_mut(value).cast());
        let (launch, places) = (self.gpu.driver.cuLaunchKernel, places.as_mut_ptr());
        // SAFETY: every parameter has 64 bits. The driver copies as many as the kernel has.
        unsafe {
            launch(
                self.function,
                self.blocks,
                1,
                1,
                THREADS,
                1,
                1,
                0,
                stream,
                places,
                ptr::null_mut(),
            )
        }
        .or_fail("launch a kernel");
    }
}
