//! How the ports are tied into the network, and what their counters have seen.

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::host::facts::Site;

pub const CHECKS: &[Check] = &[shared_subnet, bond, lost_packets, unsteady_link, starved_receivers];

/// Counters run from boot, and a healthy port has a few errors from each reboot of a peer.
const FEWEST_ERRORS: u64 = 100;
const PACKETS_PER_ERROR: u64 = 10_000;
const FEWEST_LINK_LOSSES: u64 = 10;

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

/// Evidence, if the counters of these names are high for the port's traffic. Drivers name them as they like.
fn high_counters(site: &Site, names: &[&str]) -> Option<String> {
    let traffic = [
        "counters/port_xmit_packets",
        "counters/port_rcv_packets",
        "hw_counters/sent_pkts",
        "hw_counters/rcvd_pkts",
    ];
    let packets =
        traffic.iter().filter_map(|file| site.files.number(file)).fold(0, u64::saturating_add);
    let high = names.iter().filter_map(|name| {
        let errors = site.files.number(&format!("hw_counters/{name}"))?;
        (errors >= FEWEST_ERRORS.max(packets / PACKETS_PER_ERROR))
            .then(|| format!("{name} {errors}"))
    });
    let high: Vec<_> = high.collect();
    (!high.is_empty())
        .then(|| format!("{}: {}, in {packets} packets since boot", site.name, high.join(", ")))
}

fn lost_packets(facts: &Facts) -> Vec<Finding> {
    let names = [
        "packet_seq_err",
        "out_of_sequence",
        "local_ack_timeout_err",
        "rcvd_seq_err",
        "out_of_seq_request",
        "seq_err_naks_rcvd",
        "to_retransmits",
    ];
    let finding = |evidence| {
        Finding::new(Level::Warning, "lost-packets", "the network has been losing packets")
            .seen(evidence)
            .cause("on RoCE, the switches have no flow control, or the traffic is outside their lossless class; otherwise a link is bad")
            .fix("see whether the counters grow during a job. Enable PFC or ECN, and set WEFT_RDMA_TRAFFIC_CLASS to the lossless class")
    };
    facts.usable_ports().filter_map(|site| high_counters(&site, &names)).map(finding).collect()
}

fn starved_receivers(facts: &Facts) -> Vec<Finding> {
    let names = ["out_of_buffer", "rnr_nak_retry_err", "rcvd_rnr_err", "rnr_naks_rcvd"];
    let finding = |evidence| {
        Finding::new(Level::Note, "receiver-not-ready", "senders have had to wait for receive buffers")
            .seen(evidence)
            .cause("a program took its messages more slowly than they came. Nothing is lost")
            .fix("if it grows during Weft's jobs, raise the limit on locked memory, or set WEFT_RDMA_SHARED_RECEIVES=off")
    };
    facts.usable_ports().filter_map(|site| high_counters(&site, &names)).map(finding).collect()
}

fn unsteady_link(facts: &Facts) -> Vec<Finding> {
    let finding = |site: Site| {
        let high = [
            ("link_downed", FEWEST_LINK_LOSSES),
            ("link_error_recovery", FEWEST_LINK_LOSSES),
            ("symbol_error", 10 * FEWEST_ERRORS),
        ]
        .into_iter()
        .filter_map(|(name, fewest)| {
            let errors = site
                .files
                .number(&format!("counters/{name}"))
                .filter(|&errors| errors >= fewest)?;
            Some(format!("{name} {errors}"))
        });
        let high: Vec<_> = high.collect();
        (!high.is_empty()).then(|| {
            Finding::new(Level::Warning, "unsteady-link", "a link has failed again and again")
                .seen(format!("{}: {}, since boot", site.name, high.join(", ")))
                .fix("if the counters still grow, seat or replace the cable, or try another port of the switch")
        })
    };
    facts.usable_ports().filter_map(finding).collect()
}
