//! A link between ranks 0 and 1 that lives in memory, and fails on request.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::event::{EventfdFlags, eventfd};

use crate::link::{Activity, Batch, Events, LINK_HEADER_BYTES, Link, LinkFailure, PeerInfo};
use crate::memory::Memory;
use crate::peer::Peer;
use crate::post::{Access, RemoteKey, Token};

const CREDITS: usize = 4;

/// Each array is by rank.
#[derive(Default)]
pub struct Wire {
    inboxes: [VecDeque<Vec<u8>>; 2],
    /// The rank notices a cut at its next poll.
    pub breaks: [bool; 2],
    pub is_cut: bool,
    is_open: [bool; 2],
    pub closings: [usize; 2],
    pub batches: usize,
}

pub struct FakeLink {
    rank: usize,
    wire: Arc<Mutex<Wire>>,
    never_readable: OwnedFd,
}

impl FakeLink {
    pub fn new(rank: usize, wire: &Arc<Mutex<Wire>>) -> Self {
        Self {
            rank,
            wire: wire.clone(),
            never_readable: eventfd(0, EventfdFlags::CLOEXEC).unwrap(),
        }
    }

    pub fn absent() -> Result<Self, LinkFailure> {
        Err(LinkFailure::new("there is no device", false))
    }
}

impl crate::link::Datagrams for FakeLink {}

impl Link for FakeLink {
    fn connect(&mut self, peer: Peer, peer_info: PeerInfo, _: Instant, events: &mut impl Events) {
        let mut wire = self.wire.lock().unwrap();
        assert!(!std::mem::replace(&mut wire.is_open[self.rank], true));
        wire.inboxes[self.rank].clear();
        events.send_message(peer, &[peer_info.is_leader.into()]);
    }

    fn handle_message(&mut self, peer: Peer, message: &[u8], events: &mut impl Events) {
        assert_eq!(message, [u8::from(self.rank == 1)]);
        if self.wire.lock().unwrap().is_cut {
            events.failed(peer, LinkFailure::new("somebody saw the cable pulled", true));
        } else {
            events.ready(peer, "fake0".to_owned());
        }
    }

    fn close(&mut self, _: Peer, _: &mut impl Events) {
        let mut wire = self.wire.lock().unwrap();
        assert!(std::mem::take(&mut wire.is_open[self.rank]));
        wire.closings[self.rank] += 1;
    }

    fn fail_path(&mut self, peer: Peer, _: Option<String>, events: &mut impl Events) {
        events.broken(peer);
    }

    fn activity(&self, _: Peer) -> Activity {
        Activity::default()
    }

    unsafe fn send(&mut self, peer: Peer, batch: Batch) -> bool {
        // SAFETY: the batch is valid, and its first bytes are the link's.
        let bytes = unsafe { std::slice::from_raw_parts_mut(batch.start, batch.len) };
        bytes[..LINK_HEADER_BYTES].fill(0xff);
        self.send_copy(peer, bytes)
    }

    fn send_copy(&mut self, peer: Peer, bytes: &[u8]) -> bool {
        let mut wire = self.wire.lock().unwrap();
        assert!(wire.is_open[self.rank]);
        let has_room = wire.inboxes[peer.index()].len() < CREDITS;
        wire.inboxes[peer.index()].extend(has_room.then(|| bytes.to_vec()));
        wire.batches += usize::from(has_room);
        has_room
    }

    fn poll(&mut self, events: &mut impl Events) -> bool {
        let (mut wire, peer) = (self.wire.lock().unwrap(), Peer(1 - self.rank as u32));
        if !wire.is_open[self.rank] {
            return false;
        }
        if std::mem::take(&mut wire.breaks[self.rank]) {
            wire.is_cut = true;
            events.broken(peer);
            return true;
        }
        wire.inboxes[self.rank].pop_front().map(|batch| events.batch(peer, &batch)).is_some()
    }

    fn service(&mut self, _: Instant, _: &mut impl Events) {}

    fn control_fd(&self) -> BorrowedFd<'_> {
        self.never_readable.as_fd()
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        self.never_readable.as_fd()
    }

    fn prepare_sleep(&mut self) -> bool {
        false
    }

    fn eager_limit(&self, _: Peer) -> usize {
        1234
    }

    unsafe fn register(&mut self, _: Peer, _: Memory, _: Access) -> Option<RemoteKey> {
        None
    }

    fn deregister(&mut self, _: Peer, _: &RemoteKey) {}

    unsafe fn read(&mut self, _: Peer, _: &RemoteKey, _: usize, _: Memory, _: Token) -> bool {
        false
    }

    unsafe fn write(&mut self, _: Peer, _: &RemoteKey, _: usize, _: Memory, _: Token) -> bool {
        false
    }
}
