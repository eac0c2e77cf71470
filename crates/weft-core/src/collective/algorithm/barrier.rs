use super::{bcast, knomial, reduce};
use crate::Result;
use crate::collective::selection::{Barrier, Shape};
use crate::collective::subcomm::{Levels, Subcomm};
use crate::datatype::Buffer;
use crate::op::{Builtin, Op};

const NOTHING: Buffer<'static> = Buffer::empty();
static NO_OP: Op = Op::builtin(Builtin::NoOp);

#[inline(always)]
pub unsafe fn barrier(comm: &Subcomm<'_>) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match Barrier::select(Shape::of(comm, 0)) {
            Barrier::Dissemination => dissemination(comm).await,
            Barrier::Knomial => knomial::allreduce(comm, NOTHING, NOTHING, &NO_OP).await?,
            Barrier::Hierarchical => hierarchical(comm).await?,
        }
        Ok(())
    }
}

#[inline(always)]
unsafe fn dissemination(comm: &Subcomm<'_>) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let mut distance = 1;
        while distance < comm.size {
            comm.sendrecv(NOTHING, comm.after(distance), NOTHING, comm.before(distance)).await;
            distance *= 2;
        }
    }
}

async unsafe fn hierarchical(comm: &Subcomm<'_>) -> Result<()> {
    let Levels { host, leader, leaders, .. } = comm.levels(0);
    reduce::binomial(&host, NOTHING, NOTHING, &NO_OP, leader).await?;
    if let Some(leaders) = &leaders {
        dissemination(leaders).await;
    }
    bcast::binomial(&host, NOTHING, leader).await;
    Ok(())
}
