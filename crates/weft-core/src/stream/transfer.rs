//! A send or a receive, from its start in a stream to its wait there.

use std::sync::{Arc, OnceLock};

use super::queue::Queue;
use super::staging::Staged;
use super::{GpuStream, Report};
use crate::Result;
use crate::datatype::Buffer;
use crate::process::Request;

/// If it is dropped, the stream waits for it at that point.
pub struct Transfer {
    stream: Arc<GpuStream>,
    /// Taken by the wait.
    started: Option<Started>,
}

struct Started {
    /// Set by the stream's thread.
    request: Arc<OnceLock<Request>>,
    staged: Staged,
    is_receive: bool,
    report: Option<Report>,
}

impl Transfer {
    /// `start` gets the data in host memory, which lasts until its request has completed.
    ///
    /// # Safety
    /// `data` is valid, for writes if `is_receive`, from this point of the stream until the wait.
    pub unsafe fn start(
        stream: &Arc<GpuStream>,
        data: Buffer,
        is_receive: bool,
        start: impl FnOnce(Buffer) -> Result<Request> + Send + 'static,
    ) -> Result<Self> {
        stream.add(|queue| {
            let (staged, request) = (queue.reserve(data)?, Arc::new(OnceLock::new()));
            // For a receive too: all is copied back, and a short message leaves the rest unchanged.
            // SAFETY: the data is valid from here on.
            unsafe { queue.copy_out(&staged) };
            let (view, slot) = (staged.view(), request.clone());
            queue.run(move |_| start(view.message()).map(|request| _ = slot.set(request)));
            Ok(Self {
                stream: stream.clone(),
                started: Some(Started { request, staged, is_receive, report: None }),
            })
        })
    }

    #[must_use]
    pub fn reporting(mut self, report: Report) -> Self {
        if let Some(started) = &mut self.started {
            started.report = Some(report);
        }
        self
    }

    /// Has each transfer's stream wait for it.
    pub fn wait_all(transfers: &mut [Self]) -> Result<()> {
        for group in transfers.chunk_by_mut(|a, b| Arc::ptr_eq(&a.stream, &b.stream)) {
            group[0].stream.clone().add(|queue| {
                wait(queue, group.iter_mut().filter_map(|it| it.started.take()).collect());
                Ok(())
            })?;
        }
        Ok(())
    }
}

fn wait(queue: &mut Queue, mut started: Vec<Started>) {
    let requests: Vec<_> =
        started.iter_mut().map(|it| (it.request.clone(), it.report.take())).collect();
    queue.run_held(move |process| {
        for (request, report) in requests {
            let request = *request.get().expect("the thread has run the start");
            let status = process.requests.wait(request)?.0.into_result()?;
            report.into_iter().for_each(|report| report(&status));
        }
        Ok(())
    });
    for Started { staged, is_receive, .. } in started {
        if is_receive {
            // SAFETY: the buffer of a receive is writable until its wait.
            unsafe { queue.copy_in(&staged) };
        }
        queue.recycle(staged);
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.started.is_some() && Self::wait_all(std::slice::from_mut(self)).is_err() {
            // The engine may still use the copy.
            std::mem::forget(self.started.take());
        }
    }
}
