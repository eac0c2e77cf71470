//! Going on after a rank has died.

use std::sync::{Arc, Mutex};

use weft_core::process::Status;

use crate::{Agreed, Comm, Request, Result, Scope};

/// With `mpirun --with-ft ulfm`, a call that involves a dead rank fails with
/// [`ErrorClass::ProcFailed`](crate::ErrorClass::ProcFailed), and the others can go on:
///
/// ```
/// # weft::run(|mut comm| {
/// let total = loop {
///     let total = comm.all_reduce_one(1, &weft::Op::SUM);
///     if total.is_err() {
///         comm.revoke();
///     }
///     let agreed = comm.agree(total.is_ok().into());
///     if agreed.outcome.is_ok() && agreed.flag == 1 {
///         break total?;
///     }
///     comm = comm.shrink();
/// };
/// assert_eq!(total, comm.size());
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<'job> Comm<'job> {
    /// Makes the calls on this communicator fail at every rank, those that are waiting too. Only
    /// [`Self::agree`] and [`Self::shrink`] still work. One rank's call is enough.
    pub fn revoke(&self) {
        self.core.revoke();
    }

    /// Whether this rank has heard of a [`Self::revoke`].
    pub fn is_revoked(&self) -> bool {
        self.core.is_revoked()
    }

    /// The ranks that this one knows to be dead, in the order in which it heard.
    pub fn failed(&self) -> Vec<usize> {
        self.core.process().progress.poll();
        let members = self.core.team().local();
        self.core.failed_group().peers().filter_map(|peer| members.rank_of(peer)).collect()
    }

    /// Acknowledges the first `count` of [`Self::failed`], and says how many are acknowledged. Those
    /// no longer fail an agreement, or a receive from any source.
    pub fn acknowledge_failed(&self, count: usize) -> usize {
        self.core.acknowledge_failed(count)
    }

    /// Gives every survivor the same bitwise AND of the flags, and the same outcome. That is an error
    /// if a rank died before it took part, unless all have acknowledged it. Collective.
    pub fn agree(&self, flag: i32) -> Agreed {
        self.core.agree(flag)
    }

    /// Makes a communicator of the survivors, in their old order. Collective.
    pub fn shrink(&self) -> Comm<'job> {
        Self::of_survivors(self.core.shrink())
    }

    fn of_survivors(shrunk: Option<Arc<weft_core::comm::Comm>>) -> Self {
        Self::new(shrunk.expect("only an intercommunicator can shrink to nothing"))
    }
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Starts a [`Comm::agree`].
    pub fn agree(&'scope self, flag: i32) -> Deferred<'scope, Agreed> {
        self.defer(self.comm.core.iagree(flag), |agreed| agreed)
    }

    /// Starts a [`Comm::shrink`].
    pub fn shrink(&'scope self) -> Deferred<'scope, Comm<'env>> {
        self.defer(self.comm.core.ishrink(), Comm::of_survivors)
    }

    fn defer<T: Send + 'static, U: 'scope>(
        &'scope self,
        work: impl Future<Output = T> + Send + 'static,
        convert: fn(T) -> U,
    ) -> Deferred<'scope, U> {
        let (core, slot) = (&self.comm.core, Arc::new(Mutex::new(None)));
        let written = slot.clone();
        let request = core.process().requests.spawn(core.team().context(), async move {
            let value = work.await;
            *written.lock().unwrap() = Some(value);
            Ok(Status::EMPTY)
        });
        let take = move || convert(slot.lock().unwrap().take().expect("the operation has ended"));
        Deferred { request: self.track(request, false), take: Box::new(take) }
    }
}

/// An operation that gives a value when it has ended. If this is dropped, the scope waits for it.
pub struct Deferred<'scope, T> {
    request: Request<'scope>,
    take: Box<dyn FnOnce() -> T + 'scope>,
}

impl<T> Deferred<'_, T> {
    /// Makes progress, and says whether waiting would return at once.
    pub fn is_complete(&self) -> bool {
        self.request.is_complete()
    }

    /// Waits for the operation to end.
    pub fn wait(self) -> Result<T> {
        self.request.wait().map(|()| (self.take)())
    }
}
