//! Collectives without a root that do no arithmetic (MPI 5.0, sections 6.3, 6.7 and 6.8).

use weft_core::collective::Blocks;
use weft_core::datatype::Buffer;

use super::Timing;
use super::arguments::{BufferArgument, check_own_block, peers, types};
use crate::prelude::*;

#[inline(always)]
pub fn MPI_Barrier(comm: Ref<Comm>, timing: Timing) -> Result<()> {
    // SAFETY: there are no buffers.
    timing.run(&comm, |call| unsafe { call.barrier() })
}

pub fn MPI_Allgather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let send = sendbuf.unless_in_place(&comm, || sendbuf.of(sendcount, &sendtype))?;
    let into = recvbuf.even(recvcount, &recvtype, peers(&comm))?;
    allgather(send, Blocks::Even(into), &comm, timing)
}

pub fn MPI_Allgatherv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let send = sendbuf.unless_in_place(&comm, || sendbuf.of(sendcount, &sendtype))?;
    let into = recvbuf.varying(recvcounts, displs, &recvtype, peers(&comm))?;
    allgather(send, Blocks::Listed(&into), &comm, timing)
}

fn allgather(
    send: Option<Buffer<'_>>,
    into: Blocks<'_>,
    comm: &Comm,
    timing: Timing,
) -> Result<()> {
    check_own_block(send, into, comm)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(comm, |call| unsafe { call.allgather(send, into) })
}

pub fn MPI_Alltoall(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let peers = peers(&comm);
    let send = sendbuf.unless_in_place(&comm, || sendbuf.even(sendcount, &sendtype, peers))?;
    let into = recvbuf.even(recvcount, &recvtype, peers)?;
    alltoall(send.map(Blocks::Even), Blocks::Even(into), &comm, timing)
}

pub fn MPI_Alltoallv(
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let peers = peers(&comm);
    let send = sendbuf
        .unless_in_place(&comm, || sendbuf.varying(sendcounts, sdispls, &sendtype, peers))?;
    let into = recvbuf.varying(recvcounts, rdispls, &recvtype, peers)?;
    alltoall(send.as_deref().map(Blocks::Listed), Blocks::Listed(&into), &comm, timing)
}

pub fn MPI_Alltoallw(
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtypes: Array<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtypes: Array<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let sendtypes = sendbuf.unless_in_place(&comm, || types(sendtypes, peers(&comm)))?;
    let recvtypes = types(recvtypes, peers(&comm))?;
    let send =
        sendtypes.as_ref().map(|types| sendbuf.typed(sendcounts, sdispls, types)).transpose()?;
    let into = recvbuf.typed(recvcounts, rdispls, &recvtypes)?;
    alltoall(send.as_deref().map(Blocks::Listed), Blocks::Listed(&into), &comm, timing)
}

fn alltoall(send: Option<Blocks<'_>>, into: Blocks<'_>, comm: &Comm, timing: Timing) -> Result<()> {
    if !comm.is_inter() {
        check_own_block(send.map(|send| send.get(comm.rank())), into, comm)?;
    }
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(comm, |call| unsafe { call.alltoall(send, into) })
}
