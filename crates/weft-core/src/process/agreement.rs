//! Waiting for an agreement.

use std::future::poll_fn;
use std::task::Poll;

use super::progress::Progress;
use super::tasks::needs_waking;
use crate::engine::{Agreement, Context};

impl Progress {
    /// Enters the agreement now. The future must be polled to its end.
    pub fn agree(
        &self,
        context: Context,
        flag: i32,
        offer: Context,
    ) -> impl Future<Output = Agreement> + Send + use<> {
        let request = self.with_engine(|engine| engine.agree(context, flag, offer));
        let progress = self.clone();
        poll_fn(move |task| {
            progress.with_engine(|engine| {
                let agreement = engine.test_agreement(request);
                if agreement.is_none() && needs_waking(task.waker()) {
                    engine.requests().wake_on_completion(request, task.waker());
                }
                agreement.map_or(Poll::Pending, Poll::Ready)
            })
        })
    }
}
