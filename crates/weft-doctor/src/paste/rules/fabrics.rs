//! EFA, Slingshot and Omni-Path, as libfabric's providers report their faults under any library.

use super::{RULE, Rule};
use crate::fabrics::{
    ADMIT_THE_GROUP, GET_CREDENTIALS, INSTALL_LIBFABRIC, NO_CREDENTIALS, ONE_STEP, SECURITY_GROUP,
    UNLIKE_NETWORKS,
};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::Warning;
use crate::paste::Software::{Mpich, OpenMpi};

const AT_THE_START: &[&str] = &[
    "endpoint-not-opened",
    "no-fabric-provider",
    "no-messaging-layer",
    "unreachable-peer",
    "nccl-on-sockets",
    "weft-on-tcp",
];

const GROUP: Rule = Rule {
    id: "security-group",
    summary: "no EFA packet reaches the other instance",
    explains: &["fabric-peer-lost", "completion-error", "weft-on-tcp"],
    cause: SECURITY_GROUP,
    fix: ADMIT_THE_GROUP,
    weft: "warns and moves such a pair to TCP. `weft doctor --hosts` tries each pair",
    ..RULE
};

const CREDENTIALS: Rule = Rule {
    id: "slingshot-credentials",
    summary: "the ranks have no credentials for Slingshot",
    explains: AT_THE_START,
    cause: NO_CREDENTIALS,
    fix: GET_CREDENTIALS,
    advice: &[(OpenMpi, "on one host, do without the fabric: --mca pml ob1 --mca btl self,sm")],
    weft: "needs none on one host, and its mpirun starts several hosts in one step",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        id: "no-libfabric",
        confidence: Certain,
        summary: "libfabric cannot be loaded, or is older than the program needs",
        signs: &[
            "libfabric.so.1: cannot open shared object file",
            "libfabric.so: cannot open shared object file",
            "version `FABRIC_1. … not found",
        ],
        explains: AT_THE_START,
        cause: "the vendors install it outside the loader's path, where an older copy may be found in its place",
        fix: INSTALL_LIBFABRIC,
        weft: "loads it only where there is such an adapter, and takes any release from 1.9 on",
        ..RULE
    },
    Rule {
        id: "retry-handler",
        confidence: Certain,
        summary: "a Slingshot adapter has no retry handler",
        signs: &["CXI retry handler not running for device"],
        explains: AT_THE_START,
        cause: "that daemon resends lost packets, and the provider skips an adapter without it. A container may only lack its files",
        fix: "see `systemctl status cxi_rh@cxi0` on that host, and give a container /run/cxi",
        weft: "uses the host's other adapters, or warns and uses TCP",
        ..RULE
    },
    Rule {
        confidence: Certain,
        signs: &["cxip_gen_auth_key failed", "Failed to find valid default rgroup and vni"],
        ..CREDENTIALS
    },
    Rule {
        signs: &[
            "fi_domain … Function not implemented",
            "fi_open domain failed … Function not implemented",
            "open a fabric access domain … Function not implemented",
        ],
        ..CREDENTIALS
    },
    Rule {
        // Open MPI's message has several lines between the call and the error.
        signs: &["Libfabric library call (fi_domain)"],
        when: |paste| paste.says(&["Error: Function not implemented"]),
        ..CREDENTIALS
    },
    Rule {
        id: "slingshot-networks",
        summary: "the ranks are in different virtual networks of Slingshot",
        signs: &["VNI_NOT_FOUND"],
        explains: &["fabric-peer-lost", "completion-error", "weft-on-tcp"],
        cause: UNLIKE_NETWORKS,
        fix: ONE_STEP,
        advice: &[(
            OpenMpi,
            "use srun --mpi=pmix: the ranks beside mpirun are outside its daemons' step",
        )],
        weft: "starts all hosts in one step, its own included, unless the job is heterogeneous",
        ..RULE
    },
    Rule {
        signs: &["Unreachable remote", "incorrect inbound/outbound … security group"], ..GROUP
    },
    Rule {
        confidence: Possible,
        signs: &[
            "Unresponsive receiver (connection never established",
            "Unresponsive receiver. This error",
        ],
        ..GROUP
    },
    Rule {
        id: "efa-fork",
        confidence: Certain,
        summary: "a rank called fork, which EFA's provider does not survive here",
        signs: &["EFA provider to work safely when fork()"],
        explains: &["fork", "fabric-peer-lost"],
        cause: "this kernel or rdma-core does not keep registered pages across a fork, so the provider ends the process. `system`, `popen` and Python's subprocess can fork",
        fix: "set FI_EFA_FORK_SAFE=1 for all ranks, or use Linux 5.13 and rdma-core 35, or later",
        weft: "sets that variable itself",
        ..RULE
    },
    Rule {
        id: "efa-huge-pages",
        confidence: Certain,
        summary: "EFA's provider was asked for both huge pages and fork support",
        signs: &[
            "The usage of huge page is incompatible with rdma-core's fork support",
            "Using libibverbs fork support and huge pages is not supported",
        ],
        explains: AT_THE_START,
        cause: "before Linux 5.13 and rdma-core 35, the two together would corrupt memory",
        fix: "unset FI_EFA_USE_HUGE_PAGE and RDMAV_HUGEPAGES_SAFE",
        weft: "asks for fork support, unless FI_EFA_FORK_SAFE=0 is set",
        ..RULE
    },
    Rule {
        id: "slingshot-queue",
        confidence: Certain,
        summary: "a Slingshot adapter's event queue has overflowed",
        signs: &["Cassini Event Queue overflow detected", "H/W Event Queue overflow detected"],
        explains: &["fabric-peer-lost"],
        cause: "more messages arrived than the queue holds, while the rank was not reading it",
        fix: "raise FI_CXI_DEFAULT_CQ_SIZE, as to 131072, and set FI_CXI_CQ_FILL_PERCENT=20",
        weft: "limits what each sender has under way",
        ..RULE
    },
    Rule {
        id: "slingshot-matching",
        confidence: Certain,
        summary: "a Slingshot adapter has run out of entries for matching",
        signs: &["LE resources not recovered during flow control"],
        explains: &["fabric-peer-lost"],
        cause: "each posted receive and unexpected message takes one, and the host's ranks share them",
        fix: "set FI_CXI_RX_MATCH_MODE=hybrid, or software",
        advice: &[(
            Mpich,
            "MPICH_OFI_CXI_COUNTER_REPORT=2 has Cray's MPI print the adapters' counters",
        )],
        weft: "matches messages itself, and asks for the hybrid mode",
        ..RULE
    },
    Rule {
        id: "fabric-peer-lost",
        level: Warning,
        confidence: Possible,
        summary: "a peer on EFA or Slingshot has stopped answering",
        signs: &[
            "Unresponsive receiver (connection previously established)",
            "Unresponsive receiver (reachable by EFA device",
            "Unresponsive remote",
            "PTLTE_NOT_FOUND",
            "Input/output error - UNDELIVERABLE",
        ],
        explains: &["completion-error"],
        cause: "most often its process has ended, so this is not the first error. Otherwise its host or its link has failed",
        fix: "look for an earlier error from another rank, and for a kill by the kernel or the batch system for lack of memory",
        weft: "names the rank that has died, and moves a pair whose link has failed to TCP",
        ..RULE
    },
];
