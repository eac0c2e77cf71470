//! Derives the outlier hosts and the findings from the measurements. No I/O.

use std::collections::BTreeMap;

use weft_transport::rdma::choice;

use super::matrix::METRICS;
use super::{Host, Pair, Quality, Report, Speed, fabrics, growth, incast};
use crate::fabrics::NONE_HERE;
use crate::finding::{self, Finding, Level};
use crate::host::OpenPort;
use crate::lossless;
use crate::words::{count, figure, list};

/// Fewer give no baseline.
const FEWEST_TO_COMPARE: usize = 3;

const MAX_PAIRS_QUOTED: usize = 4;

const CHECKS: &[fn(&Report) -> Vec<Finding>] = &[
    unreached,
    without_rdma,
    bad_pairs,
    without_datagrams,
    warnings,
    unequal_mtus,
    unequal_rails,
    unequal_flow_control,
    incast::findings,
    |report| growth::findings(&report.hosts),
    on_each_host,
];

pub fn judge(hosts: Vec<Host>, pairs: Vec<Pair>) -> Report {
    let mut report = Report { hosts, pairs, ..Report::default() };
    rank_paths(&mut report);
    grade(&report.hosts, &mut report.pairs);
    for host in 0..report.hosts.len() {
        report.hosts[host].odd = oddity(&report, host).map(str::to_owned);
    }
    report.findings = findings(&report);
    report
}

pub fn findings(report: &Report) -> Vec<Finding> {
    finding::merge(CHECKS.iter().flat_map(|check| check(report)))
}

fn rank_paths(Report { hosts, pairs, .. }: &mut Report) {
    let inventory =
        |host: &Host| host.report.as_ref().map(|report| report.inventory()).unwrap_or_default();
    let inventories: Vec<_> = hosts.iter().map(inventory).collect();
    for pair in pairs {
        let ends = pair
            .hosts
            .map(|host| choice::Host { name: &hosts[host].name, inventory: &inventories[host] });
        let uses_fabric =
            |host: usize| hosts[host].report.as_ref().is_some_and(|it| it.fabric.is_used());
        if pair.hosts.into_iter().all(uses_fabric) {
            continue;
        }
        let ranking = choice::rank(ends);
        let describe = |[from, to]: &choice::Candidate| {
            format!("{} {from} to {} {to}, {}", ends[0].name, ends[1].name, from.address.protocol)
        };
        pair.candidates = ranking.candidates.iter().map(describe).collect();
        pair.rejections = ranking.rejections.iter().map(ToString::to_string).collect();
    }
}

pub fn grade(hosts: &[Host], pairs: &mut [Pair]) {
    let has_rdma = hosts.iter().any(Host::uses_rdma);
    let mut by_transport: BTreeMap<Option<String>, Vec<Speed>> = BTreeMap::new();
    for pair in &*pairs {
        by_transport.entry(pair.transport.clone()).or_default().extend(pair.worst());
    }
    let usual: BTreeMap<_, _> =
        by_transport.into_iter().map(|(transport, all)| (transport, usual(&all))).collect();
    for pair in pairs {
        pair.usual = usual[&pair.transport];
        pair.quality = match pair.worst() {
            None => Quality::Failed,
            _ if has_rdma && pair.transport.as_deref() == Some("tcp") => Quality::Fallback,
            Some(speed)
                if METRICS.iter().any(|metric| pair.is_slow(metric, (metric.of)(speed))) =>
            {
                Quality::Slow
            }
            _ => Quality::Good,
        };
    }
}

/// The better quartile, since one slow host of three is in most of the pairs.
fn usual(speeds: &[Speed]) -> Option<Speed> {
    if speeds.len() < FEWEST_TO_COMPARE {
        return None;
    }
    let [microseconds, megabytes_per_second] = METRICS.map(|metric| {
        let mut values: Vec<_> = speeds.iter().copied().map(metric.of).collect();
        values.sort_by(f64::total_cmp);
        if metric.higher_is_better {
            values.reverse();
        }
        values[values.len() / 4]
    });
    Some(Speed { microseconds, megabytes_per_second })
}

fn oddity(report: &Report, host: usize) -> Option<&'static str> {
    if report.hosts[host].report.is_none() {
        return Some("unreachable");
    }
    let reached = report.hosts.iter().filter(|host| host.report.is_some());
    let with_rdma = reached.clone().filter(|host| host.uses_rdma()).count();
    let has_rdma = report.hosts[host].uses_rdma();
    if !has_rdma && 2 * with_rdma >= reached.count() {
        return Some("no RDMA");
    }
    // A pair with a host that lacks RDMA says nothing about its other host.
    let is_telling = |pair: &&Pair| !lacks_rdma(report, pair) || pair.quality == Quality::Failed;
    let qualities: Vec<_> =
        report.pairs_of(host).filter(is_telling).map(|pair| pair.quality).collect();
    let others_are_good = report
        .pairs
        .iter()
        .any(|pair| pair.quality == Quality::Good && !pair.hosts.contains(&host));
    let is_mostly = |quality| {
        4 * qualities.iter().filter(|&&its| its >= quality).count() >= 3 * qualities.len()
    };
    [(Quality::Failed, "fails"), (Quality::Fallback, "on TCP"), (Quality::Slow, "slow")]
        .into_iter()
        .find(|&(quality, _)| qualities.len() >= 2 && others_are_good && is_mostly(quality))
        .map(|(_, word)| word)
}

fn lacks_rdma(report: &Report, pair: &Pair) -> bool {
    pair.quality == Quality::Fallback
        && pair.hosts.iter().any(|&host| !report.hosts[host].uses_rdma())
}

fn unreached(report: &Report) -> Vec<Finding> {
    let unreached: Vec<_> = report.hosts.iter().filter(|host| host.report.is_none()).collect();
    let names: Vec<_> = unreached.iter().map(|host| host.name.as_str()).collect();
    let finding = |host: &&Host| {
        Finding::new(Level::Fault, "host-unreachable", format!("no rank can be started on {}", list(&names)))
            .seen_all(host.messages.clone())
            .fix("check that ssh logs in with no question, and that Weft and this directory are at the same paths there. If ssh connects and then hangs, compare the MTUs of the hosts and the switches")
    };
    unreached.iter().map(finding).collect()
}

fn without_rdma(report: &Report) -> Vec<Finding> {
    let lacking = report.hosts.iter().filter(|host| host.report.is_some() && !host.uses_rdma());
    let names: Vec<_> = lacking.clone().map(|host| host.name.as_str()).collect();
    let finding = |host: &Host| {
        let its = host.report.as_ref()?;
        let reasons = choice::why_unusable(&its.inventory()).unwrap_or_default();
        let reasons = if let Some(adapter) = its.fabric.adapters.first() {
            vec![format!("cannot use its {} adapter", adapter.kind)]
        } else if reasons.is_empty() {
            vec!["has no RDMA device that it may use".to_owned()]
        } else {
            reasons
        };
        Some(
            Finding::new(
                Level::Fault,
                "host-without-rdma",
                format!("RDMA is missing on {}, though other hosts have it", list(&names)),
            )
            .seen_all(reasons.iter().map(|reason| format!("{} {reason}", host.name)))
            .cause("its pairs use TCP, and a job runs at the speed of its slowest pair")
            .fix("mend what `weft doctor` finds there, or leave it out of jobs"),
        )
    };
    lacking.filter(|_| report.hosts.iter().any(Host::uses_rdma)).filter_map(finding).collect()
}

/// One finding for each odd host, and one for the remaining pairs of each quality.
fn bad_pairs(report: &Report) -> Vec<Finding> {
    let mut groups: BTreeMap<(Quality, Option<usize>), Vec<&Pair>> = BTreeMap::new();
    for pair in report
        .pairs
        .iter()
        .filter(|pair| pair.quality != Quality::Good && !lacks_rdma(report, pair))
    {
        let alike = |&host: &usize| {
            report.pairs_of(host).filter(|other| other.quality == pair.quality).count()
        };
        let odd = pair
            .hosts
            .into_iter()
            .filter(|&host| report.hosts[host].odd.is_some())
            .max_by_key(alike);
        groups.entry((pair.quality, odd)).or_default().push(pair);
    }
    let finding = |((quality, odd), pairs): ((Quality, Option<usize>), Vec<&Pair>)| {
        let who = match (odd, &pairs[..]) {
            (Some(host), _) => format!(
                "between {} and {}",
                report.hosts[host].name,
                count(pairs.len(), "other host")
            ),
            (None, [only]) => format!("between {}", report.names(only).join(" and ")),
            (None, _) => format!("for {} pairs of hosts", pairs.len()),
        };
        let finding = match quality {
            Quality::Failed if pairs[0].has_black_hole() => {
                Finding::new(Level::Fault, "mtu-black-hole", format!("TCP loses long packets {who}"))
                    .fix("give every switch port on the path the hosts' MTU. Until then each of Weft's jobs stalls, and other programs hang")
            }
            Quality::Failed => Finding::new(Level::Fault, "pair-failed", format!("a job fails {who}"))
                .fix("the hosts must reach each other's TCP ports, also when RDMA carries the data; check firewalls and routes"),
            Quality::Fallback => Finding::new(Level::Fault, "pair-on-tcp", format!("no RDMA path works {who}"))
                .fix("mend the first path that was tried: check its cable, switch port, addresses and partition"),
            _ => Finding::new(Level::Warning, "pair-slow", format!("the path is slow {who}"))
                .fix("it was slow in two measurements. If the hosts were idle, compare their link rates, PCIe slots and error counters"),
        };
        let first = pairs[0];
        let finding = fabrics::explain(report, first, &who).unwrap_or(finding);
        let reasons = if first.messages.is_empty() && quality == Quality::Fallback {
            &first.rejections
        } else {
            &first.messages
        };
        // The pairs of a group mostly say the same, so only the first is quoted.
        finding
            .seen_all(reasons.clone())
            .seen_all(pairs.iter().take(MAX_PAIRS_QUOTED).map(|pair| describe(report, pair)))
    };
    groups.into_iter().rev().map(finding).collect()
}

fn describe(report: &Report, pair: &Pair) -> String {
    let figures = |speed: Speed| {
        format!("{} us and {} MB/s", figure(speed.microseconds), figure(speed.megabytes_per_second))
    };
    let usual = pair
        .usual
        .filter(|_| pair.quality == Quality::Slow)
        .map(|usual| format!(", against the usual {}", figures(usual)));
    let result = pair.worst().map_or("failed".to_owned(), figures);
    format!("{}: {result}{}", report.names(pair).join(" and "), usual.unwrap_or_default())
}

fn without_datagrams(report: &Report) -> Vec<Finding> {
    let pairs: Vec<_> = report.pairs.iter().filter(|pair| pair.datagrams == Some(false)).collect();
    let headline = format!(
        "connections work and datagrams do not for {} of hosts",
        count(pairs.len(), "pair")
    );
    let finding = Finding::new(Level::Warning, "pair-without-datagrams", headline)
        .seen_all(pairs.iter().take(MAX_PAIRS_QUOTED).map(|pair| report.names(pair).join(" and ")))
        .cause("every pair of ranks then needs a connection, and first waits 2 s if its datagrams get no answer")
        .fix("check the hosts' locked memory, the switches' MTU, and that the ports' first partitions match; or set WEFT_DATAGRAMS=off");
    if pairs.is_empty() { Vec::new() } else { vec![finding] }
}

/// Such as that a path carries less than its ports' MTU.
fn warnings(report: &Report) -> Vec<Finding> {
    let warned = report.pairs.iter().filter(|pair| {
        pair.quality == Quality::Good
            && pair.messages.iter().any(|line| line.starts_with("warning"))
    });
    let finding = |pair: &Pair| {
        Finding::new(Level::Warning, "pair-warned", "a job works, but warns")
            .seen_all(pair.messages.clone())
    };
    warned.map(finding).collect()
}

fn unequal_mtus(report: &Report) -> Vec<Finding> {
    let finding =
        Finding::new(Level::Warning, "unequal-mtus", "the hosts' ports have different MTUs")
            .cause("each pair uses the smaller, which costs some bandwidth")
            .fix("give the interfaces one MTU; on RoCE, 1500 gives 1024 and 9000 gives 4096");
    if_unequal(report, finding, |ports| Some(ports.iter().map(|port| port.mtu).max()?.to_string()))
}

fn unequal_rails(report: &Report) -> Vec<Finding> {
    let finding = Finding::new(Level::Warning, "unequal-rails", "some hosts have fewer usable ports than others")
        .cause("their large messages are striped over fewer rails")
        .fix("if the hosts are built alike, `weft doctor` on one with fewer shows the port that is unused");
    if_unequal(report, finding, |ports| (!ports.is_empty()).then(|| count(ports.len(), "port")))
}

fn unequal_flow_control(report: &Report) -> Vec<Finding> {
    let mut flows = Vec::new();
    for host in report.hosts.iter().filter(|host| host.uses_rdma()) {
        let its = host.report.iter().flat_map(|report| &report.flow_control);
        flows.extend(its.map(|flow| (&*host.name, flow)));
    }
    lossless::compare(&flows)
}

/// Gives `finding` if the hosts' usable ports differ in `property`, with the hosts that have each
/// value.
fn if_unequal(
    report: &Report,
    finding: Finding,
    property: fn(&[&OpenPort]) -> Option<String>,
) -> Vec<Finding> {
    let mut hosts: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for host in &report.hosts {
        let opened =
            host.report.iter().flat_map(|report| &report.devices).flat_map(|device| &device.opened);
        let ports: Vec<_> = opened.flat_map(|opened| &opened.ports).collect();
        if let Some(value) = property(&ports) {
            hosts.entry(value).or_default().push(&host.name);
        }
    }
    let evidence = hosts.iter().map(|(value, names)| format!("{value} on {}", list(names)));
    if hosts.len() > 1 { vec![finding.seen_all(evidence)] } else { Vec::new() }
}

/// A finding that many hosts share is given once.
fn on_each_host(report: &Report) -> Vec<Finding> {
    let mut groups: Vec<(&Finding, Vec<&str>)> = Vec::new();
    for host in &report.hosts {
        // A host is examined in a step of its own. The pairs show whether jobs get credentials.
        let findings = host.report.iter().flat_map(|report| &report.findings);
        for finding in findings.filter(|it| it.summary != NONE_HERE || report.hosts.len() == 1) {
            match groups.iter_mut().find(|(known, _)| *known == finding) {
                Some((_, names)) => names.push(&host.name),
                None => groups.push((finding, vec![&host.name])),
            }
        }
    }
    let located = |(finding, names): (&Finding, Vec<&str>)| {
        let evidence = finding.evidence.iter().map(|line| format!("on {}: {line}", list(&names)));
        Finding { evidence: evidence.collect(), ..finding.clone() }
    };
    groups.into_iter().map(located).collect()
}

impl Host {
    fn uses_rdma(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.uses_rdma)
    }
}

impl Pair {
    /// The latency and the bandwidth, each in its worse direction.
    fn worst(&self) -> Option<Speed> {
        let [a, b] = self.speeds?;
        Some(Speed {
            microseconds: a.microseconds.max(b.microseconds),
            megabytes_per_second: a.megabytes_per_second.min(b.megabytes_per_second),
        })
    }
}
