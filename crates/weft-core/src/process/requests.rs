//! Requests of every kind, as the program sees them (MPI 5.0, sections 3.7 to 3.9 and 13.2).
//!
//! Whatever holds a user's callback is called and dropped outside the engine's lock.

use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::progress::Progress;
use super::tasks::{each_turn, needs_waking, poll_once};
use crate::engine::{
    Completion, Context, Engine, Phase, Request, Requests as Table, Status, Witness, Witnessed,
    Work,
};
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// Persistent, and not started.
    Inactive,
    Pending,
    Complete,
}

/// The sends, receives and tasks that have not completed.
pub struct Pending<'a>(&'a Table);

impl Pending<'_> {
    #[inline(always)]
    pub fn contains(&self, request: Request) -> bool {
        let slot = self.0.slot(request);
        slot.is_some_and(|it| it.phase == Phase::Pending && !matches!(it.work, Work::Foreign(_)))
    }
}

/// The user's side of a generalized request.
pub trait Generalized: Any + Send + Sync {
    fn query(&self) -> Completion;
    fn free(&self) -> Result<()>;
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

type Starter = Box<dyn FnMut(&Requests) -> Result<Request> + Send>;

/// A request that the engine does not drive.
enum Special {
    Persistent {
        /// Absent while it runs.
        starter: Option<Starter>,
        active: Option<Request>,
        attachment: Option<Arc<dyn Any + Send + Sync>>,
    },
    Generalized(Arc<dyn Generalized>),
}

fn special(requests: &mut Table, request: Request) -> Option<&mut Special> {
    match &mut requests[request].work {
        Work::Foreign(state) => state.downcast_mut(),
        _ => None,
    }
}

fn witnessed(requests: &Table, request: Request) -> Option<&Witnessed> {
    match &requests[request].work {
        Work::Foreign(state) => state.downcast_ref(),
        _ => None,
    }
}

/// What testing a request finds.
enum Found {
    Ended { completion: Completion, survives: bool },
    Generalized(Arc<dyn Generalized>),
    Witnessed(Box<(Found, Witnessed)>),
}

#[inline(always)]
fn state(requests: &mut Table, request: Request) -> Result<RequestState> {
    let slot = requests.get(request)?;
    Ok(match (slot.phase, &slot.work) {
        (Phase::Complete, _) => RequestState::Complete,
        (_, Work::Foreign(_)) => special_state(requests, request),
        _ => RequestState::Pending,
    })
}

fn special_state(requests: &mut Table, request: Request) -> RequestState {
    match special(requests, request) {
        Some(Special::Persistent { active: None, .. }) => RequestState::Inactive,
        Some(&mut Special::Persistent { active: Some(active), .. }) => match requests[active].phase
        {
            Phase::Complete => RequestState::Complete,
            _ => RequestState::Pending,
        },
        Some(Special::Generalized(_)) => RequestState::Pending,
        None => witnessed_state(requests, request).unwrap_or(RequestState::Pending),
    }
}

#[cold]
fn witnessed_state(requests: &mut Table, request: Request) -> Option<RequestState> {
    let state = state(requests, witnessed(requests, request)?.inner).ok()?;
    let is_held =
        state == RequestState::Complete && witnessed(requests, request)?.witness.holds_back();
    (!is_held).then_some(state)
}

#[cold]
fn take_witnessed(requests: &mut Table, request: Request) -> Option<Found> {
    let witnessed = witnessed(requests, request)?.clone();
    let found = take(requests, witnessed.inner)?.ok()?;
    if !matches!(found, Found::Ended { survives: true, .. }) {
        remove(requests, request);
    }
    Some(Found::Witnessed(Box::new((found, witnessed))))
}

/// Frees or deactivates a request, unless it is pending.
#[inline(always)]
fn take(requests: &mut Table, request: Request) -> Option<Result<Found>> {
    match requests.get(request) {
        Err(error) => Some(Err(error)),
        Ok(slot) => match (slot.phase, &slot.work) {
            (_, Work::Foreign(_)) => take_special(requests, request).map(Ok),
            (Phase::Complete, _) => {
                Some(Ok(Found::Ended { completion: requests.release(request), survives: false }))
            }
            _ => None,
        },
    }
}

#[inline(always)]
fn take_or_interrupt(engine: &mut Engine, request: Request) -> Option<Result<Found>> {
    take(engine.requests(), request).or_else(|| interrupted(engine, request).map(Ok))
}

/// The send, receive or task that a request stands for now.
fn operation(requests: &mut Table, request: Request) -> Request {
    let request = witnessed(requests, request).map_or(request, |it| it.inner);
    match special(requests, request) {
        Some(&mut Special::Persistent { active: Some(active), .. }) => active,
        _ => request,
    }
}

#[inline(always)]
fn interrupted(engine: &mut Engine, request: Request) -> Option<Found> {
    if engine.incidents() == 0 { None } else { find_interrupted(engine, request) }
}

#[inline(never)]
fn find_interrupted(engine: &mut Engine, request: Request) -> Option<Found> {
    let receive = operation(engine.requests(), request);
    let error = Some(engine.interruption(receive)?);
    let context = engine.requests()[request].completion.context;
    Some(Found::Ended {
        completion: Completion { error, context, ..Completion::EMPTY },
        survives: true,
    })
}

/// `request` may be stale.
#[cold]
fn is_faulted(engine: &mut Engine, request: Request) -> bool {
    engine.requests().get(request).is_ok() && {
        let operation = operation(engine.requests(), request);
        let error = &engine.requests()[operation].completion.error;
        error.as_ref().is_some_and(|error| error.class().is_process_fault())
            || engine.interruption(operation).is_some()
    }
}

fn take_special(requests: &mut Table, request: Request) -> Option<Found> {
    if matches!(state(requests, request), Ok(RequestState::Pending)) {
        return None;
    }
    let context = requests[request].completion.context;
    let Some(special) = special(requests, request) else {
        return take_witnessed(requests, request);
    };
    match special {
        Special::Persistent { active, .. } => {
            let completion =
                active.take().map_or(Completion::EMPTY, |active| requests.release(active));
            Some(Found::Ended { completion: Completion { context, ..completion }, survives: true })
        }
        Special::Generalized(user) => {
            let user = user.clone();
            remove(requests, request);
            Some(Found::Generalized(user))
        }
    }
}

/// Frees a special request's slot, and hands back what it held.
fn remove(requests: &mut Table, request: Request) -> Work {
    let work = std::mem::replace(&mut requests[request].work, Work::None);
    requests.release(request);
    work
}

impl Found {
    #[inline(always)]
    fn conclude(self) -> (Completion, bool) {
        match self {
            Found::Ended { completion, survives } => (completion, survives),
            Found::Generalized(user) => {
                let mut completion = user.query();
                completion.error = user.free().err().or(completion.error);
                (completion, false)
            }
            Found::Witnessed(found) => Self::conclude_witnessed(found),
        }
    }

    #[cold]
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "callers are spared the unboxing")]
    fn conclude_witnessed(found: Box<(Found, Witnessed)>) -> (Completion, bool) {
        found.1.witness.end();
        found.0.conclude()
    }
}

#[derive(Clone)]
pub struct Requests {
    pub(super) progress: Progress,
}

impl Requests {
    #[inline(always)]
    fn with_table<R>(&self, work: impl FnOnce(&mut Table) -> R) -> R {
        self.progress.with_engine(|engine| work(engine.requests()))
    }

    /// Makes no progress. A wildcard receive that a death has interrupted counts as complete: it gives
    /// its error to each wait or test, and survives.
    #[inline(always)]
    pub fn state(&self, request: Request) -> Result<RequestState> {
        self.progress.with_engine(
            #[inline(always)]
            |engine| match state(engine.requests(), request)? {
                RequestState::Pending if interrupted(engine, request).is_some() => {
                    Ok(RequestState::Complete)
                }
                state => Ok(state),
            },
        )
    }

    /// The fast path of a test. True if `are_pending` is, and a poll would have found nothing.
    /// Otherwise it does nothing.
    #[inline(always)]
    pub fn test_idle(&self, are_pending: impl FnOnce(Pending) -> bool) -> bool {
        self.progress.poll_if_idle(
            #[inline(always)]
            |engine| engine.incidents() == 0 && are_pending(Pending(engine.requests())),
        )
    }

    /// Ends a request that is not pending. The flag says that its handle lives on, as a
    /// persistent request's does.
    #[inline]
    pub fn take(&self, request: Request) -> Result<(Completion, bool)> {
        let found = self.progress.with_engine(|engine| take_or_interrupt(engine, request));
        // An interrupted receive may have matched since, or another thread has let it wait again.
        found.map_or_else(|| self.wait(request), |found| found.map(Found::conclude))
    }

    /// Frees a send, a receive or a task that has succeeded, and leaves any other request alone.
    #[inline(always)]
    pub fn take_if_successful(&self, request: Request) -> Option<Status> {
        if request == Request::SENT {
            return Some(Status::EMPTY);
        }
        self.progress.with_engine(
            #[inline(always)]
            |engine| engine.requests().release_if_successful(request),
        )
    }

    /// Waits for a request, then does as [`Self::take`].
    #[inline(never)]
    pub fn wait(&self, request: Request) -> Result<(Completion, bool)> {
        self.progress
            .wait_for(
                #[inline(always)]
                |engine| take_or_interrupt(engine, request),
            )
            .map(Found::conclude)
    }

    /// Like [`Self::wait`], for one of several requests. It gives `None` if a death or a revocation
    /// has ended one of the `others`, since this one may then never end. `incidents` is 0 before the
    /// first such wait.
    #[inline(never)]
    pub fn wait_among<I: Iterator<Item = Request>>(
        &self,
        request: Request,
        others: impl Fn() -> I,
        incidents: &mut u64,
    ) -> Option<Result<(Completion, bool)>> {
        let found = self.progress.wait_for(
            #[inline(always)]
            |engine| {
                take_or_interrupt(engine, request).map(Some).or_else(|| {
                    let is_news = std::mem::replace(incidents, engine.incidents()) != *incidents;
                    (is_news && others().any(|other| is_faulted(engine, other))).then_some(None)
                })
            },
        );
        found.map(|found| found.map(Found::conclude))
    }

    /// Whether a death or a revocation has ended or interrupted one of `requests`.
    pub fn any_faulted(&self, mut requests: impl Iterator<Item = Request>) -> bool {
        self.progress.with_engine(|engine| {
            engine.incidents() != 0 && requests.any(|request| is_faulted(engine, request))
        })
    }

    /// Waits for a send, a receive or a task that no handle names, and frees it.
    #[inline(always)]
    pub fn wait_internal(&self, request: Request) -> Completion {
        self.progress.wait_for(
            #[inline(always)]
            |engine| {
                engine.fail_if_interrupted(request);
                let requests = engine.requests();
                (requests[request].phase == Phase::Complete).then(|| requests.release(request))
            },
        )
    }

    /// Ready when a send, a receive or a task has completed; frees it.
    #[inline]
    pub fn completion(&self, request: Request) -> impl Future<Output = Result<Status>> + Send {
        poll_fn(move |task| {
            self.test_or_wake(request, task.waker()).map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Like [`Self::test_internal`]. A request that is pending will wake `waker` when it completes.
    #[inline]
    pub fn test_or_wake(&self, request: Request, waker: &Waker) -> Option<Result<Status>> {
        if request == Request::SENT || !needs_waking(waker) {
            return self.test_internal(request);
        }
        self.progress.with_engine(|engine| engine.test_or_wake(request, waker))
    }

    /// Like [`Self::wait`], for a task. `request` is not a generalized one.
    pub async fn wait_async(&self, request: Request) -> Result<(Completion, bool)> {
        let found = poll_fn(|task| {
            self.with_table(|requests| {
                let Some(found) = take(requests, request) else {
                    if witnessed(requests, request).is_some() {
                        task.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                    let pending = operation(requests, request);
                    requests.wake_on_completion(pending, task.waker());
                    return Poll::Pending;
                };
                Poll::Ready(found)
            })
        });
        found.await.map(Found::conclude)
    }

    /// Frees a send, a receive or a task if it has completed. Makes no progress.
    #[inline]
    pub fn test_internal(&self, request: Request) -> Option<Result<Status>> {
        if request == Request::SENT {
            return Some(Ok(Status::EMPTY));
        }
        self.progress.with_engine(|engine| engine.test(request))
    }

    /// How a request that is not pending ended. It stays as it is.
    pub fn peek(&self, request: Request) -> Result<Completion> {
        if let Some(Witnessed { inner, witness }) = self.witnessed(request) {
            witness.end();
            return self.peek(inner);
        }
        let found = self.progress.with_engine(|engine| -> Result<Found> {
            engine.requests().get(request)?;
            if let Some(found) = interrupted(engine, request) {
                return Ok(found);
            }
            let requests = engine.requests();
            let context = requests.get(request)?.completion.context;
            let ended = match special(requests, request) {
                Some(Special::Generalized(user)) => return Ok(Found::Generalized(user.clone())),
                Some(Special::Persistent { active, .. }) => active.unwrap_or(Request::SENT),
                None => request,
            };
            let completion = Completion { context, ..requests[ended].completion.clone() };
            Ok(Found::Ended { completion, survives: true })
        })?;
        Ok(match found {
            Found::Generalized(user) => user.query(),
            ended => ended.conclude().0,
        })
    }

    /// The base context of the communicator that a request belongs to.
    pub fn context_of(&self, request: Request) -> Result<Context> {
        self.with_table(|requests| Ok(requests.get(request)?.completion.context))
    }

    /// A request that is complete from the start.
    pub fn completed(&self, context: Context, outcome: Result<Status>) -> Request {
        let request = self.pending(context);
        self.finish(request, outcome);
        request
    }

    /// A request that [`Self::finish`] will complete.
    pub(crate) fn pending(&self, context: Context) -> Request {
        self.with_table(|requests| requests.add(context, Work::None))
    }

    pub(crate) fn finish(&self, request: Request, outcome: Result<Status>) {
        self.progress.complete(request, outcome);
    }

    /// Polls `future` now, and then whenever a thread of the program makes progress. Each turn
    /// pays for all such futures, so prefer [`Self::spawn`].
    pub fn spawn_polled(
        &self,
        context: Context,
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Request {
        let mut future = Box::pin(future);
        self.spawn(context, each_turn(move || poll_once(future.as_mut())))
    }

    /// Polls `future` now, and then each time that it has been woken. Collectives and
    /// [`Self::completion`] see to that. Any other waking must be followed by an event of the engine.
    pub fn spawn(
        &self,
        context: Context,
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Request {
        self.spawn_boxed(context, Box::pin(future))
    }

    fn spawn_boxed(&self, context: Context, work: super::tasks::Work) -> Request {
        let request = self.pending(context);
        match self.progress.shared.tasks.start(request, work) {
            Some(outcome) => self.finish(request, outcome),
            None => self.progress.wake_waiters(),
        }
        request
    }

    fn add_special(&self, context: Context, special: Special) -> Request {
        let work = Work::Foreign(Box::new(special));
        self.with_table(|requests| requests.add(context, work))
    }

    /// An inactive request. Each start runs `starter`, whose send, receive or task it then follows.
    pub fn persistent(
        &self,
        context: Context,
        starter: impl FnMut(&Requests) -> Result<Request> + Send + 'static,
    ) -> Request {
        let starter: Option<Starter> = Some(Box::new(starter));
        self.add_special(context, Special::Persistent { starter, active: None, attachment: None })
    }

    /// A request that stands for `inner`, which is not a generalized one, and tells `witness` what
    /// the program does with it.
    pub fn add_witness(&self, inner: Request, witness: Arc<dyn Witness>) -> Request {
        let work = Work::Foreign(Box::new(Witnessed { inner, witness }));
        self.with_table(|requests| requests.add(requests[inner].completion.context, work))
    }

    pub fn has_witness(&self, request: Request) -> bool {
        self.witnessed(request).is_some()
    }

    fn witnessed(&self, request: Request) -> Option<Witnessed> {
        self.with_table(|requests| {
            requests.slot(request).and_then(|_| witnessed(requests, request)).cloned()
        })
    }

    /// Keeps `state` with a persistent request, for [`Self::attachment`].
    pub fn attach(&self, request: Request, state: Arc<dyn Any + Send + Sync>) {
        self.with_table(|requests| {
            if let Some(Special::Persistent { attachment, .. }) = special(requests, request) {
                *attachment = Some(state);
            }
        });
    }

    /// That of a generalized request is its [`Generalized`].
    pub fn attachment<T: Any + Send + Sync>(&self, request: Request) -> Result<Option<Arc<T>>> {
        let state = self.with_table(|requests| -> Result<_> {
            requests.get(request)?;
            let request = witnessed(requests, request).map_or(request, |it| it.inner);
            Ok(match special(requests, request) {
                Some(Special::Persistent { attachment, .. }) => attachment.clone(),
                Some(Special::Generalized(user)) => Some(user.clone() as _),
                _ => None,
            })
        })?;
        Ok(state.and_then(|state| state.downcast().ok()))
    }

    pub fn start(&self, request: Request) -> Result<()> {
        let start = self.with_table(|requests| {
            requests.get(request)?;
            match special(requests, request) {
                Some(Special::Persistent { starter, active, .. }) => {
                    (starter.take_if(|_| active.is_none())).map(Some).ok_or_else(|| {
                        error!(Request, "request is active: complete it before starting it again")
                    })
                }
                _ => Ok(None),
            }
        })?;
        let Some(mut start) = start else {
            let Witnessed { inner, witness } = self.witnessed(request).ok_or_else(|| {
                error!(Request, "request is not persistent, so it cannot be started")
            })?;
            return witness.start(&mut || self.start(inner));
        };
        weft_cuda::follow_program();
        let started = start(self);
        self.with_table(|requests| {
            if let Some(Special::Persistent { starter, active, .. }) = special(requests, request) {
                (*starter, *active) = (Some(start), started.as_ref().ok().copied());
            }
        });
        started.map(drop)
    }

    pub fn generalized(&self, user: Arc<dyn Generalized>) -> Request {
        self.add_special(Context::SELF, Special::Generalized(user))
    }

    pub fn complete_generalized(&self, request: Request) -> Result<()> {
        let freed = self.progress.with_engine(|engine| {
            engine.note_event();
            let requests = engine.requests();
            let user = match requests.work(request).is_some().then(|| special(requests, request)) {
                Some(Some(Special::Generalized(user))) => user.clone(),
                _ => return Err(error!(Request, "request is not a generalized request")),
            };
            if requests[request].phase == Phase::Detached {
                requests.complete(request);
                return Ok(Some(user));
            }
            requests[request].phase = Phase::Complete;
            Ok(None)
        })?;
        freed.map_or(Ok(()), |user| user.free())
    }

    pub fn cancel(&self, request: Request) -> Result<()> {
        if let Some(Witnessed { inner, witness }) = self.witnessed(request) {
            witness.cancel();
            return self.cancel(inner);
        }
        let generalized = self.progress.with_engine(|engine| {
            let is_complete = engine.requests().get(request)?.phase == Phase::Complete;
            match special(engine.requests(), request) {
                Some(Special::Generalized(user)) => return Ok(Some((user.clone(), is_complete))),
                Some(&mut Special::Persistent { active: Some(active), .. }) => {
                    engine.cancel(active)
                }
                Some(Special::Persistent { .. }) => {
                    return Err(error!(
                        Request,
                        "request is inactive, so there is nothing to cancel"
                    ));
                }
                None => engine.cancel(request),
            }
            Ok(None)
        })?;
        generalized.map_or(Ok(()), |(user, is_complete)| user.cancel(is_complete))
    }

    /// Waits for the operations in `context` whose handles were freed.
    pub fn wait_for_freed(&self, context: Context) {
        self.progress
            .wait_for(|engine| (!engine.requests().any_detached(context.base())).then_some(()));
    }

    /// Waits for the sends to other jobs whose handles were freed. The ranks of one job stay for
    /// each other at its end, but another job would find this process gone.
    pub fn wait_for_freed_to_other_jobs(&self) {
        for request in self.with_table(|requests| requests.all()) {
            self.progress.wait_for(|engine| {
                let to = engine.requests().detached_send(request);
                to.is_none_or(|to| !engine.transport().is_foreign(to)).then_some(())
            });
        }
    }

    /// Gives up the handle. An operation in flight still runs to its end.
    pub fn free(&self, request: Request) -> Result<()> {
        let (generalized, dropped_unlocked) = self.progress.with_engine(|engine| -> Result<_> {
            let is_complete = engine.requests().get(request)?.phase == Phase::Complete;
            if witnessed(engine.requests(), request).is_some() {
                return Ok((None, remove(engine.requests(), request)));
            }
            let generalized = match special(engine.requests(), request) {
                Some(Special::Generalized(user)) if is_complete => Some(user.clone()),
                Some(&mut Special::Persistent { active, .. }) => {
                    engine.detach(active.unwrap_or(Request::SENT));
                    None
                }
                _ => {
                    engine.detach(request);
                    return Ok((None, Work::None));
                }
            };
            Ok((generalized, remove(engine.requests(), request)))
        })?;
        if let Work::Foreign(state) = &dropped_unlocked
            && let Some(Witnessed { inner, .. }) = state.downcast_ref()
        {
            return self.free(*inner);
        }
        generalized.map_or(Ok(()), |user| user.free())
    }
}
