//! A stream of the program's, in which Weft puts copies, calls to the host, and holds.
//!
//! Whoever is to lift a hold must not call the driver first. A thread that launches a kernel for the
//! first time waits for every stream, with a lock that all other calls need.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::thread::ThreadId;

use crate::driver::{self, Context, EVENT_DISABLE_TIMING, Event, Status, Stream};
use crate::kernel::{Launch, Packing};
use crate::{Address, Gpu, HostBlock};

/// `CU_STREAM_WAIT_VALUE_GEQ`, which compares cyclically.
const AT_LEAST: u32 = 0;

static HOLDS: AtomicUsize = AtomicUsize::new(0);

/// While this is so, a call that waits for the whole GPU may wait for Weft itself.
pub fn is_any_held() -> bool {
    HOLDS.load(Relaxed) != 0
}

pub struct ProgramStream {
    gpu: &'static Gpu,
    stream: Stream,
    /// For `cudaStreamPerThread`, the thread whose stream it is.
    thread: Option<ThreadId>,
    /// The number of holds that have been lifted, where the GPU can read it.
    gate: Arc<HostBlock>,
    holds: u32,
    /// Follows Weft's last work. The program may destroy the stream before it has ended.
    end: Event,
}

/// Keeps later work in the stream from starting, until it is dropped. Holds end in their order.
pub struct Hold {
    gate: Arc<HostBlock>,
    number: u32,
}

fn counter(gate: &HostBlock) -> &AtomicU32 {
    // SAFETY: the block is aligned and long enough, and the processor reaches it only in this way.
    unsafe { AtomicU32::from_ptr(gate.address() as *mut u32) }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, Relaxed);
        counter(&self.gate).store(self.number, Release);
    }
}

impl ProgramStream {
    /// The error is the driver's name for it.
    ///
    /// # Safety
    /// `stream` is a stream of the program's, and outlives every use but the drop.
    pub unsafe fn new(stream: Stream) -> Result<Self, &'static str> {
        let driver = driver::get().ok_or("Weft has found no CUDA driver in the program")?;
        let (mut context, mut end) = (Context::default(), Event::default());
        // SAFETY: the stream is valid, and the call stores one handle.
        unsafe { (driver.cuStreamGetCtx)(stream, &mut context) }.result().map_err(Status::name)?;
        let gpu = Gpu::in_context(driver, context);
        let gate = HostBlock::pinned(gpu, size_of::<u32>()).ok_or("no memory can be pinned")?;
        counter(&gate).store(0, Release);
        Packing::load_all(gpu);
        let _current = gpu.enter();
        // SAFETY: it stores one handle.
        unsafe { (driver.cuEventCreate)(&mut end, EVENT_DISABLE_TIMING) }.or_fail("make an event");
        let thread = (stream == Stream::PER_THREAD).then(|| std::thread::current().id());
        Ok(Self { gpu, stream, thread, gate: Arc::new(gate), holds: 0, end })
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Why this thread cannot add to the stream now.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.thread.is_some_and(|thread| thread != std::thread::current().id()) {
            return Some("it is another thread's cudaStreamPerThread");
        }
        let (_current, mut capture): (_, c_int) = (self.gpu.enter(), 0);
        // SAFETY: the stream is valid, and the call stores one number.
        let status = unsafe { self.gpu.driver.cuStreamIsCapturing?(self.stream, &mut capture) };
        let failure = status.result().err().map(Status::name);
        failure.or((capture != 0).then_some("a graph is being captured from it"))
    }

    /// # Safety
    /// Both ranges are valid when the stream gets there. Host memory is pinned.
    pub unsafe fn copy(&self, to: Address, from: Address, len: usize) {
        let _current = self.gpu.enter();
        // SAFETY: the ranges are valid for the copy.
        unsafe { (self.gpu.driver.cuMemcpyAsync)(to, from, len, self.stream) }
            .or_fail(format_args!("enqueue a copy of {len} bytes from {from:#x} to {to:#x}"));
    }

    /// # Safety
    /// It was prepared for this GPU. Its memory and its table are valid when the stream gets there.
    pub unsafe fn launch(&self, launch: Launch) {
        if let Some(upload) = launch.upload {
            upload.wait();
        }
        let _current = self.gpu.enter();
        // SAFETY: the context is current, and the memory is valid for the kernel.
        unsafe { launch.start(self.stream) }
    }

    /// Has the driver run `work` when the stream gets here. It must not call the driver.
    pub fn call<F: FnOnce() + Send + 'static>(&self, work: F) {
        unsafe extern "C" fn run<F: FnOnce()>(work: *mut c_void) {
            // SAFETY: the driver passes the box on, once.
            (unsafe { Box::from_raw(work.cast::<F>()) })()
        }
        let (_current, work) = (self.gpu.enter(), Box::into_raw(Box::new(work)));
        // SAFETY: `run` takes that box. No graph, which would call it again, is being captured.
        unsafe { (self.gpu.driver.cuLaunchHostFunc)(self.stream, run::<F>, work.cast()) }
            .or_fail("enqueue a host function");
    }

    /// Like [`Self::call`], and the stream goes no further until `work`'s argument is dropped.
    pub fn call_and_hold(&mut self, work: impl FnOnce(Hold) + Send + 'static) {
        self.holds = self.holds.wrapping_add(1);
        HOLDS.fetch_add(1, Relaxed);
        let (_current, gate, number) = (self.gpu.enter(), self.gate.clone(), self.holds);
        let hold = Hold { gate: gate.clone(), number };
        self.call(move || work(hold));
        let waited = self.gpu.driver.cuStreamWaitValue32_v2.map(|wait| {
            // SAFETY: the gate is mapped, and is kept until `end`.
            unsafe { wait(self.stream, gate.address(), number, AT_LEAST) }
        });
        // The second choice, because the driver may run all streams' host functions on one thread.
        if waited != Some(Status::SUCCESS) {
            self.call(move || {
                while counter(&gate).load(Acquire).wrapping_sub(number).cast_signed() < 0 {
                    std::thread::yield_now();
                }
            });
        }
    }

    /// Dropping the stream waits for all that has been added before the last such call.
    pub fn mark(&self) {
        let _current = self.gpu.enter();
        // SAFETY: both are of the current context.
        unsafe { (self.gpu.driver.cuEventRecord)(self.end, self.stream) }
            .or_fail("record an event");
    }
}

impl Drop for ProgramStream {
    fn drop(&mut self) {
        if self.gpu.is_alive() {
            let _current = self.gpu.enter();
            // SAFETY: the event is ours, and is not used again.
            unsafe {
                _ = (self.gpu.driver.cuEventSynchronize)(self.end);
                _ = (self.gpu.driver.cuEventDestroy_v2)(self.end);
            }
        }
    }
}
