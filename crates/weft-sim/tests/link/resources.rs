//! What connections take of the adapter, of pinned memory and of the time under the engine's lock.

use std::time::Duration;

use weft_sim::rdma::Profile;
use weft_sim::rdma::costs::Resource;
use weft_sim::rdma::profile::{CONNECTX_6, INFINIBAND, IWARP, MEAGRE, QEDR, ROCE};
use weft_transport::Peer;
use weft_transport::link::Link;

use crate::PEER;
use crate::rig::Rig;

impl Rig {
    fn connect_all(&mut self, count: usize) -> Vec<Peer> {
        let (peers, before) =
            (Vec::from_iter((0..count as u32).map(Peer)), self.logs[0].ready.len());
        peers.iter().for_each(|&peer| self.start_connecting(peer));
        self.until(|logs| logs.iter().all(|log| log.ready.len() == before + count));
        peers
    }
}

#[test]
fn connecting_and_closing_make_no_slow_call_under_the_lock() {
    for profile in [ROCE, IWARP] {
        let mut rig = Rig::new([profile; 2]);
        // The pool of the connections' pages has then grown to 8.
        rig.connect_all(5);
        let before = rig.world().slow_calls_under_lock;
        for peer in (5..25).map(Peer) {
            rig.connect(peer);
            rig.disconnect(peer);
            (0..30).for_each(|_| rig.turn());
        }
        let world = rig.world();
        assert_eq!((world.slow_calls_under_lock, world.rdma.pairs.len()), (before, 2 * 5));
    }
}

#[test]
fn a_connection_waits_for_the_firmware_and_the_rank_does_not() {
    let mut rig = Rig::new([CONNECTX_6; 2]);
    let backlog = Duration::from_secs(2);
    rig.world().rdma.clocks.set(Resource::Firmware(0, 0), backlog);
    rig.start_connecting(PEER);
    (0..10).for_each(|_| rig.turn());
    assert!(rig.world().rdma.clocks.free_at(Resource::Core(0)) < backlog / 2);
    assert!(rig.until(|logs| !logs[0].ready.is_empty()) > backlog / 2);
}

#[test]
fn a_pair_that_is_closed_while_its_queue_pair_is_made_leaves_nothing() {
    for turns in 0..8 {
        let mut rig = Rig::new([MEAGRE; 2]);
        rig.start_connecting(PEER);
        (0..turns).for_each(|_| rig.turn());
        rig.disconnect(PEER);
        (0..30).for_each(|_| rig.turn());
        assert_eq!(rig.world().rdma.pairs.len(), 0);
        rig.connect(PEER);
    }
}

#[test]
fn a_full_card_is_seldom_asked_and_costs_no_inline_data_later() {
    let mut rig = Rig::new([ROCE; 2]);
    *rig.world().rdma.pair_counts.get_mut(&(0, 0)).unwrap() += ROCE.queue_pairs;
    let before = rig.world().rdma.pair_requests;
    for (count, peer) in (0..10).step_by(2).map(Peer).enumerate() {
        rig.start_connecting(peer);
        rig.until(|logs| logs[1].failures.len() > count);
    }
    assert_eq!(rig.world().rdma.pair_requests - before, 4);
    assert!(rig.logs[1].failures.iter().all(|failure| !failure.is_transient));
    assert_eq!(rig.logs[0].warnings.len(), 1);

    *rig.world().rdma.pair_counts.get_mut(&(0, 0)).unwrap() -= ROCE.queue_pairs;
    (0..50).for_each(|_| rig.turn());
    rig.connect(Peer(20));
    assert!(rig.world().rdma.pairs.values().all(|pair| pair.sizes.inline_bytes == 220));
}

#[test]
fn a_rank_keeps_to_its_share_of_the_card_while_its_peers_change() {
    let mut rig = Rig::with_rails(Profile { costs: None, ..QEDR }, 1, [0, 0]);
    let budget = rig.links[0].most_peers() as u32;
    rig.connect_all(budget as usize);
    for peer in 0..100 {
        rig.disconnect(Peer(peer));
        rig.connect(Peer(peer + budget));
    }
    assert!(128 * rig.world().rdma.peak_pair_count < QEDR.queue_pairs / 2);
    assert_eq!(rig.logs[0].failures, []);

    // Beyond its budget it takes more, but never the last.
    (1000..1040).for_each(|peer| rig.start_connecting(Peer(peer)));
    rig.until(|logs| !logs[0].failures.is_empty());
    assert_eq!(rig.world().rdma.peak_pair_count, QEDR.queue_pairs * 3 / 4 / 128);
    let failure = &rig.logs[0].failures[0];
    assert!(!failure.is_transient && failure.reason.to_string().contains("no queue pair is left"));
}

#[test]
fn peers_beyond_the_share_wait_for_as_long_as_places_are_freed() {
    let mut rig = Rig::with_rails(Profile { costs: None, ..QEDR }, 1, [0, 0]);
    let most = QEDR.queue_pairs * 3 / 4 / 128 - 1;
    rig.connect_all(most);
    (0..5).for_each(|peer| rig.start_connecting(Peer(1000 + 2 * peer)));
    for peer in 0..5 {
        (0..20).for_each(|_| rig.turn());
        assert_eq!(rig.links[0].credits(Peer(1000 + 2 * peer)).len(), 0);
        rig.disconnect(Peer(peer));
        (0..20).for_each(|_| rig.turn());
        assert_eq!(rig.links[0].credits(Peer(1000 + 2 * peer)).len(), 1);
    }
    assert!(rig.logs.iter().all(|log| log.failures.is_empty() && log.warnings.is_empty()));
}

#[test]
fn a_whole_budget_of_busy_peers_pins_under_32_mebibytes() {
    for profile in [INFINIBAND, IWARP, Profile { has_shared_queues: false, ..ROCE }] {
        let mut rig = Rig::with_rails(profile, 1, [0, 0]);
        let peers = rig.connect_all(rig.links[0].most_peers());
        rig.flood(&[0], &peers, 40);
        let world = rig.world();
        assert!(world.rdma.peak_pinned_bytes < 32 << 20, "{}", world.rdma.peak_pinned_bytes);
    }
}

#[test]
fn many_busy_senders_find_buffers_and_a_lone_one_gets_its_window_back() {
    let mut rig = Rig::new([INFINIBAND; 2]);
    let peers = rig.connect_all(200);
    // The first to connect have the whole window, until they have used it.
    rig.flood(&[0], &peers, 40);
    let before = rig.world().rdma.receiver_not_ready;
    rig.flood(&[0], &peers, 40);
    assert_eq!(rig.world().rdma.receiver_not_ready, before);

    let window = |rig: &Rig| rig.links[1].credits(PEER)[0].window();
    assert!(window(&rig) <= 4);
    rig.flood(&[0], &[PEER], 2000);
    assert_eq!(window(&rig), 32);
}

#[test]
fn completion_queues_grow_in_proportion() {
    let mut rig = Rig::new([Profile { completion_entries: 1 << 22, ..INFINIBAND }; 2]);
    rig.connect_all(600);
    let world = rig.world();
    let queues = Vec::from_iter(world.rdma.completions.iter().filter(|queue| queue.rank == 0));
    let entries: u32 = queues.iter().map(|queue| queue.capacity).sum();
    assert!(queues.len() <= 3 && entries < 4 * 600 * 64, "{} with {entries}", queues.len());
}
