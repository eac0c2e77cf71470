//! The survey and its verdicts, on made-up clusters. `tests/system/doctor*.sh` run real jobs.

use std::sync::Mutex;

use weft_counters::Reading;

use super::{Intake, Pair, Quality, Report, Runner, Speed, add_incasts, survey};
use crate::fabrics::NONE_HERE;
use crate::finding::{Finding, Level};
use crate::host::fabric::{Adapter, Fabric};
use crate::host::{self, Device, OpenPort, Opened};
use crate::lossless::{Flow, Qos, Trust};

/// A host's name says what is wrong with it.
#[derive(Default)]
struct Cluster {
    measured: Mutex<Vec<[String; 2]>>,
    incasts: Mutex<Vec<Vec<String>>>,
}

fn sequence_errors(errors: u64) -> Reading {
    let counts = [("packet_seq_err".to_owned(), errors)].into_iter().collect();
    Reading([("dev0 port 1".to_owned(), counts)].into())
}

impl Runner for Cluster {
    fn examine(&self, name: &str) -> Result<host::Report, Vec<String>> {
        if name == "down" {
            return Err(vec!["ssh: no route to down".to_owned()]);
        }
        let mtu = if name == "narrow" { 1024 } else { 4096 };
        let port = OpenPort { number: 1, lid: 0, mtu, message_bytes: 0, needs_route_header: false };
        let device = Device {
            adapter: weft_verbs::inventory::Adapter {
                name: "dev0".to_owned(),
                obstacle: None,
                ports: Vec::new(),
            },
            driver: None,
            firmware: None,
            is_software: false,
            opened: Some(Opened {
                ports: vec![port; if name == "dual" { 2 } else { 1 }],
                ..Opened::default()
            }),
            failure: None,
        };
        let findings = name
            .starts_with("tight")
            .then(|| Finding::new(Level::Warning, "memlock", "low").seen("64 KiB"));
        let qos = Qos {
            trust: Some(Trust::Dscp),
            dscp: [(26, 3)].into(),
            pfc: Some((name != "rebooted").then_some(3).into_iter().collect()),
            ..Qos::default()
        };
        let kinds = [("efa", "EFA"), ("cxi", "Slingshot")].into_iter();
        let adapter = |(start, kind): (&str, &str)| Adapter {
            name: format!("{start}0"),
            kind: kind.to_owned(),
            is_up: true,
            is_allowed: true,
            megabits: 100_000,
            mtu: None,
        };
        let adapters = Vec::from_iter(kinds.filter(|it| name.contains(it.0)).map(adapter));
        let domains = adapters.iter().map(|adapter| adapter.name.clone()).collect();
        let no_credentials = || Finding::new(Level::Warning, "slingshot-credentials", NONE_HERE);
        Ok(host::Report {
            fabric: Fabric { adapters, domains, ..Fabric::default() },
            flow_control: vec![Flow { qos, ..Flow::default() }],
            counters: sequence_errors(5000),
            uses_rdma: !name.starts_with("plain"),
            devices: vec![device],
            findings: findings
                .into_iter()
                .chain(name.contains("cxi").then(no_credentials))
                .collect(),
            ..host::Report::default()
        })
    }

    fn measure(&self, hosts: [&str; 2]) -> Pair {
        let has = |kind| hosts.iter().any(|name| name.starts_with(kind));
        let mut measured = self.measured.lock().unwrap();
        let is_first = !measured.iter().any(|pair| *pair == hosts);
        measured.push(hosts.map(str::to_owned));
        if has("walled") || hosts == ["left", "right"] || has("dying") && !is_first {
            return Pair {
                messages: vec!["error: connection refused".to_owned()],
                ..Pair::default()
            };
        }
        let is_tcp = has("plain") || has("cut");
        let speed = |sender: &str| Speed {
            microseconds: if is_tcp { 25.0 } else { 1.5 },
            megabytes_per_second: match sender {
                _ if is_tcp => 1100.0,
                "slow" | "dying" => 5500.0,
                "busy" if is_first => 2000.0,
                _ => 11_000.0 + 100.0 * sender.len() as f64,
            },
        };
        let transport = Some(if is_tcp { "tcp" } else { "rdma" }.to_owned());
        let datagrams = (!is_tcp).then_some(!has("deaf"));
        let errors =
            [("cut-bare", "fi_domain: Function not implemented"), ("cut-apart", "VNI_NOT_FOUND")];
        let messages =
            errors.into_iter().filter(|it| has(it.0)).map(|it| it.1.to_owned()).collect();
        Pair { transport, datagrams, messages, speeds: Some(hosts.map(speed)), ..Pair::default() }
    }

    fn read_counters(&self, name: &str) -> Option<Reading> {
        let has_had_incast = !self.incasts.lock().unwrap().is_empty();
        Some(sequence_errors(match name {
            "frayed" => 5300,
            "lossy" if has_had_incast => 5900,
            _ => 5000,
        }))
    }

    fn incast(&self, hosts: &[&str]) -> (Vec<Intake>, Vec<String>) {
        self.incasts.lock().unwrap().push(hosts.iter().map(|&name| name.to_owned()).collect());
        if hosts.contains(&"drowned") {
            return (Vec::new(), vec!["error: retries ran out".to_owned()]);
        }
        let intake = |&name: &&str| Intake {
            mean: if name == "lossy" { 1110.0 } else { 10_000.0 },
            best: 11_000.0,
            wrong_data: (name == "garbled").then(|| "1 bit is wrong".to_owned()),
        };
        (hosts.iter().map(intake).collect(), Vec::new())
    }
}

impl Cluster {
    fn survey(&self, names: &str) -> Report {
        let names: Vec<_> = names.split(' ').map(str::to_owned).collect();
        add_incasts(self, survey(self, &names, 63))
    }
}

fn of(names: &str) -> Report {
    Cluster::default().survey(names)
}

fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("node{number:02}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_odd_host_is_marked_and_no_other() {
    for (names, odd, findings) in [
        ("a", "", ""),
        ("a b c d", "", ""),
        ("plain1 plain2 plain3", "", ""),
        ("a down b", "down: unreachable", "fault host-unreachable"),
        ("a plain", "plain: no RDMA", "fault host-without-rdma"),
        ("a plain b c", "plain: no RDMA", "fault host-without-rdma"),
        ("a b cut", "cut: on TCP", "fault pair-on-tcp"),
        ("a cut", "", "fault pair-on-tcp"),
        ("slow a b", "slow: slow", "warning pair-slow"),
        ("a walled b c", "walled: fails", "fault pair-failed"),
        ("left right a b", "", "fault pair-failed"),
        ("a deaf b", "", "warning pair-without-datagrams"),
        ("a narrow b", "", "warning unequal-mtus"),
        ("a rebooted b", "", "warning unequal-flow-control"),
        ("a busy b c", "", ""),
        ("a dying b c d", "dying: fails", "fault pair-failed"),
        ("a frayed b", "", "warning lost-packets"),
        ("a lossy b", "", "warning incast-slow, warning lost-packets"),
        ("a drowned b", "", "fault incast-failed"),
        ("a garbled b", "", "fault wrong-data"),
        ("a dual", "", "warning unequal-rails"),
        (
            "a slow b plain c d",
            "slow: slow, plain: no RDMA",
            "fault host-without-rdma, warning pair-slow",
        ),
    ] {
        let report = of(names);
        let marked = report
            .hosts
            .iter()
            .filter_map(|host| Some(format!("{}: {}", host.name, host.odd.as_ref()?)));
        assert_eq!(marked.collect::<Vec<_>>().join(", "), odd, "{report}");
        let found = report.findings.iter().map(|one| format!("{} {}", one.level.name(), one.id));
        assert_eq!(found.collect::<Vec<_>>().join(", "), findings, "{report}");
    }
}

#[test]
fn only_slow_pairs_are_measured_again_and_only_once() {
    let cluster = Cluster::default();
    let report = cluster.survey("a busy b slow c d");
    let has = |pair: &Pair, name| report.names(pair).contains(&name);
    for pair in &report.pairs {
        assert_eq!(pair.measured_twice, has(pair, "busy") || has(pair, "slow"), "{pair:?}");
        assert_eq!(pair.quality == Quality::Slow, has(pair, "slow"), "{pair:?}");
    }
    assert_eq!(cluster.measured.lock().unwrap().len(), 15 + 9);
}

#[test]
fn growth_is_told_apart_for_the_pairs_and_the_incast() {
    let text = of("a frayed lossy").to_string();
    let tables = "\
  worst   lossy receives 1110 MB/s from 2 hosts, 10% of its 11600 MB/s from one

Counters that grew in the jobs of two ranks
  counter         meaning          growth  ports  most on
  packet_seq_err  sequence errors  300     1      frayed dev0 port 1 (300)

Counters that grew in the incast
  counter         meaning          growth  ports  most on
  packet_seq_err  sequence errors  900     1      lossy dev0 port 1 (900)
";
    assert!(text.contains(tables), "{text}");
    assert!(text.contains("lossy dev0 port 1: packet_seq_err 900, during the incast"), "{text}");
    assert!(of("a b").to_string().contains("\nNo counter of loss, congestion or link errors grew"));
}

#[test]
fn incasts_take_every_sound_host_in_groups() {
    let groups = |names: &str| {
        let cluster = Cluster::default();
        cluster.survey(names);
        cluster.incasts.into_inner().unwrap()
    };
    assert_eq!(groups("a down left walled b right c"), [["a", "left", "b", "c"]]);
    assert!(groups("a b").is_empty());
    let mut groups = groups(&numbered(33));
    groups.sort();
    assert_eq!(Vec::from_iter(groups.iter().map(Vec::len)), [11; 3]);
    assert_eq!(groups.concat().join(" "), numbered(33));
}

#[test]
fn a_row_is_the_sender() {
    let text = of("a slow b").to_string();
    let rows = "\
Bandwidth of 4 MiB, in MB/s, from row to column
               1       2       3
   1 a             11100   11100
   2 slow   5500!           5500!  <- odd: slow
   3 b     11100   11100
";
    assert!(text.contains(rows), "{text}");
}

#[test]
fn a_pair_of_two_odd_hosts_is_blamed_on_the_one_with_that_trouble() {
    let summaries: Vec<_> =
        of("slow a cut b c").findings.into_iter().map(|one| one.summary).collect();
    assert_eq!(
        summaries,
        [
            "no RDMA path works between cut and 4 other hosts",
            "the path is slow between slow and 3 other hosts"
        ]
    );
}

#[test]
fn a_finding_of_many_hosts_is_given_once() {
    let report = of("tight1 a tight2");
    assert_eq!(report.findings.len(), 1);
    assert_eq!(report.findings[0].evidence, ["on tight1 and tight2: 64 KiB"]);
}

#[test]
fn a_host_that_always_fails_does_not_hold_up_every_round() {
    let report = of(&format!("{} walled", numbered(23)));
    let failed = report.pairs.iter().filter(|pair| pair.quality == Quality::Failed).count();
    assert!((3..6).contains(&failed), "{report}");
    assert_eq!(report.pairs.len() - failed, 23 * 22 / 2);
    assert!(report.to_string().contains("<- odd: fails"), "{report}");
}

#[test]
fn rounds_can_be_limited() {
    let names: Vec<_> = numbered(10).split(' ').map(str::to_owned).collect();
    let report = survey(&Cluster::default(), &names, 2);
    assert!((0..10).all(|host| report.pairs_of(host).count() == 2));
    assert!(report.to_string().starts_with("10 hosts, 10 of 45 pairs tried, 10 over rdma"));
}

#[test]
fn the_page_escapes_names_and_fetches_nothing() {
    let page = of("a cut<script>\"x\"&y b").html(&Default::default());
    assert!(page.contains("cut&lt;script&gt;&quot;x&quot;&amp;y"));
    for outside in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
    assert_eq!(page.matches("<b>T</b>").count(), 2 * 4 + 1, "four cells in each map, and the key");
}

#[test]
fn a_fabric_that_opens_and_carries_nothing_gets_its_own_cause() {
    for (hosts, expected) in [
        ("efa1 efa2", ""),
        ("cxi1 cxi2", ""),
        ("cxi1", "slingshot-credentials"),
        ("efa1 cut-efa2", "security-group"),
        ("efa1 walled-efa2", "pair-failed"),
        ("cxi1 cut-bare-cxi2", "slingshot-credentials"),
        ("cxi1 cut-apart-cxi2", "slingshot-networks"),
        ("cxi1 cut-cxi2", "pair-on-tcp"),
    ] {
        let ids = Vec::from_iter(of(hosts).findings.into_iter().map(|finding| finding.id));
        assert_eq!(ids.join(" "), expected, "{hosts}");
    }
}
