//! Datagrams, with nothing above them to resend.

use weft_settings::Settings;
use weft_settings::rdma::Connect;
use weft_sim::rdma::profile::{
    CLUSTERS, INFINIBAND, IWARP, QEDR, ROCE, VIRTUAL_FUNCTION, with_memlock,
};
use weft_sim::rdma::{DatagramFaults, Profile};
use weft_sim::site::Cable;
use weft_transport::Post;
use weft_transport::link::{Datagrams, Destination, Link};

use crate::rig::{HOSTS, Rig};
use crate::{PEER, pattern};

impl Rig {
    fn destination(&mut self, side: usize) -> Destination {
        let address = self.links[1 - side].address();
        self.links[side].destination(HOSTS[side], &address).unwrap()
    }

    /// Sends `count` datagrams of `len` bytes, and says how many arrive.
    fn carries(&mut self, (side, path): (usize, u8), len: usize, count: usize) -> usize {
        let (to, bytes) = (self.destination(side), pattern(len));
        for _ in 0..count {
            let is_sent = |_| {
                let post = self.links[side].send_datagram(to, path, &[&bytes[..1], &bytes[1..]]);
                (post == Post::Again).then(|| self.turn()).is_none()
            };
            assert!((0..10).any(is_sent), "there is never room");
        }
        (0..3).for_each(|_| self.turn());
        let arrived = std::mem::take(&mut self.logs[1 - side].datagrams);
        assert!(arrived.iter().all(|datagram| *datagram == bytes));
        arrived.len()
    }

    fn datagram_bytes(&mut self, side: usize, path: u8) -> Option<usize> {
        let to = self.destination(side);
        self.links[side].datagram_bytes(to, path)
    }
}

#[test]
fn datagrams_of_every_length_arrive_with_one_queue_pair_and_one_handle() {
    let cramped = [[with_memlock(ROCE, 2 << 20); 2], [VIRTUAL_FUNCTION; 2]];
    let usual = CLUSTERS
        .into_iter()
        .filter(|both| both[0].protocol != IWARP.protocol && !both[1].needs_grh);
    for profiles in usual.chain(cramped) {
        let mut rig = Rig::new(profiles);
        let most = profiles[0].mtu.min(profiles[1].mtu) as usize;
        for (side, len) in
            [0, 1].into_iter().flat_map(|side| [1, 101, 102, 256, 257, most].map(|len| (side, len)))
        {
            assert_eq!(rig.datagram_bytes(side, 0), Some(most));
            let arrived: usize = (0..70).map(|_| rig.carries((side, 0), len, 9)).sum();
            assert_eq!(arrived, 630, "{profiles:?}");
        }
        let world = rig.world();
        assert_eq!((world.rdma.peak_pair_count, world.rdma.sent[0].datagrams), (1, 6 * 630));
        assert_eq!(world.rdma.address_handles, if profiles[0].needs_grh { 4 } else { 2 });
    }
}

#[test]
fn a_rank_has_no_address_where_datagrams_cannot_work() {
    let mut with_rdma_cm = Settings::default();
    with_rdma_cm.rdma.rdma_connect = Connect::Rdmacm;
    let profiles = [IWARP, Profile { has_datagrams: false, ..ROCE }, with_memlock(ROCE, 512 << 10)];
    let rigs = profiles.map(|profile| Rig::new([profile; 2]));
    for mut rig in rigs.into_iter().chain([Rig::with_settings([ROCE; 2], &with_rdma_cm)]) {
        assert_eq!((rig.links[0].address(), rig.world().rdma.memory.len()), (vec![], 0));
        rig.connect(PEER);
    }
    let mut rig = Rig::new([ROCE, INFINIBAND]);
    let address = rig.links[1].address();
    assert_eq!(rig.links[0].destination(HOSTS[0], &address), None);
    assert_eq!(rig.links[0].destination(HOSTS[0], &address[..9]), None);
}

#[test]
fn any_two_ranks_share_a_rail_and_number_their_paths_alike() {
    for rails in 1..=4 {
        let mut first_paths = vec![0; rails];
        for ranks in (0..rails as u32).flat_map(|a| (0..rails as u32).map(move |b| [a, b])) {
            let mut rig = Rig::with_rails(INFINIBAND, rails, ranks);
            assert_eq!(rig.world().rdma.datagram_pairs.len(), 2 * rails.min(2));
            let paths = [0, 1].map(|side| {
                let (to, link) = (rig.destination(side), &rig.links[side]);
                (0..link.paths(to)).map(|path| link.describe(to, path)).collect::<Vec<_>>()
            });
            assert_eq!(paths[0], paths[1]);
            assert!(
                paths[0].len() >= if rails == 2 || ranks[0] == ranks[1] { rails.min(2) } else { 1 }
            );
            for (path, side) in (0..paths[0].len() as u8).flat_map(|path| [(path, 0), (path, 1)]) {
                assert_eq!(rig.carries((side, path), 100, 1), 1);
            }
            let rail =
                (0..rails).find(|rail| paths[0][0].contains(&format!("a card{rail} "))).unwrap();
            assert!(ranks[0] != ranks[1] || rail == ranks[0] as usize, "{ranks:?} {paths:?}");
            first_paths[rail] += 1;
        }
        assert!(rails != 2 || first_paths == [2, 2]);
    }
}

#[test]
fn a_dead_port_or_device_is_reported_and_a_port_works_again() {
    for cable in [Cable::Down, Cable::Pulled] {
        let mut rig = Rig::with_rails(ROCE, 2, [0, 0]);
        assert_eq!(rig.carries((0, 0), 4096, 5), 5);
        rig.world().set_cable(0, 0, cable);
        assert_eq!(rig.carries((0, 0), 4096, 5), 0);
        assert_eq!([0, 1].map(|path| rig.datagram_bytes(0, path)), [None, Some(4096)]);

        // The other end learns of it only when it cannot resolve the address.
        assert_eq!(rig.carries((1, 0), 8, 1), 0);
        assert_eq!((rig.datagram_bytes(1, 0), rig.carries((1, 1), 8, 1)), (None, 1));

        rig.world().set_cable(0, 0, Cable::Whole);
        (0..50).for_each(|_| rig.turn());
        assert_eq!([0, 1].map(|side| rig.carries((side, 0), 4096, 100)), [100; 2]);

        rig.world().reset_adapter(0, 0, Default::default());
        assert_eq!(rig.carries((0, 0), 8, 5), 0);
        rig.connect(PEER);
        assert_eq!([0, 1].map(|path| rig.datagram_bytes(0, path)), [None, Some(4096)]);
    }
}

#[test]
fn a_queue_pair_is_restarted_after_a_failed_send() {
    let mut rig = Rig::new([INFINIBAND; 2]);
    for len in [8, 4096].repeat(40) {
        rig.world().rdma.datagram_faults.failed = 1000;
        assert_eq!(rig.carries((0, 0), len, 3), 0);
        rig.world().rdma.datagram_faults.failed = 0;
        assert_eq!([0, 1].map(|side| rig.carries((side, 0), len, 20)), [20; 2]);
    }
}

#[test]
fn a_queue_pair_that_is_stuck_is_restarted() {
    let mut rig = Rig::new([INFINIBAND; 2]);
    // The port reports nothing.
    rig.world().site.cables[0][0] = Cable::Pulled;
    assert_eq!(rig.carries((0, 0), 4096, 1), 0);
    rig.world().site.cables[0][0] = Cable::Whole;
    assert_eq!(rig.carries((0, 0), 8, 1), 0);
    (0..30).for_each(|_| rig.turn());
    assert_eq!(rig.carries((0, 0), 8, 1), 1);
}

#[test]
fn the_adapters_lose_and_double_as_asked_and_drop_what_finds_no_buffer() {
    let mut rig = Rig::new([INFINIBAND; 2]);
    let none = DatagramFaults::default();
    for (faults, expected) in [
        (DatagramFaults { lost: 100, ..none }, 850..950),
        (DatagramFaults { doubled: 100, ..none }, 1050..1150),
    ] {
        rig.world().rdma.datagram_faults = faults;
        assert!(expected.contains(&rig.carries((0, 0), 8, 1000)));
    }
    rig.world().rdma.datagram_faults = none;
    let to = rig.destination(0);
    for _ in 0..600 {
        assert_eq!(rig.links[0].send_datagram(to, 0, &[b"unread"]), Post::Done);
        rig.world().run();
        rig.links[0].poll(&mut rig.logs[0]);
    }
    rig.turn();
    assert_eq!(rig.logs[1].datagrams.len() as u64 + rig.world().rdma.overruns, 600);
    assert!(rig.world().rdma.overruns >= 600 - 512);
}

#[test]
fn datagrams_learn_from_a_connection() {
    let mut rig = Rig::new([ROCE; 2]);
    rig.world().rdma.widest = 1400;
    assert_eq!(rig.carries((0, 0), 4096, 1), 0);
    rig.connect(PEER);
    assert_eq!([0, 1].map(|side| rig.datagram_bytes(side, 0)), [Some(1024); 2]);

    let mut rig = Rig::new([INFINIBAND, VIRTUAL_FUNCTION]);
    assert_eq!(rig.carries((0, 0), 8, 1), 0);
    rig.connect(PEER);
    assert_eq!(rig.carries((0, 0), 8, 1), 1);
}

#[test]
fn the_budget_follows_the_card_and_the_memory() {
    let most_peers = |profile, rails| Rig::with_rails(profile, rails, [0, 0]).links[0].most_peers();
    assert_eq!(most_peers(INFINIBAND, 1), 256);
    assert_eq!(most_peers(QEDR, 1), 32);
    assert_eq!(most_peers(Profile { links: 2, ..QEDR }, 1), 8);
    assert!((40..60).contains(&most_peers(IWARP, 1)));
    assert!((15..30).contains(&most_peers(IWARP, 2)));
}
