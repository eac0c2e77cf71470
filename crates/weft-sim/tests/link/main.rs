//! The link on kinds of adapter that the lab does not have.

mod cache;
mod datagrams;
mod hosts;
mod resources;
mod rig;

use std::time::Duration;

use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{CLUSTERS, INFINIBAND, IWARP, ROCE, with_memlock};
use weft_sim::site::Cable;
use weft_transport::link::Link;
use weft_transport::{Access, Memory, Peer, Token};
use weft_verbs::Event;

use rig::Rig;

const PEER: Peer = Peer(0);

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

#[test]
fn batches_arrive_in_order_one_way_and_both_ways() {
    let cramped = [INFINIBAND, IWARP]
        .map(|profile| [64 << 10, 1 << 20].map(|bytes| with_memlock(profile, bytes)));
    for profiles in CLUSTERS.into_iter().chain(cramped) {
        let mut rig = Rig::new(profiles);
        rig.connect(PEER);
        for sides in [&[0][..], &[1], &[0, 1]] {
            rig.flood(sides, &[PEER], 200);
        }
        assert_eq!(rig.logs[0].ready, rig.logs[1].ready);
        assert!(
            rig.logs
                .iter()
                .all(|log| log.failures.is_empty() && log.broken == 0 && log.warnings.is_empty())
        );
    }
}

#[test]
fn transfers_move_their_range_and_leave_no_discarded_page_registered() {
    let lens = [1, 40, 8448, 8449, 65537, (1 << 20) + 1].into_iter().chain([100; 80]);
    let ranges: Vec<_> =
        lens.scan(3, |end, len| Some(std::mem::replace(end, *end + len)..*end)).collect();
    let (first, end) = (ranges[0].start, ranges.last().unwrap().end);
    let source = pattern(end);
    // A bond would add connections, and their buffers, in the middle.
    for profiles in CLUSTERS.into_iter().filter(|profiles| profiles[1].links == 1) {
        let mut rig = Rig::new(profiles);
        rig.connect(PEER);
        let pinned = |rig: &Rig| [0, 1].map(|host| rig.pinned_bytes(host));
        let before = pinned(&rig);
        let (mut window, mut copy) = (vec![0; end + 5], vec![0; end + 5]);
        // SAFETY: the memory outlives the key and the transfers.
        unsafe {
            let rkey = rig.register((1, PEER), &mut window, Access::ReadWrite).unwrap();
            for range in &ranges {
                let from = Memory::from_slice(&source[range.clone()]);
                assert!(rig.links[0].write(PEER, &rkey, range.start, from, Token(0)));
            }
            rig.until(|logs| logs[0].transfers.len() == ranges.len());
            for range in &ranges {
                let into = Memory::from_mut_slice(&mut copy).slice(range.clone());
                assert!(rig.links[0].read(PEER, &rkey, range.start, into, Token(1)));
            }
            rig.flood(&[0, 1], &[PEER], 2);
            rig.until(|logs| logs[0].transfers.len() == 2 * ranges.len());
            rig.links[1].deregister(PEER, &rkey);
        }
        assert!(window == [&[0; 3], &source[first..], &[0; 5]].concat() && copy == window);
        assert!(rig.logs[0].transfers.iter().all(|&(_, succeeded)| succeeded));
        rig.world().rdma.discard(0, &source);
        rig.world().rdma.discard(0, &copy);
        rig.turn();
        assert_eq!(pinned(&rig), before);
    }
}

#[test]
fn a_window_is_registered_once_and_until_its_last_key_is_deregistered() {
    let mut rig = Rig::new([with_memlock(ROCE, 8 << 20); 2]);
    let peers = [Peer(0), Peer(1), Peer(2)];
    peers.into_iter().for_each(|peer| rig.connect(peer));
    let before = rig.pinned_bytes(0);
    let mut window = vec![0; 3 << 20];
    let len = window.len();
    // SAFETY: the other side never gets the keys.
    let mut register =
        |peer, memory: &mut [u8], access| unsafe { rig.register((0, peer), memory, access) };
    let rkeys = peers.map(|peer| register(peer, &mut window, Access::ReadWrite).unwrap());
    let other = register(PEER, &mut vec![0; len], Access::Read);
    assert_eq!(other, None, "half of the limit is kept for connections");
    let sent = register(PEER, &mut window[100..], Access::Read).expect("a send shares the region");
    rig.links[0].deregister(PEER, &sent);
    for (peer, rkey) in peers.into_iter().zip(rkeys) {
        assert_eq!(rig.pinned_bytes(0), before + len as u64);
        rig.links[0].deregister(peer, &rkey);
    }
    assert_eq!(rig.pinned_bytes(0), before);
}

#[test]
fn many_peers_may_send_and_then_fail_all_at_once() {
    for profile in [INFINIBAND, IWARP] {
        let mut rig = Rig::new([profile; 2]);
        let peers: Vec<_> = (0..40).map(Peer).collect();
        peers.iter().for_each(|&peer| rig.start_connecting(peer));
        rig.until(|logs| logs.iter().all(|log| log.ready.len() == peers.len()));
        assert!(rig.logs[0].ready.iter().all(|detail| *detail == rig.logs[1].ready[0]));
        rig.flood(&[0, 1], &peers, 40);

        // What is left in the shared buffers, and in the send queues, has to come back.
        for &peer in &peers[1..] {
            while rig.send(0, peer, 2) {}
        }
        rig.world().run();
        for &peer in &peers[1..] {
            while rig.send(1, peer, 2) {}
            (0..2).for_each(|side| rig.links[side].close(peer, &mut rig.logs[side]));
        }
        (0..40).for_each(|_| rig.turn());
        assert_eq!(rig.world().rdma.pairs.len(), 2);
        rig.flood(&[0, 1], &[PEER], 100);
        assert!(rig.logs.iter().all(|log| log.batches.is_empty() && log.broken == 0));
    }
}

#[test]
fn a_narrow_path_is_found_once_for_each_host() {
    let mut rig = Rig::new([ROCE; 2]);
    rig.world().rdma.widest = 1400;
    rig.connect(PEER);
    assert_eq!(
        rig.logs[0].ready,
        [
            "a card0 port 1 (10.0.0.1) to b card0 port 1 (10.0.0.2), RoCE v2, MTU 1024 (the ports offer 4096 and 4096)"
        ]
    );
    assert!(rig.logs[0].warnings[0].contains("carries only 1024 B a packet"));
    rig.start_connecting(Peer(1));
    assert!(rig.until(|logs| logs[0].ready.len() == 2) < Duration::from_secs(1));
}

#[test]
fn a_path_that_cannot_be_set_up_says_where_and_why() {
    let cases = [
        (Profile { has_contexts: false, ..ROCE }, u32::MAX, "on b, ibv_open_device: "),
        (with_memlock(ROCE, 8 << 10), u32::MAX, "a rank may lock only 8 KiB"),
        (ROCE, 0, "RoCE v2: on a, nothing arrived"),
        (
            IWARP,
            u32::MAX,
            "skipped  a card0 port 1 to b card0 port 1: one has RoCE v2, the other iWARP",
        ),
    ];
    for (profile, widest, expected) in cases {
        let mut rig = Rig::new([ROCE, profile]);
        rig.world().rdma.widest = widest;
        rig.start_connecting(PEER);
        rig.until(|logs| !logs[0].failures.is_empty());
        let failure = &rig.logs[0].failures[0];
        assert!(failure.reason.to_string().contains(expected), "{}", failure.reason);
        assert_eq!(usize::from(failure.is_unexpected) + rig.logs[1].warnings.len(), 1);
    }
}

#[test]
fn a_path_that_falls_silent_fails_with_its_transfers() {
    let cases = [
        (IWARP, None, "stopped answering"),
        (ROCE, None, "stopped answering"),
        (ROCE, Some(Event::DeviceFailed), "fatal error"),
    ];
    for (profile, event, expected) in cases {
        let mut rig = Rig::new([profile; 2]);
        rig.connect(PEER);
        (0..2000).for_each(|_| rig.turn());
        assert_eq!(rig.logs[0].broken, 0, "an idle path is not a dead one");
        rig.world().set_cable(1, 0, Cable::Silent);
        event.into_iter().for_each(|event| rig.world().rdma.report(0, event));
        let (mut source, mut copy) = (pattern(50_000), vec![0; 50_000]);
        // SAFETY: the memory outlives the links' use of it.
        unsafe {
            let rkey = rig.register((1, PEER), &mut source, Access::Read).unwrap();
            assert!(rig.links[0].read(
                PEER,
                &rkey,
                0,
                Memory::from_mut_slice(&mut copy[..50_000]),
                Token(7)
            ));
        }
        rig.until(|logs| logs[0].broken > 0);
        (0..2).for_each(|side| rig.links[side].close(PEER, &mut rig.logs[side]));
        assert_eq!(rig.logs[0].transfers, [(Token(7), false)]);
        // Only the cache still holds the buffer.
        rig.world().rdma.discard(0, &copy);
        (0..2).for_each(|_| rig.turn());
        assert!(
            rig.world().rdma.memory.values().all(|memory| memory.start != copy.as_ptr() as u64)
        );
        rig.start_connecting(PEER);
        rig.until(|logs| !logs[0].failures.is_empty());
        assert!(rig.logs[0].failures[0].reason.to_string().contains(expected));
    }
}

#[test]
fn a_peer_that_hangs_up_is_a_failure_only_if_no_goodbye_follows() {
    for says_goodbye in [true, false] {
        let mut rig = Rig::new([IWARP; 2]);
        rig.connect(PEER);
        rig.links[1].close(PEER, &mut rig.logs[1]);
        (0..10).for_each(|_| rig.turn());
        if says_goodbye {
            rig.links[0].close(PEER, &mut rig.logs[0]);
        }
        (0..100).for_each(|_| rig.turn());
        assert_eq!(rig.logs[0].broken, usize::from(!says_goodbye));
    }
}

#[test]
fn a_malformed_message_ends_the_set_up() {
    for message in [[&b"{"[..]; 2], [b"\"Review\"", b"\"Widen\""]] {
        let mut rig = Rig::new([ROCE; 2]);
        rig.start_connecting(PEER);
        for side in [0, 1] {
            rig.links[side].handle_message(PEER, message[side], &mut rig.logs[side]);
            assert!(
                rig.logs[side].failures[0]
                    .reason
                    .to_string()
                    .starts_with("the set-up between a and b failed")
            );
        }
    }
}
