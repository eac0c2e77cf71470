//! Requests that fail once a job is under way.

use super::connecting::WRONG_GID;
use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Likely, Possible};
use crate::finding::Level::Warning;
use crate::paste::Paste;
use crate::paste::Software::{Mpich, Mvapich, Nccl, OpenMpi, Ucx};

/// UCX's own time-outs, on transports where the device has none.
const NO_ANSWER: &[&str] =
    &["UD endpoint … unhandled timeout error", "ud_ep.c … timeout", "Endpoint timeout"];

const AFTER_ERROR: &[&str] = &["flushed", "completion-error", "ucx-failed"];

const RETRIES: Rule = Rule {
    id: "retries-exceeded",
    confidence: Possible,
    summary: "retries ran out: the peer's device stopped answering (status 12)",
    signs: NO_ANSWER,
    statuses: &[12],
    explains: AFTER_ERROR,
    cause: "if the job had been running, the peer died or a link failed. If this was the first \
            message, the ports are on fabrics that do not meet, or share no partition. On RoCE, also a \
            wrong GID, a switch with a smaller MTU, or loss for lack of flow control",
    fix: "look for an earlier failure on the peer, and at both ports' link_downed and error counters. \
          Try `ib_send_bw -a` between the two hosts",
    advice: &[
        (
            OpenMpi,
            "name one fabric with --mca btl_openib_if_include DEVICE:PORT; under load, raise btl_openib_ib_timeout",
        ),
        (Mvapich, "name one fabric with MV2_IBA_HCA; under load, raise MV2_DEFAULT_TIME_OUT"),
        (
            Ucx,
            "name one fabric with UCX_NET_DEVICES; under load, raise UCX_RC_TIMEOUT and UCX_UD_TIMEOUT",
        ),
        (Nccl, "name one fabric with NCCL_IB_HCA; under load, raise NCCL_IB_TIMEOUT"),
    ],
    weft: "proves each path first, moves traffic off a dead one, and tells a dead peer from a dead \
           link. `weft doctor --hosts` finds the odd host",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        signs: NO_ANSWER,
        statuses: &[12],
        when: |paste| {
            paste.says(&["dgid fe80:", "localGid fe80:"]).filter(|_| paste.has_roce().is_some())
        },
        ..WRONG_GID
    },
    Rule {
        confidence: Likely,
        when: |paste| {
            paste.says(&["exited on signal 9", "oom-kill", "Out of memory", "Killed (signal 9)"])
        },
        cause: "a rank was killed, probably for lack of memory, and its peers then got no answer",
        fix: "find out why that rank died, in `dmesg` or the batch system's log. The network may be sound",
        advice: &[],
        ..RETRIES
    },
    Rule {
        when: Paste::has_roce,
        cause: "on RoCE, if the first message fails, the GID, the RoCE version or the network is wrong. \
                If only large ones fail, a switch has a smaller MTU. If it happens under load, the \
                switches drop packets for lack of flow control (PFC or ECN). Or the peer died",
        fix: "look for an earlier failure on the peer. Try `ib_send_bw -a -x INDEX` and `ping -M do -s SIZE` \
              between the hosts, and watch hw_counters/packet_seq_err",
        advice: &[
            (OpenMpi, "--mca btl_openib_if_include DEVICE:PORT --mca btl_openib_gid_index INDEX"),
            (Mvapich, "MV2_IBA_HCA=DEVICE MV2_DEFAULT_GID_INDEX=INDEX"),
            (
                Ucx,
                "UCX_NET_DEVICES=DEVICE:PORT UCX_IB_GID_INDEX=INDEX, and the site's lossless UCX_IB_TRAFFIC_CLASS",
            ),
            (
                Nccl,
                "NCCL_IB_HCA=DEVICE:PORT NCCL_IB_GID_INDEX=INDEX, and the site's lossless NCCL_IB_TC",
            ),
        ],
        weft: "proves each path with a small and a full packet, and moves traffic off a dead one. \
               WEFT_RDMA_TRAFFIC_CLASS sets the lossless class",
        ..RETRIES
    },
    RETRIES,
    Rule {
        id: "receiver-not-ready",
        summary: "the peer had no receive buffer for too long (status 13)",
        statuses: &[13],
        explains: AFTER_ERROR,
        cause: "the receiving rank stayed outside MPI, or was stopped, while others flooded it",
        fix: "find what that rank was doing, and let senders retry without limit",
        advice: &[
            (OpenMpi, "--mca btl_openib_ib_rnr_retry 7"),
            (Mvapich, "MV2_DEFAULT_RNR_RETRY=7"),
            (Ucx, "UCX_RC_RNR_RETRY_COUNT=7"),
        ],
        weft: "sends only against credits, and receives while the rank computes",
        ..RULE
    },
    Rule {
        id: "invalid-request",
        summary: "the peer's device rejected a request (status 9)",
        statuses: &[9],
        explains: &["flushed", "completion-error", "local-length"],
        cause: "the two ends use different MTUs, or a message was larger than the peer's buffer because their settings differ",
        fix: "compare active_mtu in `ibv_devinfo` on both hosts, and give them one MTU and the same library and settings",
        weft: "uses the smaller MTU of each pair",
        ..RULE
    },
    Rule {
        id: "local-length",
        confidence: Possible,
        summary: "a request was too long (status 1)",
        signs: &["is larger than hw max message size"],
        statuses: &[1],
        explains: AFTER_ERROR,
        cause: "one request exceeds the port's max_msg_sz, often 1 GiB; or a message exceeds the \
                receiver's buffer because the hosts' settings differ",
        fix: "send pieces below max_msg_sz, and use the same library and settings on every host",
        weft: "splits large messages",
        ..RULE
    },
    Rule {
        id: "memory-access",
        confidence: Possible,
        summary: "a device was denied access to memory (status 4, 8 or 10)",
        statuses: &[4, 8, 10],
        explains: &["flushed", "completion-error", "remote-error"],
        cause: "a buffer or window was freed while in use, or the peer had ended, or a cached registration outlived its mapping",
        fix: "check the buffers' lifetimes. If the error goes with the cache off, the cache was stale",
        advice: &[
            (OpenMpi, "--mca mpi_leave_pinned 0"),
            (Mvapich, "MV2_USE_LAZY_MEM_UNREGISTER=0"),
            (Mpich, "FI_MR_CACHE_MAX_COUNT=0"),
            (Ucx, "UCX_RCACHE_ENABLE=n"),
            (
                Nccl,
                "if the error goes with NCCL_NET_GDR_LEVEL=LOC, turn off PCIe ACS or the IOMMU's translation for the GPUs",
            ),
        ],
        weft: "drops a cached registration when the kernel reports its unmapping",
        ..RULE
    },
    Rule {
        id: "remote-error",
        confidence: Possible,
        summary: "the peer's device could not carry out a request (status 11)",
        statuses: &[11],
        explains: AFTER_ERROR,
        cause: "the fault is at the receiver, whose buffer was not valid or whose device had failed",
        fix: "look for the peer's own error, which is often status 4, and see `dmesg` there",
        weft: "reports only the first failure",
        ..RULE
    },
    Rule {
        id: "local-error",
        confidence: Possible,
        summary: "the device could not carry out a request (status 2)",
        statuses: &[2],
        explains: AFTER_ERROR,
        cause: "the queue pair had failed to connect, or its interface went down, or the request uses something that the device lacks",
        fix: "look for an earlier error, and see `dmesg`",
        weft: "proves each connection before it uses it, and moves traffic off a dead one",
        ..RULE
    },
    Rule {
        id: "link-event",
        confidence: Certain,
        summary: "a port or a device failed while the job ran",
        signs: &[
            "IBV_EVENT_PORT_ERR",
            "IBV_EVENT_DEVICE_FATAL",
            "IB Async event on … port error",
            "IB Async event on … catastrophic",
            "NET/IB … async event: port error",
            "NET/IB … async … catastrophic",
            "Got FATAL event … on port",
            "trying to use has … been removed",
        ],
        explains: &["retries-exceeded", "flushed", "local-error"],
        cause: "the link went down, or the adapter was reset",
        fix: "see `dmesg` and the port's link_downed counter on that host; check its cable, switch port and firmware",
        weft: "moves traffic to another path, and says so in one line",
        ..RULE
    },
    Rule {
        id: "flushed",
        confidence: Possible,
        summary: "requests were flushed after an earlier failure (status 5)",
        statuses: &[5],
        explains: &["completion-error"],
        cause: "this is only a consequence: the connection had already failed, often because the peer ended",
        fix: "find the first error of the job, on any host",
        weft: "reports only the first failure",
        ..RULE
    },
    Rule {
        id: "completion-error",
        confidence: Possible,
        summary: "a request failed while the job ran",
        signs: &[
            "OFI poll failed",
            "got completion with error",
            "send completion with error",
            "Send desc error in msg",
            "Recv desc error in msg",
            "Got completion from peer",
        ],
        statuses: &[6, 7, 16, 19, 20, 21],
        cause: "most often a peer had died; otherwise a link failed, or a buffer was freed while in use",
        fix: "find the first error of the job, on any host, and see `dmesg` there",
        advice: &[(Mpich, "FI_LOG_LEVEL=warn gives the device's own status")],
        weft: "reports only the first failure, and tells a dead peer from a dead link",
        ..RULE
    },
    Rule {
        id: "ucx-failed",
        confidence: Possible,
        summary: "a call into UCX failed",
        signs: &[
            "UCX function returned with error",
            "ucp_ep_create … failed",
            "Failed to resolve UCX endpoint",
        ],
        cause: "this is only a consequence of the line with UCX ERROR before it, which goes to standard output",
        fix: "add that line to the report",
        advice: &[(Ucx, "UCX_LOG_LEVEL=info shows the transports that it chose")],
        weft: "does not use UCX",
        ..RULE
    },
    Rule {
        id: "nccl-failed",
        confidence: Possible,
        summary: "a call into NCCL failed",
        signs: &["ncclSystemError", "ncclRemoteError", "Connection closed by remote peer"],
        cause: "this is only a consequence of an earlier failure, often on another rank",
        fix: "find the first line with NCCL WARN, on any host, and add it to the report",
        advice: &[(Nccl, "it prints such lines only with NCCL_DEBUG=WARN or INFO")],
        weft: "does not use NCCL, but `weft doctor --hosts` tries the same network",
        ..RULE
    },
    Rule {
        id: "weft-on-tcp",
        level: Warning,
        confidence: Certain,
        summary: "Weft fell back to TCP",
        signs: &["use TCP, not RDMA", "TCP, not RDMA, is used by"],
        cause: "the message's own `tried` and `skipped` lines give the reason for each path",
        fix: "run `weft doctor --hosts` on the hosts that it names",
        weft: "WEFT_TRANSPORTS=shm,rdma makes this an error",
        ..RULE
    },
];
