//! Futures that run in the background, such as nonblocking collectives.
//!
//! There is no runtime and there are no wakers: every turn of the progress loop polls them all.
//! They may call the user's functions, so only the program's own threads do that.

use std::pin::Pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use crate::Result;
use crate::engine::{Request, Status};
use crate::mutex::lock;

pub type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[derive(Default)]
pub struct Tasks {
    waiting: Mutex<Vec<(Request, Work)>>,
    any_wait: AtomicBool,
}

impl Tasks {
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.any_wait.load(Relaxed)
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Vec<(Request, Work)>) -> R) -> R {
        let mut waiting = lock(&self.waiting);
        let result = change(&mut waiting);
        self.any_wait.store(!waiting.is_empty(), Relaxed);
        result
    }

    pub fn add(&self, request: Request, work: Work) {
        self.edit(|waiting| waiting.push((request, work)));
    }

    /// Polls each task once. They are out of the list meanwhile, so a callback may call MPI.
    pub fn run(&self, finish: impl Fn(Request, Result<Status>)) {
        let mut running = self.edit(std::mem::take);
        running.retain_mut(|(request, work)| {
            poll_once(work.as_mut()).map(|outcome| finish(*request, outcome)).is_none()
        });
        self.edit(|waiting| {
            running.append(waiting);
            *waiting = running;
        });
    }
}
