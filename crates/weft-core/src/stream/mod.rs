//! Operations that run in the order of a CUDA stream.
//!
//! A call adds to the stream a copy of its device buffers to pinned memory, a host function that
//! hands the operation to a thread, a hold, and a copy back. So the driver is called only by the
//! program's own thread, and nothing that the program then waits for can keep a hold from ending.

mod queue;
mod staging;
mod transfer;

use std::sync::{Arc, Mutex};

use weft_cuda::ProgramStream;
use weft_cuda::driver::Stream;
pub use weft_cuda::unordered;

use self::queue::Queue;
pub use self::transfer::Transfer;
use crate::datatype::Buffer;
use crate::mutex::lock;
use crate::process::{Process, Status};
use crate::{Result, error};

/// Is told how an operation has ended, on another thread, before the stream goes on.
pub type Report = Box<dyn FnOnce(&Status) + Send>;

/// A failure of an operation ends the job, since the call has returned long before.
pub struct GpuStream(Mutex<Option<Queue>>);

impl GpuStream {
    /// # Safety
    /// `handle` is a `cudaStream_t`, which outlives every call that adds to it.
    pub unsafe fn new(process: &Arc<Process>, handle: usize) -> Result<Arc<Self>> {
        // SAFETY: the handle is a stream, and closing does not use it.
        let stream = unsafe { ProgramStream::new(Stream(handle)) }
            .map_err(|why| error!(Other, "cannot use the cudaStream_t {handle:#x}: {why}"))?;
        Ok(Arc::new(Self(Mutex::new(Some(Queue::new(process, stream))))))
    }

    /// Waits for the operations so far, and refuses later ones.
    pub fn close(&self) {
        drop(lock(&self.0).take());
    }

    fn add<T>(&self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        let mut queue = lock(&self.0);
        let queue = queue.as_mut().ok_or_else(|| error!(Other, "the stream has been closed"))?;
        if let Some(why) = queue.stream.obstacle() {
            return Err(error!(UnsupportedOperation, "cannot add to the CUDA stream: {why}"));
        }
        let added = work(queue);
        queue.stream.mark();
        added
    }

    /// `reduce` gets both buffers in host memory. Without `send`, `into` is the input too.
    ///
    /// # Safety
    /// The buffers are valid when the stream gets here, and `into` is writable.
    pub unsafe fn reduce(
        &self,
        send: Option<Buffer>,
        into: Buffer,
        reduce: impl FnOnce(Option<Buffer>, Buffer) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.add(|queue| {
            let staged_send = send.map(|send| queue.reserve(send)).transpose()?;
            let staged_into = queue.reserve(into)?;
            let input = staged_send.as_ref().unwrap_or(&staged_into);
            // SAFETY: the input is readable at this point of the stream.
            unsafe { queue.copy_out(input) };
            let (send, into) = (staged_send.as_ref().map(|it| it.view()), staged_into.view());
            queue.run_held(move |_| {
                // SAFETY: the stream is held, so the copies have ended and nothing else uses them.
                unsafe {
                    let (send, into) = (send.as_ref().map(|it| it.unpacked()), into.unpacked()?);
                    let send = send.transpose()?;
                    let input = send.as_ref().map(|it| it.buffer());
                    reduce(input, into.buffer())?;
                    into.repack();
                }
                Ok(())
            });
            // SAFETY: the result is writable at this point of the stream.
            unsafe { queue.copy_in(&staged_into) };
            staged_send.into_iter().chain([staged_into]).for_each(|staged| queue.recycle(staged));
            Ok(())
        })
    }
}
