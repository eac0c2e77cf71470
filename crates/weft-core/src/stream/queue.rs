//! A stream with the thread that runs its operations, and the memory that they use.

use std::sync::Arc;

use weft_cuda::{HostBlock, ProgramStream};

use crate::Result;
use crate::datatype::Datatype;
use crate::process::{OrderedThread, Process};

pub(super) struct Queue {
    /// Dropped first, which waits for all that uses the other fields.
    pub stream: ProgramStream,
    runner: Arc<Runner>,
    /// Pinned blocks with their lengths. One is spare as soon as its last use is in the stream,
    /// so a program that runs far ahead of the GPU needs no more of them.
    pub spare: Vec<(usize, HostBlock)>,
    /// Datatypes whose tables the stream may use until its next operation.
    pub in_use: Vec<Datatype>,
    _finish: Finish,
}

struct Runner {
    process: Arc<Process>,
    thread: OrderedThread,
}

struct Finish(Arc<Runner>);

impl Drop for Finish {
    fn drop(&mut self) {
        self.0.thread.finish();
    }
}

impl Queue {
    pub fn new(process: &Arc<Process>, stream: ProgramStream) -> Self {
        // Otherwise one thread's sleep would be taken for the whole rank's, and so for a deadlock.
        process.observer.declare_callers(true);
        let runner =
            Arc::new(Runner { process: process.clone(), thread: OrderedThread::default() });
        // Started now, so that it inherits from the program's thread and not from the driver's.
        runner.thread.run(Box::new(|| ()));
        let _finish = Finish(runner.clone());
        Self { stream, runner, spare: Vec::new(), in_use: Vec::new(), _finish }
    }

    /// Runs `work` on the thread when the stream gets here. The stream does not wait for it.
    pub fn run(&mut self, work: impl FnOnce(&Process) -> Result<()> + Send + 'static) {
        let hand_over = self.hand_over(work);
        self.stream.call(move || hand_over(()));
    }

    /// Like [`Self::run`], and the stream waits.
    pub fn run_held(&mut self, work: impl FnOnce(&Process) -> Result<()> + Send + 'static) {
        let hand_over = self.hand_over(work);
        self.stream.call_and_hold(hand_over);
    }

    /// The host function. Its argument is dropped after `work`.
    fn hand_over<T: Send + 'static, W: FnOnce(&Process) -> Result<()> + Send + 'static>(
        &mut self,
        work: W,
    ) -> impl FnOnce(T) + Send + use<T, W> {
        let (runner, passed) = (self.runner.clone(), std::mem::take(&mut self.in_use));
        move |kept| {
            let process = runner.process.clone();
            runner.thread.run(Box::new(move || {
                // The default stream may be waiting for the held one.
                if let Err(error) = weft_cuda::unordered(|| work(&process)) {
                    process.abort(1, &format!("a call enqueued on a CUDA stream failed: {error}"));
                }
                drop((kept, passed));
            }));
        }
    }
}
