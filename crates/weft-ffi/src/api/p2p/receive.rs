//! Receives: blocking, nonblocking and persistent.

use weft_check::p2p;

use super::rank::source_in;
use crate::prelude::*;

#[inline(always)]
pub fn MPI_Recv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    status: OutStatus,
) -> Result<()> {
    let (data, source, tag) = (buf.of(count, &datatype)?, source_in(&comm, source)?, tag.or_any()?);
    // SAFETY: the program keeps the buffer valid during the call.
    let completion = unsafe { p2p::recv(&comm, data, source, tag) };
    status.set(&completion.status);
    completion.error.map_or(Ok(()), Err)
}

#[inline(always)]
pub fn MPI_Irecv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (data, source, tag) = (buf.of(count, &datatype)?, source_in(&comm, source)?, tag.or_any()?);
    // SAFETY: the program leaves the buffer alone until the request completes.
    request.set(unsafe { p2p::irecv(&comm, data, source, tag) })
}

pub fn MPI_Recv_init(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (data, source, tag) = (buf.of(count, &datatype)?, source_in(&comm, source)?, tag.or_any()?);
    // SAFETY: the program leaves the buffer alone while the request is active.
    request.set(unsafe { p2p::recv_init(&comm, data, source, tag) })
}
