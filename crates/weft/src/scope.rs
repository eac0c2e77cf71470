//! Nonblocking calls, in scopes that outlast them.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use slab::Slab;
use weft_core::collective::Call;
use weft_core::datatype::Buffer;
use weft_core::p2p::{self, Mode};
use weft_core::process::{self, Process, RequestState};

use crate::slice::{recv_buffer, send_buffer};
use crate::{Comm, Data, Dest, Op, Result, Slice, SliceMut, Source, Status, Tag};

/// How long a scope that has failed waits for its sends and collectives.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts operations on memory that is borrowed for `'scope`. See [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) comm: &'env Comm<'env>,
    operations: Operations<'env>,
    /// Both lifetimes are invariant, as in `std::thread::Scope`.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The operations that nobody has waited for.
struct Operations<'a> {
    process: &'a Process,
    pending: RefCell<Slab<Operation>>,
}

#[derive(Clone, Copy)]
struct Operation {
    request: process::Request,
    is_receive: bool,
}

impl Comm<'_> {
    /// Calls `work`, which may start nonblocking operations, and then waits for those that it has
    /// not waited for. Their buffers stay borrowed until then, even if a request is forgotten.
    ///
    /// ```
    /// # weft::run(|world| {
    /// let next = (world.rank() + 1) % world.size();
    /// let (sent, mut got) = ([1, 2, 3], [0; 3]);
    /// world.scope(|scope| {
    ///     scope.receive(&mut got, weft::Source::Any, 0)?;
    ///     scope.send(&sent, next, 0)?;
    ///     // Other work goes here.
    ///     Ok(())
    /// })?;
    /// assert_eq!(got, sent);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    ///
    /// If `work` fails or panics, its receives are cancelled. A send or a collective cannot be, so
    /// if one has not ended ten seconds later, the job is ended.
    ///
    /// A buffer cannot be used while an operation has it:
    ///
    /// ```compile_fail,E0503
    /// # fn misuse(world: weft::Comm) -> weft::Result<i32> {
    /// let mut got = [0];
    /// world.scope(|scope| {
    ///     std::mem::forget(scope.receive(&mut got, 0, 0)?);
    ///     Ok(got[0])
    /// })
    /// # }
    /// ```
    ///
    /// It must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # fn misuse(world: weft::Comm) -> weft::Result<()> {
    /// world.scope(|scope| {
    ///     let values = vec![1];
    ///     scope.send(&values, 0, 0)?;
    ///     Ok(())
    /// })
    /// # }
    /// ```
    ///
    /// And a request cannot leave it:
    ///
    /// ```compile_fail
    /// # fn misuse(world: weft::Comm) -> weft::Result<()> {
    /// let request = world.scope(|scope| scope.barrier())?;
    /// request.wait()
    /// # }
    /// ```
    pub fn scope<'env, T>(
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let operations = Operations { process: self.core.process(), pending: RefCell::default() };
        let scope = Scope { comm: self, operations, lifetimes: PhantomData };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&scope)));
        if !matches!(outcome, Ok(Ok(_))) {
            scope.operations.cancel_and_drain();
        }
        let ended = scope.operations.wait_for_all();
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        ended.map(|()| result)
    }
}

impl Operations<'_> {
    /// A wildcard receive that a death interrupts fails, since it may not outlive its buffer.
    fn wait(&self, operation: Operation) -> Result<process::Status> {
        self.process.requests.wait_internal(operation.request).into_result()
    }

    fn is_pending(&self, operation: Operation) -> bool {
        self.process.requests.state(operation.request) == Ok(RequestState::Pending)
    }

    /// Gives the first error, but only once all have ended.
    fn wait_for_all(&self) -> Result<()> {
        let mut outcome = Ok(());
        for (_, operation) in self.pending.take() {
            outcome = outcome.and(self.wait(operation).map(drop));
        }
        outcome
    }

    /// Returns once no operation is pending, or else ends the job: the buffers are about to be freed.
    fn cancel_and_drain(&self) {
        let (pending, deadline) = (self.pending.borrow(), Instant::now() + DRAIN_TIMEOUT);
        for (_, receive) in pending.iter().filter(|(_, operation)| operation.is_receive) {
            // One that has matched a message goes on to its end.
            let _ = self.process.requests.cancel(receive.request);
        }
        while pending.iter().any(|(_, &operation)| self.is_pending(operation)) {
            if Instant::now() > deadline {
                self.process.abort(1, "a scope failed, and an operation in it does not end");
            }
            self.process.progress.poll();
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn track(
        &'scope self,
        request: process::Request,
        is_receive: bool,
    ) -> Request<'scope> {
        let key = self.operations.pending.borrow_mut().insert(Operation { request, is_receive });
        Request { operations: &self.operations, key }
    }

    fn collective(
        &'scope self,
        start: impl FnOnce(Call<'_>) -> Result<Option<process::Request>>,
    ) -> Result<Request<'scope>> {
        let request = start(Call::Nonblocking(self.comm.core.shared_team()))?;
        Ok(self.track(request.expect("a nonblocking call has a request"), false))
    }

    /// Starts a [`Comm::send`].
    pub fn send<T: Data>(
        &'scope self,
        values: &'scope (impl Slice<T> + ?Sized),
        dest: impl Into<Dest>,
        tag: i32,
    ) -> Result<Request<'scope>> {
        let (dest, tag) = self.comm.to(dest.into(), tag)?;
        // SAFETY: `values` is borrowed for the scope, which waits for the send.
        let sent =
            unsafe { p2p::isend(&self.comm.core, send_buffer(values), dest, tag, Mode::Standard) };
        Ok(self.track(sent?, false))
    }

    /// Starts a [`Comm::receive`].
    pub fn receive<T: Data, S: SliceMut<T> + ?Sized>(
        &'scope self,
        buffer: &'scope mut S,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Incoming<'scope, T, S::Target>> {
        let (source, tag) = self.comm.pattern(source.into(), tag.into())?;
        Incoming::start(buffer.target(), |buffer| {
            // SAFETY: `buffer` is borrowed for the scope, which waits for the receive.
            Ok(self.track(unsafe { p2p::irecv(&self.comm.core, buffer, source, tag) }, true))
        })
    }

    /// Starts a [`Comm::barrier`].
    pub fn barrier(&'scope self) -> Result<Request<'scope>> {
        // SAFETY: there are no buffers.
        self.collective(|call| unsafe { call.barrier() })
    }

    /// Starts a [`Comm::broadcast`].
    pub fn broadcast<T: Data, S: SliceMut<T> + ?Sized>(
        &'scope self,
        values: &'scope mut S,
        root: usize,
    ) -> Result<Incoming<'scope, T, S::Target>> {
        let root = self.comm.root(root)?;
        Incoming::start(values.target(), |values| {
            // SAFETY: `values` is borrowed for the scope, which waits for the collective.
            self.collective(|call| unsafe { call.bcast(values, root) })
        })
    }

    /// Starts a [`Comm::all_reduce`].
    pub fn all_reduce<T: Data, S: SliceMut<T> + ?Sized>(
        &'scope self,
        values: &'scope mut S,
        op: &Op<T>,
    ) -> Result<Incoming<'scope, T, S::Target>> {
        let op = op.bind(self.comm.core.process())?;
        Incoming::start(values.target(), |values| {
            // SAFETY: `values` is borrowed for the scope, which waits for the collective.
            self.collective(|call| unsafe { call.allreduce(None, values, &op) })
        })
    }
}

/// An operation that has started. If this is dropped, the scope waits for it.
pub struct Request<'scope> {
    operations: &'scope Operations<'scope>,
    key: usize,
}

impl Request<'_> {
    fn operation(&self) -> Operation {
        self.operations.pending.borrow()[self.key]
    }

    /// Makes progress, and says whether waiting would return at once.
    pub fn is_complete(&self) -> bool {
        self.operations.process.progress.poll();
        !self.operations.is_pending(self.operation())
    }

    /// Waits for the operation to end.
    pub fn wait(self) -> Result<()> {
        self.complete().map(drop)
    }

    fn complete(self) -> Result<process::Status> {
        let operation = self.operations.pending.borrow_mut().remove(self.key);
        self.operations.wait(operation)
    }
}

/// An operation that writes to a slice, and gives it back when it has ended. If this is dropped,
/// the scope waits for it.
pub struct Incoming<'scope, T, S: ?Sized = [T]> {
    request: Request<'scope>,
    /// No reference may exist while the operation writes.
    target: NonNull<S>,
    len: usize,
    borrowed: PhantomData<(&'scope mut S, T)>,
}

impl<'scope, T: Data, S: SliceMut<T> + ?Sized> Incoming<'scope, T, S> {
    fn start(
        target: &'scope mut S,
        start: impl FnOnce(Buffer<'static>) -> Result<Request<'scope>>,
    ) -> Result<Self> {
        let mut target = NonNull::from(target);
        // SAFETY: the pointer has just been made from an exclusive reference.
        let buffer = recv_buffer(unsafe { target.as_mut() });
        Ok(Self { request: start(buffer)?, target, len: buffer.count(), borrowed: PhantomData })
    }

    /// Makes progress, and says whether waiting would return at once.
    pub fn is_complete(&self) -> bool {
        self.request.is_complete()
    }

    /// Waits for the operation to end. After a collective, the status has no source, and has the
    /// length of the slice.
    pub fn wait(mut self) -> Result<(&'scope mut S, Status)> {
        let is_receive = self.request.operation().is_receive;
        let mut status = Status::of::<T>(self.request.complete()?)?;
        if !is_receive {
            status = Status { source: None, len: self.len, ..status };
        }
        // SAFETY: this is the slice that was borrowed for the scope, and the operation is over.
        Ok((unsafe { self.target.as_mut() }, status))
    }
}
