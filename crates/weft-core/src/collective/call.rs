//! The blocking, nonblocking and persistent forms of each operation (MPI 5.0, 6.12 and 6.13).

use std::sync::Arc;

use super::algorithm::neighbor::Neighbors;
use super::blocks::{Blocks, Shares};
use super::device::{self, Argument, Copies, Use};
use super::exchange::{Exchange, Root};
use super::owned::{AsBorrowed, IntoOwned};
use super::team::Team;
use crate::Result;
use crate::datatype::Buffer;
use crate::op::Op;
use crate::process::{Request, Status};

/// A collective call that is about to be made: its form and its team.
///
/// Each method runs the [`Exchange`](super::Exchange) method of the same name, and returns a
/// request unless the call is blocking. It takes the tag, and copies or holds every argument but
/// the data, before it returns.
///
/// A blocking call that moves no data on any rank returns at once and takes no tag, as under Open
/// MPI and MPICH. Programs make such calls on some ranks only.
pub enum Call<'a> {
    Blocking(&'a Team),
    Nonblocking(Arc<Team>),
    Persistent(Arc<Team>),
}

/// No program can count on a call with this many bytes to return before the other ranks are in it.
const LONG: usize = 128 << 10;

/// `waits if` says that the ranks wait for each other in any case, and `unless` that no data moves.
///
/// The rest is for [`device`] memory. `meets if` says that no rank leaves before all have entered.
/// `bytes` is a length that all ranks agree on, and `copies` replaces buffers with host copies.
macro_rules! forms {
    ($($operation:ident($($argument:ident: $type:ty),*)
        $([waits if $waits:expr])? $(unless |$team:pat_param| $is_empty:expr)?
        $(, meets if $meets:expr)? $(, bytes |$sized:pat_param| $bytes:expr)?
        $(, copies |$copies:ident| $replace:expr)?;)*) => {
        /// Each operation, for buffers of any kind.
        #[allow(unused_mut, unused_unsafe, reason = "not every operation has buffers to replace")]
        mod any_kind {
            use super::*;
            $(pub async unsafe fn $operation(exchange: &Exchange<'_>, $(mut $argument: $type),*) -> Result<()> {
                if false $(|| !Argument::is_host($argument))* {
                    device::default_streams().await;
                }
                let mut copies = Copies::new(exchange);
                // SAFETY: the buffers last until this future ends, and so do their copies.
                unsafe {
                    $(let $copies = &mut copies;
                    $replace?;)?
                    exchange.$operation($($argument),*).await?;
                    copies.write_back();
                }
                Ok(())
            })*
        }

        #[allow(unused_unsafe, reason = "a barrier has no buffers")]
        impl Call<'_> {$(
            /// # Safety
            /// The buffers must be valid, as [`Exchange::bcast`](super::Exchange::bcast) describes,
            /// whenever the operation is active.
            #[inline(always)]
            pub unsafe fn $operation(self, $($argument: $type),*) -> Result<Option<Request>> {
                let (reservation, persistent) = match self {
                    Call::Blocking(team) => {
                        team.check()?;
                        $(let $team = team;
                        if $is_empty && team.remote().is_none() {
                            return Ok(None);
                        })?
                        $(if $waits {
                            team.map_arena_if_due();
                        })?
                        $(if weft_cuda::is_used() && $meets {
                            team.announce_gpu();
                        })?
                        let avoids_arena = false $(|| {
                            let $sized = team;
                            $bytes >= device::LONG && team.has_gpu_ranks()
                        })?;
                        if avoids_arena $(|| !Argument::is_host($argument))* {
                            std::hint::cold_path();
                            // SAFETY: the buffers last for this call, which polls the future to its end.
                            return out_of_line(move || unsafe {
                                let mut exchange = team.begin_blocking();
                                if avoids_arena {
                                    exchange.leave_arena();
                                }
                                team.process().progress.block_on(any_kind::$operation(&exchange, $($argument),*))
                            });
                        }
                        let exchange = team.begin_blocking();
                        // SAFETY: the buffers last for this call, which polls the future to its end.
                        let future = std::pin::pin!(unsafe { exchange.$operation($($argument),*) });
                        return team.process().progress.block_on(future).map(|()| None);
                    }
                    Call::Nonblocking(team) => (team.reserve(), false),
                    Call::Persistent(team) => (team.reserve_persistent(), true),
                };
                let owned = Arc::new((reservation, $(IntoOwned::into_owned($argument),)*));
                let team = owned.0.team();
                let (process, context) = (team.process(), team.context());
                let shared = Arc::clone(&owned);
                let run = move || {
                    let owned = Arc::clone(&shared);
                    async move {
                        let (reservation, $($argument,)*) = &*owned;
                        let exchange = reservation.exchange();
                        // SAFETY: the buffers last while the request is active, and a task is
                        // never cancelled.
                        unsafe { any_kind::$operation(&exchange, $(AsBorrowed::as_borrowed($argument)),*) }.await?;
                        Ok(Status::EMPTY)
                    }
                };
                Ok(Some(if persistent {
                    process.requests.persistent(context, move |requests| Ok(requests.spawn(context, run())))
                } else {
                    process.requests.spawn(context, run())
                }))
            }
        )*}
    };
}

#[inline(never)]
fn out_of_line(call: impl FnOnce() -> Result<()>) -> Result<Option<Request>> {
    call().map(|()| None)
}

forms! {
    barrier() [waits if true], meets if true;
    bcast(buffer: Buffer<'_>, root: Root)
        [waits if buffer.len() >= LONG] unless |_| buffer.is_empty(),
        bytes |_| buffer.len(),
        copies |it| it.broadcast(&mut buffer, root);
    gather(send: Option<Buffer<'_>>, into: Buffer<'_>, root: Root)
        unless |_| send.unwrap_or(into).is_empty() && into.is_empty(),
        copies |it| it.row(&mut into, Use::Update);
    gatherv(send: Option<Buffer<'_>>, into: Blocks<'_>, root: Root);
    scatter(send: Buffer<'_>, into: Option<Buffer<'_>>, root: Root)
        unless |_| into.unwrap_or(send).is_empty() && send.is_empty(),
        copies |it| it.row(&mut send, Use::Read);
    scatterv(send: Blocks<'_>, into: Option<Buffer<'_>>, root: Root);
    allgather(send: Option<Buffer<'_>>, into: Blocks<'_>)
        [waits if true] unless |team| into.longest(team.targets().size()) == 0,
        bytes |team| into.total_len(team.targets().size()),
        copies |it| it.blocks(Some(&mut into), Use::Update);
    alltoall(send: Option<Blocks<'_>>, into: Blocks<'_>)
        [waits if matches!(into, Blocks::Even(first) if !first.is_empty())],
        copies |it| it.blocks(send.as_mut(), Use::Read).and_then(|()| it.blocks(Some(&mut into), Use::Update));
    reduce(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op, root: Root)
        [waits if send.unwrap_or(into).len() >= LONG] unless |_| send.unwrap_or(into).is_empty(),
        bytes |_| send.unwrap_or(into).len(),
        copies |it| it.operands((&mut send, &mut into), op, true);
    allreduce(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op)
        [waits if true], meets if !into.is_empty(),
        bytes |_| into.len(),
        copies |it| it.operands((&mut send, &mut into), op, true);
    reduce_scatter(send: Option<Buffer<'_>>, into: Buffer<'_>, shares: Shares<'_>, op: &Op)
        [waits if send.unwrap_or(into).len() >= LONG] unless |_| send.unwrap_or(into).is_empty(),
        bytes |_| send.unwrap_or(into).len(),
        copies |it| it.operands((&mut send, &mut into), op, true);
    scan(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op)
        unless |_| send.unwrap_or(into).is_empty(),
        copies |it| it.operands((&mut send, &mut into), op, true);
    exscan(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op)
        unless |_| send.unwrap_or(into).is_empty(),
        copies |it| it.operands((&mut send, &mut into), op, !it.is_first_rank());
    neighbor_allgather(neighbors: Neighbors<'_>, send: Buffer<'_>, into: Blocks<'_>);
    neighbor_alltoall(neighbors: Neighbors<'_>, send: Blocks<'_>, into: Blocks<'_>);
}
