//! A send and a receive in one call (MPI 5.0, sections 3.2.7 and 3.7.2).

use super::receive::{Source, irecv, recv};
use super::send::{Dest, address, finish};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::process::{Completion, Request, SendMode};

/// A buffer, the other rank, and the tag.
type Outgoing<'a> = (Buffer<'a>, Dest, i32);
type Incoming<'a> = (Buffer<'a>, Source, Option<i32>);

/// # Safety
/// The buffer stays valid until the request completes.
#[inline(always)]
unsafe fn start_send(comm: &Comm, (data, dest, tag): Outgoing, mode: SendMode) -> Request {
    let Dest::Rank(rank) = dest else { return Request::SENT };
    let (to, envelope) = address(comm, rank, tag);
    // SAFETY: the request returned is this send's, so `data` outlives the send.
    unsafe { comm.team().process().messages.isend(data, to, envelope, mode) }
}

/// Returns the send and the receive. The send goes first, since the peer is waiting for it.
///
/// # Safety
/// Both buffers stay valid until their requests complete.
unsafe fn start(
    comm: &Comm,
    outgoing: Outgoing,
    (data, source, tag): Incoming,
) -> (Request, Request) {
    // SAFETY: both requests are returned, so each buffer outlives its operation.
    unsafe { (start_send(comm, outgoing, SendMode::Nonblocking), irecv(comm, data, source, tag)) }
}

/// # Safety
/// Both buffers are valid.
#[inline]
pub unsafe fn sendrecv(
    comm: &Comm,
    outgoing: Outgoing,
    (data, source, tag): Incoming,
) -> Completion {
    // SAFETY: the send ends before this call does.
    let send = unsafe { start_send(comm, outgoing, SendMode::Blocking) };
    // SAFETY: the receive completes before this call returns.
    let mut completion = unsafe { recv(comm, data, source, tag) };
    if send != Request::SENT {
        completion.error = completion.error.or(finish(comm.team().process(), send).err());
    }
    completion
}

/// # Safety
/// `data` is valid for reads and writes.
pub unsafe fn sendrecv_replace(
    comm: &Comm,
    data: Buffer,
    (dest, send_tag): (Dest, i32),
    (source, tag): (Source, Option<i32>),
) -> Completion {
    // SAFETY: `data` is read before the receive starts; the copy outlives the exchange.
    unsafe {
        let copy = data.to_vec();
        sendrecv(comm, (Buffer::from_bytes(&copy), dest, send_tag), (data, source, tag))
    }
}

/// # Safety
/// Both buffers stay valid until the request completes.
pub unsafe fn isendrecv(comm: &Comm, outgoing: Outgoing, incoming: Incoming) -> Request {
    // SAFETY: the joined request completes only after both operations.
    join(comm, unsafe { start(comm, outgoing, incoming) }, Vec::new())
}

/// # Safety
/// `data` stays valid for reads and writes until the request completes.
pub unsafe fn isendrecv_replace(
    comm: &Comm,
    data: Buffer,
    (dest, send_tag): (Dest, i32),
    (source, tag): (Source, Option<i32>),
) -> Request {
    // SAFETY: `data` is read before the receive starts; `join` keeps the copy until the send has ended.
    unsafe {
        let copy = data.to_vec();
        let requests =
            start(comm, (Buffer::from_bytes(&copy), dest, send_tag), (data, source, tag));
        join(comm, requests, copy)
    }
}

/// One request for both, with the receive's status.
pub fn join(comm: &Comm, (send, receive): (Request, Request), sent_bytes: Vec<u8>) -> Request {
    let process = comm.team().process().clone();
    comm.team().process().requests.spawn(comm.team().context(), async move {
        let sent = process.requests.completion(send).await;
        drop(sent_bytes);
        let received = process.requests.completion(receive).await;
        sent.and(received)
    })
}
