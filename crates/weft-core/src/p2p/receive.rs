//! Receives (MPI 5.0, sections 3.2, 3.7, 3.9 and 3.10).

use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::process::{Completion, Context, Pattern, Process, Request, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Rank(usize),
    Any,
    Null,
}

/// `None` for the null process.
#[inline(always)]
pub fn pattern(comm: &Comm, source: Source, tag: Option<i32>) -> Option<Pattern> {
    let source = match source {
        Source::Rank(rank) => Some(rank as i32),
        Source::Any => None,
        Source::Null => return None,
    };
    Some(Pattern { context: comm.team().context(), source, tag })
}

/// # Safety
/// `data` stays valid for writes, and untouched, until the request completes.
#[inline(always)]
unsafe fn start(
    process: &Process,
    context: Context,
    data: Buffer,
    pattern: Option<Pattern>,
) -> Request {
    match pattern {
        // SAFETY: the request returned is this receive's, so `data` outlives the receive.
        Some(pattern) => unsafe { process.messages.irecv(data, pattern) },
        None => process.requests.completed(context, Ok(Status::PROC_NULL)),
    }
}

/// # Safety
/// `data` stays valid for writes, and untouched, until the request completes.
#[inline(always)]
pub unsafe fn irecv(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Request {
    let team = comm.team();
    // SAFETY: the request returned is this receive's, so `data` outlives the receive.
    unsafe { start(team.process(), team.context(), data, pattern(comm, source, tag)) }
}

/// # Safety
/// `data` is valid for writes.
#[inline(always)]
pub unsafe fn recv(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Completion {
    match pattern(comm, source, tag) {
        // SAFETY: the receive completes before this call returns.
        Some(pattern) => unsafe { comm.team().process().messages.recv(data, &pattern) },
        None => Completion {
            error: comm.team().check_revoked().err(),
            ..Completion::of(Status::PROC_NULL, comm.team().context())
        },
    }
}

/// # Safety
/// `data` stays valid for writes, and untouched, from each start until its completion.
pub unsafe fn recv_init(comm: &Comm, data: Buffer, source: Source, tag: Option<i32>) -> Request {
    let (data, context, pattern) =
        (data.retain(), comm.team().context(), pattern(comm, source, tag));
    let process = comm.process().clone();
    // SAFETY: this runs only at a start, from which `data` is valid until the completion.
    comm.persistent(move |_| Ok(unsafe { start(&process, context, data.get(), pattern) }))
}
