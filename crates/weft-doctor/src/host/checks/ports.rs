//! Ports that cannot be used, and what the others offer to a peer.

use weft_transport::rdma::choice::port_obstacle;
use weft_verbs::inventory::{LinkLayer, PortState, Protocol};

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::host::facts::Site;

pub const CHECKS: &[Check] = &[unusable, link_local_only, roce_v1_only, limited_member];

const VMWARE: u64 = 0x15ad;

fn unusable(facts: &Facts) -> Vec<Finding> {
    let has_other = weft_transport::rdma::choice::why_unusable(&facts.found).is_none();
    let finding = |site: Site| {
        let obstacle = port_obstacle(site.port)?;
        // A second port with no cable is the rule, not a fault.
        if has_other && site.port.state == PortState::Down {
            return None;
        }
        let (id, summary, fix) = explain(&site);
        let state = |file| site.files.text(file).unwrap_or_default();
        let (state, physical) = (state("state"), state("phys_state"));
        let level = if has_other { Level::Note } else { facts.level_of_loss() };
        Some(
            Finding::new(level, id, summary)
                .seen(format!(
                    "{}: {} (state {state}, physical state {physical})",
                    site.name, obstacle.cause
                ))
                .fix(fix.map_or(obstacle.fix, str::to_owned)),
        )
    };
    let ports = facts.found.devices.iter().flat_map(|device| {
        // Its own finding comes first, and in a container its ports tell nothing.
        let ports = device
            .ports
            .iter()
            .filter(|_| device.obstacle.is_none() && !facts.report.fabric.has_efa(&device.name));
        ports.map(|port| facts.site(&device.name, port))
    });
    ports.filter_map(finding).collect()
}

/// The id, the summary, and a fix where sysfs tells more than the inventory.
fn explain(site: &Site) -> (&'static str, &'static str, Option<&'static str>) {
    let has_no_guid = site.device_files.text("node_guid").as_deref() == Some("0000:0000:0000:0000");
    let is_unprovisioned = has_no_guid
        || site.files.number("lid") == Some(0xffff) && site.device_files.has("device/physfn");
    match (site.port.link, site.port.state) {
        (LinkLayer::Other, _) => (
            "no-reliable-connections",
            "a device has no reliable connections, which Weft needs",
            None,
        ),
        (_, PortState::Active) => ("no-address", "a port is active, but cannot be addressed", None),
        _ if site.device_files.number("device/vendor") == Some(VMWARE) => (
            "pvrdma-port-down",
            "the hypervisor has not activated a PVRDMA port",
            Some(
                "on each ESXi host, tag a VMkernel adapter (Net.PVRDMAVmknic) and enable the pvrdma \
                  firewall rule; here, bring the paired interface up, then reload vmw_pvrdma",
            ),
        ),
        (LinkLayer::InfiniBand, _) if is_unprovisioned => (
            "unprovisioned-function",
            "a virtual function has no GUID or no LID",
            Some(
                "on the hypervisor, `ip link set IF vf N node_guid G port_guid G state auto`, then \
                  bind the function again; set `virt_enabled 2` in opensm.conf",
            ),
        ),
        (LinkLayer::InfiniBand, PortState::Inactive) => {
            ("no-subnet-manager", "no subnet manager has activated a port", None)
        }
        _ if site.files.text("phys_state").is_some_and(|state| state.ends_with("Disabled")) => (
            "port-down",
            "a port is disabled, or has no link",
            Some(
                "bring its interface up with `ip link set IF up`, or on InfiniBand enable it with \
                  `ibportstate`; then check the cable. To do without RDMA, set WEFT_TRANSPORTS=shm,tcp",
            ),
        ),
        _ => ("port-down", "a port has no link", None),
    }
}

fn link_local_only(facts: &Facts) -> Vec<Finding> {
    let lacks_address = |site: &Site| {
        site.port.link == LinkLayer::Ethernet
            && site.port.addresses.iter().all(|address| address.gid.is_unicast_link_local())
    };
    let level = spare_or_warning(facts, lacks_address);
    let finding = |site: Site| {
        let interface =
            site.port.addresses.first().and_then(|address| site.interface(address.index));
        Finding::new(level, "link-local-only", "a RoCE port has only link-local addresses")
            .seen(format!(
                "{}, on {}",
                site.name,
                interface.as_deref().unwrap_or("an unknown interface")
            ))
            .cause("they are not routed, so only peers in the same Ethernet segment can be reached")
            .fix("give the interface an address in this network namespace: `ip address add`")
    };
    facts.usable_ports().filter(lacks_address).map(finding).collect()
}

fn roce_v1_only(facts: &Facts) -> Vec<Finding> {
    let is_v1 = |site: &Site| {
        site.port.addresses.iter().all(|address| address.protocol == Protocol::RoceV1)
    };
    let finding = |site: Site| {
        Finding::new(Level::Note, "roce-v1-only", "a port offers only RoCE v1")
            .seen(format!("{} has no RoCE v2 GID", site.name))
            .cause("v1 is not routed, and cannot talk to a card that has only v2")
            .fix("keep the hosts in one Ethernet segment, or enable v2 if the card has it")
    };
    facts.usable_ports().filter(is_v1).map(finding).collect()
}

fn limited_member(facts: &Facts) -> Vec<Finding> {
    let is_limited = |site: &Site| {
        site.port.link == LinkLayer::InfiniBand
            && !site.port.partitions.iter().any(|key| key.is_full_member())
    };
    let level = spare_or_warning(facts, is_limited);
    let finding = |site: Site| {
        Finding::new(level, "partition", "a port is a full member of no partition")
            .seen(format!("{} has the P_Keys [{}]", site.name, site.port.partition_keys()))
            .cause("two limited members cannot talk, so hosts that are set up alike cannot reach each other")
            .fix("ask the fabric's administrator for full membership of a shared partition (partitions.conf in OpenSM)")
    };
    facts.usable_ports().filter(is_limited).map(finding).collect()
}

/// A weakness is only worth a note if some port is free of it.
fn spare_or_warning(facts: &Facts, is_weak: impl Fn(&Site) -> bool) -> Level {
    if facts.usable_ports().all(|site| is_weak(&site)) { Level::Warning } else { Level::Note }
}
