//! Small blocking collectives with no future, whose frames would cost more than the messages.
//!
//! Each sends the messages of the [`Exchange`] method that it is named after, so the ranks need not
//! agree on using it. It returns false if it has done nothing, and that method must run.

use super::algorithm::{allreduce, barrier, bcast, scatter};
use super::blocks::Blocks;
use super::exchange::{Exchange, Root};
use crate::datatype::Buffer;
use crate::op::Op;
use crate::process::Process;

impl Exchange<'_> {
    #[inline(always)]
    fn is_flat(&self) -> bool {
        self.remote.is_none() && self.hosts.is_none()
    }

    #[inline(always)]
    pub(super) fn barrier_at_once(&self, process: &Process) -> bool {
        self.is_flat() && barrier::at_once(&self.link(), process)
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub(super) unsafe fn bcast_at_once(
        &self,
        process: &Process,
        buffer: Buffer<'_>,
        root: Root,
    ) -> bool {
        let Root::Rank(root) = root else { return false };
        self.is_flat() && bcast::at_once(&self.link(), process, buffer, root)
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub(super) unsafe fn scatter_at_once(
        &self,
        process: &Process,
        send: Buffer<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> bool {
        let (None, Root::Rank(root)) = (self.remote, root) else { return false };
        scatter::at_once(&self.link(), process, (send, into), root)
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub(super) unsafe fn scatterv_at_once(
        &self,
        process: &Process,
        send: Blocks<'_>,
        into: Option<Buffer<'_>>,
        root: Root,
    ) -> bool {
        let (None, Root::Rank(root)) = (self.remote, root) else { return false };
        scatter::direct_at_once(&self.link(), process, (send, into), root)
    }

    /// # Safety
    /// As for [`Exchange::bcast`].
    #[inline(always)]
    pub(super) unsafe fn allreduce_at_once(
        &self,
        process: &Process,
        send: Option<Buffer<'_>>,
        into: Buffer<'_>,
        op: &Op,
    ) -> bool {
        self.is_flat()
            && allreduce::at_once(&self.link(), process, (send.unwrap_or(into), into), op)
    }
}
