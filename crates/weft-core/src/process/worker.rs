//! A thread for system calls that take long, so that a nonblocking call can return before they do.

use std::future::poll_fn;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard};
use std::task::Poll;
use std::thread::JoinHandle;

use super::progress::Progress;
use crate::mutex::lock;

type Operation = Box<dyn FnOnce() + Send>;

/// Runs operations one at a time, in order. It has a thread only from the first operation until
/// [`Worker::finish`].
#[derive(Default)]
pub struct Worker(Mutex<Option<Running>>);

struct Running {
    operations: Sender<Operation>,
    thread: JoinHandle<()>,
}

impl Running {
    fn start() -> io::Result<Self> {
        let (operations, queue) = mpsc::channel::<Operation>();
        let run = move || queue.into_iter().for_each(|operation| operation());
        Ok(Self { operations, thread: weft_limits::spawn_thread("weft-worker", run)? })
    }
}

impl Worker {
    fn state(&self) -> MutexGuard<'_, Option<Running>> {
        lock(&self.0)
    }

    /// Starts `work`, which must not use the engine or call the user's functions. If the system
    /// refuses a thread, it is done before this returns.
    pub fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        progress: &Progress,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let ((sender, outcome), shared) = (mpsc::channel(), progress.shared.clone());
        let external = shared.observer.external_wait();
        let operation: Operation = Box::new(move || {
            drop(sender.send(work()));
            // Borrowing wakes a waiting thread, and leaves the program's thread its bias.
            shared.borrow(|locked| locked.engine.note_event());
            drop(external);
        });
        let mut state = self.state();
        if state.is_none() {
            *state = Running::start().ok();
        }
        match &*state {
            Some(running) => {
                running.operations.send(operation).expect("the thread outlives its queue")
            }
            None => operation(),
        }
        poll_fn(move |_| outcome.try_recv().map_or(Poll::Pending, Poll::Ready))
    }

    /// Waits for the operations given so far.
    pub fn finish(&self) {
        let mut state = self.state();
        if let Some(Running { operations, thread }) = state.take() {
            drop(operations);
            thread.join().expect("operations do not panic");
        }
    }
}
