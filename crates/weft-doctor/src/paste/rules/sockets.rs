//! TCP connections that fail, and libraries that fall back to them.

use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::Warning;
use crate::paste::Software::{self, Mpich, Nccl, OpenMpi, Ucx};

const AFTER_CONNECT: &[&str] =
    &["connect-failed", "no-transport", "unreachable-peer", "ucx-failed"];

const NAME_THE_INTERFACE: &[(Software, &str)] = &[
    (OpenMpi, "--mca btl_tcp_if_include INTERFACE --mca oob_tcp_if_include INTERFACE"),
    (Mpich, "with libfabric, FI_TCP_IFACE=INTERFACE"),
    (Ucx, "set UCX_NET_DEVICES to the cluster's interface or port, as in eth0 or mlx5_0:1"),
    (Nccl, "NCCL_SOCKET_IFNAME=INTERFACE"),
];

const CONNECT_FAILED: &[&str] = &[
    "dest_addr= … ) failed:",
    "connect() to … failed",
    "NCCL WARN … connect to … failed",
    "NCCL WARN … connect to … returned",
    "NCCL WARN … connect returned",
    "Connect: exceeded retries",
    "Connect: exceeded timeouts",
];

const BRIDGE: Rule = Rule {
    id: "local-bridge",
    signs: CONNECT_FAILED,
    explains: AFTER_CONNECT,
    fix: "tell the library which interface the hosts share; `ip -brief address` lists them",
    advice: NAME_THE_INTERFACE,
    weft: "skips an address that both hosts have, and tries the peer's others",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        summary: "the library took Docker's bridge for the cluster's network",
        when: |paste| paste.says(&["dest_addr=172.17.0.", "to 172.17.0.", "Using docker0:"]),
        cause: "docker0 has 172.17.0.1 on every host, so a connection to that subnet never leaves this one",
        ..BRIDGE
    },
    Rule {
        summary: "the library took libvirt's bridge for the cluster's network",
        when: |paste| {
            paste.says(&[
                "dest_addr=192.168.122.1:",
                "to 192.168.122.1<",
                "to 192.168.122.1 failed",
                "Using virbr0:",
            ])
        },
        cause: "virbr0 has 192.168.122.1 on every host, so a connection to it never leaves this one",
        ..BRIDGE
    },
    Rule {
        id: "connect-failed",
        confidence: Possible,
        summary: "a TCP connection to a peer failed",
        explains: &["no-transport", "unreachable-peer", "ucx-failed"],
        cause: "the peer had ended, or a firewall is in the way, or the address is on a network that the hosts do not share",
        fix: "look for an earlier error on the peer; then check the address in the message with `ping`, and the firewall",
        ..BRIDGE
    },
    Rule {
        id: "no-interface",
        confidence: Certain,
        summary: "NCCL found no network interface for its sockets",
        signs: &[
            "no socket interface found",
            "NET/Socket : no interface found",
            "NET/IB : No IP interface found",
        ],
        explains: &["nccl-on-sockets"],
        cause: "NCCL_SOCKET_IFNAME matches no interface that is up on this host. NCCL needs one even with RDMA",
        advice: &[(Nccl, "set NCCL_SOCKET_IFNAME to one from `ip -brief address`, or unset it")],
        weft: "lists the interfaces that there are, if WEFT_TCP_INTERFACE allows none",
        ..RULE
    },
    Rule {
        id: "nccl-on-sockets",
        level: Warning,
        confidence: Certain,
        summary: "NCCL found no RDMA port, and uses TCP",
        signs: &["NET/IB : No device found", "Failed to open libibverbs.so"],
        cause: "libibverbs or the device is missing, as in a container; or no port is active, or NCCL_IB_HCA matches none",
        fix: "run `weft doctor` or `ibv_devinfo` where the job runs",
        advice: &[(Nccl, "check NCCL_IB_HCA. NCCL_NET=IB makes this an error")],
        weft: "gives the reason for each port that it skips",
        ..RULE
    },
];
