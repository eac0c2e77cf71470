//! Collectives that move data from or to one rank (MPI 5.0, sections 6.4 to 6.6).

use weft_core::collective::Blocks;
use weft_core::datatype::Buffer;

use super::Timing;
use super::arguments::{BufferArgument, Listed, Part, check_own_block, peers};
use crate::prelude::*;

#[inline(always)]
pub fn MPI_Bcast(
    buffer: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let buffer =
        if part.is_root || part.is_member { buffer.of(count, &datatype)? } else { Buffer::empty() };
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.bcast(buffer, part.root) })
}

pub fn MPI_Gather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let send = part.own(sendbuf, sendcount, &sendtype)?;
    let mut into = Buffer::empty();
    if part.is_root {
        into = recvbuf.even(recvcount, &recvtype, peers(&comm))?;
        check_own_block(send, Blocks::Even(into), &comm)?;
    }
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.gather(send, into, part.root) })
}

pub fn MPI_Gatherv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Handle<Datatype>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let send = part.own(sendbuf, sendcount, &sendtype)?;
    let mut into = Listed::new();
    if part.is_root {
        into = recvbuf.varying(recvcounts, displs, &recvtype, peers(&comm))?;
        check_own_block(send, Blocks::Listed(&into), &comm)?;
    }
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.gatherv(send, Blocks::Listed(&into), part.root) })
}

#[inline(always)]
pub fn MPI_Scatter(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let into = part.own(recvbuf, recvcount, &recvtype)?;
    let mut send = Buffer::empty();
    if part.is_root {
        send = sendbuf.even(sendcount, &sendtype, peers(&comm))?;
        check_own_block(into, Blocks::Even(send), &comm)?;
    }
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.scatter(send, into, part.root) })
}

pub fn MPI_Scatterv(
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    displs: Array<Displacement>,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let into = part.own(recvbuf, recvcount, &recvtype)?;
    let mut send = Listed::new();
    if part.is_root {
        send = sendbuf.varying(sendcounts, displs, &sendtype, peers(&comm))?;
        check_own_block(into, Blocks::Listed(&send), &comm)?;
    }
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.scatterv(Blocks::Listed(&send), into, part.root) })
}
