use super::powers_of_two;
use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::link::Link;
use crate::collective::selection::{self, Allgather};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `send` is `None` if this rank's block is in place.
pub async fn allgather(
    link: &Link<'_>,
    send: Option<Buffer<'_>>,
    blocks: Blocks<'_>,
) -> Result<()> {
    if let Some(send) = send {
        link.copy(send, blocks.get(link.rank));
    }
    let total = blocks.total_len(link.size());
    match selection::allgather(link.size(), total) {
        Allgather::Bruck => bruck(link, blocks, total).await?,
        Allgather::Ring => ring(link, blocks).await,
    }
    Ok(())
}

async fn ring(link: &Link<'_>, blocks: Blocks<'_>) {
    for step in 1..link.size() {
        let (send, into) = (blocks.get(link.before(step - 1)), blocks.get(link.before(step)));
        link.send_receive(send, link.after(1), into, link.before(1)).await;
    }
}

/// A rank holds a run of blocks that starts with its own, and each step doubles the run.
async fn bruck(link: &Link<'_>, blocks: Blocks<'_>, total: usize) -> Result<()> {
    let size = link.size();
    let run_len = |run| (0..run).map(|place| blocks.get(link.after(place)).len()).sum::<usize>();
    let packed = Workspace::bytes(total)?;
    let own = blocks.get(link.rank);
    link.copy(own, packed.part(0, own.len()));
    for run in powers_of_two(size) {
        let moved = run.min(size - run);
        let held = run_len(run);
        let send = packed.part(0, run_len(moved));
        let into = packed.part(held, run_len(run + moved) - held);
        link.send_receive(send, link.before(run), into, link.after(run)).await;
    }
    let mut offset = own.len();
    for place in 1..size {
        let block = blocks.get(link.after(place));
        link.copy(packed.part(offset, block.len()), block);
        offset += block.len();
    }
    Ok(())
}
