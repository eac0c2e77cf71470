//! The communication calls (MPI 5.0, section 12.3).

use weft_check::window::issue;
use weft_core::datatype::Buffer;
use weft_core::op::Builtin;
use weft_core::window::{Issued, Operation, Target};

use super::handle::Window;
pub use crate::api::op::Op;
use crate::prelude::*;

impl Window {
    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn target<'a>(
        &self,
        rank: Int,
        displacement: Aint,
        count: usize,
        datatype: &'a Handle<Datatype>,
    ) -> Result<Option<Target<'a>>> {
        let (displacement, datatype) = (displacement.value() as isize, datatype.committed()?);
        datatype.packed_len(count)?;
        Ok(self.rank(rank)?.map(|rank| Target { rank, displacement, count, datatype }))
    }

    #[inline(always)]
    fn issue<'a>(
        &self,
        target: Option<Target<'a>>,
        operation: impl FnOnce(Target<'a>) -> Result<Operation<'a>>,
    ) -> Result<Issued> {
        let Some(target) = target else { return Ok(Issued::default()) };
        issue(&self.core, operation(target)?)
    }
}

/// With `MPI_NO_OP` the origin's arguments mean nothing, and are not checked.
fn operand<'a>(op: Builtin, origin: impl FnOnce() -> Result<Buffer<'a>>) -> Result<Buffer<'a>> {
    if op == Builtin::NoOp { Ok(Buffer::empty()) } else { origin() }
}

#[inline(always)]
pub fn MPI_Put(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    win: Ref<Window>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    win.issue(target, |target| unsafe { Operation::put(origin, target) }).map(drop)
}

pub fn MPI_Rput(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    win: Ref<Window>,
    request: Out<Request>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    let issued = win.issue(target, |target| unsafe { Operation::put(origin, target) })?;
    request.set(win.core.request(issued))
}

#[inline(always)]
pub fn MPI_Get(
    origin_addr: RecvBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    win: Ref<Window>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    win.issue(target, |target| unsafe { Operation::get(origin, target) }).map(drop)
}

pub fn MPI_Rget(
    origin_addr: RecvBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    win: Ref<Window>,
    request: Out<Request>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    let issued = win.issue(target, |target| unsafe { Operation::get(origin, target) })?;
    request.set(win.core.request(issued))
}

pub fn MPI_Accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    op: Handle<Op>,
    win: Ref<Window>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let op = op.builtin()?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    win.issue(target, |target| unsafe { Operation::accumulate(origin, target, op) }).map(drop)
}

pub fn MPI_Raccumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    op: Handle<Op>,
    win: Ref<Window>,
    request: Out<Request>,
) -> Result<()> {
    let origin = origin_addr.of(origin_count, &origin_datatype)?;
    let op = op.builtin()?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    let issued =
        win.issue(target, |target| unsafe { Operation::accumulate(origin, target, op) })?;
    request.set(win.core.request(issued))
}

pub fn MPI_Get_accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    result_addr: RecvBuffer,
    result_count: Count,
    result_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    op: Handle<Op>,
    win: Ref<Window>,
) -> Result<()> {
    let op = op.builtin()?;
    let origin = operand(op, || origin_addr.of(origin_count, &origin_datatype))?;
    let result = result_addr.of(result_count, &result_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    win.issue(target, |target| unsafe { Operation::get_accumulate(origin, result, target, op) })
        .map(drop)
}

pub fn MPI_Rget_accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    result_addr: RecvBuffer,
    result_count: Count,
    result_datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Handle<Datatype>,
    op: Handle<Op>,
    win: Ref<Window>,
    request: Out<Request>,
) -> Result<()> {
    let op = op.builtin()?;
    let origin = operand(op, || origin_addr.of(origin_count, &origin_datatype))?;
    let result = result_addr.of(result_count, &result_datatype)?;
    let target = win.target(target_rank, target_disp, target_count.count()?, &target_datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    let issued = win
        .issue(target, |target| unsafe { Operation::get_accumulate(origin, result, target, op) })?;
    request.set(win.core.request(issued))
}

#[inline(always)]
pub fn MPI_Fetch_and_op(
    origin_addr: SendBuffer,
    result_addr: RecvBuffer,
    datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    op: Handle<Op>,
    win: Ref<Window>,
) -> Result<()> {
    let (op, element) = (op.builtin()?, datatype.committed()?);
    let origin = operand(op, || origin_addr.with(1, element))?;
    let result = result_addr.with(1, element)?;
    let target = win.target(target_rank, target_disp, 1, &datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    unsafe {
        match target {
            Some(target)
                if weft_check::is_on()
                    || !win.core.try_fetch_and_op(origin, result, target, op) =>
            {
                issue(&win.core, Operation::get_accumulate(origin, result, target, op)?).map(drop)
            }
            _ => Ok(()),
        }
    }
}

pub fn MPI_Compare_and_swap(
    origin_addr: SendBuffer,
    compare_addr: SendBuffer,
    result_addr: RecvBuffer,
    datatype: Handle<Datatype>,
    target_rank: Int,
    target_disp: Aint,
    win: Ref<Window>,
) -> Result<()> {
    let element = datatype.committed()?;
    let (new, expected) = (origin_addr.with(1, element)?, compare_addr.with(1, element)?);
    let result = result_addr.with(1, element)?;
    let target = win.target(target_rank, target_disp, 1, &datatype)?;
    // SAFETY: MPI requires the buffers to stay valid until the operation is complete.
    win.issue(target, |target| unsafe {
        Operation::compare_and_swap(new, expected, result, target)
    })
    .map(drop)
}
