//! Addresses, and setting up a connection.

use super::cards::is_virtual_part;
use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::{Note, Warning};
use crate::paste::Paste;
use crate::paste::Software::{self, Mpich, Mvapich, Nccl, OpenMpi, Ucx};
use crate::paste::listing::LinkLayer;

const NO_SCHEME: &[&str] = &["No OpenFabrics connection schemes reported"];

const ADDRESS_REFUSED: &[&str] = &[
    "QP to RTR errno says Invalid argument",
    "IBV_QPS_RTR errno says: Invalid argument",
    "QP to RTR: Invalid argument",
    "QP to RTR on … Invalid argument",
    "QP to RTR … errno 22",
    "ibv_create_ah … failed: Invalid argument",
    "error creating address handle: Invalid argument",
];

const AFTER_REFUSAL: &[&str] =
    &["rtr-failed", "local-error", "flushed", "unknown-device", "unreachable-peer", "no-transport"];

const RECEIVE_QUEUES: Rule = Rule {
    id: "receive-queues",
    summary: "Open MPI's default receive queues rule out rdmacm, the only way to connect on RoCE",
    signs: NO_SCHEME,
    explains: &["no-connection-scheme", "roce-needs-rdmacm", "unreachable-peer"],
    cause: "rdmacm needs the first receive queue to be per-peer (P), and from Open MPI 2.0 the default \
            starts with a shared one (S). InfiniBand still works, through udcm. rdmacm also needs an \
            IP address on the port's interface",
    advice: &[(
        OpenMpi,
        "--mca btl_openib_cpc_include rdmacm --mca btl_openib_receive_queues \
                         P,128,64,32,32,32:S,2048,1024,128,32:S,12288,1024,128,32:S,65536,1024,128,32; \
                         or, from version 4, --mca pml ucx --mca btl ^openib",
    )],
    weft: "connects on InfiniBand and RoCE with no settings, also when a host has both",
    ..RULE
};

const NO_ROUTE_HEADER: Rule = Rule {
    id: "roce-route-header",
    summary: "a RoCE port was addressed with no global route header",
    signs: ADDRESS_REFUSED,
    explains: AFTER_REFUSAL,
    cause: "RoCE reports the InfiniBand transport, but has no LIDs. A library that addresses the peer \
            by LID sends no global route header (GRH), and the kernel refuses. An empty or mismatched \
            GID entry gives the same error",
    fix: "check that the port works with `ibv_rc_pingpong -g INDEX`, for the GID of its IPv4 address",
    advice: &[
        (OpenMpi, "--mca btl_openib_cpc_include rdmacm, and a release newer than 1.4.1"),
        (Mvapich, "MV2_USE_RoCE=1"),
        (Mpich, "FI_VERBS_GID_IDX=INDEX"),
        (Ucx, "UCX_IB_GID_INDEX=INDEX, with the same RoCE version at both ends"),
    ],
    weft: "sends the header on every Ethernet port, and chooses the GID itself",
    ..RULE
};

const VIRTUAL_FUNCTION: Rule = Rule {
    id: "virtual-route-header",
    summary: "an InfiniBand virtual function needs a global route header, and the library sent none",
    when: is_on_virtual_infiniband,
    explains: &[
        "roce-route-header",
        "rtr-failed",
        "local-error",
        "flushed",
        "unknown-device",
        "unreachable-peer",
    ],
    cause: "SR-IOV functions share their port's LID, so packets must carry a global route header \
                (GRH). Without one the queue pair is refused, and the next send fails. A job on one \
                host works, since it uses shared memory",
    fix: "to confirm this, see that `ibv_rc_pingpong` works between the guests only with -g 0",
    advice: &[
        (
            OpenMpi,
            "openib sends no such header on InfiniBand, so use UCX: --mca pml ucx --mca btl ^openib. \
                       With IPoIB, --mca btl_openib_cpc_include rdmacm may also work",
        ),
        (Mvapich, "MV2_USE_RDMA_CM=1, with IPoIB"),
        (Ucx, "UCX_IB_IS_GLOBAL=y"),
    ],
    weft: "sends the header when either port needs one, and tries again with one if the address is refused",
    ..NO_ROUTE_HEADER
};

const MIXED_FABRICS: Rule = Rule {
    id: "mixed-fabrics",
    confidence: Certain,
    summary: "the library paired an InfiniBand port with an Ethernet one",
    signs: &["two different OpenFabrics transport types", "Try selecting NICs of only one link"],
    explains: &["unreachable-peer", "retries-exceeded"],
    cause: "it uses every active port, and takes them for one network",
    advice: &[
        (OpenMpi, "name ports of one kind, with --mca btl_openib_if_include DEVICE:PORT"),
        (Nccl, "name ports of one kind, with NCCL_IB_HCA"),
    ],
    weft: "pairs only ports that speak the same protocol",
    ..RULE
};

const CHOOSE_GID: &[(Software, &str)] = &[
    (OpenMpi, "--mca btl_openib_gid_index INDEX, and btl_openib_rroce_enable 1 across subnets"),
    (Mvapich, "MV2_USE_RoCE=1 MV2_DEFAULT_GID_INDEX=INDEX"),
    (Mpich, "FI_VERBS_IFACE=INTERFACE FI_VERBS_GID_IDX=INDEX"),
    (Ucx, "UCX_NET_DEVICES=DEVICE:PORT UCX_IB_GID_INDEX=INDEX"),
    (Nccl, "NCCL_IB_HCA=DEVICE:PORT NCCL_IB_GID_INDEX=INDEX"),
];

pub(super) const WRONG_GID: Rule = Rule {
    id: "wrong-gid",
    summary: "the RoCE address that was chosen cannot reach the peer",
    explains: &[
        "rtr-failed",
        "retries-exceeded",
        "no-transport",
        "unreachable-peer",
        "flushed",
        "ucx-failed",
    ],
    cause: "the GID is link-local, or its port is on another network than the peer's, or the peer does not answer ARP",
    fix: "find the RoCE v2 GID of the fabric's IP address in `ibv_devinfo -v`, and check `ping -I INTERFACE PEER`",
    advice: CHOOSE_GID,
    weft: "ranks both hosts' GIDs, and proves a pair with traffic before it uses it",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        confidence: Certain,
        signs: &["rdmacm CPC only supported when the first QP is a PP QP"],
        ..RECEIVE_QUEUES
    },
    Rule {
        id: "roce-needs-rdmacm",
        summary: "Open MPI tried only udcm, which cannot connect on RoCE",
        when: |paste| paste.has_roce().filter(|_| tried_only_udcm(paste)),
        cause: "RoCE needs rdmacm, which this build lacks or the settings leave out. rdmacm in turn \
                needs an IP address on the port, and a first receive queue that is per-peer (P)",
        fix: "if `ompi_info --all` does not mention rdmacm, install librdmacm's development package and rebuild",
        explains: &["no-connection-scheme", "unreachable-peer"],
        ..RECEIVE_QUEUES
    },
    Rule { when: |paste| paste.has_roce().filter(|_| !tried_only_udcm(paste)), ..RECEIVE_QUEUES },
    Rule {
        id: "no-connection-scheme",
        confidence: Possible,
        summary: "Open MPI has no way to connect on a port",
        explains: &["unreachable-peer"],
        cause: "the port is probably RoCE or iWARP, where only rdmacm works, or the settings allow no other. rdmacm needs an IP address \
                on the port, and a first receive queue that is per-peer (P), which is not the default \
                from Open MPI 2.0. If the job runs, it uses another port or TCP",
        ..RECEIVE_QUEUES
    },
    Rule {
        id: "bad-receive-queues",
        confidence: Certain,
        summary: "Open MPI's receive queues are invalid, or differ between devices",
        signs: &[
            "An invalid queue pair type was specified",
            "An invalid per-peer receive queue specification",
            "An invalid shared receive queue specification",
            "receive queue configuration for the OpenFabrics devices",
            "two devices on a single server that have different",
            "is smaller than the maximum … send size",
        ],
        explains: &["unreachable-peer", "device-setup"],
        cause: "every device of a job must use one valid layout, and the presets of different cards differ",
        advice: &[(
            OpenMpi,
            "give all hosts one, such as --mca btl_openib_receive_queues P,65536,256,192,128",
        )],
        weft: "needs no layout to be given",
        ..RULE
    },
    Rule {
        id: "failover-crash",
        summary: "Open MPI's failover code crashed",
        signs: &[
            "openib-failover",
            "btl_openib_failover",
            "-mca pml bfo",
            "mca_pml_bfo",
            "btl_openib_handle_endpoint_error",
        ],
        when: |paste| {
            paste.says(&["Segmentation fault", "Signal: Aborted", "signal 11", "segfault", "crash"])
        },
        cause: "openib's failover was no longer maintained, and was later deleted",
        advice: &[(
            OpenMpi,
            "build without --enable-btl-openib-failover, and do not select the bfo layer",
        )],
        weft: "moves traffic off a dead path by itself; that is always on",
        ..RULE
    },
    Rule {
        // UCX prints the GID only when it has asked for the header.
        signs: &["ibv_create_ah( … dgid= … failed: Invalid argument"],
        explains: &[
            "roce-route-header",
            "virtual-route-header",
            "rtr-failed",
            "no-transport",
            "ucx-failed",
        ],
        cause: "the two ends' GIDs are of different RoCE versions or address families, or their ports are on different networks",
        ..WRONG_GID
    },
    VIRTUAL_FUNCTION,
    Rule {
        confidence: Possible,
        // udcm runs only on InfiniBand.
        when: |paste| paste.says(&["connect_udcm.c"]).filter(|_| paste.has_roce().is_none()),
        ..VIRTUAL_FUNCTION
    },
    Rule {
        level: Note,
        confidence: Possible,
        summary: "an InfiniBand virtual function may need a global route header",
        signs: &[],
        when: |paste| {
            paste.port_that("is InfiniBand, on a virtual function", |device, port| {
                device.is_virtual_function() && port.is_active_on(LinkLayer::InfiniBand)
            })
        },
        explains: &[],
        ..VIRTUAL_FUNCTION
    },
    Rule { when: Paste::has_roce, ..NO_ROUTE_HEADER },
    Rule {
        confidence: Possible,
        summary: "the device refused the peer's address, probably for lack of a global route header",
        cause: "RoCE ports and InfiniBand virtual functions need a global route header (GRH), and older \
                libraries address the peer by LID alone. A job that mixes InfiniBand and RoCE ports \
                gives the same error. The output of `ibv_devinfo` would tell these apart",
        ..NO_ROUTE_HEADER
    },
    Rule {
        level: Note,
        confidence: Certain,
        summary: "the port runs RoCE, which some libraries must be told",
        signs: &[],
        when: |paste| {
            paste.has_roce().filter(|_| paste.software.is_empty() && !paste.listings.is_empty())
        },
        explains: &[],
        cause: "its transport reads InfiniBand, but a LID of 0 is normal: peers are addressed by GID, in a global route header",
        ..NO_ROUTE_HEADER
    },
    Rule {
        signs: &[
            "ibv_create_ah … failed: Connection timed out",
            "ibv_create_ah … failed: Network is unreachable",
            "ibv_create_ah … failed: No route to host",
            "ibv_create_ah … failed: No such device",
            "QP to RTR errno says Connection timed out",
            "QP to RTR errno says Network is unreachable",
            "QP to RTR: Connection timed out",
            "QP to RTR: Network is unreachable",
            "QP to RTR on … Connection timed out",
            "ibv_modify_qp failed with … Connection timed out",
            "ibv_modify_qp failed with … Network is unreachable",
            "ibv_modify_qp failed with … No such device",
        ],
        ..WRONG_GID
    },
    Rule {
        id: "empty-gid",
        summary: "the GID index names an empty entry",
        signs: &[
            "tried to use a GID index that was too large",
            "ibv_query_gid … failed",
            "Failed to retrieve gid on rank",
            "failed to parse gid type",
            "Invalid gid[",
            "ibv_modify_qp failed with … No data available",
        ],
        explains: &["rtr-failed"],
        cause: "GID tables have gaps, and an index differs between hosts and between containers",
        fix: "list each host's table with `ibv_devinfo -v`. If it is empty, give the interface an address in the job's network namespace",
        advice: CHOOSE_GID,
        weft: "reads the whole table on each host, and matches GIDs by value",
        ..RULE
    },
    Rule {
        id: "rtr-failed",
        confidence: Possible,
        summary: "a queue pair could not be connected to its peer",
        signs: &[
            "Failed to modify QP to RTR",
            "modifing QP to RTR",
            "modifying QP to RTR",
            "Failed to modify QP … to RTR",
            "ibv_create_ah … failed",
            "Call to ibv_modify_qp failed",
        ],
        explains: &["flushed"],
        cause: "on RoCE, the address has no global route header (GRH), or its GID cannot reach the peer",
        fix: "find a GID that works with `ibv_rc_pingpong -g INDEX`, and add `ibv_devinfo -v` to the report",
        advice: CHOOSE_GID,
        weft: "sends the header where it is needed, and tries the GIDs itself",
        ..RULE
    },
    Rule {
        id: "partition",
        summary: "the port is not in the partition that the library wants",
        signs: &[
            "Can't find PKEY INDEX according to given PKEY",
            "there is no valid pkey",
            "unable to find specified pkey",
            "error getting pkey for index",
        ],
        explains: &["retries-exceeded", "no-transport", "no-messaging-layer"],
        cause: "the subnet manager has given the port other P_Keys than the default, as clouds do, or only limited membership",
        fix: "list /sys/class/infiniband/*/ports/*/pkeys/* on both hosts, and pick a shared key of 0x8000 or more",
        advice: &[
            (OpenMpi, "--mca btl_openib_pkey KEY"),
            (Mvapich, "MV2_DEFAULT_PKEY=KEY"),
            (Ucx, "UCX_IB_PKEY=KEY, less 0x8000"),
        ],
        weft: "chooses a partition that both hosts share",
        ..RULE
    },
    Rule {
        id: "rdmacm-failed",
        summary: "rdma_cm could not reach the peer",
        signs: &[
            "RDMA_CM_EVENT_ADDR_ERROR",
            "RDMA_CM_EVENT_ROUTE_ERROR",
            "RDMA_CM_EVENT_UNREACHABLE",
            "The RDMA CM returned an event error",
            "rdma_resolve_addr … failed",
            "rdma_resolve_route failed",
            "rdma_create_event_channel … failed",
            "rdma_bind_addr … failed: No such device",
            "Failed to resolve the remote address",
            "Failed to resolve the route",
            "No HCA on the node has an IP address",
            "User specified HCA … does not have an IP address",
            "unable to find any valid IP address",
            "rdma_connect Failed",
        ],
        explains: &["no-connection-scheme", "receive-queues", "unreachable-peer"],
        cause: "it needs the rdma_ucm module, and an IP address on the RDMA port itself (IPoIB on \
                InfiniBand) that reaches the peer's. In a large job, its look-ups can also time out",
        fix: "check with `rping` between the RDMA interfaces' addresses, and that /dev/infiniband/rdma_cm exists",
        advice: &[
            (
                OpenMpi,
                "on InfiniBand, --mca btl_openib_cpc_include udcm; on RoCE, --mca btl_openib_ipaddr_include SUBNET",
            ),
            (Mvapich, "on InfiniBand, MV2_USE_RDMA_CM=0"),
            (Mpich, "FI_VERBS_IFACE=INTERFACE"),
            (Ucx, "UCX_SOCKADDR_TLS_PRIORITY=tcp"),
        ],
        weft: "needs rdma_cm only on iWARP",
        ..RULE
    },
    MIXED_FABRICS,
    Rule {
        confidence: Possible,
        signs: ADDRESS_REFUSED,
        when: |paste| {
            let infiniband = paste.port_that("is active on InfiniBand", |_, port| {
                port.is_active_on(LinkLayer::InfiniBand)
            })?;
            Some([infiniband, paste.has_roce()?].concat())
        },
        ..MIXED_FABRICS
    },
    Rule {
        id: "default-subnet-prefix",
        level: Warning,
        confidence: Certain,
        summary: "several ports have the default subnet prefix",
        signs: &["default subnet GID prefix was detected"],
        cause: "Open MPI takes them for one fabric. If they are separate, some pairs of ranks cannot connect",
        fix: "give each separate fabric its own subnet_prefix in opensm.conf",
        advice: &[(OpenMpi, "if they are one fabric, --mca btl_openib_warn_default_gid_prefix 0")],
        weft: "proves each path with traffic, so the prefix need not differ",
        ..RULE
    },
    Rule {
        id: "unreachable-peer",
        confidence: Possible,
        summary: "two ranks have no transport in common",
        signs: &["pair of MPI processes are unable to reach each other"],
        cause: "the list of transports leaves out self or TCP, and on one host RDMA is missing or was turned off",
        fix: "look for an earlier warning, and compare `ibv_devinfo` on the two hosts",
        advice: &[(OpenMpi, "--mca btl openib,vader,self,tcp; or drop the btl setting")],
        weft: "agrees on a path for each pair, and names a host that has no RDMA",
        ..RULE
    },
];

fn tried_only_udcm(paste: &Paste) -> bool {
    paste.text.has("CPCs attempted: udcm")
        && !paste.text.has("CPCs attempted: … rdmacm")
        && !paste.text.has("receive_queues")
}

fn is_on_virtual_infiniband(paste: &Paste) -> Option<Vec<String>> {
    let has_infiniband = paste.ports().any(|(_, port)| port.is_active_on(LinkLayer::InfiniBand));
    if !has_infiniband && paste.has_roce().is_some() {
        return None;
    }
    let part = paste.text.all().after("vendor part ID:").and_then(|rest| rest.part(0..4).number());
    paste
        .device_that("is a virtual function", |device| device.is_virtual_function())
        .or_else(|| {
            Some(vec![format!(
                "part {} is a virtual function",
                part.filter(|&part| is_virtual_part(part))?
            )])
        })
        .or_else(|| paste.says(&["SR-IOV", "SRIOV", "Virtual Function"]))
}
