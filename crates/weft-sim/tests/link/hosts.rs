//! What one pair of ranks spares the next on the same hosts, and which rail each takes.

use std::time::Duration;

use weft_settings::Settings;
use weft_sim::rdma::profile::{INFINIBAND, ROCE};
use weft_sim::site::Cable;
use weft_sim::world::World;
use weft_transport::Peer;
use weft_transport::link::Datagrams;
use weft_transport::rdma::HostShare;

use crate::PEER;
use crate::rig::{HOSTS, Rig};

const AT_ONCE: Duration = Duration::from_secs(1);

#[test]
fn later_pairs_read_and_send_no_inventory_and_repeat_no_warning() {
    let mut rig = Rig::new([ROCE; 2]);
    rig.world().rdma.widest = 1400;
    // Each end leads once.
    [0, 1].into_iter().for_each(|peer| rig.connect(Peer(peer)));
    rig.connect(Peer(2));
    let counts = |rig: &Rig| {
        let wire = &rig.world().rdma;
        (wire.inventories, wire.port_queries, rig.logs[0].inventories, rig.logs[1].inventories)
    };
    let before = counts(&rig);
    for peer in (0..20).map(Peer) {
        rig.disconnect(peer);
        (0..100).for_each(|_| rig.turn());
        let start = rig.now;
        rig.connect(peer);
        assert!(rig.now - start < AT_ONCE);
    }
    assert_eq!((counts(&rig), before.2, before.3), (before, 1, 1));
    assert_eq!(rig.logs.each_ref().map(|log| log.warnings.len()), [1, 1]);
}

#[test]
fn a_silent_path_is_waited_for_once_whichever_end_leads() {
    let mut rig = Rig::with_rails(INFINIBAND, 2, [0, 0]);
    rig.world().set_cable(1, 0, Cable::Silent);
    rig.connect(PEER);
    for peer in [1, 2] {
        rig.start_connecting(Peer(peer));
        assert!(rig.until(|logs| logs[0].ready.len() > peer as usize) < AT_ONCE);
    }
}

#[test]
fn a_known_failure_is_given_at_once_and_does_not_last() {
    let mut rig = Rig::new([INFINIBAND; 2]);
    rig.world().set_cable(1, 0, Cable::Silent);
    for peer in 0..3 {
        rig.start_connecting(Peer(peer));
        let time = rig.until(|logs| logs[0].failures.len() > peer as usize);
        assert_eq!(time < AT_ONCE, peer > 0);
    }
    assert!(rig.logs[0].failures.iter().all(|failure| *failure == rig.logs[0].failures[0]));
    rig.world().set_cable(1, 0, Cable::Whole);
    rig.until(|logs| logs[0].ready.len() == 3);
    rig.connect(Peer(3));
    assert_eq!(rig.logs[0].failures.len(), 3);
}

#[test]
fn all_partitions_are_read_for_a_peer_outside_the_default_one() {
    for peer in [0, 1].map(Peer) {
        let mut world = World::new(0, vec![INFINIBAND; 2], 1);
        world.rdma.partition_keys = [(0, vec![0xffff, 0x8005]), (1, vec![0x8005])].into();
        let mut rig = Rig::on(world, &Settings::default(), [HostShare::ALONE; 2]);
        rig.connect(peer);
        assert_eq!(
            (rig.logs[0].ready[0].matches("P_Key 0x8005").count(), &rig.logs[0].failures[..]),
            (2, &[][..])
        );
    }
}

#[test]
fn datagrams_and_the_first_lane_take_the_ranks_own_rail() {
    for (index, nearest, rail) in [(0, None, 0), (1, None, 1), (2, None, 2), (1, Some(2), 2)] {
        let mut world = World::new(0, vec![INFINIBAND; 2], 3);
        world
            .rdma
            .nearest_rails
            .extend(nearest.into_iter().flat_map(|rail| [(0, rail), (1, rail)]));
        let share = HostShare { local_rank: index, local_ranks: 3, remote_ranks: 3 };
        let mut rig = Rig::on(world, &Settings::default(), [share; 2]);
        let address = rig.links[1].address();
        let to = rig.links[0].destination(HOSTS[0], &address).unwrap();
        rig.connect(PEER);
        assert_eq!(rig.links[0].describe(to, 0), rig.logs[0].ready[0].clone() + ", datagrams");
        assert!(
            rig.logs[0].ready[0].starts_with(&format!("a card{rail} ")),
            "{:?}",
            rig.logs[0].ready
        );
    }
}
