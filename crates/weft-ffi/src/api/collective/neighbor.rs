//! Neighbourhood collectives (MPI 5.0, sections 8.6 to 8.8).

use weft_core::collective::{Blocks, Neighbors};

use super::Timing;
use super::arguments::{BufferArgument, types};
use crate::prelude::*;

fn neighbors(comm: &Comm) -> Result<Neighbors<'_>> {
    let topology = comm.topology()?;
    Ok(Neighbors {
        sources: topology.sources(),
        destinations: topology.destinations(),
        cartesian: topology.is_cartesian(),
    })
}

pub fn MPI_Neighbor_allgather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let send = sendbuf.of(sendcount, &sendtype)?;
    let into = Blocks::Even(recvbuf.even(recvcount, &recvtype, neighbors.sources.len())?);
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.neighbor_allgather(neighbors, send, into) })
}

pub fn MPI_Neighbor_allgatherv(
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
    let neighbors = neighbors(&comm)?;
    let send = sendbuf.of(sendcount, &sendtype)?;
    let into = recvbuf.varying(recvcounts, displs, &recvtype, neighbors.sources.len())?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe {
        call.neighbor_allgather(neighbors, send, Blocks::Listed(&into))
    })
}

pub fn MPI_Neighbor_alltoall(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let send = Blocks::Even(sendbuf.even(sendcount, &sendtype, neighbors.destinations.len())?);
    let into = Blocks::Even(recvbuf.even(recvcount, &recvtype, neighbors.sources.len())?);
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.neighbor_alltoall(neighbors, send, into) })
}

pub fn MPI_Neighbor_alltoallv(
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
    let neighbors = neighbors(&comm)?;
    let send = sendbuf.varying(sendcounts, sdispls, &sendtype, neighbors.destinations.len())?;
    let into = recvbuf.varying(recvcounts, rdispls, &recvtype, neighbors.sources.len())?;
    let (send, into) = (Blocks::Listed(&send), Blocks::Listed(&into));
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.neighbor_alltoall(neighbors, send, into) })
}

pub fn MPI_Neighbor_alltoallw(
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    sdispls: Array<Aint>,
    sendtypes: Array<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    rdispls: Array<Aint>,
    recvtypes: Array<Datatype>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let neighbors = neighbors(&comm)?;
    let sendtypes = types(sendtypes, neighbors.destinations.len())?;
    let recvtypes = types(recvtypes, neighbors.sources.len())?;
    let send = sendbuf.typed(sendcounts, sdispls, &sendtypes)?;
    let into = recvbuf.typed(recvcounts, rdispls, &recvtypes)?;
    let (send, into) = (Blocks::Listed(&send), Blocks::Listed(&into));
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.neighbor_alltoall(neighbors, send, into) })
}
