//! Requests that fail once a job is under way.

use super::connecting::WRONG_GID;
use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Likely, Possible};
use crate::finding::Level::Warning;
use crate::paste::Paste;
use crate::paste::Software::{Mpich, Mvapich, OpenMpi, Ucx};

const NO_ANSWER: &[&str] = &[
    "RETRY EXCEEDED ERROR status number 12",
    "transport retry count",
    "InfiniBand retry count between two MPI processes",
    "IBV_WC_RETRY_EXC_ERR",
    "completion with error 12",
    "wc.status=12",
    "UD endpoint … unhandled timeout error",
    "ud_ep.c … timeout",
    "Endpoint timeout",
];

pub(super) const INVALID_REQUEST: &[&str] = &[
    "status number 9 for",
    "remote invalid request error",
    "Remote invalid request on",
    "Invalid request on",
    "IBV_WC_REM_INV_REQ_ERR",
    "completion with error 9,",
    "wc.status=9",
];

/// mlx5's provider prints a failed completion's 64 bytes after this.
const DUMP: &[&str] = &["got completion with error:"];

const AFTER_ERROR: &[&str] = &["flushed", "completion-error", "ucx-failed"];

const RETRIES: Rule = Rule {
    id: "retries-exceeded",
    confidence: Possible,
    summary: "the peer's device stopped answering (status 12)",
    signs: NO_ANSWER,
    explains: AFTER_ERROR,
    cause: "if the job had been running, the peer died or a link failed. If this was the first \
            message, the ports are on fabrics that do not meet, or share no partition",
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
    ],
    weft: "proves each path first, moves traffic off a dead one, and tells a dead peer from a dead \
           link. `weft doctor --hosts` finds the odd host",
    ..RULE
};

const REJECTED: Rule = Rule {
    id: "invalid-request",
    summary: "the peer's device rejected a request (status 9)",
    signs: INVALID_REQUEST,
    explains: &["flushed", "completion-error", "local-length"],
    cause: "the two ends use different MTUs, or a message was larger than the peer's buffer because their settings differ",
    fix: "compare active_mtu in `ibv_devinfo` on both hosts, and give them one MTU and the same library and settings",
    weft: "uses the smaller MTU of each pair",
    ..RULE
};

const DENIED: Rule = Rule {
    id: "memory-access",
    confidence: Possible,
    summary: "a device was denied access to memory (status 4 or 10)",
    signs: &[
        "LOCAL PROTECTION ERROR",
        "Local protection on",
        "REMOTE ACCESS ERROR",
        "Remote access on",
        "IBV_WC_LOC_PROT_ERR",
        "IBV_WC_REM_ACCESS_ERR",
        "completion with error 4,",
        "completion with error 10,",
    ],
    explains: AFTER_ERROR,
    cause: "a buffer or window was freed while in use, or the peer had ended, or a cached registration outlived its mapping",
    fix: "check the buffers' lifetimes. If the error goes with the cache off, the cache was stale",
    advice: &[
        (OpenMpi, "--mca mpi_leave_pinned 0"),
        (Mvapich, "MV2_USE_LAZY_MEM_UNREGISTER=0"),
        (Mpich, "FI_MR_CACHE_MAX_COUNT=0"),
        (Ucx, "UCX_RCACHE_ENABLE=n"),
    ],
    weft: "caches no registration",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        signs: NO_ANSWER,
        when: |paste| paste.says(&["dgid fe80:"]).filter(|_| paste.has_roce().is_some()),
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
        ],
        weft: "proves each path with a small and a full packet, and moves traffic off a dead one. \
               WEFT_RDMA_TRAFFIC_CLASS sets the lossless class",
        ..RETRIES
    },
    RETRIES,
    Rule { signs: DUMP, when: |paste| syndrome(paste, &["15"]), ..RETRIES },
    Rule {
        id: "receiver-not-ready",
        summary: "the peer had no receive buffer for too long (status 13)",
        signs: &[
            "status number 13 for",
            "\"receiver not ready\" retry count",
            "RNR retry count",
            "Receive-no-ready retry count",
            "IBV_WC_RNR_RETRY_EXC_ERR",
            "completion with error 13",
            "wc.status=13",
        ],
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
    REJECTED,
    Rule { signs: DUMP, when: |paste| syndrome(paste, &["12"]), ..REJECTED },
    Rule {
        id: "local-length",
        confidence: Possible,
        summary: "a request was too long (status 1)",
        signs: &[
            "LOCAL LENGTH ERROR",
            "Local length on",
            "IBV_WC_LOC_LEN_ERR",
            "completion with error 1,",
            "is larger than hw max message size",
        ],
        explains: AFTER_ERROR,
        cause: "one request exceeds the port's max_msg_sz, often 1 GiB; or a message exceeds the \
                receiver's buffer because the hosts' settings differ",
        fix: "send pieces below max_msg_sz, and use the same library and settings on every host",
        weft: "splits large messages",
        ..RULE
    },
    DENIED,
    Rule { signs: DUMP, when: |paste| syndrome(paste, &["04", "13"]), ..DENIED },
    Rule {
        id: "local-error",
        confidence: Possible,
        summary: "the device could not carry out a request (status 2)",
        signs: &[
            "LOCAL QP OPERATION ERROR",
            "Local QP operation on",
            "IBV_WC_LOC_QP_OP_ERR",
            "send failed with verbs status 2",
            "completion with error 2,",
        ],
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
        signs: &[
            "WORK REQUEST FLUSHED",
            "WR flushed",
            "IBV_WC_WR_FLUSH_ERR",
            "completion with error 5,",
            "wc.status=5",
        ],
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
        ],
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

/// Byte 55 of the dump says what went wrong.
fn syndrome(paste: &Paste, wanted: &[&str]) -> Option<Vec<String>> {
    let dump = paste.text.all().after(DUMP[0])?.leading(|c| c.is_ascii_hexdigit());
    let found = dump.as_str().get(110..112).filter(|found| wanted.contains(found))?;
    Some(vec![format!("the dump has the syndrome 0x{found}")])
}
