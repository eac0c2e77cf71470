//! A send and a receive in one call.

use weft_check::p2p;

use super::outcome::report;
use super::rank::{dest_in, source_in};
use crate::prelude::*;

pub fn MPI_Sendrecv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    dest: Int,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    source: Int,
    recvtag: Tag,
    comm: Ref<Comm>,
    status: OutStatus,
) -> Result<(), Failure> {
    let outgoing = (sendbuf.of(sendcount, &sendtype)?, dest_in(&comm, dest)?, sendtag.get()?);
    let incoming =
        (recvbuf.of(recvcount, &recvtype)?, source_in(&comm, source)?, recvtag.or_any()?);
    // SAFETY: the program keeps both buffers valid during the call.
    report(unsafe { p2p::sendrecv(&comm, outgoing, incoming) }, &status)
}

pub fn MPI_Isendrecv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    dest: Int,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    source: Int,
    recvtag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let outgoing = (sendbuf.of(sendcount, &sendtype)?, dest_in(&comm, dest)?, sendtag.get()?);
    let incoming =
        (recvbuf.of(recvcount, &recvtype)?, source_in(&comm, source)?, recvtag.or_any()?);
    // SAFETY: the program leaves both buffers alone until the request completes.
    request.set(unsafe { p2p::isendrecv(&comm, outgoing, incoming) })
}

pub fn MPI_Sendrecv_replace(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    sendtag: Tag,
    source: Int,
    recvtag: Tag,
    comm: Ref<Comm>,
    status: OutStatus,
) -> Result<(), Failure> {
    let data = buf.of(count, &datatype)?;
    let to = (dest_in(&comm, dest)?, sendtag.get()?);
    let from = (source_in(&comm, source)?, recvtag.or_any()?);
    // SAFETY: the program keeps the buffer valid during the call.
    report(unsafe { p2p::sendrecv_replace(&comm, data, to, from) }, &status)
}

pub fn MPI_Isendrecv_replace(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Int,
    sendtag: Tag,
    source: Int,
    recvtag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let data = buf.of(count, &datatype)?;
    let to = (dest_in(&comm, dest)?, sendtag.get()?);
    let from = (source_in(&comm, source)?, recvtag.or_any()?);
    // SAFETY: the program leaves the buffer alone until the request completes.
    request.set(unsafe { p2p::isendrecv_replace(&comm, data, to, from) })
}
