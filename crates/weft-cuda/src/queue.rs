//! Weft's one stream in a context, and fences that tell how far it has come.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crate::driver::{Driver, EVENT_DISABLE_TIMING, Event, STREAM_NON_BLOCKING, Status, Stream};
use crate::{Address, Gpu, lock};

/// The driver takes this as its highest priority, so packing overtakes the program's long kernels.
const URGENT: c_int = -100;

/// A short copy ends within this time.
const SPIN: Duration = Duration::from_micros(30);

pub(crate) struct Queue {
    stream: Stream,
    /// The pieces of work are numbered from 1.
    issued: AtomicU64,
    finished: AtomicU64,
    /// The last piece that waits for the program's default stream.
    program: AtomicU64,
    events: Mutex<Events>,
}

#[derive(Default)]
struct Events {
    /// Each follows the piece with its number. They are recorded only on demand, since one costs
    /// about as much as starting a copy.
    recorded: VecDeque<(u64, Event)>,
    spare: Vec<Event>,
}

/// The end of a piece of work in a [`Gpu`]'s stream, and so of all before it.
#[derive(Clone, Copy)]
pub struct Fence {
    gpu: &'static Gpu,
    number: u64,
}

impl Queue {
    /// The context is current.
    pub fn new(driver: &Driver) -> Self {
        let mut stream = Stream::default();
        // SAFETY: it stores one handle.
        unsafe { (driver.cuStreamCreateWithPriority)(&mut stream, STREAM_NON_BLOCKING, URGENT) }
            .or_fail("make a stream");
        let (issued, finished, program, events) = Default::default();
        Self { stream, issued, finished, program, events }
    }
}

impl Events {
    /// The context is current.
    fn record(&mut self, driver: &Driver, stream: Stream) -> Event {
        let mut event = self.spare.pop().unwrap_or_default();
        // SAFETY: the event and the stream are of the current context.
        unsafe {
            if event == Event::default() {
                (driver.cuEventCreate)(&mut event, EVENT_DISABLE_TIMING).or_fail("make an event");
            }
            (driver.cuEventRecord)(event, stream).or_fail("record an event");
        }
        event
    }
}

impl Gpu {
    /// Runs `work`, which adds to the stream, with the context current.
    pub fn enqueue(&'static self, work: impl FnOnce(Stream)) -> Fence {
        let _current = self.enter();
        work(self.queue.stream);
        Fence { gpu: self, number: self.queue.issued.fetch_add(1, Release) + 1 }
    }

    /// Starts a copy between memories of any kinds.
    ///
    /// # Safety
    /// Both ranges are valid and apart until the fence is done.
    pub unsafe fn copy(&'static self, to: Address, from: Address, len: usize) -> Fence {
        self.enqueue(|stream| {
            // SAFETY: both ranges are lent until the copy has ended.
            unsafe { (self.driver.cuMemcpyAsync)(to, from, len, stream) }
                .or_fail(format_args!("copy {len} bytes from {from:#x} to {to:#x}"));
        })
    }

    /// The end of all that has been enqueued.
    pub fn fence(&'static self) -> Fence {
        Fence { gpu: self, number: self.queue.issued.load(Acquire) }
    }

    /// The end of the program's work that calls so far have to wait for. Only what does not go
    /// through the stream has to ask.
    pub fn program_fence(&'static self) -> Fence {
        Fence { gpu: self, number: self.queue.program.load(Relaxed) }
    }

    pub(crate) fn follow_default_stream(&'static self) {
        let _current = self.enter();
        // SAFETY: the handle stands for a stream of the current context.
        if unsafe { (self.driver.cuStreamQuery)(Stream::LEGACY) } != Status::NOT_READY {
            return;
        }
        // Earlier work must not seem to wait too.
        self.fence().mark();
        let fence = self.enqueue(|stream| {
            let mut events = lock(&self.queue.events);
            let event = events.record(self.driver, Stream::LEGACY);
            // SAFETY: both are of the current context. The wait is for this record, whatever follows.
            unsafe { (self.driver.cuStreamWaitEvent)(stream, event, 0) }
                .or_fail("wait for the default stream");
            events.spare.push(event);
        });
        self.queue.program.fetch_max(fence.number, Relaxed);
    }

    /// It also looks again, so that work which nobody waits for does not count for ever.
    pub(crate) fn was_busy(&'static self) -> bool {
        let fence = self.fence();
        let was_busy = !fence.is_known_done();
        fence.is_done();
        was_busy
    }

    pub(crate) fn close_queue(&'static self) {
        let (_current, mut events) = (self.enter(), lock(&self.queue.events));
        let Events { recorded, spare } = std::mem::take(&mut *events);
        // SAFETY: the handles are ours, and are not used again. The driver frees each when it is idle.
        unsafe {
            for event in recorded.into_iter().map(|(_, event)| event).chain(spare) {
                _ = (self.driver.cuEventDestroy_v2)(event);
            }
            _ = (self.driver.cuStreamDestroy_v2)(self.queue.stream);
        }
        self.queue.finished.store(u64::MAX, Release);
    }
}

impl Fence {
    pub fn gpu(self) -> &'static Gpu {
        self.gpu
    }

    #[inline]
    pub(crate) fn is_known_done(self) -> bool {
        self.number <= self.gpu.queue.finished.load(Acquire)
    }

    /// Lets the fence be done before any later work is.
    pub fn mark(self) {
        if !self.is_known_done() {
            let _current = self.gpu.enter();
            self.mark_in(&mut lock(&self.gpu.queue.events));
        }
    }

    fn mark_in(self, events: &mut Events) {
        let Gpu { driver, queue, .. } = self.gpu;
        if events.recorded.back().is_none_or(|&(number, _)| number < self.number) {
            let number = queue.issued.load(Acquire);
            let event = events.record(driver, queue.stream);
            events.recorded.push_back((number, event));
        }
    }

    #[inline]
    pub fn is_done(self) -> bool {
        self.is_known_done() || self.ask()
    }

    fn ask(self) -> bool {
        let Gpu { driver, queue, .. } = self.gpu;
        let (_current, mut events) = (self.gpu.enter(), lock(&queue.events));
        while !self.is_known_done() {
            self.mark_in(&mut events);
            let (number, event) = events.recorded[0];
            // SAFETY: the event is ours.
            match unsafe { (driver.cuEventQuery)(event) } {
                Status::NOT_READY => return false,
                status => status.or_fail("finish a copy"),
            }
            events.recorded.pop_front();
            events.spare.push(event);
            queue.finished.store(number, Release);
        }
        true
    }

    /// Spins for as long as a short copy takes. False if the fence is still not done.
    pub fn wait_briefly(self) -> bool {
        let mut start = None;
        while !self.is_done() {
            if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
                return false;
            }
        }
        true
    }

    pub fn wait(self) {
        while !self.wait_briefly() {
            std::thread::yield_now();
        }
    }
}
