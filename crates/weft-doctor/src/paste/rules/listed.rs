//! What a device listing shows by itself.

use std::collections::BTreeSet;

use super::{RULE, Rule, unless_empty};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::{Note, Warning};
use crate::paste::Paste;
use crate::paste::Software::{self, Mpich, Mvapich, OpenMpi, Ucx};
use crate::paste::history::Mended;
use crate::paste::listing::{self, Device, LinkLayer, Port, State};
use crate::words::list;

/// What libraries say on a host that has no active port.
const NO_PORT: &[&str] = &[
    "no-active-port",
    "hca-not-opened",
    "no-transport",
    "no-fabric-provider",
    "nccl-on-sockets",
    "unreachable-peer",
    "rdmacm-failed",
];

const MENDED: Rule = Rule {
    id: "port-was-down",
    level: Note,
    summary: "a port was not active in an earlier listing, and is in the newest",
    when: |paste| {
        let line = |it: &Mended| format!("{} is active now", it.port);
        unless_empty(paste.mended.iter().map(line).collect())
    },
    cause: "it has been mended since, unless the two listings are from different hosts",
    weft: "moves to a port that comes up during a job",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        when: |paste| (MENDED.when)(paste).filter(|_| are_errors_over(paste)),
        explains: NO_PORT,
        ..MENDED
    },
    MENDED,
    Rule {
        id: "pvrdma-port-down",
        summary: "the PVRDMA port is down",
        when: |paste| stranded(paste, "is down", |device, _| device.is_pvrdma()),
        explains: &["port-down", "no-active-port", "hca-not-opened", "spare-port"],
        cause: "the hypervisor has not enabled RDMA for the guest, even if the physical link is up",
        fix: "on each ESXi host, tag a VMkernel adapter (Net.PVRDMAVmknic) and enable the pvrdma \
              firewall rule; in the guest, bring the paired interface up, then reload vmw_pvrdma",
        weft: NEEDS_A_PORT,
        ..RULE
    },
    Rule {
        id: "unprovisioned-function",
        summary: "the virtual function has not been set up on its host",
        when: |paste| {
            stranded(
                paste,
                "is not active, and its GUID is zero or its LID 65535",
                |device, port| {
                    let has_no_guid = device.guid.as_deref() == Some("0000000000000000");
                    port.link == Some(LinkLayer::InfiniBand)
                        && device.is_virtual_function()
                        && (has_no_guid || port.lid == Some(0xffff))
                },
            )
        },
        explains: &["port-down", "no-subnet-manager", "no-active-port", "spare-port"],
        cause: "an InfiniBand virtual function stays down until it has GUIDs, a link policy, and a \
                subnet manager that knows of virtual ports",
        fix: "on the hypervisor, `ip link set IF vf N node_guid G port_guid G state auto`, then bind \
              the function again; set `virt_enabled 2` in opensm.conf",
        weft: NEEDS_A_PORT,
        ..RULE
    },
    Rule {
        id: "no-subnet-manager",
        summary: "no subnet manager has activated the InfiniBand port",
        when: |paste| stranded(paste, "has a link, but is still initializing", awaits_manager),
        explains: &[
            "port-down",
            "no-active-port",
            "hca-not-opened",
            "no-transport",
            "no-fabric-provider",
            "spare-port",
        ],
        cause: "an InfiniBand fabric needs one subnet manager, even if it is a single cable",
        fix: "start one on the switch or on one host (`systemctl enable --now opensm`; opafm on \
              Omni-Path), and check it with `sminfo`",
        weft: NEEDS_A_PORT,
        ..RULE
    },
    Rule {
        id: "port-down",
        confidence: Certain,
        summary: "a host has no active port",
        when: |paste| stranded(paste, "is down", |_, _| true),
        explains: &[
            "no-active-port",
            "hca-not-opened",
            "no-transport",
            "no-fabric-provider",
            "nccl-on-sockets",
            "rdmacm-failed",
            "link-event",
            "retries-exceeded",
            "spare-port",
        ],
        cause: "the port has no link, or on Ethernet its interface is down",
        fix: "check the cable and the switch's port, and that both ends are set to the same one of \
              InfiniBand and Ethernet. On Ethernet, run `ip link set IF up`",
        weft: NEEDS_A_PORT,
        ..RULE
    },
    Rule {
        id: "spare-port",
        level: Note,
        confidence: Certain,
        summary: "a port is not active, but another is",
        when: |paste| paste.port_that("is not active", |_, port| !port.is_active()),
        cause: "that does no harm, unless a setting names the port or it was meant to be in use",
        weft: "ignores the port",
        ..RULE
    },
    Rule {
        id: "link-local-only",
        level: Warning,
        summary: "a RoCE port has no IP address",
        when: |paste| {
            paste.port_that("has only link-local GIDs", |device, port| {
                port.is_active_on(LinkLayer::Ethernet)
                    && !device.is_iwarp
                    && !port.gids.is_empty()
                    && port.gids.iter().all(|gid| gid.is_unicast_link_local())
            })
        },
        cause: "a GID comes from each address of the port's interface. Link-local ones are not routed, and rdma_cm cannot use them",
        fix: "give the interface an address, in the job's own network namespace",
        weft: "tries link-local addresses last, which works within one Ethernet segment",
        ..RULE
    },
    Rule {
        id: "roce-v1-only",
        level: Warning,
        summary: "a port offers only RoCE v1",
        when: |paste| {
            paste.port_that("has no RoCE v2 GID", |_, port| {
                port.is_active_on(LinkLayer::Ethernet) && port.is_roce_v1_only
            })
        },
        cause: "RoCE v1 is not routed, and cannot talk to a card that has only v2",
        fix: "keep the hosts in one Ethernet segment, or enable v2 if the card has it",
        weft: "uses a version that both ends have",
        ..RULE
    },
    Rule {
        id: "unequal-mtus",
        summary: "the ends of a connection use different MTUs",
        statuses: &[9],
        when: unequal_mtus,
        explains: &["invalid-request"],
        cause: "a packet of the larger size is an invalid request to the end with the smaller",
        fix: SAME_MTU,
        advice: SMALL_MTU,
        weft: "uses the smaller MTU of each pair",
        ..RULE
    },
    Rule {
        id: "unequal-mtus",
        level: Warning,
        confidence: Possible,
        summary: "the listings show different MTUs",
        when: unequal_mtus,
        cause: "if these ports talk to each other, a library that takes its own MTU fails on larger messages",
        fix: SAME_MTU,
        advice: SMALL_MTU,
        weft: "uses the smaller MTU of each pair",
        ..RULE
    },
    Rule {
        id: "unlike-fabrics",
        level: Warning,
        confidence: Possible,
        summary: "one listing has only InfiniBand, and another only Ethernet",
        when: |paste| {
            let only = |link, name| {
                paste.listings.iter().find_map(|listing| {
                    let active: Vec<_> =
                        listing::ports(listing).filter(|(_, port)| port.is_active()).collect();
                    let (device, _) = active.first()?;
                    active
                        .iter()
                        .all(|(_, port)| port.link == Some(link))
                        .then(|| format!("{} is on {name}", device.name))
                })
            };
            Some(vec![
                only(LinkLayer::InfiniBand, "InfiniBand")?,
                only(LinkLayer::Ethernet, "Ethernet")?,
            ])
        },
        cause: "if these are two hosts of one job, they share no RDMA fabric",
        fix: "connect them to one fabric, and set their ports to the same link type",
        weft: "uses TCP for that pair, and says why",
        ..RULE
    },
    Rule {
        id: "iwarp",
        level: Note,
        confidence: Certain,
        summary: "the device speaks iWARP",
        when: |paste| paste.device_that("has the iWARP transport", |device| device.is_iwarp),
        cause: "iWARP connects only through rdma_cm, which needs an IP address and /dev/infiniband/rdma_cm",
        advice: &[
            (
                OpenMpi,
                "--mca pml ob1 --mca btl openib,vader,self --mca btl_openib_cpc_include rdmacm; from version 5, --mca mtl ofi",
            ),
            (Mvapich, "MV2_USE_IWARP_MODE=1"),
            (Mpich, "FI_PROVIDER=verbs"),
            (Ucx, "does not drive iWARP, and falls back to TCP"),
        ],
        weft: "uses it with no settings",
        ..RULE
    },
    Rule {
        id: "no-atomics",
        level: Note,
        confidence: Certain,
        summary: "the device has no atomic operations",
        when: |paste| {
            paste.device_that("has ATOMIC_NONE", |device| device.has_atomics == Some(false))
        },
        cause: "a library that wants them for one-sided calls has to do them in software",
        weft: "does them at the target, on every device",
        ..RULE
    },
];

const NEEDS_A_PORT: &str = "needs an active port too. Until then it uses TCP, and says why once";
const SAME_MTU: &str = "give the interfaces one MTU; on RoCE, 1500 gives 1024 and 9000 gives 4096";
const SMALL_MTU: &[(Software, &str)] = &[
    (OpenMpi, "--mca btl_openib_mtu 3, which means 1024"),
    (Mvapich, "MV2_DEFAULT_MTU=IBV_MTU_1024"),
    (Ucx, "UCX_IB_PATH_MTU=1024"),
];

/// Whether the errors that a dead port causes are all older than the listing that shows it active.
fn are_errors_over(paste: &Paste) -> bool {
    let since = paste.mended.iter().map(|it| it.since).max().unwrap_or(0);
    let signs =
        super::rules().filter(|rule| NO_PORT.contains(&rule.id)).flat_map(|rule| rule.signs);
    let mut present = signs.filter(|sign| paste.text.has(sign));
    !present.any(|sign| paste.text.since(since).any(|part| part.find(sign).is_some()))
}

/// The ports that pass `test` in listings with no active port.
fn stranded(paste: &Paste, is: &str, test: fn(&Device, &Port) -> bool) -> Option<Vec<String>> {
    let is_dead =
        |listing: &&listing::Listing| !listing::ports(listing).any(|(_, port)| port.is_active());
    let ports = paste.listings.iter().filter(is_dead).flat_map(listing::ports);
    let line = |(device, port): (&Device, &Port)| {
        let link = if port.state == State::Down && port.is_physically_up == Some(true) {
            ", though its physical link is up"
        } else {
            ""
        };
        format!("{} port {} {is}{link}", device.name, port.number)
    };
    unless_empty(ports.filter(|(device, port)| test(device, port)).map(line).collect())
}

fn awaits_manager(_: &Device, port: &Port) -> bool {
    port.state == State::Initializing && port.link != Some(LinkLayer::Ethernet)
}

/// Between like ports of different listings: one host's own ports need not agree.
fn unequal_mtus(paste: &Paste) -> Option<Vec<String>> {
    paste.ports().filter(|(_, port)| port.is_active()).find_map(|(device, port)| {
        let alike = paste.ports().filter(|(other, its)| {
            other.name == device.name
                && (its.number, its.link, its.state) == (port.number, port.link, port.state)
        });
        let mtus: BTreeSet<_> = alike.filter_map(|(_, port)| port.mtu).collect();
        let mtus: Vec<_> = mtus.iter().map(u32::to_string).collect();
        (mtus.len() > 1).then(|| {
            vec![format!(
                "{} port {} has the active MTUs {}",
                device.name,
                port.number,
                list(&mtus)
            )]
        })
    })
}
