use super::{hosts, powers_of_two, shared};
use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::selection::{Allgather, Select, Shape};
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `send` is `None` if this rank's block is in place.
pub async unsafe fn allgather(
    comm: &Subcomm<'_>,
    send: Option<Buffer<'_>>,
    blocks: Blocks<'_>,
) -> Result<()> {
    if let Some(send) = send {
        comm.copy(send, blocks.get(comm.rank));
    }
    let total = blocks.total_len(comm.size);
    match Allgather::select(comm, Shape::of(comm, total)) {
        Allgather::Bruck => bruck(comm, blocks, total).await?,
        Allgather::Ring => ring(comm, blocks).await,
        Allgather::Shared => shared::allgather::allgather(comm.shm(), blocks).await,
        Allgather::Hierarchical => hosts::allgather::hierarchical(comm, blocks).await?,
        Allgather::Multileader => hosts::allgather::multileader(comm, blocks).await?,
        Allgather::SplitRail => hosts::allgather::split_rail(comm, blocks).await?,
    }
    Ok(())
}

pub async unsafe fn ring(comm: &Subcomm<'_>, blocks: Blocks<'_>) {
    for step in 1..comm.size {
        let (send, into) = (blocks.get(comm.before(step - 1)), blocks.get(comm.before(step)));
        comm.sendrecv(send, comm.after(1), into, comm.before(1)).await;
    }
}

/// A rank holds a run of blocks that starts with its own, and each step doubles the run.
async unsafe fn bruck(comm: &Subcomm<'_>, blocks: Blocks<'_>, total: usize) -> Result<()> {
    let size = comm.size;
    let run_len = |run| (0..run).map(|place| blocks.get(comm.after(place)).len()).sum::<usize>();
    let packed = Workspace::bytes(total)?;
    let own = blocks.get(comm.rank);
    comm.copy(own, packed.part(0, own.len()));
    for run in powers_of_two(size) {
        let moved = run.min(size - run);
        let held = run_len(run);
        let send = packed.part(0, run_len(moved));
        let into = packed.part(held, run_len(run + moved) - held);
        comm.sendrecv(send, comm.before(run), into, comm.after(run)).await;
    }
    let mut offset = own.len();
    for place in 1..size {
        let block = blocks.get(comm.after(place));
        comm.copy(packed.part(offset, block.len()), block);
        offset += block.len();
    }
    Ok(())
}
