//! The collective operations on buffers, for one group or two.

use std::sync::OnceLock;

use super::algorithm::inter::{Bridge, LEADER};
use super::algorithm::neighbor::{self, Neighbors, Outgoing};
use super::algorithm::{
    allgather, allreduce, alltoall, barrier, bcast, gather, leaders, reduce, reduce_scatter, scan,
    scatter,
};
use super::blocks::{Blocks, Shares, Split};
use super::hosts::Hosts;
use super::link::Link;
use super::messenger::Messenger;
use super::selection;
use crate::datatype::Buffer;
use crate::group::Group;
use crate::op::Op;
use crate::process::{Context, Process};
use crate::{Error, Result, error};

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
    messenger: &'a dyn Messenger,
    /// See [`Link::waiter`].
    pub(super) waiter: Option<&'a Process>,
    context: Context,
    tag: i32,
    rank: usize,
    local: &'a Group,
    pub(super) remote: Option<&'a Group>,
    pub(super) is_crowded: bool,
    /// Only without `remote`.
    pub(super) hosts: Option<&'a Hosts>,
    failure: OnceLock<Error>,
}

/// What a rank does in a rooted operation.
enum Role<'a> {
    /// A member of the only group, with the root's rank.
    Member(usize),
    Root(Bridge<'a>),
    /// A member of the group that faces the root, with the root's rank.
    Facing(Bridge<'a>, usize),
    Idle,
}

impl<'a> Exchange<'a> {
    #[inline]
    pub(super) fn new(
        messenger: &'a dyn Messenger,
        context: Context,
        tag: u32,
        rank: usize,
        local: &'a Group,
        remote: Option<&'a Group>,
    ) -> Self {
        // The low bit is for messages between groups, whose ranks would be taken for local ones.
        Self {
            messenger,
            waiter: None,
            context,
            tag: (tag << 1) as i32,
            rank,
            local,
            remote,
            is_crowded: false,
            hosts: None,
            failure: OnceLock::new(),
        }
    }

    /// For the simulator, whose member `rank` has a `messenger` and no [`Process`].
    pub fn over(
        messenger: &'a dyn Messenger,
        context: Context,
        (rank, group): (usize, &'a Group),
        hosts: Option<&'a Hosts>,
    ) -> Self {
        Self { hosts, ..Self::new(messenger, context, 0, rank, group, None) }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    pub fn size(&self) -> usize {
        self.local.size()
    }

    /// The link within the local group.
    #[inline]
    pub(super) fn link(&self) -> Link<'_> {
        let Self { messenger, waiter, context, tag, rank, local: peers, is_crowded, .. } = *self;
        let failure = &self.failure;
        Link { messenger, waiter, context, tag, rank, peers, subset: None, is_crowded, failure }
    }

    #[inline]
    pub(super) fn bridge(&self) -> Option<Bridge<'_>> {
        let remote = Link { tag: self.tag | 1, peers: self.remote?, ..self.link() };
        Some(Bridge { local: self.link(), remote })
    }

    #[inline]
    pub(super) fn outcome(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn role(&self, root: Root) -> Result<Role<'_>> {
        match (self.bridge(), root) {
            (None, Root::Rank(root)) => Ok(Role::Member(root)),
            (None, _) => Err(error!(Root, "the root of an intracommunicator must be a rank")),
            (Some(bridge), Root::Rank(root)) => Ok(Role::Facing(bridge, root)),
            (Some(bridge), Root::Here) => Ok(Role::Root(bridge)),
            (Some(_), Root::Null) => Ok(Role::Idle),
        }
    }

    fn only_link(&self) -> Result<Link<'_>> {
        match self.remote {
            None => Ok(self.link()),
            Some(_) => Err(error!(Comm, "comm is an intercommunicator")),
        }
    }

    pub async fn barrier(&self) -> Result<()> {
        match (self.bridge(), self.hosts) {
            (None, None) => barrier::barrier(&self.link()).await?,
            (None, Some(hosts)) => leaders::barrier(&self.link(), hosts).await?,
            (Some(bridge), _) => bridge.barrier().await?,
        }
        self.outcome()
    }

    /// # Safety
    /// Until the future ends, the buffers that the operation reads must be readable, and those
    /// that it writes must be writable and used by nothing else. It must be polled to its end.
    pub async unsafe fn bcast(&self, buffer: Buffer<'_>, root: Root) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => match self.hosts {
                Some(hosts) => leaders::bcast(&self.link(), hosts, buffer, root).await?,
                None => bcast::bcast(&self.link(), buffer, root).await?,
            },
            Role::Root(bridge) => bridge.remote.send(buffer, LEADER).await,
            Role::Facing(bridge, root) => bridge.bcast_from(buffer, root).await?,
            Role::Idle => {}
        }
        self.outcome()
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
            Role::Member(root) => gather::gather(&self.link(), send, into, root).await?,
            Role::Root(bridge) => bridge.gather_here(into).await,
            Role::Facing(bridge, root) => bridge.gather_to(apart(send)?, root).await?,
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
            Role::Member(root) => gather::direct(&self.link(), send, into, root).await,
            Role::Root(bridge) => gather::receive_each(&bridge.remote, into, None).await,
            Role::Facing(bridge, root) => bridge.remote.send(apart(send)?, root).await,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// `send` is the first of the root's equal blocks.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn scatter(
        &self,
        send: Buffer<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => scatter::scatter(&self.link(), send, into, root).await?,
            Role::Root(bridge) => bridge.scatter_here(send).await,
            Role::Facing(bridge, root) => bridge.scatter_from(apart(into)?, root).await?,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn scatterv(
        &self,
        send: Blocks<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> Result<()> {
        match self.role(root)? {
            Role::Member(root) => scatter::direct(&self.link(), send, into, root).await,
            Role::Root(bridge) => scatter::send_each(&bridge.remote, send, None).await,
            Role::Facing(Bridge { remote, .. }, root) => {
                remote.finish(remote.start_receive_at_most(apart(into)?, root)).await;
            }
            Role::Idle => {}
        }
        self.outcome()
    }

    /// Also allgatherv. Either every rank gives [`Blocks::Even`] or none does.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn allgather(&self, send: Option<Buffer<'_>>, into: Blocks<'_>) -> Result<()> {
        match self.bridge() {
            None => allgather::allgather(&self.link(), send, into).await?,
            Some(bridge) => bridge.allgather(apart(send)?, into).await?,
        }
        self.outcome()
    }

    /// Also alltoallv and alltoallw. Either every rank gives [`Blocks::Even`] or none does.
    ///
    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn alltoall(&self, send: Option<Blocks<'_>>, into: Blocks<'_>) -> Result<()> {
        match self.bridge() {
            None => alltoall::alltoall(&self.link(), send, into).await?,
            Some(bridge) => bridge.alltoall(apart(send)?, into).await,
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
                reduce::reduce(&self.link(), send.unwrap_or(into), into, op, root).await?
            }
            Role::Root(bridge) => bridge.remote.receive(into, LEADER).await,
            Role::Facing(bridge, root) => bridge.reduce_to(apart(send)?, op, root).await?,
            Role::Idle => {}
        }
        self.outcome()
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    pub async unsafe fn allreduce(
        &self,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
    ) -> Result<()> {
        let input = send.unwrap_or(into);
        let hosts = self.hosts.filter(|hosts| {
            selection::reduces_by_host(into.len(), op.is_commutative() || hosts.are_in_order)
        });
        match (self.bridge(), hosts) {
            (None, None) => allreduce::allreduce(&self.link(), input, into, op).await?,
            (None, Some(hosts)) => {
                leaders::allreduce(&self.link(), hosts, (input, into), op).await?
            }
            (Some(bridge), _) => bridge.allreduce(apart(send)?, into, op).await?,
        }
        self.outcome()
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
        let input = Split { whole: send.unwrap_or(into), shares, ranks: self.size() };
        match (self.bridge(), send) {
            (None, Some(_)) => {
                reduce_scatter::reduce_scatter(&self.link(), &input, into, op).await?
            }
            (None, None) => reduce_scatter::in_place(&self.link(), &input, op).await?,
            (Some(bridge), _) => {
                apart(send)?;
                bridge.reduce_scatter(&input, into, op).await?;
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
        scan::scan(&self.only_link()?, send.unwrap_or(into), into, op).await?;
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
        scan::exscan(&self.only_link()?, send.unwrap_or(into), into, op).await?;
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
        neighbor::exchange(&self.only_link()?, neighbors, Outgoing::Same(send), into).await;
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
        neighbor::exchange(&self.only_link()?, neighbors, Outgoing::Each(send), into).await;
        self.outcome()
    }
}

fn apart<T>(buffer: Option<T>) -> Result<T> {
    buffer.ok_or_else(|| error!(Buffer, "MPI_IN_PLACE is not allowed on an intercommunicator"))
}
