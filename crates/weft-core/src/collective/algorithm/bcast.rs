use super::binomial::Node;
use super::segments::Segments;
use super::{OutOfLine, hosts, shared};
use crate::Result;
use crate::collective::selection::{BCAST_SEGMENT, Bcast, Select, Shape};
use crate::collective::subcomm::{Batch, Subcomm};
use crate::datatype::Buffer;

#[inline(always)]
pub unsafe fn bcast(
    comm: &Subcomm<'_>,
    buffer: Buffer<'_>,
    root: usize,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match Bcast::select(comm, Shape::of(comm, buffer.len())) {
            Bcast::Binomial => binomial(comm, buffer, root).await,
            other => OutOfLine(run(other, comm, buffer, root)).await?,
        }
        Ok(())
    }
}

async unsafe fn run(
    algorithm: Bcast,
    comm: &Subcomm<'_>,
    buffer: Buffer<'_>,
    root: usize,
) -> Result<()> {
    match algorithm {
        Bcast::Binomial => unreachable!("it runs inline"),
        Bcast::Pipelined => pipelined(comm, buffer, root).await?,
        Bcast::Shared => shared::movement::bcast(comm.shm(), buffer, root).await,
        Bcast::Hierarchical => hosts::bcast::hierarchical(comm, buffer, root).await?,
        Bcast::Multileader => hosts::trees::bcast(comm, buffer, root).await?,
        Bcast::SplitRail => hosts::bcast::split_rail(comm, buffer, root).await?,
    }
    Ok(())
}

#[inline(always)]
pub unsafe fn binomial(
    comm: &Subcomm<'_>,
    buffer: Buffer<'_>,
    root: usize,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let node = Node::new(comm, root);
        if let Some(parent) = node.parent {
            comm.recv(buffer, parent).await;
        }
        if node.span == 1 {
            return;
        }
        let mut sends = Batch::new();
        // The largest subtree has the most still to do.
        for child in node.children().rev() {
            sends.push(comm.isend(buffer, comm.after(child.distance)));
        }
        if !sends.is_empty() {
            comm.wait_all(&mut sends).await;
        }
    }
}

/// Each step takes one segment from the parent while the previous one goes to the children.
async unsafe fn pipelined(comm: &Subcomm<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    let (size, relative) = (comm.size, comm.relative_rank(root));
    let parent = relative.checked_sub(1).map(|previous| (previous / 2 + root) % size);
    let children = 2 * relative + 1..size.min(2 * relative + 3);
    let segments = Segments::new(buffer, BCAST_SEGMENT)?;
    let mut batch = Batch::new();
    for index in 0..=segments.count() {
        let arriving = index < segments.count();
        if let Some(previous) = index.checked_sub(1) {
            for child in children.clone() {
                batch.push(comm.isend(segments.get(previous), (child + root) % size));
            }
        }
        match parent {
            Some(parent) if arriving => batch.push(comm.irecv(segments.get(index), parent)),
            None if arriving => segments.pack(comm, index),
            _ => {}
        }
        comm.wait_all(&mut batch).await;
        if arriving && parent.is_some() {
            segments.unpack(comm, index);
        }
    }
    Ok(())
}
