//! How the ports are tied into the network, and what their counters have seen.

use super::{Check, Facts};
use crate::counters::{self, Span};
use crate::finding::{Finding, Level};
use crate::host::facts::Site;
use crate::lossless;

pub const CHECKS: &[Check] = &[shared_subnet, bond, flow_control, high_counters];

fn shared_subnet(facts: &Facts) -> Vec<Finding> {
    let addresses = facts.usable_ports().flat_map(|site| {
        let ipv4 = site.port.addresses.iter().filter(|address| address.ip().is_ipv4());
        ipv4.filter_map(move |address| Some((site.interface(address.index)?, *address)))
    });
    let mut addresses: Vec<_> = addresses.collect();
    addresses.dedup_by_key(|(_, address)| address.gid);
    // The kernel takes the larger of the interface's value and that for all.
    let setting = |interface: &str, name: &str| {
        let read = |scope| facts.root.number(&format!("proc/sys/net/ipv4/conf/{scope}/{name}"));
        read("all").max(read(interface)).unwrap_or(0)
    };
    let finding = |(interface, address): &(String, weft_verbs::inventory::Address)| {
        let (other, _) = addresses
            .iter()
            .find(|(other, its)| other != interface && its.shares_subnet_with(address))?;
        let [ignore, announce, filter, by_route] =
            ["arp_ignore", "arp_announce", "rp_filter", "arp_filter"]
                .map(|name| setting(interface, name));
        let is_in_vrf = facts.root.has(&format!("sys/class/net/{interface}/master"));
        (ignore == 0 && by_route == 0 && !is_in_vrf).then(|| {
            Finding::new(Level::Warning, "shared-subnet", "several RDMA interfaces share a subnet")
                .seen(format!(
                    "{interface} ({}) shares it with {other}, and has arp_ignore={ignore} arp_announce={announce} rp_filter={filter}",
                    address.ip()
                ))
                .cause("either may answer ARP for the other, so packets reach the wrong port")
                .fix("give each its own subnet; or set net.ipv4.conf.all.arp_ignore=1, arp_announce=2 and rp_filter=2, with a routing rule for each source address")
        })
    };
    addresses.iter().filter_map(finding).collect()
}

fn bond(facts: &Facts) -> Vec<Finding> {
    let finding = |site: Site| {
        let interface = site.interface(site.port.addresses.first()?.index)?;
        let bond = facts.root.at(format!("sys/class/net/{interface}/bonding"));
        let (mode, members) = (bond.text("mode")?, bond.text("slaves")?);
        Some(
            Finding::new(
                Level::Note,
                "bond",
                "a bond may give a pair of ranks the speed of one member",
            )
            .seen(format!("{} is on {interface}, a bond of {members} in mode {mode}", site.name))
            .cause("a queue pair travels over one member link, which the bond chooses")
            .fix("set its xmit_hash_policy to layer3+4, or make the members separate rails"),
        )
    };
    facts.usable_ports().filter_map(finding).collect()
}

fn flow_control(facts: &Facts) -> Vec<Finding> {
    facts
        .report
        .flow_control
        .iter()
        .filter(|_| facts.uses_rdma())
        .flat_map(lossless::judge)
        .collect()
}

fn high_counters(facts: &Facts) -> Vec<Finding> {
    let is_usable = |place: &String| {
        facts.usable_ports().any(|site| site.name == *place)
            || facts.report.flow_control.iter().any(|flow| flow.interface == *place)
    };
    let usable = facts.report.counters.0.iter().filter(|(place, _)| is_usable(place));
    usable.flat_map(|(place, counts)| counters::judge(place, counts, Span::SinceBoot)).collect()
}
