//! The collective operations on buffers, for one group or two.

#![allow(unsafe_op_in_unsafe_fn, reason = "each method has the contract of the algorithm it calls")]

use std::sync::OnceLock;

use super::algorithm::inter::{Intercomm, LEADER};
use super::algorithm::neighbor::{self, Neighbors, Outgoing};
use super::algorithm::{
    allgather, allreduce, alltoall, barrier, bcast, gather, reduce, reduce_scatter, scan, scatter,
};
use super::backend::{Backend, Meter};
use super::blocks::{Blocks, Partition, Shares};
use super::placement::Placement;
use super::shared::Arena;
use super::subcomm::{CallState, Subcomm};
use crate::datatype::Buffer;
use crate::group::Group;
use crate::op::Op;
use crate::process::Context;
use crate::{Result, error};

/// The root of a collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// On an intercommunicator, a rank of the remote group.
    Rank(usize),
    /// `MPI_ROOT`: this process, on an intercommunicator.
    Here,
    /// `MPI_PROC_NULL`: another process of the local group, on an intercommunicator.
    Null,
}

/// One place in the order of a team's collective calls.
///
/// Any number of operations may run on it, one after another and in the same order on every rank.
/// Once a message has failed, they all still run, and all report that failure.
///
/// An `Option` of a buffer is `None` for `MPI_IN_PLACE`. A buffer that the standard calls
/// insignificant on this rank is not looked at. Ranks must be in range, [`Blocks`] must have a
/// block for every rank or neighbour, and an operation must suit its datatype.
pub struct Exchange<'a> {
    call: CallState<'a>,
    local: &'a Group,
    remote: Option<&'a Group>,
}

/// What the simulator has in place of a process and a team, for one member of `group`.
pub struct Simulated<'a> {
    pub backend: &'a dyn Backend,
    pub rank: usize,
    pub group: &'a Group,
    pub placement: Placement,
    /// It needs a meter.
    pub arena: Option<Arena>,
    pub meter: Option<&'a dyn Meter>,
}

/// What a rank does in a rooted operation.
#[derive(Clone, Copy)]
enum Role {
    /// A member of the only group, with the root's rank.
    Member(usize),
    Root,
    /// A member of the group that does not hold the root, with the root's rank.
    Remote(usize),
    Idle,
}

impl<'a> Exchange<'a> {
    #[inline(always)]
    pub(super) fn new(call: CallState<'a>, local: &'a Group, remote: Option<&'a Group>) -> Self {
        Self { call, local, remote }
    }

    pub fn simulated(rank: &'a Simulated<'a>) -> Self {
        let call = CallState {
            backend: rank.backend,
            context: Context::WORLD,
            tag: 0,
            rank: rank.rank,
            foreground: None,
            placement: &rank.placement,
            arena: rank.arena.as_ref(),
            meter: rank.meter.as_ref(),
            failure: OnceLock::new(),
        };
        Self::new(call, rank.group, None)
    }

    pub fn rank(&self) -> usize {
        self.call.rank
    }

    /// The size of the local group.
    pub fn size(&self) -> usize {
        self.local.size()
    }

    /// The size of the group whose ranks have the blocks of a buffer.
    pub(super) fn targets(&self) -> usize {
        self.remote.unwrap_or(self.local).size()
    }

    /// Makes the operation use messages where it could use the host's shared memory.
    #[inline(always)]
    pub(super) fn leave_arena(&mut self) {
        self.call.arena = None;
    }

    #[inline(always)]
    pub(super) fn local(&self) -> Subcomm<'_> {
        Subcomm::local(&self.call, self.local)
    }

    #[inline(always)]
    pub(super) fn is_inter(&self) -> bool {
        self.remote.is_some()
    }

    /// # Panics
    /// Unless [`Self::is_inter`].
    pub(super) fn intercomm(&self) -> Intercomm<'_> {
        let remote = self.remote.expect("an intercommunicator has a remote group");
        Intercomm { local: self.local(), remote: Subcomm::remote(&self.call, remote) }
    }

    #[inline(always)]
    pub(super) fn outcome(&self) -> Result<()> {
        self.call.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    #[inline(always)]
    fn role(&self, root: Root) -> Result<Role> {
        match (self.remote, root) {
            (None, Root::Rank(root)) => Ok(Role::Member(root)),
            (None, _) => Err(error!(Root, "the root of an intracommunicator must be a rank")),
            (Some(_), Root::Rank(root)) => Ok(Role::Remote(root)),
            (Some(_), Root::Here) => Ok(Role::Root),
            (Some(_), Root::Null) => Ok(Role::Idle),
        }
    }

    fn intracomm(&self) -> Result<Subcomm<'_>> {
        match self.remote {
            None => Ok(self.local()),
            Some(_) => Err(error!(Comm, "comm is an intercommunicator")),
        }
    }

    /// Safe, because all its messages are empty.
    #[inline(always)]
    pub fn barrier(&self) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            // SAFETY: no message has memory, so one that outlives the future touches none.
            unsafe {
                match self.remote {
                    None => barrier::barrier(&self.local()).await?,
                    Some(_) => self.intercomm().barrier().await?,
                }
            }
            self.outcome()
        }
    }

    /// # Safety
    /// Until the future ends, the buffers that the operation reads must be readable, and those
    /// that it writes must be writable and used by nothing else. Once polled, it must be
    /// polled to its end.
    #[inline(always)]
    pub unsafe fn bcast(&self, buffer: Buffer<'_>, root: Root) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            match self.role(root)? {
                Role::Member(root) => bcast::bcast(&self.local(), buffer, root).await?,
                Role::Root => self.intercomm().remote.send(buffer, LEADER).await,
                Role::Remote(root) => self.intercomm().bcast_from(buffer, root).await?,
                Role::Idle => {}
            }
            self.outcome()
        }
    }

    /// `into` is the first of the root's equal blocks.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn gather(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        root: Root,
    ) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => gather::gather(&self.local(), send, into, root).await?,
            Role::Root => self.intercomm().gather_here(into).await,
            Role::Remote(root) => self.intercomm().gather_to(not_in_place(send)?, root).await?,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn gatherv(
        &self,
        send: Option<Buffer<'_>>,
        into: Blocks<'_>,
        root: Root,
    ) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => gather::linear(&self.local(), send, into, root).await,
            Role::Root => gather::receive_each(&self.intercomm().remote, into, None).await,
            Role::Remote(root) => self.intercomm().remote.send(not_in_place(send)?, root).await,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// `send` is the first of the root's equal blocks.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub unsafe fn scatter(
        &self,
        send: Buffer<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            match self.role(root)? {
                Role::Member(root) => scatter::scatter(&self.local(), send, into, root).await?,
                Role::Root => self.intercomm().scatter_here(send).await,
                Role::Remote(root) => {
                    self.intercomm().scatter_from(not_in_place(into)?, root).await?
                }
                Role::Idle => {}
            }
            self.outcome()
        }
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub unsafe fn scatterv(
        &self,
        send: Blocks<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            match self.role(root)? {
                Role::Member(root) => scatter::linear(&self.local(), send, into, root).await,
                Role::Root => scatter::send_each(&self.intercomm().remote, send, None).await,
                Role::Remote(root) => {
                    self.intercomm().remote.recv_at_most(not_in_place(into)?, root).await
                }
                Role::Idle => {}
            }
            self.outcome()
        }
    }

    /// Also allgatherv. Either every rank gives [`Blocks::Even`] or none does.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn allgather(&self, send: Option<Buffer<'_>>, into: Blocks<'_>) -> Result<()> {
        match self.remote {
            None => allgather::allgather(&self.local(), send, into).await?,
            Some(_) => self.intercomm().allgather(not_in_place(send)?, into).await?,
        }
        self.outcome()
    }

    /// Also alltoallv and alltoallw. Either every rank gives [`Blocks::Even`] or none does.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn alltoall(&self, send: Option<Blocks<'_>>, into: Blocks<'_>) -> Result<()> {
        match self.remote {
            None => alltoall::alltoall(&self.local(), send, into).await?,
            Some(_) => self.intercomm().alltoall(not_in_place(send)?, into).await,
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn reduce(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
        root: Root,
    ) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => {
                reduce::reduce(&self.local(), send.unwrap_or(into), into, op, root).await?
            }
            Role::Root => self.intercomm().remote.recv(into, LEADER).await,
            Role::Remote(root) => self.intercomm().reduce_to(not_in_place(send)?, op, root).await?,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub unsafe fn allreduce(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            match self.remote {
                None => allreduce::allreduce(&self.local(), send.unwrap_or(into), into, op).await?,
                Some(_) => self.intercomm().allreduce(not_in_place(send)?, into, op).await?,
            }
            self.outcome()
        }
    }

    /// `send` is the whole vector and `into` has this rank's share. In place, `into` is the whole.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn reduce_scatter(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        shares: Shares<'_>,
        op: &Op,
    ) -> Result<()> {
        let input = Partition::new(send.unwrap_or(into), shares, self.size());
        match (self.remote, send) {
            (None, Some(_)) => {
                reduce_scatter::reduce_scatter(&self.local(), &input, into, op).await?
            }
            (None, None) => reduce_scatter::in_place(&self.local(), &input, op).await?,
            (Some(_), _) => {
                not_in_place(send)?;
                self.intercomm().reduce_scatter(&input, into, op).await?;
            }
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn scan(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        scan::scan(&self.intracomm()?, send.unwrap_or(into), into, op).await?;
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn exscan(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        scan::exscan(&self.intracomm()?, send.unwrap_or(into), into, op).await?;
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn neighbor_allgather(
        &self,
        neighbors: Neighbors<'_>,
        send: Buffer<'_>,
        into: Blocks<'_>,
    ) -> Result<()> {
        neighbor::exchange(&self.intracomm()?, neighbors, Outgoing::Same(send), into).await;
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn neighbor_alltoall(
        &self,
        neighbors: Neighbors<'_>,
        send: Blocks<'_>,
        into: Blocks<'_>,
    ) -> Result<()> {
        neighbor::exchange(&self.intracomm()?, neighbors, Outgoing::Each(send), into).await;
        self.outcome()
    }
}

fn not_in_place<T>(buffer: Option<T>) -> Result<T> {
    buffer.ok_or_else(|| error!(Buffer, "MPI_IN_PLACE is not allowed on an intercommunicator"))
}
