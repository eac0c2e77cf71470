//! A link on one reliable datagram endpoint of libfabric, for EFA, Slingshot and Omni-Path.
//! docs/internals/ofi.md describes it.
//!
//! | Part | Modules |
//! |---|---|
//! | Starting | `choice`, `opening` |
//! | Messages | `pair`, `sending`, `receiving` |
//! | Reads and writes | `transfers`, `regions` |
//! | What the provider holds | `operations`, `buffers` |
//! | Progress and failure | `waking`, `failover` |

mod buffers;
mod choice;
mod failover;
mod opening;
mod operations;
mod pair;
mod receiving;
mod regions;
mod sending;
mod transfers;
mod waking;

use std::os::fd::BorrowedFd;
use std::time::Instant;

use foldhash::HashMap;
use slab::Slab;
use weft_fabric::Endpoint;

pub use self::choice::Wish;
pub use self::regions::may_pin_across_forks;

use self::buffers::Buffers;
use self::failover::Ending;
use self::operations::{Operation, Operations};
use self::pair::Pair;
use self::regions::Regions;
use self::transfers::Transfer;
use self::waking::{Need, Waking};
use crate::advice::Advice;
use crate::link::{
    Activity, Batch, Datagrams, Events, Introduction, Link, LinkKind, PeerInfo, Proof,
};
use crate::memory::Memory;
use crate::peer::Peer;
use crate::peer_map::PeerMap;
use crate::post::{Access, RemoteKey, Token};

/// An address starts with a fingerprint of what both ends must have in common.
const DIALECT_BYTES: usize = 8;

pub struct Ofi {
    /// `None` once it has been closed.
    endpoint: Option<Endpoint>,
    buffers: Buffers,
    operations: Operations,
    regions: Regions,
    waking: Waking,
    pairs: PeerMap<Box<Pair>>,
    /// The peers with something to post, or with an error to report.
    unposted: Vec<Peer>,
    idle_receives: Vec<Operation>,
    /// Messages that have come ahead of their turn, by their numbers.
    early: HashMap<(Peer, u32), Box<[u8]>>,
    transfers: Slab<Transfer>,

    endings: HashMap<Peer, Ending>,
    /// Hosts where a living rank has never been reached, with the symptom.
    silent_hosts: HashMap<String, String>,
    /// The last one that named no peer.
    stray_error: Option<String>,
    has_waited_until: Option<Instant>,

    me: Peer,
    proof: Proof,
    polls: u64,
    /// Those under way to peers that still have a pair.
    sends: u32,
    /// Counts the long parts of transfers that have completed, with any peer.
    long_parts: u32,

    message_bytes: usize,
    inject_bytes: usize,
    transfer_bytes: usize,
    burst: u32,
    has_multi_receive: bool,
    eager_limit: usize,
    address: Vec<u8>,
    detail: String,
}

// SAFETY: its pointers lead to its own buffers and records, or to memory that is lent to it. None
// is tied to a thread.
unsafe impl Send for Ofi {}

impl Ofi {
    #[cold]
    fn add_pair(&mut self, peer: Peer, introduction: Introduction) -> bool {
        let Introduction { host, address, proof, greeting } = introduction;
        let name = address.strip_prefix(&self.address[..DIALECT_BYTES]);
        let inserted = match (self.obstacle(host), name, &mut self.endpoint) {
            (Some(obstacle), ..) => Err(obstacle),
            (None, Some(name), Some(endpoint)) => {
                endpoint.insert(name).map_err(|it| it.to_string())
            }
            _ => Err("the two have different providers, or different kinds of address".to_owned()),
        };
        match inserted {
            Ok(address) => {
                *self.pairs.slot(peer) = Some(Pair::new(address, proof, greeting).into())
            }
            Err(symptom) => self.refuse(peer, symptom),
        }
        self.pairs.get(peer).is_some()
    }
}

impl Drop for Ofi {
    /// Before the memory that the provider has.
    fn drop(&mut self) {
        self.close_endpoint();
    }
}

impl Datagrams for Ofi {
    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }
}

impl Link for Ofi {
    fn kind(&self) -> LinkKind {
        LinkKind::Connectionless
    }

    fn identify(&mut self, me: Peer, proof: Proof) {
        (self.me, self.proof) = (me, proof);
    }

    fn open(&mut self, peer: Peer, introduction: Introduction) -> bool {
        self.add_pair(peer, introduction)
    }

    fn detail(&self) -> String {
        self.detail.clone()
    }

    fn connect(&mut self, peer: Peer, info: PeerInfo, _: Instant, events: &mut impl Events) {
        self.begin_wireup(peer, info, events);
    }

    fn handle_message(&mut self, peer: Peer, message: &[u8], events: &mut impl Events) {
        self.continue_wireup(peer, message, events);
    }

    fn close(&mut self, peer: Peer, events: &mut impl Events) {
        self.end_pair(peer, false, events);
    }

    fn give_up(&mut self, peer: Peer, events: &mut impl Events) {
        self.end_pair(peer, true, events);
    }

    fn fail_path(&mut self, peer: Peer, symptom: Option<String>, events: &mut impl Events) {
        self.break_pair(peer, symptom.unwrap_or_else(|| self.symptom_of_silence()), events);
    }

    fn activity(&self, peer: Peer) -> Activity {
        self.pairs.get(peer).map_or_else(Activity::default, |pair| Activity {
            has_transfers: pair.transfers > 0,
            // Its transfers may be sharing the adapter with those of thousands of others.
            steps: pair.steps.wrapping_add(if pair.parts > 0 { self.long_parts } else { 0 }),
        })
    }

    #[inline(never)]
    unsafe fn send(&mut self, peer: Peer, batch: Batch) -> bool {
        // SAFETY: a batch lies in the pool, and nothing writes to it during this call.
        self.send_batch(peer, unsafe { std::slice::from_raw_parts(batch.start, batch.len) })
    }

    #[inline(never)]
    fn send_copy(&mut self, peer: Peer, bytes: &[u8]) -> bool {
        self.send_batch(peer, bytes)
    }

    #[inline(never)]
    fn poll(&mut self, events: &mut impl Events) -> bool {
        self.polls += 1;
        let has_posted = !self.unposted.is_empty() && self.post_waiting(events);
        let happened = self.take_completions(events) || has_posted;
        if happened {
            self.waking.idle_since = None;
        }
        happened
    }

    fn service(&mut self, now: Instant, _: &mut impl Events) {
        self.waking.service(!self.unposted.is_empty());
        self.buffers.service(now);
        self.regions.service(now);
    }

    fn control_fd(&self) -> BorrowedFd<'_> {
        self.waking.reminder_fd()
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        self.waking.nap_fd()
    }

    fn second_data_fd(&self) -> Option<BorrowedFd<'_>> {
        self.endpoint.as_ref()?.wait_fd()
    }

    fn prepare_sleep(&mut self) -> bool {
        let Some(endpoint) = &mut self.endpoint else { return true };
        let has_refused = !(self.unposted.is_empty() && self.idle_receives.is_empty());
        self.waking.start_nap(match endpoint.wait_fd() {
            Some(_) if !has_refused => Need::Rare,
            None if self.regions.is_exposed() || !self.transfers.is_empty() => Need::Constant,
            _ => Need::Usual,
        });
        endpoint.may_wait()
    }

    #[inline]
    fn eager_limit(&self, _: Peer) -> usize {
        self.eager_limit
    }

    fn advise(&mut self, _: Peer, memory: Memory) -> Advice {
        self.regions.advise(memory)
    }

    unsafe fn register(&mut self, _: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        // SAFETY: the contract is the same.
        unsafe { self.regions.expose(memory, access) }
    }

    fn deregister(&mut self, _: Peer, rkey: &RemoteKey) {
        self.regions.withdraw(rkey);
    }

    unsafe fn read(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `into` stays writable until the token is reported.
        unsafe { self.start_transfer((peer, false), (rkey, offset), into, token) }.is_some()
    }

    unsafe fn write(
        &mut self,
        peer: Peer,
        rkey: &RemoteKey,
        offset: usize,
        from: Memory,
        token: Token,
    ) -> bool {
        // SAFETY: `from` stays readable until the token is reported.
        unsafe { self.start_transfer((peer, true), (rkey, offset), from, token) }.is_some()
    }
}
