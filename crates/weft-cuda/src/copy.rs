//! A copy to or from device memory that has ended when it returns.

use std::ptr;

use crate::{Address, Gpu, HostBlock};

/// The most that passes through one block of pinned memory.
pub const STAGE: usize = 1 << 20;

/// Either address may be of either kind.
///
/// # Safety
/// As for [`std::ptr::copy`].
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    if len == 0 || ptr::eq(from, to) {
        return;
    }
    let [source, target] = [from.addr(), to.addr()].map(|it| it as Address);
    // SAFETY: every arm copies within the two ranges, and waits for the end.
    unsafe {
        match (Gpu::of(source), Gpu::of(target)) {
            (None, None) => ptr::copy(from, to, len),
            (Some(gpu), None) => download(gpu, source, to, len),
            (None, Some(gpu)) => upload(gpu, from, target, len),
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
        unsafe { ptr::copy(block.bytes().as_ptr(), to.add(done), block.bytes().len()) };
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
            ptr::copy(from.add(done), block.bytes_mut().as_mut_ptr(), part);
            gpu.copy(to + done as u64, block.address(), part)
        };
        if let Some((_block, fence)) = previous.replace((block, fence)) {
            fence.wait();
        }
    }
    previous.inspect(|(_, fence)| fence.wait());
}
