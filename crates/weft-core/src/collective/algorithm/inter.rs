//! Collectives between the two groups of an intercommunicator (MPI 5.0, section 6.2.2).
//!
//! Most run an ordinary algorithm within a group, and cross between the leaders, ranks 0.

use super::{alltoall, barrier, bcast, gather, reduce, scatter};
use crate::Result;
use crate::collective::blocks::{Blocks, Partition, row};
use crate::collective::selection::is_worth_aggregating;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

pub const LEADER: usize = 0;

pub struct Intercomm<'a> {
    pub local: Subcomm<'a>,
    pub remote: Subcomm<'a>,
}

impl Intercomm<'_> {
    fn leads(&self) -> bool {
        self.local.rank == LEADER
    }

    /// `amount` at the leader, and zero on the ranks that need no memory for the whole group.
    fn if_leader(&self, amount: usize) -> usize {
        if self.leads() { amount } else { 0 }
    }

    async unsafe fn leaders_swap(&self, send: Buffer<'_>, into: Buffer<'_>) {
        if self.leads() {
            self.remote.sendrecv(send, LEADER, into, LEADER).await;
        }
    }

    /// Gives every rank what the other group's leader sends.
    pub async unsafe fn swap(&self, send: Buffer<'_>, into: Buffer<'_>) -> Result<()> {
        self.leaders_swap(send, into).await;
        bcast::bcast(&self.local, into, LEADER).await
    }

    pub async unsafe fn barrier(&self) -> Result<()> {
        barrier::barrier(&self.local).await?;
        self.swap(Buffer::empty(), Buffer::empty()).await
    }

    pub async unsafe fn bcast_from(&self, buffer: Buffer<'_>, root: usize) -> Result<()> {
        if self.leads() {
            self.remote.recv(buffer, root).await;
        }
        bcast::bcast(&self.local, buffer, LEADER).await
    }

    pub async unsafe fn gather_here(&self, first: Buffer<'_>) {
        let ranks = self.remote.size;
        if is_worth_aggregating(ranks, first.len()) {
            self.remote.recv(row(first, 0, ranks), LEADER).await;
        } else {
            gather::receive_each(&self.remote, Blocks::Even(first), None).await;
        }
    }

    pub async unsafe fn gather_to(&self, send: Buffer<'_>, root: usize) -> Result<()> {
        if !is_worth_aggregating(self.local.size, send.len()) {
            self.remote.send(send, root).await;
            return Ok(());
        }
        let packed = self.gather_at_leader(send).await?;
        if self.leads() {
            self.remote.send(packed.buffer(), root).await;
        }
        Ok(())
    }

    async unsafe fn gather_at_leader(&self, send: Buffer<'_>) -> Result<Workspace<'static>> {
        let block = self.if_leader(send.len());
        let packed = Workspace::bytes(block * self.local.size)?;
        gather::gather(&self.local, Some(send), packed.part(0, block), LEADER).await?;
        Ok(packed)
    }

    pub async unsafe fn scatter_here(&self, first: Buffer<'_>) {
        let ranks = self.remote.size;
        if is_worth_aggregating(ranks, first.len()) {
            self.remote.send(row(first, 0, ranks), LEADER).await;
        } else {
            scatter::send_each(&self.remote, Blocks::Even(first), None).await;
        }
    }

    pub async unsafe fn scatter_from(&self, into: Buffer<'_>, root: usize) -> Result<()> {
        if !is_worth_aggregating(self.local.size, into.len()) {
            self.remote.recv_at_most(into, root).await;
            return Ok(());
        }
        let block = self.if_leader(into.len());
        let packed = Workspace::bytes(block * self.local.size)?;
        if self.leads() {
            self.remote.recv(packed.buffer(), root).await;
        }
        scatter::scatter(&self.local, packed.part(0, block), Some(into), LEADER).await
    }

    pub async unsafe fn allgather(&self, send: Buffer<'_>, blocks: Blocks<'_>) -> Result<()> {
        let ranks = self.remote.size;
        if let Blocks::Even(first) = blocks {
            let packed = self.gather_at_leader(send).await?;
            return self.swap(packed.buffer(), row(first, 0, ranks)).await;
        }
        // Only the other group knows the sizes of this one's blocks, so its leader collects them.
        let packed = Workspace::bytes(blocks.total_len(ranks))?;
        let mut offset = 0;
        let mut parts = Vec::with_capacity(ranks);
        for rank in 0..ranks {
            parts.push(packed.part(offset, blocks.get(rank).len()));
            offset += blocks.get(rank).len();
        }
        let sending = self.remote.isend(send, LEADER);
        if self.leads() {
            gather::fill_each(&self.remote, Blocks::Listed(&parts), None).await;
        }
        self.remote.wait(sending).await;
        bcast::bcast(&self.local, packed.buffer(), LEADER).await?;
        for (rank, &part) in parts.iter().enumerate() {
            self.local.copy(part, blocks.get(rank));
        }
        Ok(())
    }

    pub async unsafe fn alltoall(&self, send: Blocks<'_>, into: Blocks<'_>) {
        let modulus = self.local.size.max(self.remote.size);
        alltoall::pairwise(&self.remote, send, into, 0..modulus, || {}).await;
    }

    async unsafe fn reduce_at_leader<'a>(
        &self,
        input: Buffer<'a>,
        op: &Op,
    ) -> Result<Workspace<'a>> {
        let result = Workspace::new(self.if_leader(input.count()), input.datatype())?;
        reduce::reduce(&self.local, input, result.buffer(), op, LEADER).await?;
        Ok(result)
    }

    pub async unsafe fn reduce_to(&self, input: Buffer<'_>, op: &Op, root: usize) -> Result<()> {
        let result = self.reduce_at_leader(input, op).await?;
        if self.leads() {
            self.remote.send(result.buffer(), root).await;
        }
        Ok(())
    }

    pub async unsafe fn allreduce(
        &self,
        input: Buffer<'_>,
        result: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        let ours = self.reduce_at_leader(input, op).await?;
        self.swap(ours.buffer(), result).await
    }

    /// The shares are this group's, and divide the other group's result.
    pub async unsafe fn reduce_scatter(
        &self,
        input: &Partition<'_>,
        result: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        let ours = self.reduce_at_leader(input.whole, op).await?;
        if !self.leads() {
            self.local.recv(result, LEADER).await;
            return Ok(());
        }
        let theirs = Workspace::like(ours.buffer())?;
        self.leaders_swap(ours.buffer(), theirs.buffer()).await;
        let theirs = Partition { whole: theirs.buffer(), ..*input };
        scatter::linear(&self.local, Blocks::Partition(&theirs), Some(result), LEADER).await;
        Ok(())
    }
}
