//! Reductions (MPI 5.0, sections 6.9 to 6.11).

use smallvec::SmallVec;
use weft_core::collective::Shares;
use weft_core::datatype::Buffer;
use weft_core::op::{self, Builtin};

use super::Timing;
use super::arguments::{BufferArgument, Part, check_apart, times};
pub use crate::api::op::Op;
use crate::api::op::bind;
use crate::prelude::*;

/// An input of `total` elements, and room for `share` of the result. In place, both are `recvbuf`.
#[inline(always)]
pub(crate) fn operands<'a>(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    (total, share): (usize, usize),
    datatype: &'a Handle<Datatype>,
    comm: &Comm,
) -> Result<(Option<Buffer<'a>>, Buffer<'a>)> {
    let datatype = datatype.committed()?;
    let Some(send) = sendbuf.unless_in_place(comm, || sendbuf.with(total, datatype))? else {
        return Ok((None, recvbuf.with(total, datatype)?));
    };
    let into = recvbuf.with(share, datatype)?;
    check_apart(send, into)?;
    Ok((Some(send), into))
}

pub fn MPI_Reduce(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    root: Int,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let part = Part::new(root, &comm)?;
    let send = part.own(sendbuf, count, &datatype)?;
    let into = if part.is_root { recvbuf.of(count, &datatype)? } else { Buffer::empty() };
    send.map_or(Ok(()), |send| check_apart(send, into))?;
    // The root's group on an intercommunicator applies no operation.
    let op = if part.is_member { bind(&op, &datatype)? } else { op::Op::builtin(Builtin::NoOp) };
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.reduce(send, into, &op, part.root) })
}

#[inline(always)]
pub fn MPI_Allreduce(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let count = count.count()?;
    let (send, into) = operands(sendbuf, recvbuf, (count, count), &datatype, &comm)?;
    let op = bind(&op, &datatype)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.allreduce(send, into, &op) })
}

pub fn MPI_Reduce_scatter_block(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    recvcount: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let counts = (times(recvcount, comm.size())?, recvcount.count()?);
    let (send, into) = operands(sendbuf, recvbuf, counts, &datatype, &comm)?;
    let op = bind(&op, &datatype)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.reduce_scatter(send, into, Shares::Even, &op) })
}

pub fn MPI_Reduce_scatter(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    let (mut ends, mut total) = (SmallVec::<[usize; 64]>::new(), 0usize);
    for rank in 0..comm.size() {
        let count = recvcounts.at(rank)?;
        total = total
            .checked_add(count.count()?)
            .ok_or_else(|| count.invalid(ErrorClass::Count, "which makes the sum too large"))?;
        ends.push(total);
    }
    let share = recvcounts.at(comm.rank())?.count()?;
    let (send, into) = operands(sendbuf, recvbuf, (total, share), &datatype, &comm)?;
    let op = bind(&op, &datatype)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.reduce_scatter(send, into, Shares::Ending(&ends), &op) })
}

pub fn MPI_Scan(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    comm.require_intra()?;
    let count = count.count()?;
    let (send, into) = operands(sendbuf, recvbuf, (count, count), &datatype, &comm)?;
    let op = bind(&op, &datatype)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.scan(send, into, &op) })
}

pub fn MPI_Exscan(
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    comm: Ref<Comm>,
    timing: Timing,
) -> Result<()> {
    comm.require_intra()?;
    let count = count.count()?;
    // Rank 0 gets no result, so it need not have a buffer for one.
    let share = if comm.rank() == 0 && recvbuf.address().is_null() { 0 } else { count };
    let (send, into) = operands(sendbuf, recvbuf, (count, share), &datatype, &comm)?;
    let op = bind(&op, &datatype)?;
    // SAFETY: the counts are checked, and MPI requires valid buffers until completion.
    timing.run(&comm, |call| unsafe { call.exscan(send, into, &op) })
}
