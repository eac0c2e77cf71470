//! Stands in for [`weft_core::collective::Call`], whose documentation and rules of safety hold here.

#![allow(clippy::missing_safety_doc, reason = "each method has the contract of its namesake")]

mod compare;
mod plan;

use std::sync::atomic::Ordering::Relaxed;

use weft_core::Result;
use weft_core::collective::{Blocks, Call, Neighbors, Root, Shares, Team};
use weft_core::datatype::Buffer;
use weft_core::op::Op;
use weft_core::process::{Request, Status};

pub(crate) use self::compare::sum;
use self::plan::Plan;
use crate::request::Followed;
use crate::{is_on, is_within_job, process};

pub struct Checked<'a>(pub Call<'a>);

macro_rules! stand_in {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        impl Checked<'_> {$(
            #[inline(always)]
            pub unsafe fn $name(self, $($argument: $type),*) -> Result<Option<Request>> {
                let mut followed = None;
                if is_on() {
                    std::hint::cold_path();
                    match &self.0 {
                        Call::Blocking(team) => check_now(team, Plan::$name(team, $($argument),*)),
                        Call::Nonblocking(team) | Call::Persistent(team) => {
                            followed = Some(check_later(&self.0, Plan::$name(team, $($argument),*)));
                        }
                    }
                }
                // SAFETY: the caller has this method's contract.
                let request = unsafe { self.0.$name($($argument),*) }?;
                Ok(request.map(|inner| followed.map_or(inner, |followed| followed.wrap(inner))))
            }
        )*}
    };
}

stand_in! {
    barrier();
    bcast(buffer: Buffer<'_>, root: Root);
    gather(send: Option<Buffer<'_>>, into: Buffer<'_>, root: Root);
    gatherv(send: Option<Buffer<'_>>, into: Blocks<'_>, root: Root);
    scatter(send: Buffer<'_>, into: Option<Buffer<'_>>, root: Root);
    scatterv(send: Blocks<'_>, into: Option<Buffer<'_>>, root: Root);
    allgather(send: Option<Buffer<'_>>, into: Blocks<'_>);
    alltoall(send: Option<Blocks<'_>>, into: Blocks<'_>);
    reduce(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op, root: Root);
    allreduce(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op);
    reduce_scatter(send: Option<Buffer<'_>>, into: Buffer<'_>, shares: Shares<'_>, op: &Op);
    scan(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op);
    exscan(send: Option<Buffer<'_>>, into: Buffer<'_>, op: &Op);
    neighbor_allgather(neighbors: Neighbors<'_>, send: Buffer<'_>, into: Blocks<'_>);
    neighbor_alltoall(neighbors: Neighbors<'_>, send: Blocks<'_>, into: Blocks<'_>);
}

/// For a blocking collective call that has no data to compare, such as `MPI_Comm_split`.
pub fn compare_call(team: &Team) {
    check_now(team, Plan::barrier(team));
}

/// Does not return unless the call can go on.
#[inline(never)]
fn check_now(team: &Team, plan: Plan) {
    drop(plan.uses.lend());
    if is_within_job(team) && !plan.is_skipped && !compare::blocking(team, &plan) {
        process().progress.wait_until(|| None::<()>);
    }
}

/// The comparison runs beside the operation, whose request seems pending until the ranks agree.
#[inline(never)]
fn check_later(call: &Call, plan: Plan) -> Box<Followed> {
    let followed = Box::new(Followed::new(plan.site, plan.uses.clone(), None));
    let (team, reservation) = match call {
        Call::Nonblocking(team) => {
            followed.begin(|| Ok(())).expect("nothing can fail");
            (team, is_within_job(team).then(|| team.reserve()))
        }
        Call::Persistent(team) => (team, is_within_job(team).then(|| team.reserve_persistent())),
        Call::Blocking(_) => unreachable!("it has no request"),
    };
    if let Some(reservation) = reservation {
        let is_agreed = followed.is_agreed.clone();
        is_agreed.store(false, Relaxed);
        let task = process().requests.spawn(team.context(), async move {
            let can_go_on =
                compare::compare(reservation.team(), &reservation.exchange(), &plan).await;
            is_agreed.store(can_go_on, Relaxed);
            Ok(Status::EMPTY)
        });
        process().progress.with_engine(|engine| engine.detach(task));
    }
    followed
}
