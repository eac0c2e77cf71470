//! Built-in operations on buffers that have gaps or are in device memory.

use std::mem::MaybeUninit;
use std::ops::Range;

use weft_cuda::{Address, Gpu, usage};

use super::builtin::Builtin;
use super::device;
use super::kernel::Kernel;
use crate::datatype::{Buffer, Element, Memory, Stage};

/// Bytes of each operand that are packed at a time: on the stack, from a GPU, and on a GPU.
const STACK_STAGE: usize = 2 << 10;
const HOST_STAGE: usize = 1 << 20;
const DEVICE_STAGE: usize = 16 << 20;

/// Up to here, an operand that is on the host is cheaper to meet there.
const SHORT: usize = 16 << 10;

/// Combines the first packed bytes of `left` with those in `range` of the other two.
///
/// # Safety
/// As for [`Op::combine`](super::Op::combine). The range is of whole elements, which suit the kernel.
#[inline(never)]
pub unsafe fn combine((op, kernel): (Builtin, Kernel), buffers: [Buffer; 3], range: Range<usize>) {
    let element = buffers[2].datatype().element().expect("the datatype was checked");
    // SAFETY: the stages are apart from the buffers, and from each other.
    unsafe {
        if buffers.iter().all(Buffer::is_host) {
            let mut stages = [MaybeUninit::<[u8; STACK_STAGE]>::uninit(); 2];
            let stages =
                stages.each_mut().map(|it| Memory::host(it.as_mut_ptr().cast(), STACK_STAGE));
            return on_host(kernel, element, buffers, (0, range), stages);
        }
        let is_short = range.len() <= SHORT && buffers.iter().any(Buffer::is_host);
        let gpu = buffers[2].gpu().filter(|_| !is_short);
        let done = gpu.map_or(0, |gpu| on_gpu(gpu, (op, element), buffers, range.clone()));
        if done == range.len() {
            return;
        }
        if gpu.is_none() {
            usage::count("reduction", "staging", "an operand is on the host");
        }
        let mut stages = [0; 2].map(|_| Stage::new(None, range.len().min(HOST_STAGE)));
        on_host(kernel, element, buffers, (done, range), stages.each_mut().map(Stage::memory));
    }
}

/// Cuts what follows the first `done` of `len` bytes into whole elements that fit `stage`.
fn pieces(
    element: Element,
    stage: usize,
    done: usize,
    len: usize,
) -> impl Iterator<Item = (usize, usize)> {
    let piece = stage - stage % element.size();
    (done..len).step_by(piece).map(move |done| (done, piece.min(len - done)))
}

/// # Safety
/// As for [`combine`], and the stages are writable host memory.
unsafe fn on_host(
    kernel: Kernel,
    element: Element,
    [left, right, out]: [Buffer; 3],
    (done, range): (usize, Range<usize>),
    stages: [Memory; 2],
) {
    for (done, len) in pieces(element, stages[0].len(), done, range.len()) {
        let [first, second] = stages.map(|stage| stage.slice(0..len));
        // SAFETY: each stage holds a piece, which is a whole number of elements.
        unsafe {
            left.pack_into(done, first);
            right.pack_into(range.start + done, second);
            kernel.on_host(first, second, second);
            out.unpack_from(range.start + done, second);
        }
    }
}

/// Returns how many bytes it has combined, which is all unless a kernel or memory is lacking.
///
/// # Safety
/// As for [`combine`], and `out` is on `gpu`.
unsafe fn on_gpu(
    gpu: &'static Gpu,
    (op, element): (Builtin, Element),
    buffers @ [left, right, out]: [Buffer; 3],
    range: Range<usize>,
) -> usize {
    let runs =
        buffers.map(|it| it.as_contiguous().filter(|_| it.gpu().is_some_and(|it| it.is(gpu))));
    let most =
        if runs.iter().all(Option::is_some) { range.len() } else { range.len().min(DEVICE_STAGE) };
    let mut stages = runs.map(|run| run.is_none().then(|| Stage::new(Some(gpu), most)));
    let stages = stages.each_mut().map(|stage| stage.as_mut().map(Stage::memory));
    if stages.iter().flatten().any(|stage| stage.is_host()) {
        return 0;
    }
    for (done, len) in pieces(element, most, 0, range.len()) {
        let offsets = [done, range.start + done, range.start + done];
        let parts = [0, 1, 2].map(|index| match (stages[index], runs[index]) {
            (Some(stage), _) => stage.slice(0..len),
            (_, run) => run.expect("it needs no stage").slice(offsets[index]..offsets[index] + len),
        });
        let [first, second, result] = parts.map(|part| part.addr() as Address);
        // SAFETY: each part is on the GPU and holds whole elements, and the kernel is waited for.
        unsafe {
            for (index, operand) in [left, right].iter().enumerate() {
                stages[index].inspect(|_| operand.pack_into(offsets[index], parts[index]));
            }
            let Some(fence) = device::enqueue(gpu, op, element, first, second, result, len) else {
                return done;
            };
            fence.wait();
            stages[2].inspect(|_| out.unpack_from(offsets[2], parts[2]));
        }
    }
    range.len()
}
