use std::net::IpAddr;

use weft_settings::Settings;
use weft_verbs::ReadDepths;
use weft_verbs::inventory::Protocol::{InfiniBand, Iwarp, RoceV1, RoceV2};
use weft_verbs::inventory::{Adapter, LinkLayer, PortState};

use super::*;

fn address(index: u8, protocol: Protocol, ip: &str) -> Address {
    let (gid, prefix_bits) = match ip.parse().unwrap() {
        IpAddr::V4(ip) => (ip.to_ipv6_mapped(), 120),
        IpAddr::V6(ip) => (ip, 64),
    };
    Address { protocol, gid, prefix_bits, index }
}

fn ethernet(gigabits: u32, addresses: &[(u8, Protocol, &str)]) -> Port {
    Port {
        number: 0,
        link: LinkLayer::Ethernet,
        state: PortState::Active,
        megabits: gigabits * 1000,
        addresses: addresses
            .iter()
            .map(|&(index, protocol, ip)| address(index, protocol, ip))
            .collect(),
        partitions: Vec::new(),
        links: 1,
        obstacle: None,
    }
}

fn infiniband(gigabits: u32, gid: &str, keys: &[u16]) -> Port {
    let partitions = (0..).zip(keys).map(|(index, &key)| Partition { key, index }).collect();
    Port { link: LinkLayer::InfiniBand, partitions, ..ethernet(gigabits, &[(0, InfiniBand, gid)]) }
}

fn dead(state: PortState) -> Port {
    Port { state, ..ethernet(10, &[]) }
}

fn host(devices: &[(&str, &[Port])]) -> Inventory {
    let adapter = |&(name, ports): &(&str, &[Port])| Adapter {
        name: name.to_owned(),
        obstacle: None,
        ports: (1..).zip(ports).map(|(number, port)| Port { number, ..port.clone() }).collect(),
    };
    Inventory { devices: devices.iter().map(adapter).collect() }
}

fn between(a: &Inventory, b: &Inventory) -> Ranking {
    rank([Host { name: "a", inventory: a }, Host { name: "b", inventory: b }])
}

/// Ranks the paths between hosts 1 and 2 of a cluster.
fn alike(build: impl Fn(u8) -> Inventory) -> Ranking {
    between(&build(1), &build(2))
}

fn paths(ranking: &Ranking) -> Vec<String> {
    ranking.candidates.iter().map(|[a, b]| format!("{} {a} {b}", a.address.protocol)).collect()
}

const PLAIN: PortCapabilities = PortCapabilities {
    mtu: 4096,
    message_bytes: 1 << 30,
    needs_grh: false,
    reads: ReadDepths { outgoing: 16, incoming: 16 },
};

#[test]
fn a_dead_spare_device_is_passed_over() {
    let ranking = alike(|n| {
        let port = ethernet(
            25,
            &[(0, RoceV1, &format!("10.0.0.{n}")), (1, RoceV2, &format!("10.0.0.{n}"))],
        );
        host(&[("qedr0", &[port]), ("qedr1", &[dead(PortState::Down)])])
    });
    assert_eq!(
        paths(&ranking),
        [
            "RoCE v2 qedr0 port 1 (10.0.0.1) qedr0 port 1 (10.0.0.2)",
            "RoCE v1 qedr0 port 1 (10.0.0.1) qedr0 port 1 (10.0.0.2)",
        ]
    );
    assert_eq!(
        Vec::from_iter(ranking.rejections.iter().map(ToString::to_string)),
        ["a qedr1 port 1: the link is down", "b qedr1 port 1: the link is down"]
    );
}

#[test]
fn a_card_with_both_fabrics_offers_both_and_never_mixes_them() {
    let ranking = alike(|n| {
        let roce = ethernet(40, &[(0, RoceV1, &format!("10.0.0.{n}"))]);
        host(&[("mlx4_0", &[roce, infiniband(56, &format!("fe80::{n}"), &[0xffff])])])
    });
    assert_eq!(
        paths(&ranking),
        [
            "InfiniBand mlx4_0 port 2 (P_Key 0xffff) mlx4_0 port 2 (P_Key 0xffff)",
            "RoCE v1 mlx4_0 port 1 (10.0.0.1) mlx4_0 port 1 (10.0.0.2)",
        ]
    );
    assert_eq!(
        ranking.rejections[0].to_string(),
        "a mlx4_0 port 1 to b mlx4_0 port 2: one has RoCE v1, the other InfiniBand"
    );
}

#[test]
fn a_route_header_is_sent_on_ethernet_and_where_either_end_needs_one() {
    let virtual_function = PortCapabilities { needs_grh: true, ..PLAIN };
    let (usual, forced) =
        (Workarounds::default(), Workarounds { force_grh: true, ..Workarounds::default() });
    assert!(!PathParameters::negotiate(InfiniBand, usual, PLAIN, PLAIN).uses_grh);
    assert!(PathParameters::negotiate(InfiniBand, usual, PLAIN, virtual_function).uses_grh);
    assert!(PathParameters::negotiate(InfiniBand, usual, virtual_function, PLAIN).uses_grh);
    assert!(PathParameters::negotiate(InfiniBand, forced, PLAIN, PLAIN).uses_grh);
    assert!(PathParameters::negotiate(RoceV1, usual, PLAIN, PLAIN).uses_grh);
}

#[test]
fn unlike_devices_agree_on_the_smaller_of_each_limit() {
    let reads = ReadDepths { outgoing: 128, incoming: 4 };
    let small = PortCapabilities { mtu: 1024, message_bytes: 65536, reads, ..PLAIN };
    let parameters = PathParameters::negotiate(RoceV2, Workarounds::default(), PLAIN, small);
    assert_eq!((parameters.mtu, parameters.piece_bytes), (1024, 65536));
    assert_eq!(parameters.reads, ReadDepths { outgoing: 4, incoming: 16 });
    let reverse = PathParameters::negotiate(RoceV2, Workarounds::default(), small, PLAIN);
    assert_eq!(
        reverse,
        PathParameters { reads: ReadDepths { outgoing: 16, incoming: 4 }, ..parameters }
    );
    for (claimed, agreed) in [(0, 256), (1500, 1024), (u32::MAX, 4096)] {
        let odd = PortCapabilities { mtu: claimed, ..PLAIN };
        assert_eq!(
            PathParameters::negotiate(RoceV2, Workarounds::default(), PLAIN, odd).mtu,
            agreed
        );
    }
}

#[test]
fn an_ipv4_gid_comes_before_the_link_local_one_at_index_0() {
    let ranking = alike(|n| {
        let port =
            ethernet(2, &[(0, RoceV2, &format!("fe80::{n}")), (1, RoceV2, &format!("10.0.0.{n}"))]);
        host(&[("vmw_pvrdma0", &[port])])
    });
    let indices: Vec<_> = ranking.candidates.iter().map(|[end, _]| end.address.index).collect();
    assert_eq!(indices, [1, 0]);
}

#[test]
fn a_port_that_its_hypervisor_has_not_activated_is_explained() {
    let obstacles = why_unusable(&host(&[("vmw_pvrdma0", &[dead(PortState::Inactive)])])).unwrap();
    assert!(obstacles[0].starts_with("vmw_pvrdma0 port 1: the link is up but not active"));
    assert!(obstacles[0].contains("hypervisor"));
}

#[test]
fn early_roce_with_only_link_local_gids_is_tried() {
    let ranking =
        alike(|n| host(&[("mlx4_0", &[ethernet(10, &[(0, RoceV1, &format!("fe80::{n}"))])])]));
    assert_eq!(paths(&ranking), ["RoCE v1 mlx4_0 port 1 (fe80::1) mlx4_0 port 1 (fe80::2)"]);
}

#[test]
fn gids_are_matched_by_value_whatever_their_indices() {
    let a =
        host(&[("mlx5_0", &[ethernet(100, &[(4, RoceV2, "10.9.0.1"), (7, RoceV2, "10.1.0.1")])])]);
    let b =
        host(&[("mlx5_3", &[ethernet(100, &[(6, RoceV2, "10.1.0.2"), (9, RoceV2, "10.8.0.2")])])]);
    let candidates = between(&a, &b).candidates;
    assert_eq!(candidates.len(), 1);
    assert_eq!(candidates[0].each_ref().map(|end| end.address.index), [7, 6]);
    assert!(candidates[0][0].is_in(&a) && !candidates[0][0].is_in(&b));
}

#[test]
fn each_shared_vlan_is_tried_once() {
    let ranking = alike(|n| {
        let ips = [format!("10.1.0.{n}"), format!("10.1.0.1{n}"), format!("10.2.0.{n}")];
        host(&[(
            "x",
            &[ethernet(25, &[(1, RoceV2, &ips[0]), (2, RoceV2, &ips[1]), (3, RoceV2, &ips[2])])],
        )])
    });
    let indices: Vec<_> =
        ranking.candidates.iter().map(|[a, b]| [a.address.index, b.address.index]).collect();
    assert_eq!(indices, [[1, 1], [3, 3]]);
}

#[test]
fn a_fast_routed_rail_comes_before_a_slow_one_on_the_same_subnet() {
    let ranking = alike(|n| {
        let slow = ethernet(25, &[(3, RoceV2, &format!("10.0.0.{n}"))]);
        host(&[
            ("slow", &[slow]),
            ("fast", &[ethernet(400, &[(3, RoceV2, &format!("10.1.{n}.1"))])]),
        ])
    });
    let devices: Vec<_> =
        ranking.candidates.iter().map(|[a, b]| [&*a.device, &*b.device]).collect();
    assert_eq!(devices[..2], [["fast", "fast"], ["slow", "slow"]]);
}

#[test]
fn a_partition_needs_one_full_member() {
    let port =
        |n: u8, keys: &[u16]| host(&[("mlx5_0", &[infiniband(100, &format!("fe80::{n}"), keys)])]);
    let found = between(&port(1, &[0x7fff, 0x0005]), &port(2, &[0x7fff, 0x8009, 0x8005]));
    assert_eq!(found.candidates[0].each_ref().map(End::partition_index), [Some(1), Some(2)]);
    let none = between(&port(1, &[0x7fff]), &port(2, &[0x7fff, 0x8009]));
    assert!(none.candidates.is_empty());
    assert!(none.rejections[0].reason.ends_with("(P_Keys [0x7fff] and [0x7fff 0x8009])"));
}

#[test]
fn ports_that_cannot_meet_say_why() {
    let reason = |a: Port, b: Port| {
        let ranking = between(&host(&[("x", &[a])]), &host(&[("y", &[b])]));
        assert!(ranking.candidates.is_empty());
        ranking.rejections[0].reason.clone()
    };
    let one = |protocol, ip| ethernet(10, &[(0, protocol, ip)]);
    assert_eq!(
        reason(one(RoceV2, "10.0.0.1"), one(Iwarp, "10.0.0.2")),
        "one has RoCE v2, the other iWARP"
    );
    assert_eq!(
        reason(one(RoceV2, "10.0.0.1"), one(RoceV2, "10.0.0.1")),
        "both have the address 10.0.0.1"
    );
    assert_eq!(
        reason(one(RoceV2, "10.0.0.1"), one(RoceV2, "fd00::2")),
        "their addresses are of different families"
    );
    assert_eq!(
        reason(infiniband(56, "fe80::1", &[0xffff]), infiniband(56, "fec0::2", &[0xffff])),
        "they are in different InfiniBand subnets"
    );
}

#[test]
fn settings_pin_the_device_the_port_the_gid_and_the_partition() {
    let roce = ethernet(10, &[(0, RoceV2, "fe80::1"), (3, RoceV2, "10.0.0.1")]);
    let both = [roce.clone(), infiniband(56, "fe80::9", &[0xffff, 0x8005])];
    let all = host(&[("x", &[roce]), ("y", &both)]);
    let kept = |variables: &[(&str, &str)]| {
        let lookup = |name: &str| {
            let found = variables.iter().find(|(end, _)| name == format!("WEFT_RDMA_{end}"));
            found.map(|(_, text)| text.to_string())
        };
        restrict(all.clone(), &Settings::from_lookup(&lookup).unwrap().rdma)
    };
    let left = |inventory| paths(&rank([Host { name: "a", inventory: &inventory }; 2]));
    assert_eq!(
        left(kept(&[("DEVICE", "y:1"), ("GID_INDEX", "0")])),
        ["RoCE v2 y port 1 (fe80::1) y port 1 (fe80::1)"]
    );
    assert_eq!(
        left(kept(&[("DEVICE", "^x,y:1"), ("PKEY", "5")])),
        ["InfiniBand y port 2 (P_Key 0x8005) y port 2 (P_Key 0x8005)"]
    );
    let none = kept(&[("DEVICE", "y"), ("GID_INDEX", "9"), ("PKEY", "0x8007")]);
    let obstacles = obstacles_if_unusable(&none).unwrap();
    assert_eq!(
        obstacles.iter().map(|(what, why)| format!("{what}: {}", why.cause)).collect::<Vec<_>>(),
        [
            "x: WEFT_RDMA_DEVICE is y",
            "y port 1: WEFT_RDMA_GID_INDEX is 9, and its entries are 0, 3",
            "y port 2: WEFT_RDMA_PKEY is 0x0007, and its P_Keys are 0xffff, 0x8005",
        ]
    );
}

#[test]
fn old_and_new_cards_meet_in_the_version_that_both_have() {
    let new = ethernet(100, &[(2, RoceV1, "10.0.0.1"), (3, RoceV2, "10.0.0.1")]);
    let old = ethernet(40, &[(0, RoceV1, "10.0.0.2")]);
    let ranking = between(&host(&[("new", &[new])]), &host(&[("old", &[old])]));
    assert_eq!(paths(&ranking), ["RoCE v1 new port 1 (10.0.0.1) old port 1 (10.0.0.2)"]);
}

/// The devices of each of a host's ranks, its own first. `socket_of` gives a rank's socket, and a
/// device's name starts with that of its own.
fn devices_of_ranks(
    host: &Inventory,
    ranks: u32,
    socket_of: impl Fn(u32) -> u32,
) -> Vec<Vec<&str>> {
    let devices = |rank| {
        let distance =
            |name: &str| if name.starts_with(&socket_of(rank).to_string()) { 10 } else { 32 };
        ports_of_rank(host, rank, distance).iter().map(|usable| usable.device).collect()
    };
    (0..ranks).map(devices).collect()
}

#[test]
fn ranks_spread_over_their_sockets_rails_and_all_have_the_first() {
    let port = [infiniband(200, "fe80::1", &[0xffff])];
    let host = host(&["0a", "0b", "1a", "1b"].map(|name| (name, &port[..])));
    let (in_blocks, in_turn): (fn(_) -> _, fn(_) -> _) = (|rank| rank / 4, |rank| rank % 2);
    for socket_of in [in_blocks, in_turn] {
        let ranks = devices_of_ranks(&host, 8, socket_of);
        for (rank, devices) in (0..).zip(&ranks) {
            assert!(devices[0].starts_with(&socket_of(rank).to_string()));
            assert!(devices.len() == 2 && devices.contains(&"0a"));
            assert_eq!(ranks.iter().filter(|other| other[0] == devices[0]).count(), 2);
        }
    }
}

#[test]
fn a_management_port_is_no_rail_however_near() {
    let (fast, half) =
        (infiniband(100, "fe80::1", &[0xffff]), infiniband(56, "fe80::2", &[0xffff]));
    let management = ethernet(25, &[(1, RoceV2, "10.0.0.1")]);
    let unconfigured = ethernet(200, &[(0, RoceV2, "fe80::3")]);
    let host = host(&[
        ("0m", &[management]),
        ("0u", &[unconfigured]),
        ("1fast", &[fast]),
        ("1half", &[half]),
    ]);
    assert_eq!(devices_of_ranks(&host, 2, |_| 0), [["1fast", "1half"]; 2]);
    assert_eq!(rails_of(&host).len(), 2);
    assert!(!is_rail_beside(25_000, 100_000));
}
