//! A thread that exists only once it has had work.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use crate::mutex::lock;

type Operation = Box<dyn FnOnce() + Send>;

/// Runs operations one at a time, in order. It has a thread only from the first operation until
/// [`OrderedThread::finish`].
#[derive(Default)]
pub struct OrderedThread(Mutex<Option<Running>>);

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

impl OrderedThread {
    /// If the system refuses a thread, `operation` is done before this returns.
    pub fn run(&self, operation: Operation) {
        let mut state = lock(&self.0);
        if state.is_none() {
            *state = Running::start().ok();
        }
        match &*state {
            Some(running) => {
                running.operations.send(operation).expect("the thread outlives its queue")
            }
            None => operation(),
        }
    }

    /// Waits for the operations given so far.
    pub fn finish(&self) {
        let mut state = lock(&self.0);
        if let Some(Running { operations, thread }) = state.take() {
            drop(operations);
            thread.join().expect("operations do not panic");
        }
    }
}
