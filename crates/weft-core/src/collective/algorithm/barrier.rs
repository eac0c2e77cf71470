use super::{OutOfLine, hosts, knomial, shared};
use crate::Result;
use crate::collective::selection::{Barrier, Select, Shape};
use crate::collective::subcomm::Subcomm;
use crate::datatype::Buffer;
use crate::op::{Builtin, Op};

pub const NOTHING: Buffer<'static> = Buffer::empty();
/// It is never applied. It commutes, so any placement has levels for it.
pub static ANY_OP: Op = Op::builtin(Builtin::Max);

#[inline(always)]
pub unsafe fn barrier(comm: &Subcomm<'_>) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match Barrier::select(comm, Shape::of(comm, 0)) {
            Barrier::Dissemination => dissemination(comm).await,
            Barrier::Knomial => {
                OutOfLine(knomial::allreduce(comm, NOTHING, NOTHING, &ANY_OP)).await?
            }
            Barrier::Shared => shared::tree::barrier(comm.shm()).await,
            Barrier::Hierarchical => hosts::reduction::barrier(comm).await?,
            Barrier::Multileader => {
                hosts::multileader::allreduce(comm, NOTHING, NOTHING, &ANY_OP).await?
            }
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
