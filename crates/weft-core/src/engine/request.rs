//! The table of operations in flight (MPI 5.0, section 3.7).

use std::any::Any;
use std::collections::hash_map::Entry;
use std::task::Waker;

use foldhash::HashMap;
use slab::Slab;
use weft_protocol::SendMode;
use weft_transport::{Advice, Memory, Peer, Pieces, RemoteKey};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::message::{Context, Envelope, Pattern, Status};
use super::payload::Payload;
use crate::{Error, Result, error};

/// Names an operation. It is small enough to sit inside a C handle of any ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Request(u32);

impl Request {
    /// Stands for every send that was complete when it started, and needs no entry of its own.
    pub const SENT: Request = Request(0);
    const LIMIT: usize = 1 << 25;

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub fn from_index(index: u32) -> Self {
        Self(index)
    }
}

/// How an operation ended.
#[derive(Clone, Debug)]
pub struct Completion {
    pub status: Status,
    pub error: Option<Error>,
    /// The base context of the operation's communicator, which leads to its error handler.
    pub context: Context,
}

impl Completion {
    pub const EMPTY: Completion = Completion::of(Status::EMPTY, Context::SELF);

    #[inline(always)]
    pub const fn of(status: Status, context: Context) -> Self {
        Self { status, error: None, context: context.base() }
    }

    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

/// Where a send is in its queue, for as long as it is there.
#[derive(Clone, Copy, Default)]
pub struct Position(pub u32);

pub struct Sending {
    pub payload: Payload,
    pub envelope: Envelope,
    pub to: Peer,
    pub mode: SendMode,
    pub stage: Stage,
    pub position: Position,
    /// The transport's, once it has been asked. Asking counts as a use of the buffer.
    pub advice: Option<Advice>,
    pub rkey: Option<RemoteKey>,
    pub pieces: Vec<SendPiece>,
    /// It pipelines until the receiver, which may read a part, sends FIN.
    pub is_cooperative: bool,
    pub cancel_wanted: bool,
    /// What its RTS says of credit.
    pub credit_flags: u32,
}

/// A piece of a send that the receiver has asked for a key to. The request is its receive.
#[derive(Clone, Copy)]
pub enum SendPiece {
    Asked(Request, Memory),
    Registering(Request, RemoteKey),
    Registered(RemoteKey),
    Released(RemoteKey),
    Ended,
}

impl SendPiece {
    pub fn rkey(&self) -> Option<&RemoteKey> {
        match self {
            Self::Registering(_, rkey) | Self::Registered(rkey) | Self::Released(rkey) => {
                Some(rkey)
            }
            Self::Asked(..) | Self::Ended => None,
        }
    }
}

impl Sending {
    pub fn queue_as(&mut self, stage: Stage, position: Position) {
        (self.stage, self.position) = (stage, position);
    }
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// Nothing has left yet.
    New,
    /// Flow control holds it back.
    Held,
    /// Like `New`, and not to be held back again.
    Released,
    Eager {
        sent: usize,
        len: usize,
    },
    /// The RTS has not left yet.
    Rts,
    /// The receiver has to answer.
    Waiting,
    Pipeline {
        receive: Request,
        sent: usize,
        len: usize,
    },
    /// The receiver has answered for the last time, and only the memory is left to deregister.
    Answered,
}

pub struct Receiving {
    pub payload: Payload,
    pub pattern: Pattern,
    pub rendezvous: Option<Rendezvous>,
}

/// How far a receive that has matched an RTS has come. It owns nothing that needs a drop.
#[derive(Clone, Copy)]
pub struct Rendezvous {
    pub from: Peer,
    pub send: Request,
    /// `None` if the data cannot be read in place.
    pub rkey: Option<RemoteKey>,
    /// How to register memory for this one message, if that beats copying.
    pub pieces: Option<Pieces>,
    pub is_cooperative: bool,
    /// The bytes from here to `end` are missing.
    pub arrived: usize,
    pub end: usize,
    /// How many just before `end` a cooperative read is fetching.
    pub reading: usize,
}

#[repr(u8)]
pub enum Work {
    None,
    Send(Sending),
    Receive(Receiving),
    /// The state of a request that a layer above drives.
    Foreign(Box<dyn Any + Send>),
}

impl Work {
    /// False if a GPU has copies to make first.
    #[inline(never)]
    fn end(&mut self) -> bool {
        if let Self::Receive(Receiving { payload, .. }) = self
            && payload.staging().is_some_and(|staging| !staging.finish())
        {
            return false;
        }
        *self = Self::None;
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Free,
    Pending,
    /// Pending, and nobody will ask how it ended.
    Detached,
    Complete,
}

/// Names a [`ProgressHook`](crate::process::ProgressHook).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookId {
    pub(crate) index: u32,
    /// The hook's own, and 0 at first. One with many requests tells by it which has completed.
    pub(crate) key: u32,
}

impl HookId {
    /// Is due after a death, and stands for every hook.
    pub const PEERS_FAILED: Self = Self { index: u32::MAX, key: 0 };
    /// The same after a revocation.
    pub const REVOKED: Self = Self { index: u32::MAX, key: 1 };
}

/// What a request's completion sets off.
#[derive(Clone, Copy)]
enum Hook {
    /// The request is detached.
    Free,
    Poll(HookId),
    /// A key of `Requests::wakers`.
    Wake(u32),
}

pub struct Slot {
    pub phase: Phase,
    hook: Option<Hook>,
    pub completion: Completion,
    pub work: Work,
}

impl Slot {
    fn empty(phase: Phase) -> Self {
        Self { phase, hook: None, completion: Completion::EMPTY, work: Work::None }
    }
}

pub struct Requests {
    slots: Vec<Slot>,
    free: Vec<Request>,
    wakers: Slab<Waker>,
    /// The progress hooks for which a request has completed.
    pub due_hooks: Vec<HookId>,
    /// How many requests are detached, in each context that has any.
    detached: HashMap<Context, usize>,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            slots: vec![Slot::empty(Phase::Complete)],
            free: Vec::new(),
            wakers: Slab::new(),
            due_hooks: Vec::new(),
            detached: HashMap::default(),
        }
    }
}

impl Requests {
    #[inline(always)]
    pub fn add(&mut self, context: Context, work: Work) -> Request {
        self.add_with(context, || work)
    }

    /// Builds the work in its slot. Copied there from the stack, it would stall the processor until
    /// every earlier store, some of them to other cores' lines, had landed.
    #[inline(always)]
    pub fn add_with(&mut self, context: Context, work: impl FnOnce() -> Work) -> Request {
        let request = self.free.pop().unwrap_or_else(|| self.grow());
        let slot = &mut self[request];
        slot.phase = Phase::Pending;
        slot.completion.status = Status::EMPTY;
        slot.completion.context = context.base();
        // SAFETY: the place is valid. A free slot holds nothing, so there is nothing to drop.
        unsafe { (&raw mut slot.work).write(work()) };
        request
    }

    #[cold]
    fn grow(&mut self) -> Request {
        let index = self.slots.len();
        assert!(index < Request::LIMIT, "{index} requests exist at once; are they ever completed?");
        self.slots.push(Slot::empty(Phase::Free));
        Request(index as u32)
    }

    /// Checks a request that came from the user.
    #[inline(always)]
    pub fn get(&mut self, request: Request) -> Result<&mut Slot> {
        match self.slots.get_mut(request.0 as usize) {
            Some(slot) if matches!(slot.phase, Phase::Pending | Phase::Complete) => Ok(slot),
            _ => Err(stale(request)),
        }
    }

    #[inline(always)]
    pub fn slot(&self, request: Request) -> Option<&Slot> {
        self.slots.get(request.0 as usize)
    }

    /// Checks a request that came off the wire.
    pub fn work(&mut self, request: Request) -> Option<&mut Work> {
        self.slots.get_mut(request.0 as usize).map(|slot| &mut slot.work)
    }

    /// Ends a send, a receive or a transfer, and lets go of its memory. False for a receive that has
    /// to wait for a GPU first.
    #[inline(always)]
    pub fn complete(&mut self, request: Request) -> bool {
        let slot = &mut self[request];
        // The usual case has nothing to drop, and is spared the call that would find that out.
        if matches!(&slot.work, Work::Receive(receiving) if receiving.payload.is_plain()) {
            std::mem::forget(std::mem::replace(&mut slot.work, Work::None));
        } else if !slot.work.end() {
            return false;
        }
        slot.phase = Phase::Complete;
        if slot.hook.is_some() {
            self.run_hook(request);
        }
        true
    }

    #[inline(never)]
    fn run_hook(&mut self, request: Request) {
        match self[request].hook.take() {
            Some(Hook::Free) => {
                if let Entry::Occupied(mut count) =
                    self.detached.entry(self[request].completion.context)
                {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
                self.release(request);
            }
            Some(Hook::Poll(hook)) => self.due_hooks.push(hook),
            Some(Hook::Wake(key)) => self.wakers.remove(key as usize).wake(),
            None => {}
        }
    }

    /// Has a pending request freed when it completes.
    pub fn detach(&mut self, request: Request) {
        self[request].phase = Phase::Detached;
        *self.detached.entry(self[request].completion.context).or_default() += 1;
        self.set_hook(request, Hook::Free);
    }

    #[inline]
    pub fn poll_on_completion(&mut self, request: Request, hook: HookId) {
        self.set_hook(request, Hook::Poll(hook));
    }

    pub fn wake_on_completion(&mut self, request: Request, waker: &Waker) {
        let key = self.wakers.insert(waker.clone());
        self.set_hook(request, Hook::Wake(key as u32));
    }

    /// Whether a task waits for it.
    pub fn is_awaited(&self, request: Request) -> bool {
        matches!(self[request].hook, Some(Hook::Wake(_)))
    }

    #[inline]
    fn set_hook(&mut self, request: Request, hook: Hook) {
        if let Some(Hook::Wake(key)) = self[request].hook.replace(hook) {
            self.wakers.remove(key as usize);
        }
    }

    /// Frees a request that has no work left, and says how it ended.
    #[inline(always)]
    pub fn release(&mut self, request: Request) -> Completion {
        if request == Request::SENT {
            return Completion::EMPTY;
        }
        self.free.push(request);
        let slot = &mut self[request];
        debug_assert!(matches!(slot.work, Work::None));
        slot.phase = Phase::Free;
        let Completion { status, context, .. } = slot.completion;
        Completion { status, context, error: slot.completion.error.take() }
    }

    /// `request` is not [`Request::SENT`], and may be stale.
    #[inline(always)]
    pub fn release_if_successful(&mut self, request: Request) -> Option<Status> {
        let slot = self.slots.get_mut(request.0 as usize)?;
        if slot.phase != Phase::Complete
            || !matches!(slot.work, Work::None)
            || slot.completion.error.is_some()
        {
            return None;
        }
        slot.phase = Phase::Free;
        self.free.push(request);
        Some(slot.completion.status)
    }

    pub fn any_detached(&self, context: Context) -> bool {
        self.detached.contains_key(&context)
    }

    /// The destination of a send that is under way, if its handle was freed.
    pub fn detached_send(&self, request: Request) -> Option<Peer> {
        match &self[request] {
            Slot { phase: Phase::Detached, work: Work::Send(sending), .. } => Some(sending.to),
            _ => None,
        }
    }

    /// Every request that exists now, and some that do not.
    pub fn all(&self) -> impl Iterator<Item = Request> + use<> {
        (0..self.slots.len() as u32).map(Request)
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = &Slot> {
        self.slots.iter()
    }

    /// Requests that exist now.
    pub fn count(&self) -> usize {
        self.slots.len() - 1 - self.free.len()
    }
}

#[cold]
fn stale(request: Request) -> Error {
    error!(Request, "request {} does not exist: it was completed or freed before", request.0)
}

impl std::ops::Index<Request> for Requests {
    type Output = Slot;

    #[inline(always)]
    fn index(&self, request: Request) -> &Slot {
        &self.slots[request.0 as usize]
    }
}

impl std::ops::IndexMut<Request> for Requests {
    #[inline(always)]
    fn index_mut(&mut self, request: Request) -> &mut Slot {
        &mut self.slots[request.0 as usize]
    }
}
