//! A thread for system calls that take long, so that a nonblocking call can return before they do.

use std::future::poll_fn;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard};
use std::task::Poll;
use std::thread::JoinHandle;

use super::Process;
use crate::mutex::lock;

type Errand = Box<dyn FnOnce() + Send>;

/// Runs errands one at a time, in order. It has a thread only from the first errand until
/// [`Worker::finish`].
#[derive(Default)]
pub struct Worker(Mutex<Option<Running>>);

struct Running {
    errands: Sender<Errand>,
    thread: JoinHandle<()>,
}

impl Running {
    fn start() -> io::Result<Self> {
        let (errands, queue) = mpsc::channel::<Errand>();
        let builder = std::thread::Builder::new().name("weft-worker".to_owned());
        let run = move || queue.into_iter().for_each(|errand| errand());
        Ok(Self { errands, thread: weft_limits::with_signals_blocked(|| builder.spawn(run))? })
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
        process: &Process,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let ((sender, outcome), core) = (mpsc::channel(), process.core.clone());
        let outside = process.outside_wait();
        let errand: Errand = Box::new(move || {
            drop(sender.send(work()));
            // Borrowing wakes a waiting thread, and leaves the program's thread its bias.
            core.borrow(|shared| shared.engine.note_event());
            drop(outside);
        });
        let mut state = self.state();
        if state.is_none() {
            *state = Running::start().ok();
        }
        match &*state {
            Some(running) => running.errands.send(errand).expect("the thread outlives its queue"),
            None => errand(),
        }
        poll_fn(move |_| outcome.try_recv().map_or(Poll::Pending, Poll::Ready))
    }

    /// Waits for the errands given so far.
    pub fn finish(&self) {
        let mut state = self.state();
        if let Some(Running { errands, thread }) = state.take() {
            drop(errands);
            thread.join().expect("errands do not panic");
        }
    }
}
