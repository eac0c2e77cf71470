//! Which buffers the registration cache keeps.

use std::ops::Range;

use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{IWARP, ROCE, with_memlock};
use weft_transport::link::Link;
use weft_transport::{Access, Peer};

use crate::PEER;
use crate::rig::Rig;

const MIB: usize = 1 << 20;

struct Sender {
    rig: Rig,
    memory: Vec<u8>,
}

impl Sender {
    fn new(profile: Profile) -> Self {
        let mut rig = Rig::new([profile; 2]);
        rig.connect(PEER);
        Self { rig, memory: vec![0; 8 * MIB] }
    }

    /// Registers each range in turn, as for a send, and says how many registrations that took.
    fn send(&mut self, ranges: impl IntoIterator<Item = Range<usize>>) -> usize {
        let before = self.rig.world().rdma.registrations;
        for range in ranges {
            // SAFETY: the other side never gets the key.
            let rkey =
                unsafe { self.rig.register((0, PEER), &mut self.memory[range], Access::Read) };
            self.rig.links[0].deregister(PEER, &rkey.unwrap());
        }
        self.rig.world().rdma.registrations - before
    }

    fn discard(&mut self, range: Range<usize>) {
        self.rig.world().rdma.discard(0, &self.memory[range]);
    }
}

#[test]
fn overlapping_buffers_are_all_kept_until_their_own_pages_change() {
    let mut sender = Sender::new(ROCE);
    let buffers = || [0..1000, 900..2000, 1900..3000];
    assert_eq!([sender.send(buffers()), sender.send(buffers())], [3, 0]);
    assert_eq!(sender.send([10..20, 950..1950]), 0);
    sender.discard(950..951);
    assert_eq!([sender.send([1900..3000, 2000..2001]), sender.send(buffers())], [0, 2]);
}

#[test]
fn a_longer_buffer_replaces_those_within_it() {
    let mut sender = Sender::new(ROCE);
    let before = sender.rig.pinned_bytes(0);
    assert_eq!(sender.send([100..200, 300..400, 450..600, 100..500, 120..130]), 4);
    assert_eq!(sender.rig.pinned_bytes(0), before + 400 + 150);
}

#[test]
fn the_least_recently_used_buffer_makes_room() {
    let mut sender = Sender::new(with_memlock(ROCE, 8 << 20));
    let block = |number: usize| number * MIB..(number + 1) * MIB;
    assert_eq!(sender.send([0, 1, 2, 3, 0, 4].map(block)), 5);
    assert_eq!([sender.send([0, 2, 3, 4].map(block)), sender.send([1].map(block))], [0, 1]);
}

#[test]
fn a_connection_that_finds_no_memory_empties_the_cache() {
    const LIMIT: u64 = 8 << 20;
    let mut sender = Sender::new(with_memlock(IWARP, LIMIT));
    assert_eq!(sender.send([0..MIB, 0..MIB]), 1);
    let rig = &mut sender.rig;
    // Another library pins the rest.
    rig.world().rdma.pinned_bytes.insert(0, LIMIT);
    rig.start_connecting(Peer(PEER.0 + 1));
    rig.until(|logs| !logs[0].failures.is_empty());
    rig.turn();
    assert_eq!(rig.pinned_bytes(0), LIMIT - MIB as u64);
}

#[test]
fn the_number_of_regions_is_bounded() {
    let mut sender = Sender::new(ROCE);
    let before = sender.rig.pinned_bytes(0);
    sender.send((0..5000).map(|start| start..start + 1));
    assert_eq!(sender.rig.pinned_bytes(0), before + 1024);
}

#[test]
fn a_buffer_that_is_discarded_after_each_use_is_left_out_for_a_while() {
    let mut sender = Sender::new(ROCE);
    let uses = |count| std::iter::repeat_n(0..MIB, count);
    sender.send(uses(1));
    sender.discard(0..MIB);
    assert_eq!([sender.send(uses(16)), sender.send(uses(100))], [16, 1]);
}

#[test]
fn without_a_monitor_nothing_is_kept() {
    let mut sender = Sender::new(Profile { has_monitor: false, ..ROCE });
    let before = sender.rig.pinned_bytes(0);
    // SAFETY: the other side never gets the key.
    let first = unsafe { sender.rig.register((0, PEER), &mut sender.memory, Access::Read) };
    assert_eq!(first, None, "the first buffer, which finds that there is no monitor, is copied");
    assert_eq!(sender.send([0..MIB, 0..MIB]), 2);
    assert_eq!(sender.rig.pinned_bytes(0), before);
}
