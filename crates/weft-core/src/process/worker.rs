//! A thread for system calls that take long, so that a nonblocking call can return before they do.

use std::future::poll_fn;
use std::sync::mpsc;
use std::task::Poll;

use super::progress::Progress;
use super::thread::OrderedThread;

/// Runs operations one at a time, in order.
#[derive(Default)]
pub struct Worker(OrderedThread);

impl Worker {
    /// Starts `work`, which must not use the engine or call the user's functions. If the system
    /// refuses a thread, it is done before this returns.
    pub fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        progress: &Progress,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let ((sender, outcome), shared) = (mpsc::channel(), progress.shared.clone());
        let external = shared.observer.external_wait();
        self.0.run(Box::new(move || {
            drop(sender.send(work()));
            // Borrowing wakes a waiting thread, and leaves the program's thread its bias.
            shared.borrow(|locked| locked.engine.note_event());
            drop(external);
        }));
        poll_fn(move |_| outcome.try_recv().map_or(Poll::Pending, Poll::Ready))
    }

    /// Waits for the operations given so far.
    pub fn finish(&self) {
        self.0.finish();
    }
}
