//! Collectives between the two groups of an intercommunicator (MPI 5.0, section 6.2.2).
//!
//! Most run an ordinary algorithm within a group, and cross between the leaders, ranks 0.

use super::{alltoall, barrier, bcast, gather, reduce, scatter};
use crate::Result;
use crate::collective::blocks::{Blocks, Split, row};
use crate::collective::link::Link;
use crate::collective::selection::{self, Rooted};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

pub const LEADER: usize = 0;

pub struct Bridge<'a> {
    pub local: Link<'a>,
    pub remote: Link<'a>,
}

impl Bridge<'_> {
    fn leads(&self) -> bool {
        self.local.rank == LEADER
    }

    /// `amount` at the leader, and zero on the ranks that need no memory for the whole group.
    fn if_leader(&self, amount: usize) -> usize {
        if self.leads() { amount } else { 0 }
    }

    async fn leaders_swap(&self, send: Buffer<'_>, into: Buffer<'_>) {
        if self.leads() {
            self.remote.send_receive(send, LEADER, into, LEADER).await;
        }
    }

    /// Gives every rank what the other group's leader sends.
    pub async fn swap(&self, send: Buffer<'_>, into: Buffer<'_>) -> Result<()> {
        self.leaders_swap(send, into).await;
        bcast::bcast(&self.local, into, LEADER).await
    }

    pub async fn barrier(&self) -> Result<()> {
        barrier::barrier(&self.local).await?;
        self.swap(Buffer::empty(), Buffer::empty()).await
    }

    pub async fn bcast_from(&self, buffer: Buffer<'_>, root: usize) -> Result<()> {
        if self.leads() {
            self.remote.receive(buffer, root).await;
        }
        bcast::bcast(&self.local, buffer, LEADER).await
    }

    pub async fn gather_here(&self, first: Buffer<'_>) {
        let ranks = self.remote.size();
        match selection::rooted(ranks, first.len()) {
            Rooted::Binomial => self.remote.receive(row(first, 0, ranks), LEADER).await,
            Rooted::Direct => gather::receive_each(&self.remote, Blocks::Even(first), None).await,
        }
    }

    pub async fn gather_to(&self, send: Buffer<'_>, root: usize) -> Result<()> {
        match selection::rooted(self.local.size(), send.len()) {
            Rooted::Binomial => {
                let packed = self.gather_at_leader(send).await?;
                if self.leads() {
                    self.remote.send(packed.buffer(), root).await;
                }
            }
            Rooted::Direct => self.remote.send(send, root).await,
        }
        Ok(())
    }

    async fn gather_at_leader(&self, send: Buffer<'_>) -> Result<Workspace<'static>> {
        let block = self.if_leader(send.len());
        let packed = Workspace::bytes(block * self.local.size())?;
        gather::gather(&self.local, Some(send), packed.part(0, block), LEADER).await?;
        Ok(packed)
    }

    pub async fn scatter_here(&self, first: Buffer<'_>) {
        let ranks = self.remote.size();
        match selection::rooted(ranks, first.len()) {
            Rooted::Binomial => self.remote.send(row(first, 0, ranks), LEADER).await,
            Rooted::Direct => scatter::send_each(&self.remote, Blocks::Even(first), None).await,
        }
    }

    pub async fn scatter_from(&self, into: Buffer<'_>, root: usize) -> Result<()> {
        if let Rooted::Direct = selection::rooted(self.local.size(), into.len()) {
            self.remote.finish(self.remote.start_receive_at_most(into, root)).await;
            return Ok(());
        }
        let block = self.if_leader(into.len());
        let packed = Workspace::bytes(block * self.local.size())?;
        if self.leads() {
            self.remote.receive(packed.buffer(), root).await;
        }
        scatter::scatter(&self.local, packed.part(0, block), Some(into), LEADER).await
    }

    pub async fn allgather(&self, send: Buffer<'_>, blocks: Blocks<'_>) -> Result<()> {
        let ranks = self.remote.size();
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
        let sending = self.remote.start_send(send, LEADER);
        if self.leads() {
            gather::fill_each(&self.remote, Blocks::Listed(&parts), None).await;
        }
        self.remote.finish(sending).await;
        bcast::bcast(&self.local, packed.buffer(), LEADER).await?;
        for (rank, &part) in parts.iter().enumerate() {
            self.local.copy(part, blocks.get(rank));
        }
        Ok(())
    }

    pub async fn alltoall(&self, send: Blocks<'_>, into: Blocks<'_>) {
        let circle = self.local.size().max(self.remote.size());
        alltoall::pairwise(&self.remote, send, into, 0..circle, || {}).await;
    }

    async fn reduce_at_leader<'a>(&self, input: Buffer<'a>, op: &Op) -> Result<Workspace<'a>> {
        let result = Workspace::new(self.if_leader(input.count()), input.datatype())?;
        reduce::reduce(&self.local, input, result.buffer(), op, LEADER).await?;
        Ok(result)
    }

    pub async fn reduce_to(&self, input: Buffer<'_>, op: &Op, root: usize) -> Result<()> {
        let result = self.reduce_at_leader(input, op).await?;
        if self.leads() {
            self.remote.send(result.buffer(), root).await;
        }
        Ok(())
    }

    pub async fn allreduce(&self, input: Buffer<'_>, result: Buffer<'_>, op: &Op) -> Result<()> {
        let ours = self.reduce_at_leader(input, op).await?;
        self.swap(ours.buffer(), result).await
    }

    /// The shares are this group's, and divide the other group's result.
    pub async fn reduce_scatter(
        &self,
        input: &Split<'_>,
        result: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        let ours = self.reduce_at_leader(input.whole, op).await?;
        if !self.leads() {
            self.local.receive(result, LEADER).await;
            return Ok(());
        }
        let theirs = Workspace::like(ours.buffer())?;
        self.leaders_swap(ours.buffer(), theirs.buffer()).await;
        let theirs = Split { whole: theirs.buffer(), ..*input };
        scatter::direct(&self.local, Blocks::Split(&theirs), Some(result), LEADER).await;
        Ok(())
    }
}
