//! Sends in all four modes (MPI 5.0, sections 3.4, 3.6, 3.7 and 3.9).

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::process::{BufferOwner, Context, Envelope, Process, Request, SendMode, Status};
use crate::{Peer, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    Rank(usize),
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
    /// Sent as a standard send is, which the standard allows.
    Ready,
}

#[inline(always)]
pub(super) fn address(comm: &Comm, rank: usize, tag: i32) -> (Peer, Envelope) {
    let team = comm.team();
    let envelope = Envelope { context: team.context(), source: team.rank() as i32, tag };
    (team.targets().peer(rank), envelope)
}

/// # Safety
/// `data` stays valid and unchanged until the request completes.
#[inline(always)]
unsafe fn start(
    process: &Process,
    data: Buffer,
    (to, envelope): (Peer, Envelope),
    mode: Mode,
    session: impl FnOnce() -> Option<u64>,
) -> Result<Request> {
    let mode = match mode {
        Mode::Standard | Mode::Ready => SendMode::Nonblocking,
        Mode::Synchronous => SendMode::Synchronous,
        Mode::Buffered => {
            let refusal = process.progress.with_engine(|it| it.send_refusal(to, envelope.context));
            refusal.map_or(Ok(()), Err)?;
            let fallback = session().map_or(BufferOwner::Process, BufferOwner::Session);
            let owners = [BufferOwner::Comm(envelope.context), fallback, BufferOwner::Process];
            // SAFETY: `data` is only copied, during this call.
            return unsafe { process.buffers.send(&owners, data, to, envelope) }
                .map(|()| Request::SENT);
        }
    };
    // SAFETY: the request returned is this send's, so `data` outlives the send.
    Ok(unsafe { process.messages.isend(data, to, envelope, mode) })
}

/// # Safety
/// `data` stays valid and unchanged until the request completes.
#[inline(always)]
pub unsafe fn isend(
    comm: &Comm,
    data: Buffer,
    dest: Dest,
    tag: i32,
    mode: Mode,
) -> Result<Request> {
    let Dest::Rank(rank) = dest else { return Ok(Request::SENT) };
    // SAFETY: the request returned is this send's, so `data` outlives the send.
    unsafe { start(comm.team().process(), data, address(comm, rank, tag), mode, || comm.session()) }
}

/// # Safety
/// `data` is valid for reads.
#[inline(always)]
pub unsafe fn send(comm: &Comm, data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Result<()> {
    // SAFETY: the send ends before this call does.
    let request = unsafe {
        match (dest, mode) {
            (Dest::Rank(rank), Mode::Standard | Mode::Ready) => {
                let (to, envelope) = address(comm, rank, tag);
                comm.team().process().messages.isend(data, to, envelope, SendMode::Blocking)
            }
            (Dest::Null, _) => return comm.team().check_revoked(),
            _ => isend(comm, data, dest, tag, mode)?,
        }
    };
    match request {
        Request::SENT => Ok(()),
        request => finish(comm.team().process(), request),
    }
}

#[inline(never)]
pub(super) fn finish(process: &Process, send: Request) -> Result<()> {
    process.requests.wait_internal(send).into_result().map(drop)
}

/// # Safety
/// `data` stays valid and unchanged from each start until its completion.
pub unsafe fn send_init(comm: &Comm, data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Request {
    let (data, session, process) = (data.retain(), comm.session(), comm.process().clone());
    let target = match dest {
        Dest::Rank(rank) => Some(address(comm, rank, tag)),
        Dest::Null => None,
    };
    comm.persistent(move |_| match target {
        // SAFETY: this runs only at a start, from which `data` is valid until the completion.
        Some(target) => unsafe { start(&process, data.get(), target, mode, || session) },
        None => Ok(Request::SENT),
    })
}

/// Waits until the messages that are in `owner`'s buffer have left.
pub fn flush_buffer(process: &Process, owner: BufferOwner) {
    let mark = process.buffers.buffered_so_far();
    process.progress.wait_until(|| process.buffers.has_flushed(owner, mark).then_some(()));
}

/// Completes when the messages that are in `owner`'s buffer now have left.
pub fn iflush_buffer(process: &Arc<Process>, owner: BufferOwner) -> Request {
    let (mark, kept) = (process.buffers.buffered_so_far(), process.clone());
    let context = if let BufferOwner::Comm(context) = owner { context } else { Context::SELF };
    let flushed = poll_fn(move |_| match kept.buffers.has_flushed(owner, mark) {
        true => Poll::Ready(Ok(Status::EMPTY)),
        false => Poll::Pending,
    });
    process.requests.spawn_polled(context, flushed)
}
