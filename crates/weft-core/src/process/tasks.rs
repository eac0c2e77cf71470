//! Futures that run in the background, such as nonblocking collectives.
//!
//! There is no runtime: each turn of the progress loop polls those that have been woken. They may
//! call the user's functions, so only the program's own threads do that.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use crate::Result;
use crate::engine::{Request, Status};
use crate::mutex::lock;

pub type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

/// The waker of a future that is polled at every turn.
static NO_WAKER: &Waker = Waker::noop();

#[inline(always)]
pub fn needs_waking(waker: &Waker) -> bool {
    !std::ptr::eq(waker, NO_WAKER)
}

#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(NO_WAKER)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Runs `check` at every turn until it finds something, in a task of any kind.
pub fn each_turn<T>(mut check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |task| {
        check().map(Poll::Ready).unwrap_or_else(|| {
            task.waker().wake_by_ref();
            Poll::Pending
        })
    })
}

/// While it waits, only its waker keeps it alive.
struct Task {
    request: Request,
    /// `None` once it has ended.
    work: Mutex<Option<Work>>,
    woken: Arc<Woken>,
}

impl Task {
    fn poll(self: Arc<Self>) -> Option<Result<Status>> {
        let waker = Waker::from(self.clone());
        // Another thread is polling it, or this one is and a callback has called MPI.
        let Ok(mut work) = self.work.try_lock() else {
            waker.wake();
            return None;
        };
        let Poll::Ready(outcome) = work.as_mut()?.as_mut().poll(&mut Context::from_waker(&waker))
        else {
            return None;
        };
        *work = None;
        Some(outcome)
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.woken.clone().edit(|tasks| tasks.push_back(self));
    }
}

#[derive(Default)]
struct Woken {
    tasks: Mutex<VecDeque<Arc<Task>>>,
    any: AtomicBool,
}

impl Woken {
    fn edit<R>(&self, change: impl FnOnce(&mut VecDeque<Arc<Task>>) -> R) -> R {
        let mut tasks = lock(&self.tasks);
        let result = change(&mut tasks);
        self.any.store(!tasks.is_empty(), Relaxed);
        result
    }
}

#[derive(Default)]
pub struct Tasks(Arc<Woken>);

impl Tasks {
    /// Whether any is due to be polled.
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.0.any.load(Relaxed)
    }

    /// Polls `work` for the first time, and gives its outcome if that ends it.
    pub fn start(&self, request: Request, work: Work) -> Option<Result<Status>> {
        Arc::new(Task { request, work: Mutex::new(Some(work)), woken: self.0.clone() }).poll()
    }

    /// Polls the tasks that are due now, and none that are woken meanwhile.
    pub fn run(&self, finish: impl Fn(Request, Result<Status>)) {
        for _ in 0..self.0.edit(|tasks| tasks.len()) {
            let Some(task) = self.0.edit(VecDeque::pop_front) else { return };
            let request = task.request;
            if let Some(outcome) = task.poll() {
                finish(request, outcome);
            }
        }
    }
}
