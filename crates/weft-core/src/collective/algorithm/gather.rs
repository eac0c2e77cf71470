//! In every function here, `send` is `None` at a root whose own block is in place.

use super::binomial::Node;
use super::{hosts, shared};
use crate::Result;
use crate::collective::blocks::{Blocks, Partition, row};
use crate::collective::selection::{Gather, Select, Shape};
use crate::collective::subcomm::{Batch, Posted, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `first` is the first of the root's equal blocks.
pub async unsafe fn gather(
    comm: &Subcomm<'_>,
    send: Option<Buffer<'_>>,
    first: Buffer<'_>,
    root: usize,
) -> Result<()> {
    // A root may overstate its receive count.
    let block = send.unwrap_or(first).len();
    match Gather::select(comm, Shape::of(comm, block)) {
        Gather::Binomial => binomial(comm, send, first, root).await?,
        Gather::Linear => linear(comm, send, Blocks::Even(first), root).await,
        Gather::Shared => shared::movement::gather(comm.shm(), send, first, root).await,
        Gather::Hierarchical => {
            hosts::rooted::gather_hierarchical(comm, send, (first, block), root).await?
        }
        Gather::Multileader => {
            hosts::rooted::gather_multileader(comm, send, (first, block), root).await?
        }
    }
    Ok(())
}

pub async unsafe fn linear(
    comm: &Subcomm<'_>,
    send: Option<Buffer<'_>>,
    blocks: Blocks<'_>,
    root: usize,
) {
    if comm.rank != root {
        return comm.send(send.unwrap_or(Buffer::empty()), root).await;
    }
    if let Some(send) = send {
        comm.copy(send, blocks.get(root));
    }
    receive_each(comm, blocks, Some(root)).await;
}

/// Receives into the user's blocks, which the messages need not fill.
pub async unsafe fn receive_each(comm: &Subcomm<'_>, blocks: Blocks<'_>, except: Option<usize>) {
    comm.with_each(except, |from| comm.irecv_at_most(blocks.get(from), from)).await;
}

/// Receives blocks that are parts of something larger, and so must be filled.
pub async unsafe fn fill_each(comm: &Subcomm<'_>, blocks: Blocks<'_>, except: Option<usize>) {
    comm.with_each(except, |from| comm.irecv(blocks.get(from), from)).await;
}

/// Collects the shares of `whole`, which counts only at the root. There, `own` is in its place.
pub async unsafe fn shares(
    comm: &Subcomm<'_>,
    own: Buffer<'_>,
    whole: &Partition<'_>,
    root: usize,
) {
    if comm.rank == root {
        let receive = |from| match whole.share(from) {
            share if share.is_empty() => Posted::NOTHING,
            share => comm.irecv(share, from),
        };
        comm.with_each(Some(root), receive).await;
    } else if !own.is_empty() {
        comm.send(own, root).await;
    }
}

async unsafe fn binomial(
    comm: &Subcomm<'_>,
    send: Option<Buffer<'_>>,
    first: Buffer<'_>,
    root: usize,
) -> Result<()> {
    let block = send.filter(|_| comm.rank != root).unwrap_or(first).len();
    let node = Node::new(comm, root);
    let packed = Workspace::bytes(node.span * block)?;
    let mut receives = Batch::new();
    for child in node.children() {
        let into = packed.part(child.distance * block, child.span * block);
        receives.push(comm.irecv(into, comm.after(child.distance)));
    }
    if let Some(send) = send {
        let into = if comm.rank == root { row(first, root, 1) } else { packed.part(0, block) };
        comm.copy(send, into);
    }
    comm.wait_all(&mut receives).await;
    if let Some(parent) = node.parent {
        comm.send(packed.buffer(), parent).await;
    } else {
        let later = comm.size - root - 1;
        comm.copy(packed.part(block, later * block), row(first, root + 1, later));
        comm.copy(packed.part((later + 1) * block, root * block), row(first, 0, root));
    }
    Ok(())
}
