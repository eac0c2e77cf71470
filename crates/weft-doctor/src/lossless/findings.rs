//! What is wrong with a flow, and the command that mends it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::priority::{Protection, Source};
use super::{Flow, Priorities, Trust};
use crate::finding::{Finding, Level};
use crate::words::list;

/// Where the vendors' guides put RoCE.
const USUAL_PRIORITY: u8 = 3;

/// The low bits of a traffic class that make its packets fit for ECN.
const ECN_CAPABLE: u8 = 2;

/// No finding is a fault, since a fabric may be lossy by design.
pub fn judge(flow: &Flow) -> Vec<Finding> {
    let place = match flow.port == flow.interface {
        true => flow.port.clone(),
        false => format!("{} on {}", flow.port, flow.interface),
    };
    let seen = format!("{place}: {}; {}", flow.summary(), flow.setup());
    let findings = [lossy(flow), without_ecn(flow), overridden(flow)].into_iter().flatten();
    findings.filter(|_| !flow.is_spare).map(|finding| finding.seen(&seen)).collect()
}

/// Each flow comes with the name of its host. A host's rails may differ, if all hosts' do so alike.
pub fn compare(flows: &[(&str, &Flow)]) -> Vec<Finding> {
    let mut by_host: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (host, flow) in flows {
        if !flow.is_spare && flow.protection() != Protection::Unknown {
            by_host.entry(host).or_default().insert(flow.summary());
        }
    }
    let mut hosts: BTreeMap<Vec<String>, Vec<&str>> = BTreeMap::new();
    for (host, summaries) in by_host {
        hosts.entry(Vec::from_iter(summaries)).or_default().push(host);
    }
    let evidence =
        hosts.iter().map(|(how, names)| format!("on {}: {}", list(names), how.join("; ")));
    let finding = Finding::new(Level::Warning, "unequal-flow-control", "the hosts differ in RoCE's class or flow control")
        .seen_all(evidence)
        .cause("a path is lossless only if both hosts and every switch pause the same priority. A host often loses these settings when it boots")
        .fix("set the odd hosts up like the rest; `weft doctor` on each shows its trust mode and PFC");
    if hosts.len() > 1 { vec![finding] } else { Vec::new() }
}

fn lossy(flow: &Flow) -> Option<Finding> {
    let interface = quoted(&flow.interface);
    let outside =
        Finding::new(Level::Warning, "lossy-class", "Weft sends outside the lossless class");
    match flow.protection() {
        Protection::OutsidePfc => {
            let (priority, source) = flow.priority()?;
            let cause = match source {
                Source::Untagged => {
                    "the port takes priorities from VLAN tags, and Weft's frames have none"
                        .to_owned()
                }
                _ => format!("priority {priority} has no PFC, so congestion drops Weft's packets"),
            };
            Some(outside.cause(cause).fix(ways_into(flow, flow.qos.pfc?)))
        }
        Protection::NotAtSwitch => {
            Some(outside.cause(format!("the switch announces PFC {}", flow.qos.switch_pfc?)).fix(
                format!("enable PFC for priority {} on the switch's port", flow.priority()?.0),
            ))
        }
        Protection::None => {
            let is_there = flow.priority().is_some_and(|(ours, _)| ours == USUAL_PRIORITY);
            let then = if is_there {
                String::new()
            } else {
                format!(" and {}", map_to(flow, USUAL_PRIORITY))
            };
            Some(
                Finding::new(Level::Note, "lossy-fabric", "a RoCE port has no PFC")
                    .cause("unless global pause is on, congestion drops packets and the adapter resends them. With ECN, that may be the design")
                    .fix(format!("if the switches have PFC for priority {USUAL_PRIORITY}, run `dcb pfc set dev {interface} prio-pfc {USUAL_PRIORITY}:on`{then}")),
            )
        }
        Protection::Pfc | Protection::GlobalPause | Protection::Unknown => None,
    }
}

/// A setting of Weft's if one is enough, and a change to the port.
fn ways_into(flow: &Flow, pfc: Priorities) -> String {
    let wanted = pfc.iter().min_by_key(|&priority| priority != USUAL_PRIORITY).unwrap_or_default();
    // The guides pair each priority with the value that is two above its class selector.
    let lossless = flow.qos.dscp.iter().filter(|&(_, &priority)| priority == wanted);
    let dscp = lossless.map(|(&dscp, _)| dscp).min_by_key(|&dscp| dscp != 8 * wanted + 2);
    let class = dscp.map(|dscp| dscp << 2 | ECN_CAPABLE);
    let setting = match (flow.priority().map(|(_, source)| source), &flow.class.forced_by) {
        (Some(Source::ServiceLevel), _) => Some(format!("set WEFT_RDMA_SERVICE_LEVEL={wanted}")),
        (Some(Source::EgressMap(_)), _) => None,
        _ if flow.class.is_roce_v1 => None,
        (_, Some(file)) => class.map(|class| format!("run `echo {class} > {}`", quoted(file))),
        (_, None) => class.map(|class| format!("set WEFT_RDMA_TRAFFIC_CLASS={class}")),
    };
    match (setting, flow.priority()) {
        (Some(setting), Some((_, Source::ServiceLevel))) => setting,
        (Some(setting), _) => format!("{setting}; or run {}", map_to(flow, wanted)),
        (None, _) => format!("run {}", map_to(flow, wanted)),
    }
}

/// The command that moves Weft's packets, as they are marked, to a priority.
fn map_to(flow: &Flow, priority: u8) -> String {
    let (interface, dscp) = (quoted(&flow.interface), flow.class.dscp());
    // An entry for DSCP also makes the port trust it.
    let by_dscp = format!("`dcb app replace dev {interface} dscp-prio {dscp}:{priority}`");
    let source = flow.priority().map(|(_, source)| source);
    match (source, &flow.class.vlan) {
        (Some(Source::EgressMap(from)), Some(vlan)) => {
            format!(
                "`ip link set {} type vlan egress-qos-map {from}:{priority}`",
                quoted(&vlan.interface)
            )
        }
        _ if flow.has_driver(&["qede"]) || source == Some(Source::Application) => {
            let entry =
                if flow.class.is_roce_v1 { "ethtype-prio 0x8915" } else { "dgram-port-prio 4791" };
            let tag = if source == Some(Source::Untagged) { ", and use a VLAN" } else { "" };
            format!("`dcb app replace dev {interface} {entry}:{priority}`{tag}")
        }
        // ice refuses a second entry for one value.
        (Some(Source::Dscp), _) if flow.has_driver(&["ice"]) => {
            let old = flow.qos.dscp[&dscp];
            format!("`dcb app del dev {interface} dscp-prio {dscp}:{old}` and {by_dscp}")
        }
        _ if flow.class.is_roce_v1 || flow.has_driver(&["mlx4_core"]) => {
            format!("Weft on a VLAN of {interface}, with WEFT_RDMA_SERVICE_LEVEL={priority}")
        }
        _ if flow.has_driver(&["mlx5_core"]) => {
            let is_default_map = flow.qos.trust == Some(Trust::Pcp) && dscp >> 3 == priority;
            let option = match is_default_map {
                true => "--trust dscp".to_owned(),
                false => format!("--dscp2prio set,{dscp},{priority}"),
            };
            format!("{by_dscp} (with NVIDIA's tools, `mlnx_qos -i {interface} {option}`)")
        }
        _ => by_dscp,
    }
}

fn without_ecn(flow: &Flow) -> Option<Finding> {
    let (priority, _) =
        flow.priority().filter(|&(ours, _)| flow.qos.ecn.is_some_and(|ecn| !ecn.has(ours)))?;
    let (level, cause) = match flow.protection() {
        Protection::Pfc | Protection::GlobalPause | Protection::Unknown => {
            (Level::Note, "only pauses slow a sender down, and they also hold up other traffic")
        }
        _ => (Level::Warning, "nothing slows a sender down before its packets are dropped"),
    };
    let folder = format!("/sys/class/net/{}/ecn", flow.interface);
    Some(
        Finding::new(level, "no-ecn", "congestion control is off for Weft's priority")
            .cause(cause)
            .fix(format!("run `echo 1 | tee {}/roce_[nr]p/enable/{priority}`", quoted(&folder))),
    )
}

fn overridden(flow: &Flow) -> Option<Finding> {
    let (asked, file) = (flow.class.overridden?, flow.class.forced_by.as_ref()?);
    Some(
        Finding::new(
            Level::Warning,
            "class-overridden",
            "the driver overrides WEFT_RDMA_TRAFFIC_CLASS",
        )
        .cause(format!(
            "{file} puts every connection in class {}, and not {asked}",
            flow.class.traffic_class
        ))
        .fix(format!("unset the setting, or run `echo -1 > {}`", quoted(file))),
    )
}

/// An interface's name may hold what a shell would act on.
fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or("NAME".into())
}
