//! In every function here, `into` is `None` at a root whose own block stays in place.

use super::binomial::Node;
use super::{OutOfLine, hosts, shared};
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::selection::{Scatter, Select, Shape};
use crate::collective::subcomm::{Batch, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `first` is the first of the root's equal blocks.
#[inline(always)]
pub unsafe fn scatter(
    comm: &Subcomm<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    root: usize,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let block = into.filter(|_| comm.rank != root).unwrap_or(first).len();
        match Scatter::select(comm, Shape::of(comm, block)) {
            Scatter::Linear => linear(comm, Blocks::Even(first), into, root).await,
            other => OutOfLine(run(other, comm, (first, block), into, root)).await?,
        }
        Ok(())
    }
}

async unsafe fn run(
    algorithm: Scatter,
    comm: &Subcomm<'_>,
    send @ (first, block): (Buffer<'_>, usize),
    into: Option<Buffer<'_>>,
    root: usize,
) -> Result<()> {
    match algorithm {
        Scatter::Linear => unreachable!("it runs inline"),
        Scatter::Binomial => binomial(comm, first, into, block, root).await?,
        Scatter::Shared => shared::movement::scatter(comm.shm(), first, into, root).await,
        Scatter::Hierarchical => {
            hosts::rooted::scatter_hierarchical(comm, send, into, root).await?
        }
        Scatter::Multileader => hosts::rooted::scatter_multileader(comm, send, into, root).await?,
    }
    Ok(())
}

#[inline(always)]
pub unsafe fn linear(
    comm: &Subcomm<'_>,
    blocks: Blocks<'_>,
    into: Option<Buffer<'_>>,
    root: usize,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        if comm.rank != root {
            let into = into.unwrap_or(Buffer::empty());
            return comm.recv_at_most(into, root).await;
        }
        send_each(comm, blocks, Some(root)).await;
        if let Some(into) = into {
            comm.copy(blocks.get(root), into);
        }
    }
}

#[inline(always)]
pub unsafe fn send_each(
    comm: &Subcomm<'_>,
    blocks: Blocks<'_>,
    except: Option<usize>,
) -> impl Future<Output = ()> + Send {
    comm.with_each(except, move |to| comm.isend(blocks.get(to), to))
}

async unsafe fn binomial(
    comm: &Subcomm<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    block: usize,
    root: usize,
) -> Result<()> {
    let node = Node::new(comm, root);
    let packed = Workspace::bytes(node.span * block)?;
    if let Some(parent) = node.parent {
        comm.recv(packed.buffer(), parent).await;
    } else {
        let rest = comm.size - root;
        comm.copy(row(first, root, rest), packed.part(0, rest * block));
        comm.copy(row(first, 0, root), packed.part(rest * block, root * block));
    }
    let mut sends = Batch::new();
    for child in node.children().rev() {
        let subtree = packed.part(child.distance * block, child.span * block);
        sends.push(comm.isend(subtree, comm.after(child.distance)));
    }
    if let Some(into) = into {
        comm.copy(packed.part(0, block), into);
    }
    comm.wait_all(&mut sends).await;
    Ok(())
}
