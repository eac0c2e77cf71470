//! A copy to or from device memory that has ended when it returns.

use weft_cuda::{Address, Gpu, HostBlock};

use crate::copy::move_bytes;
use crate::memory::{Place, Pointer};

/// The most that passes through one block of pinned memory.
pub const STAGE: usize = 1 << 20;

/// A part of a buffer whose datatype spans both kinds is tagged as a GPU's, wherever it lies.
fn gpu_of(pointer: Pointer) -> Option<&'static Gpu> {
    let Place::Cuda(address) = pointer.place() else { return None };
    Gpu::of(address)
}

/// # Safety
/// As for [`std::ptr::copy`].
#[cold]
#[inline(never)]
pub unsafe fn copy(from: Pointer, to: Pointer, len: usize) {
    if len == 0 || from == to {
        return;
    }
    let [source, target] = [from, to].map(|it| it.addr() as Address);
    // SAFETY: every arm copies within the two ranges, and waits for the end.
    unsafe {
        match (gpu_of(from), gpu_of(to)) {
            (None, None) => move_bytes(from.as_ptr(), to.as_ptr(), len),
            (Some(gpu), None) => download(gpu, source, to.as_ptr(), len),
            (None, Some(gpu)) => upload(gpu, from.as_ptr(), target, len),
            (Some(gpu), Some(_)) if source.abs_diff(target) < len as u64 => {
                let mut whole = vec![0; len];
                download(gpu, source, whole.as_mut_ptr(), len);
                upload(gpu, whole.as_ptr(), target, len);
            }
            (Some(other), Some(gpu)) => {
                if !other.is(gpu) {
                    other.program_fence().wait();
                }
                gpu.copy(target, source, len).wait();
            }
        }
    }
}

/// The GPU fills one block while the processor empties the other.
///
/// # Safety
/// Both ranges are valid.
unsafe fn download(gpu: &'static Gpu, from: Address, to: *mut u8, len: usize) {
    let mut stages = (0..len).step_by(STAGE).map(|done| {
        let part = STAGE.min(len - done);
        let block = HostBlock::new(gpu, part);
        // SAFETY: the loop below waits for the copy before it drops the block.
        let fence = unsafe { gpu.copy(block.address(), from + done as u64, part) };
        fence.mark();
        (done, block, fence)
    });
    let mut next = stages.next();
    while let Some((done, block, fence)) = next {
        next = stages.next();
        fence.wait();
        // SAFETY: the block is full, and as long as this part of `to`.
        unsafe { move_bytes(block.bytes().as_ptr(), to.add(done), block.bytes().len()) };
    }
}

/// # Safety
/// Both ranges are valid.
unsafe fn upload(gpu: &'static Gpu, from: *const u8, to: Address, len: usize) {
    let mut previous = None;
    for done in (0..len).step_by(STAGE) {
        let part = STAGE.min(len - done);
        let mut block = HostBlock::new(gpu, part);
        // SAFETY: the block is new, and is kept until its copy has ended.
        let fence = unsafe {
            move_bytes(from.add(done), block.bytes_mut().as_mut_ptr(), part);
            gpu.copy(to + done as u64, block.address(), part)
        };
        if let Some((_block, fence)) = previous.replace((block, fence)) {
            fence.wait();
        }
    }
    previous.inspect(|(_, fence)| fence.wait());
}
