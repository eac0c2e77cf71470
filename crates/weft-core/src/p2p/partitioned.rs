//! Partitioned communication (MPI 5.0, chapter 4).
//!
//! The two init calls match through one message, in which the sender names a fresh context. Each
//! of the sender's partitions is then a message in that context, with its number as the tag.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Waker};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::receive::{Source, pattern};
use super::send::{Dest, address};
use crate::comm::Comm;
use crate::datatype::{Buffer, RetainedBuffer};
use crate::group::Group;
use crate::mutex::lock;
use crate::process::{
    Context, Envelope, Health, Members, Pattern, Process, Request, RequestState, SendMode, Status,
};
use crate::{Error, Peer, Result, error};

/// Keeps the init calls from matching ordinary messages.
pub const LANE: u64 = 7;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Layout {
    context: Context,
    partitions: u64,
    partition_len: u64,
}

/// The state of the round that a start has begun.
type Round<T> = Mutex<Option<T>>;

struct Sender {
    data: RetainedBuffer,
    partitions: usize,
    /// `None` for the null process.
    to: Option<Peer>,
    context: Context,
    /// The send of each partition that is ready.
    round: Round<Vec<Option<Request>>>,
    /// Of the round's task, while that waits for a partition.
    waker: WakerSlot,
    _health: Arc<Health>,
}

/// Makes a death of `peer`, or a revocation of `parent`, end the messages in `context`.
fn add_pair(
    process: &Process,
    context: Context,
    parent: Context,
    peer: Option<Peer>,
) -> Arc<Health> {
    let (members, health) =
        (Members { local: Group::from_iter(peer), remote: None }, Arc::default());
    process.progress.with_engine(|engine| engine.add_team(context, members, &health, Some(parent)));
    health
}

#[derive(Default)]
struct WakerSlot(Mutex<Option<Waker>>);

impl WakerSlot {
    /// Waits until `check` finds something. Whoever makes that so then calls [`Self::wake`].
    async fn until<T>(&self, check: impl Fn() -> Option<T>) -> T {
        poll_fn(|task| {
            let mut waker = lock(&self.0);
            check().map(Poll::Ready).unwrap_or_else(|| {
                *waker = Some(task.waker().clone());
                Poll::Pending
            })
        })
        .await
    }

    fn wake(&self) {
        lock(&self.0).take().into_iter().for_each(Waker::wake);
    }
}

/// `data` is the whole of the `partitions` equal partitions.
///
/// # Safety
/// Each partition stays valid and unchanged from its [`pready`] until the request completes.
pub unsafe fn psend_init(
    comm: &Comm,
    data: Buffer,
    partitions: usize,
    dest: Dest,
    tag: i32,
) -> Request {
    let process = comm.team().process();
    let context = process.new_context();
    let mut to = None;
    if let Dest::Rank(rank) = dest {
        let partition_len = data.len().checked_div(partitions).unwrap_or(0) as u64;
        let layout = Layout { context, partitions: partitions as u64, partition_len };
        let (peer, envelope) = address(comm, rank, tag);
        send_layout(
            process,
            layout,
            peer,
            Envelope { context: envelope.context.lane(LANE), ..envelope },
        );
        to = Some(peer);
    }
    let sender = Arc::new(Sender {
        data: data.retain(),
        partitions,
        to,
        context,
        round: Mutex::new(None),
        waker: WakerSlot::default(),
        _health: add_pair(process, context, comm.team().context(), to),
    });
    let (state, kept) = (sender.clone(), process.clone());
    let request = comm.persistent(move |requests| {
        *lock(&sender.round) = Some(vec![None; partitions]);
        Ok(requests.spawn(context, sender.clone().finish_round(kept.clone())))
    });
    process.requests.attach(request, state);
    request
}

fn send_layout(process: &Arc<Process>, layout: Layout, to: Peer, envelope: Envelope) {
    let kept = process.clone();
    let task = process.requests.spawn(envelope.context, async move {
        // SAFETY: `layout` lives in this task, which runs until the send has ended.
        let send = unsafe {
            kept.messages.isend(
                Buffer::from_bytes(layout.as_bytes()),
                to,
                envelope,
                SendMode::Nonblocking,
            )
        };
        kept.requests.completion(send).await
    });
    process.progress.with_engine(|engine| engine.detach(task));
}

impl Sender {
    fn start_sends(&self, process: &Process, partitions: impl Iterator<Item = i64>) -> Result<()> {
        let mut round = lock(&self.round);
        for partition in partitions {
            let partition = check_partition(partition, self.partitions)?;
            let sends =
                round.as_mut().ok_or_else(|| error!(Request, "request has not been started"))?;
            if sends[partition].is_some() {
                return Err(error!(Arg, "partition is {partition}, which is marked ready already"));
            }
            let data = self.data.get();
            let count = data.count() / self.partitions;
            let data = data.elements((partition * count) as isize, count);
            let envelope = Envelope { context: self.context, source: 0, tag: partition as i32 };
            // SAFETY: the partition is being marked ready, from when `psend_init` requires it to stay
            // valid until the request completes, and the round's task waits for this send.
            let send =
                |to| unsafe { process.messages.isend(data, to, envelope, SendMode::Nonblocking) };
            sends[partition] = Some(self.to.map_or(Request::SENT, send));
        }
        Ok(())
    }

    async fn finish_round(self: Arc<Self>, process: Arc<Process>) -> Result<Status> {
        let mut outcome = Ok(Status::EMPTY);
        for partition in 0..self.partitions {
            let send = self.waker.until(|| lock(&self.round).as_ref()?[partition]).await;
            let sent = process.requests.completion(send).await;
            outcome = outcome.and_then(|status| sent.map(|_| status));
        }
        *lock(&self.round) = None;
        outcome
    }
}

fn check_partition(partition: i64, partitions: usize) -> Result<usize> {
    (usize::try_from(partition).ok().filter(|&partition| partition < partitions)).ok_or_else(|| {
        error!(Arg, "partition is {partition}, but the request has {partitions} partitions")
    })
}

/// Marks partitions as ready, and starts to send them.
pub fn pready(
    process: &Process,
    request: Request,
    partitions: impl Iterator<Item = i64>,
) -> Result<()> {
    let sender = (process.requests.attachment::<Sender>(request)?)
        .ok_or_else(|| error!(Request, "request is not a partitioned send"))?;
    weft_cuda::follow_program();
    let started = sender.start_sends(process, partitions);
    sender.waker.wake();
    process.progress.wake_waiters();
    started
}

/// The sender's layout and the status of a whole round, or why the receive cannot take them.
type Match = Result<(Layout, Status)>;

struct Receiver {
    process: Arc<Process>,
    data: RetainedBuffer,
    partitions: usize,
    matched: Mutex<Option<Match>>,
    /// Of the round's task, while that waits for `matched`.
    waker: WakerSlot,
    round: Round<Arrivals>,
    health: OnceLock<Arc<Health>>,
}

struct Arrivals {
    /// The receive of each of the sender's partitions, until it has arrived.
    receives: Vec<Option<Request>>,
    /// Every partition before this one has arrived.
    first_missing: usize,
    /// In use when the sender's partitions end in the middle of our elements.
    staging: Vec<u8>,
    error: Option<Error>,
}

/// `data` is the whole of the `partitions` equal partitions.
///
/// # Safety
/// From each start, each partition stays valid for writes, and untouched, until it has arrived.
pub unsafe fn precv_init(
    comm: &Comm,
    data: Buffer,
    partitions: usize,
    source: Source,
    tag: i32,
) -> Request {
    let process = comm.team().process();
    let receiver = Arc::new(Receiver {
        process: process.clone(),
        data: data.retain(),
        partitions,
        matched: Mutex::new(None),
        waker: WakerSlot::default(),
        round: Mutex::new(None),
        health: OnceLock::new(),
    });
    let parent = comm.team().context();
    let peer =
        if let Source::Rank(rank) = source { Some(comm.team().targets().peer(rank)) } else { None };
    let (kept, len, pattern) = (receiver.clone(), data.len(), pattern(comm, source, Some(tag)));
    let task = process.requests.spawn(comm.team().context(), async move {
        let layout = receive_layout(&kept.process, pattern, len).await;
        if let (Ok((layout, _)), Some(_)) = (&layout, peer) {
            kept.health.get_or_init(|| add_pair(&kept.process, layout.context, parent, peer));
        }
        *lock(&kept.matched) = Some(layout);
        kept.waker.wake();
        Ok(Status::EMPTY)
    });
    process.progress.with_engine(|engine| engine.detach(task));

    let state = receiver.clone();
    let request = comm.persistent(move |requests| {
        *lock(&receiver.round) = None;
        Ok(requests.spawn(Context::SELF, receiver.clone().run_round()))
    });
    process.requests.attach(request, state);
    request
}

async fn receive_layout(process: &Process, pattern: Option<Pattern>, len: usize) -> Match {
    let mut layout = Layout::new_zeroed();
    let Some(pattern) = pattern else { return Ok((layout, Status::PROC_NULL)) };
    let pattern = Pattern { context: pattern.context.lane(LANE), ..pattern };
    // SAFETY: `layout` lives in a task, which runs until the receive has ended.
    let receive =
        unsafe { process.messages.irecv(Buffer::from_bytes_mut(layout.as_mut_bytes()), pattern) };
    let status = process.requests.completion(receive).await?;
    match layout.partitions.checked_mul(layout.partition_len) {
        Some(bytes) if bytes <= len as u64 => {
            Ok((layout, Status { bytes: bytes as usize, ..status }))
        }
        _ => Err(error!(
            Truncate,
            "the send has {} partitions of {} bytes, but the receive has room for {len} bytes",
            layout.partitions,
            layout.partition_len
        )),
    }
}

impl Receiver {
    fn matched(&self) -> Option<Match> {
        lock(&self.matched).clone()
    }

    async fn run_round(self: Arc<Self>) -> Result<Status> {
        let (layout, status) = self.waker.until(|| self.matched()).await?;
        *lock(&self.round) = Some(self.post(&layout));
        poll_fn(|task| {
            let mut round = lock(&self.round);
            let arrivals = round.as_mut().expect("only the next start clears it");
            while arrivals.first_missing < arrivals.receives.len() {
                if !self.has_arrived(arrivals, &layout, arrivals.first_missing, Some(task.waker()))
                {
                    return Poll::Pending;
                }
                arrivals.first_missing += 1;
            }
            Poll::Ready(arrivals.error.take().map_or(Ok(status), Err))
        })
        .await
    }

    fn post(&self, layout: &Layout) -> Arrivals {
        let (data, len) = (self.data.get(), layout.partition_len as usize);
        let element_len = data.datatype().size().max(1);
        let is_staged = !len.is_multiple_of(element_len);
        let mut staging = vec![0; if is_staged { layout.partitions as usize * len } else { 0 }];
        let (target, count) = match is_staged {
            true => (Buffer::from_bytes_mut(&mut staging), len),
            false => (data, len / element_len),
        };
        let post = |partition: usize| {
            let pattern =
                Pattern { context: layout.context, source: Some(0), tag: Some(partition as i32) };
            let piece = target.elements((partition * count) as isize, count);
            // SAFETY: `receive_layout` checked that the pieces fit the buffer, which is valid from
            // the start of this round. The staging memory lives until the round has ended.
            Some(unsafe { self.process.messages.irecv(piece, pattern) })
        };
        let receives = (0..layout.partitions as usize).map(post).collect();
        Arrivals { receives, first_missing: 0, staging, error: None }
    }

    /// Whether one of the sender's partitions is in the user's buffer. If not, `waker` is woken when it is.
    fn has_arrived(
        &self,
        arrivals: &mut Arrivals,
        layout: &Layout,
        partition: usize,
        waker: Option<&Waker>,
    ) -> bool {
        let Some(receive) = arrivals.receives[partition] else { return true };
        let outcome = match waker {
            Some(waker) => self.process.requests.test_or_wake(receive, waker),
            None => self.process.requests.test_internal(receive),
        };
        let Some(outcome) = outcome else { return false };
        arrivals.receives[partition] = None;
        arrivals.error = arrivals.error.take().or(outcome.err());
        if !arrivals.staging.is_empty() && arrivals.error.is_none() {
            let len = layout.partition_len as usize;
            // SAFETY: `receive_layout` checked the range, and the program leaves it alone until this
            // function has reported it as arrived.
            unsafe {
                self.data.get().unpack(partition * len, &arrivals.staging[partition * len..][..len])
            };
        }
        true
    }
}

/// Whether one of the receiver's partitions is complete.
pub fn parrived(process: &Process, request: Request, partition: i64) -> Result<bool> {
    let receiver = (process.requests.attachment::<Receiver>(request)?)
        .ok_or_else(|| error!(Request, "request is not a partitioned receive"))?;
    let partition = check_partition(partition, receiver.partitions)?;
    process.progress.poll();
    if process.requests.state(request)? != RequestState::Pending {
        return process.requests.peek(request)?.into_result().map(|_| true);
    }
    let mut round = lock(&receiver.round);
    let (Some(arrivals), Some(Ok((layout, _)))) = (round.as_mut(), receiver.matched()) else {
        return Ok(false);
    };
    let own_len = receiver.data.get().len() / receiver.partitions;
    let (own_len, sent_len) = match layout.partition_len as usize {
        // Empty partitions still arrive one by one. Each counts as an equal share of the whole.
        0 => (arrivals.receives.len(), receiver.partitions),
        sent_len => (own_len, sent_len),
    };
    let end = ((partition + 1) * own_len).div_ceil(sent_len).min(arrivals.receives.len());
    let has_arrived = (partition * own_len / sent_len..end)
        .all(|sent| receiver.has_arrived(arrivals, &layout, sent, None));
    arrivals.error.clone().map_or(Ok(has_arrived), Err)
}
