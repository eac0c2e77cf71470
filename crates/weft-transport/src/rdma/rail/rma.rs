//! Starts RDMA reads and writes on a rail, and measures what its calls cost.

use std::sync::Arc;

use weft_verbs::{Access, Device};

use super::Rail;
use crate::advice::Pieces;
use crate::link::{Events, LINK_HEADER_BYTES};
use crate::rdma::connection::Kind;
use crate::rdma::costs::{TRIALS, timed};
use crate::rdma::memory::cache::Target;
use crate::rdma::memory::region::MemoryRegion;
use crate::rdma::stripes::TransferHandle;
use crate::rdma::transfers::{Direction, TransferRequest};

impl<D: Device> Rail<D> {
    /// This rail as the registration cache sees it, under its `number`.
    pub fn target(&self, number: u32) -> Target<'_> {
        Target {
            rail: number,
            domain: self.device.domain(),
            cached_access: Access { remote_read: true, ..self.sink_access },
            most_regions: self.device.most_regions(),
        }
    }

    /// What a transfer's local memory must allow.
    pub fn local_access(&self, direction: Direction) -> Access {
        match direction {
            Direction::Read => self.sink_access,
            Direction::Write => Access::LOCAL_READ,
        }
    }

    /// False if the transfer cannot be made. With no `region` it is copied through staging slots.
    ///
    /// # Safety
    /// The local memory lies in `region`, and stays valid for `direction` until the transfer ends.
    pub unsafe fn start_transfer(
        &mut self,
        index: usize,
        request: TransferRequest,
        handle: TransferHandle,
        region: Option<Arc<MemoryRegion>>,
    ) -> bool {
        let (connection, len) = (&mut self.connections[index], request.local.len());
        let is_range = len > 0 && request.remote.checked_add(len as u64).is_some();
        if !(is_range && connection.is_open() && connection.transfers.are_possible()) {
            return false;
        }
        // SAFETY: `push` has this function's contract on the local memory.
        unsafe { connection.transfers.push(request, handle, region) };
        self.advance(index, true);
        true
    }

    /// Posts what a connection's transfers have ready, and notes it if the next poll is to go on.
    fn advance(&mut self, index: usize, more_may_follow: bool) {
        let connection = &mut self.connections[index];
        let queues = (&mut connection.queue, &mut self.staging);
        let advanced = connection.transfers.advance(&self.device, queues, more_may_follow);
        if advanced == Ok(true) {
            connection.note_local_wait();
            self.hold_up(index);
        }
        self.check(index, advanced);
    }

    pub(super) fn hold_up(&mut self, index: usize) {
        if !std::mem::replace(&mut self.connections[index].is_held_up, true) {
            self.held_up.push_back(index);
        }
    }

    /// Ends the transfers that are held up for good.
    #[inline(never)]
    pub(super) fn fail_unreachable(&mut self, events: &mut impl Events) {
        for &index in &self.held_up {
            if let Some(connection) = self.connections.get_mut(index) {
                connection.transfers.fail_unreachable(&mut self.staging, events);
            }
        }
    }

    #[inline(never)]
    pub(super) fn advance_held_up(&mut self) {
        for _ in 0..self.held_up.len() {
            let index = self.held_up.pop_front().expect("each turn puts back at most one");
            if let Some(connection) = self.connections.get_mut(index).filter(|it| it.is_open()) {
                connection.is_held_up = false;
                self.advance(index, false);
            }
        }
    }

    /// Whether copying through registered buffers fills a link of this rate. The first call
    /// times some empty messages on the connection.
    pub fn copying_fills(&mut self, index: usize, megabits: u32) -> bool {
        if self.costs.post.is_none() {
            let (runtime, connection) = (&*self.registrar.runtime, &mut self.connections[index]);
            let (mut outcome, empty) = (Ok(0), [0; LINK_HEADER_BYTES]);
            let trial = |_| {
                (outcome.is_ok() && connection.can_send()).then(|| {
                    let post =
                        || connection.send_copy(&self.device, Kind::SmallProbe, &empty, false);
                    let time;
                    (outcome, time) = timed(runtime, post);
                    time
                })
            };
            self.costs.post = (0..TRIALS).map_while(trial).min();
            self.check(index, outcome);
        }
        self.costs.copying_fills(megabits)
    }

    /// How to register `len` bytes for one use, if that beats copying them over a link of this rate.
    pub fn pieces(&mut self, megabits: u32, len: usize) -> Option<Pieces> {
        self.costs.pieces((self.device.domain(), self.sink_access), megabits, len)
    }
}
