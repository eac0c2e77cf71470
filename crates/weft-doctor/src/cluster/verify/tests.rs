//! The plan and the verdicts, on made-up hosts. `tests/system/verify*.sh` run real jobs.

use std::sync::Mutex;

use weft_counters::Reading;
use weft_settings::Settings;
use weft_verbs::inventory::{Adapter, Address, LinkLayer, Port, PortState, Protocol};

use super::{Checked, Route, Verification, Verifier, Way, verify};
use crate::cluster::{Intake, Pair, Runner};
use crate::host::{self, Device};

/// A host's name says what is wrong with it. Each has two rails of 200 Gb/s, and a management port.
#[derive(Default)]
struct Cluster {
    /// Each job's hosts and settings.
    jobs: Mutex<Vec<String>>,
}

impl Runner for Cluster {
    fn examine(&self, name: &str) -> Result<host::Report, Vec<String>> {
        let number: u8 = name.bytes().fold(0, u8::wrapping_add);
        let device = |(rail, megabits): (u8, u32)| {
            let protocol =
                if name == "iwarp" && rail == 1 { Protocol::Iwarp } else { Protocol::RoceV2 };
            let gid = std::net::Ipv4Addr::new(10, rail, 0, number).to_ipv6_mapped();
            let port = Port {
                number: 1,
                link: LinkLayer::Ethernet,
                state: PortState::Active,
                megabits,
                addresses: vec![Address { protocol, gid, prefix_bits: 120, index: 3 }],
                partitions: Vec::new(),
                links: 1,
                obstacle: None,
            };
            let adapter =
                Adapter { name: format!("{name}_{rail}"), obstacle: None, ports: vec![port] };
            let (firmware, is_software) = (Some("28.39".to_owned()), name.ends_with("soft"));
            Device { adapter, driver: None, firmware, is_software, opened: None, failure: None }
        };
        let devices = [(0, 200_000), (1, 200_000), (2, 25_000)].map(device).into();
        (name != "down")
            .then(|| host::Report { uses_rdma: true, devices, ..Default::default() })
            .ok_or(Vec::new())
    }

    fn measure(&self, _: [&str; 2]) -> Pair {
        unreachable!("a verification measures no matrix")
    }

    fn read_counters(&self, _: &str) -> Option<Reading> {
        None
    }

    fn incast(&self, _: &[&str]) -> (Vec<Intake>, Vec<String>) {
        unreachable!("a verification has no incast")
    }
}

impl Verifier for Cluster {
    fn check(&self, hosts: [&str; 2], route: &Route) -> (Vec<Checked>, Pair) {
        let settings = route.settings(1);
        let shown = settings.iter().map(|(name, value)| format!(" {}={value}", &name[5..]));
        self.jobs.lock().unwrap().push(hosts.join(" ") + &String::from_iter(shown));
        let is_on = |port: &str| route.rails.iter().flatten().any(|its| its.starts_with(port));
        if is_on("cut_1") {
            return (
                Vec::new(),
                Pair { messages: vec!["error: nothing arrived".into()], ..Pair::default() },
            );
        }
        let path = match route.way {
            Way::Datagrams if !is_on("deaf") => "rail, datagrams",
            Way::Striped if !is_on("tight") => "rail + rail",
            Way::Tcp => "eth0, IPv4",
            _ => "rail",
        };
        let best = if is_on("narrow") || route.way == Way::Tcp { 2500.0 } else { 24_000.0 };
        let answer = Checked {
            transfers: 10,
            bytes: 1 << 20,
            wrong: Vec::from_iter(is_on("flips_1").then(|| "8 B by MPI_Put".to_owned())),
            intake: (route.way != Way::Datagrams).then_some(Intake { best, ..Intake::default() }),
            interfaces: [("eth0".to_owned(), 25_000), ("eth".to_owned(), 1000)].into(),
        };
        let (transport, path) = (Some(settings[0].1.clone()), Some(path.to_owned()));
        (vec![answer; 2], Pair { transport, path, ..Pair::default() })
    }
}

fn of(names: &str) -> (Verification, Vec<String>) {
    let (cluster, names) =
        (Cluster::default(), Vec::from_iter(names.split(' ').map(str::to_owned)));
    (verify(&cluster, &names, &Settings::default()), cluster.jobs.into_inner().unwrap())
}

#[test]
fn each_rail_is_pinned_by_its_own_host_s_name_for_it() {
    let (all, jobs) = of("a b");
    let between: Vec<_> =
        jobs.iter().filter_map(|job| job.strip_prefix("a b TRANSPORTS=")).collect();
    assert_eq!(
        between,
        [
            "rdma RDMA_DEVICE=b_0:1",
            "rdma RDMA_DEVICE=b_0:1 DATAGRAMS=off",
            "rdma RDMA_DEVICE=b_0:1 DATAGRAMS=off RDMA_EAGER_LIMIT=16K",
            "rdma RDMA_DEVICE=b_1:1",
            "rdma RDMA_DEVICE=b_1:1 DATAGRAMS=off",
            "rdma RDMA_DEVICE=b_1:1 DATAGRAMS=off RDMA_EAGER_LIMIT=16K",
            "rdma RDMA_DEVICE=b_0:1,b_1:1 DATAGRAMS=off RDMA_EAGER_LIMIT=16K",
            "tcp",
        ]
    );
    let text = all.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "12 of 12 paths passed",
        "b shared memory, two copies passed 24000 a",
        "a a_1:1 and b b_1:1 zero copy passed 24000 96% of 200 Gb/s",
        "a and b striped passed 24000 48% of 400 Gb/s",
        "a and b TCP passed 2500 80% of 25 Gb/s",
    ] {
        assert!(text.contains(row), "no `{row}` in {all}");
    }
}

#[test]
fn each_outcome_has_its_finding() {
    for (names, expected, words) in [
        ("a b c", "", ""),
        ("a", "", ""),
        ("narrow_soft b", "", ""),
        ("a down b", "fault host-unreachable", "down"),
        (
            "a flips",
            "fault wrong-data",
            "a a_1:1 and flips flips_1:1, datagrams: on a, 8 B by MPI_Put",
        ),
        ("a b cut", "fault path-failed", "nothing arrived"),
        ("cut", "warning no-loopback", "cut cut_1:1, connection"),
        ("a deaf", "warning path-not-taken", "datagrams: it took rdma rail"),
        ("a tight", "warning path-not-taken", "a and tight, striped"),
        ("a narrow", "warning path-slow", "2500 MB/s, 10% of the link"),
        ("a iwarp", "fault port-not-verified", "iwarp iwarp_1:1"),
    ] {
        let (all, _) = of(names);
        let found = all.findings.iter().map(|one| format!("{} {}", one.level.name(), one.id));
        assert_eq!(found.collect::<Vec<_>>().join(", "), expected, "{all}");
        assert!(all.to_string().contains(words), "no `{words}` in {all}");
    }
}

#[test]
fn a_long_table_keeps_the_worst_and_the_json_has_all() {
    let names = Vec::from_iter((b'A'..=b'Z').map(|name| char::from(name).to_string())).join(" ");
    let (all, _) = of(&format!("{names} flips"));
    let text = all.to_string();
    assert!(text.lines().nth(3).unwrap().contains("WRONG DATA"), "{text}");
    assert!(text.contains("and 126 that did no worse"), "{text}");
    let json = serde_json::to_value(&all).unwrap();
    assert_eq!(json["paths"].as_array().unwrap().len(), 27 * 2 + 14 * 8);
    assert_eq!(json["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(json["hosts"][26]["report"]["devices"][0]["firmware"], "28.39");
}
