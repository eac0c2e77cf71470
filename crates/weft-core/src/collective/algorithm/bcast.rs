use super::binomial::Node;
use crate::Result;
use crate::collective::selection::{BCAST_SEGMENT, Bcast, Shape, is_worth_pipelining};
use crate::collective::subcomm::{Batch, Levels, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::{Buffer, Memory};

#[inline(always)]
pub unsafe fn bcast(
    comm: &Subcomm<'_>,
    buffer: Buffer<'_>,
    root: usize,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match Bcast::select(Shape::of(comm, buffer.len())) {
            Bcast::Binomial => binomial(comm, buffer, root).await,
            Bcast::Pipelined => pipelined(comm, buffer, root).await?,
            Bcast::Hierarchical => hierarchical(comm, buffer, root).await?,
        }
        Ok(())
    }
}

async unsafe fn hierarchical(comm: &Subcomm<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    let Levels { host, leader, leaders, root, .. } = comm.levels(root);
    if let Some(leaders) = &leaders {
        one_level(leaders, buffer, root.host).await?;
    }
    one_level(&host, buffer, leader).await
}

pub async unsafe fn one_level(comm: &Subcomm<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    if is_worth_pipelining(comm.size, buffer.len()) {
        return pipelined(comm, buffer, root).await;
    }
    binomial(comm, buffer, root).await;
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
        comm.wait_all(&mut sends).await;
    }
}

/// Each step takes one segment from the parent while the previous one goes to the children.
async unsafe fn pipelined(comm: &Subcomm<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    let (size, relative) = (comm.size, comm.relative_rank(root));
    let parent = relative.checked_sub(1).map(|previous| (previous / 2 + root) % size);
    let children = 2 * relative + 1..size.min(2 * relative + 3);
    let segments = Segments::new(buffer)?;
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
            None if arriving => segments.pack(index),
            _ => {}
        }
        comm.wait_all(&mut batch).await;
        if arriving && parent.is_some() {
            segments.unpack(index);
        }
    }
    Ok(())
}

/// A buffer cut by packed bytes, since its elements may end at other places on other ranks.
struct Segments<'a> {
    buffer: Buffer<'a>,
    /// Two segments, used in turn, unless the buffer is contiguous.
    staging: Option<Workspace<'a>>,
}

impl<'a> Segments<'a> {
    fn new(buffer: Buffer<'a>) -> Result<Self> {
        let staging = match buffer.as_contiguous() {
            Some(_) => None,
            None => Some(Workspace::bytes(2 * BCAST_SEGMENT)?),
        };
        Ok(Self { buffer, staging })
    }

    fn count(&self) -> usize {
        self.buffer.len().div_ceil(BCAST_SEGMENT)
    }

    fn memory(&self, index: usize) -> Memory {
        let offset = index * BCAST_SEGMENT;
        let len = BCAST_SEGMENT.min(self.buffer.len() - offset);
        let (whole, offset) = match &self.staging {
            Some(staging) => (staging.buffer(), index % 2 * BCAST_SEGMENT),
            None => (self.buffer, offset),
        };
        whole.as_contiguous().expect("other buffers are staged").slice(offset..offset + len)
    }

    fn get(&self, index: usize) -> Buffer<'_> {
        Buffer::from_memory(self.memory(index))
    }

    /// Makes `get(index)` hold the program's data.
    unsafe fn pack(&self, index: usize) {
        if self.staging.is_some() {
            self.buffer.pack_into(index * BCAST_SEGMENT, self.memory(index));
        }
    }

    /// Gives the program what `get(index)` holds.
    unsafe fn unpack(&self, index: usize) {
        if self.staging.is_some() {
            self.buffer.unpack_from(index * BCAST_SEGMENT, self.memory(index));
        }
    }
}
