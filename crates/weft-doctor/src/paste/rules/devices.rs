//! Opening a device, and libraries that do not know it.

use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::{Note, Warning};
use crate::paste::Paste;
use crate::paste::Software::{self, Mpich, Mvapich, OpenMpi, Ucx};
use crate::paste::listing::{Device, LinkLayer};

const CONTEXTS: Rule = Rule {
    id: "contexts-exhausted",
    summary: "the device has run out of user contexts",
    explains: &[
        "no-active-port",
        "no-connection-scheme",
        "roce-needs-rdmacm",
        "receive-queues",
        "device-not-opened",
        "device-setup",
        "unreachable-peer",
        "unknown-device",
        "hca-not-opened",
        "endpoint-not-opened",
    ],
    cause: "a card has a fixed pool of contexts, as few as 4 on QLogic's qedr, and each rank takes \
            two or more. So ping-pong tools work, while a rank that gets none reports a dead port. \
            New drivers do not enlarge the pool",
    fix: "run fewer ranks on each host, and try one a host to confirm this. Then enlarge the card's \
          doorbell BAR in its firmware settings, which sets the pool's size; `dmesg` may give the count",
    advice: &[
        (
            OpenMpi,
            "open only the port in use, with --mca btl_openib_if_include DEVICE:PORT. rdmacm \
                   takes a context of its own. Or use TCP: --mca btl tcp,vader,self",
        ),
        (Mvapich, "open only the device in use, with MV2_IBA_HCA=DEVICE"),
        (Mpich, "open only the device in use, with FI_VERBS_IFACE=INTERFACE"),
        (Ucx, "open only the device in use, with UCX_NET_DEVICES=DEVICE:PORT"),
    ],
    weft: "takes one context for each rank and rail in use. Ranks that get none go over TCP, and it says which",
    ..RULE
};

const UNKNOWN_TO_MVAPICH: Rule = Rule {
    id: "unknown-hca",
    summary: "MVAPICH does not recognise the device",
    explains: &["hca-not-opened", "unknown-device", "no-active-port"],
    cause: "MVAPICH2 picks adapters by name and speed from a list. One that is not on it, such as \
            VMware's PVRDMA, is passed over even when its port is active",
    fix: "if `ibv_rc_pingpong` works between the hosts, the device is sound and the library has to change",
    advice: &[(
        Mvapich,
        "try a newer release, or MV2_FORCE_HCA_TYPE with the number of a known card \
                         (and MV2_USE_RoCE=1 on Ethernet); else use TCP, with --with-device=ch3:nemesis",
    )],
    weft: "asks a device what it can do and has no list of names, so it needs no settings",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        signs: &[
            "qelr_alloc_context",
            "Failed to allocate context for device",
            "ibv_open_device … failed: Cannot allocate memory",
            "ibv_open_device … failed: Resource temporarily unavailable",
            "error obtaining device context for … errno says Cannot allocate memory",
            "Failed to allocate a DPI",
            "qed_rdma_add_user",
        ],
        ..CONTEXTS
    },
    Rule {
        confidence: Possible,
        signs: NO_ACTIVE_PORT,
        when: |paste| {
            paste.port_that("is active, on a card with few contexts", |device, port| {
                port.is_active() && device.name.starts_with("qedr")
            })
        },
        ..CONTEXTS
    },
    Rule {
        level: Note,
        confidence: Possible,
        summary: "this card has few user contexts, which matters with several ranks on a host",
        when: |paste| {
            paste.device_that("is a QLogic card", |device| device.name.starts_with("qedr"))
        },
        explains: &[],
        ..CONTEXTS
    },
    Rule {
        id: "psm-contexts",
        summary: "the Omni-Path or TrueScale adapter gave no PSM context",
        signs: &[
            "can't open hfi unit",
            "assign_context command failed",
            "No free InfiniPath contexts available",
            "PSM2 was unable to open an endpoint",
            "PSM was unable to open an endpoint",
            "Unable to open a context on HFI unit",
            "active HFI device … unable to open",
        ],
        explains: &["endpoint-not-opened", "fabric-not-available"],
        cause: "each rank takes one of the adapter's contexts, and other ranks or jobs hold them all; or the link is down",
        fix: "check `opainfo`, and /sys/class/infiniband/hfi1_0/nfreectxts. Run fewer ranks, or set PSM2_SHAREDCONTEXTS=1 or FI_OPX_CONTEXT_SHARING=1",
        weft: "then uses the adapter's verbs, which take no such context but are slower",
        ..RULE
    },
    Rule { signs: &["Unknown HCA type"], ..UNKNOWN_TO_MVAPICH },
    Rule {
        signs: HCA_NOT_OPENED,
        when: |paste| {
            paste.port_that("is active, and is a PVRDMA device", |device, port| {
                device.is_pvrdma() && port.is_active()
            })
        },
        ..UNKNOWN_TO_MVAPICH
    },
    Rule {
        level: Note,
        summary: "libraries that go by a list of adapters do not know this one",
        when: |paste| paste.device_that("is a PVRDMA device", Device::is_pvrdma),
        explains: &[],
        ..UNKNOWN_TO_MVAPICH
    },
    Rule {
        id: "unknown-device",
        level: Warning,
        confidence: Certain,
        summary: "the library has no presets for the device",
        signs: &[
            "No preset parameters were found for the device",
            "Failed to automatically detect the HCA architecture",
            "Unknown link speed",
            "Invalid link speed",
            "Invalid link width",
            "invalid active width on",
            "invalid active_speed on",
            "unknown active_speed on",
        ],
        cause: "the device or its speed is newer than the library's tables. The device is not at \
                fault, and this alone seldom stops a job",
        fix: "use a newer release of the library",
        advice: &[(
            OpenMpi,
            "add the part number to mca-btl-openib-device-params.ini, or set --mca btl_openib_warn_no_device_params_found 0",
        )],
        weft: "has no such tables",
        ..RULE
    },
    Rule {
        id: "openib-policy",
        level: Warning,
        confidence: Certain,
        summary: "Open MPI 4 does not use InfiniBand through openib unless told to",
        signs: &["infiniband ports on a device", "setting the btl_openib_allow_ib MCA parameter"],
        explains: &["device-setup", "no-active-port", "unreachable-peer"],
        cause: "it expects UCX to drive InfiniBand. If it was built without UCX, the job runs over TCP or not at all",
        advice: &[(
            OpenMpi,
            "--mca pml ucx --mca btl ^openib if `ompi_info` lists ucx; else --mca btl_openib_allow_ib 1",
        )],
        weft: "uses InfiniBand with no settings, and takes either set of flags",
        ..RULE
    },
    Rule {
        id: "no-reliable-connections",
        summary: "the device has no reliable connections",
        signs: &[
            "failed to create RC QP … Operation not supported",
            "ibv_create_qp … Operation not supported",
            "error creating qp … Operation not supported",
            "Create QP … Operation not supported",
        ],
        explains: &["queue-limits", "queue-pairs-exhausted", "device-setup"],
        cause: NO_RC,
        fix: USE_EFA,
        advice: EFA_ADVICE,
        weft: WEFT_ON_EFA,
        ..RULE
    },
    Rule {
        id: "no-reliable-connections",
        level: Warning,
        summary: "the device has no reliable connections",
        when: |paste| {
            paste.port_that("is neither InfiniBand nor Ethernet", |_, port| {
                port.link == Some(LinkLayer::Other) && port.is_active()
            })
        },
        cause: NO_RC,
        fix: USE_EFA,
        advice: EFA_ADVICE,
        weft: WEFT_ON_EFA,
        ..RULE
    },
    Rule {
        signs: &[
            "ibv_create_srq … Operation not supported",
            "ibv_create_srq … Function not implemented",
            "ibv_create_srq() failed: Invalid argument",
            "ibv_create_srq … errno=38",
            "ibv_create_srq … errno=95",
            "Error creating SRQ",
            "does not support SRQ",
        ],
        ..NO_SHARED_QUEUE
    },
    Rule {
        level: Note,
        confidence: Certain,
        when: |paste| {
            paste.device_that("has max_srq 0", |device| device.shared_receive_queues == Some(0))
        },
        explains: &[],
        ..NO_SHARED_QUEUE
    },
    Rule {
        id: "atomics-wanted",
        summary: "the library wants atomic operations that the device lacks",
        signs: &[
            "no atomic operations on registered memory transport",
            "no atomic operations … transport to",
        ],
        explains: &["no-transport", "no-atomics"],
        cause: "some devices have no atomics, and only 64-bit add and compare-and-swap are standard",
        advice: &[
            (Ucx, "UCX_ATOMIC_MODE=cpu, or a release that does them in software"),
            (OpenMpi, "--mca osc ^ucx"),
        ],
        weft: "does them at the target, on every device",
        ..RULE
    },
    Rule {
        id: "psm3-chosen",
        summary: "libfabric chose its PSM3 provider, which cannot use this network",
        signs: &[
            "PSM3 can't open nic unit",
            "Unable to initialize verbs NIC",
            "Failed to modify UD QP to INIT on",
        ],
        explains: &["endpoint-not-opened", "no-fabric-provider", "memlock"],
        cause: "PSM3 is meant for Intel's Ethernet adapters, but offers itself for any interface and then fails to open it",
        fix: "rule it out with FI_PROVIDER=^psm3, or name another: verbs, mlx or tcp. On an Intel adapter, check `ulimit -l`",
        weft: "uses verbs on such adapters, and libfabric only on EFA, Slingshot and Omni-Path",
        ..RULE
    },
    Rule {
        id: "no-active-port",
        confidence: Possible,
        summary: "the library could not use a port that is active",
        signs: NO_ACTIVE_PORT,
        when: has_active_port,
        explains: &["hca-not-opened", "unreachable-peer"],
        cause: "the message also covers a device that could not be opened or was ruled out by a \
                setting, and it may come from another host than the listing",
        fix: "run `ibv_devinfo` as the job's user on the host that the message names, and try one rank a host",
        advice: &[
            (OpenMpi, "--mca btl_base_verbose 100 says why each port was skipped"),
            (Mvapich, "on Ethernet, set MV2_USE_RoCE=1; check MV2_IBA_HCA and MV2_DEFAULT_PORT"),
        ],
        weft: "gives the reason for each port that it skips",
        ..RULE
    },
    Rule {
        id: "no-active-port",
        summary: "the library found a device, but no active port",
        signs: NO_ACTIVE_PORT,
        explains: &["hca-not-opened", "unreachable-peer", "no-fabric-provider"],
        cause: "the link is down, or an InfiniBand fabric has no subnet manager",
        fix: "run `ibstat` there. For Down, check the cable and the interface; for Initializing, start opensm",
        advice: &[
            (OpenMpi, "if the card is not meant to be used, --mca btl ^openib"),
            (Mvapich, "an active Ethernet port counts only with MV2_USE_RoCE=1"),
        ],
        weft: "uses any other active port, or else TCP, and gives the reason for each port that it skips",
        ..RULE
    },
    Rule {
        id: "device-not-opened",
        confidence: Possible,
        summary: "a device is listed, but cannot be opened",
        signs: &[
            "Failed to open device",
            "NET/IB : Unable to open device",
            "Failed to open the HCA context",
            "Failed to open HCA",
            "error obtaining device context for",
            "ibv_open_device … failed",
            "Couldn't get context for",
        ],
        explains: &["device-setup", "hca-not-opened", "nccl-on-sockets"],
        cause: "its node in /dev/infiniband is missing or forbidden, as for another container's device; \
                or the provider does not match the driver; or the device's contexts are used up",
        fix: "run `ibv_devinfo` as the job's user, inside its container, and see `dmesg`",
        advice: NAME_THE_DEVICE,
        weft: "`weft doctor` on that host tells these apart. Weft skips a device that it cannot open",
        ..RULE
    },
    Rule {
        id: "hca-not-opened",
        confidence: Possible,
        summary: "MVAPICH found no adapter that it could use",
        signs: HCA_NOT_OPENED,
        cause: "there is no device, or no active port, or the device is not on MVAPICH2's list of known adapters",
        fix: "add the output of `ibv_devinfo -v`, and the lines before the error stack",
        advice: &[(Mvapich, "on Ethernet, set MV2_USE_RoCE=1; name the device with MV2_IBA_HCA")],
        weft: "has no list of adapters, and gives the reason for each port that it skips",
        ..RULE
    },
    Rule {
        id: "device-setup",
        level: Warning,
        confidence: Possible,
        summary: "Open MPI's openib component could not set up a device",
        signs: &["There was an error initializing an OpenFabrics device"],
        cause: "Open MPI 4 says this of every InfiniBand port when it was built with UCX, and the job \
                then runs on UCX unharmed. Otherwise the usual cause is a low limit on locked memory",
        fix: "check that `ulimit -l` inside the job says unlimited",
        advice: &[(
            OpenMpi,
            "--mca pml ucx --mca btl ^openib; with no UCX, --mca btl_openib_allow_ib 1",
        )],
        weft: "prints nothing when nothing is wrong, and otherwise the cause",
        ..RULE
    },
    Rule {
        id: "ud-out-of-band",
        level: Warning,
        confidence: Certain,
        summary: "Open MPI's launcher could not use RDMA for its own messages",
        signs: &["there are UD-capable Verbs devices", "Failed to create a queue pair (QP):"],
        cause: "its ud component asks for more than the device gives. The launcher goes on over TCP, and the job's own traffic is not affected",
        advice: &[(OpenMpi, "--mca oob ^ud; version 4 has no such component")],
        weft: "starts jobs with no RDMA",
        ..RULE
    },
    Rule {
        id: "firmware-refusal",
        summary: "the card's firmware refused a direct command",
        signs: &["mlx5dv_devx_ … failed … syndrome"],
        explains: &["ucx-failed", "no-messaging-layer"],
        cause: "UCX programs NVIDIA's cards through DEVX, and this firmware is too old for it or has run out of a resource",
        fix: "update the firmware; `dmesg` may say more",
        advice: &[(Ucx, "go through the driver, with UCX_IB_MLX5_DEVX=n")],
        weft: "uses only the portable verbs",
        ..RULE
    },
    Rule {
        id: "fabric-not-available",
        confidence: Possible,
        summary: "Intel MPI could not open the fabric that it was told to use",
        signs: &[
            "fabric is not available and fallback fabric is not enabled",
            "DAT: library load failure",
            "open_hca: getaddr_netdev ERROR",
            "cannot open dynamic library libdat",
        ],
        cause: "I_MPI_FABRICS names one whose library or device is missing. DAPL also needs an entry of /etc/dat.conf that names an active port",
        advice: &[(
            Mpich,
            "I_MPI_DEBUG=5 says which step failed. From Intel MPI 2019, set only I_MPI_FABRICS=shm:ofi",
        )],
        weft: "runs programs built for Intel MPI, and needs no DAPL",
        ..RULE
    },
    Rule {
        id: "endpoint-not-opened",
        confidence: Possible,
        summary: "libfabric's provider could not open the network",
        signs: &[
            "OFI endpoint open failed",
            "OFI EP enable failed",
            "OFI fi_open domain failed",
            "OFI fi_fabric failed",
            "OFI event queue create failed",
            "OFI address vector open failed",
            "Open MPI failed an OFI Libfabric library call",
        ],
        cause: "the provider that was chosen does not suit this host's device, or the limit on locked memory is too low for its queues",
        fix: "check `ulimit -l` inside the job. FI_LOG_LEVEL=warn names the provider; try FI_PROVIDER=verbs, or tcp",
        advice: &[(OpenMpi, "leave libfabric out with --mca mtl ^ofi --mca btl ^ofi")],
        weft: "names the call that failed, and goes on with verbs or TCP",
        ..RULE
    },
];

const NO_SHARED_QUEUE: Rule = Rule {
    id: "no-shared-receive-queue",
    summary: "the device has no shared receive queues",
    explains: &["device-setup", "queue-limits", "no-messaging-layer"],
    cause: "some working cards lack them, such as Intel's E810, and some libraries insist on one. On AWS the device is EFA, which needs libfabric instead",
    advice: &[
        (OpenMpi, "use per-peer queues only: --mca btl_openib_receive_queues P,65536,256,192,128"),
        (Mvapich, "MV2_USE_SRQ=0"),
        (Mpich, "FI_OFI_RXM_USE_SRX=0"),
        (Ucx, "its rc transport needs one, so set UCX_TLS=ud,sm,self"),
    ],
    weft: "gives each peer its own receive queue there, with no settings",
    ..RULE
};

const NO_ACTIVE_PORT: &[&str] = &[
    "no active ports detected",
    "No active HCAs found on the system",
    "No active ports found",
    "There are no active ports",
    "Not enough ports are in active state",
];

const HCA_NOT_OPENED: &[&str] = &["rdma_open_hca", "rdma_get_control_parameters"];

const NAME_THE_DEVICE: &[(Software, &str)] = &[
    (OpenMpi, "name a device that opens, with --mca btl_openib_if_include DEVICE"),
    (Mvapich, "name a device that opens, with MV2_IBA_HCA=DEVICE"),
    (Ucx, "name a device that opens, with UCX_NET_DEVICES=DEVICE:PORT"),
];

const NO_RC: &str = "it offers only datagram transports, as Amazon's EFA and Cisco's usNIC do";
const USE_EFA: &str = "use an MPI that is built on libfabric, with the device's own provider";
const WEFT_ON_EFA: &str = "uses EFA through libfabric, with no settings. It does not use usNIC";
const EFA_ADVICE: &[(Software, &str)] = &[
    (OpenMpi, "--mca pml cm --mca mtl ofi --mca btl ^openib"),
    (Mpich, "on EFA, FI_PROVIDER=efa"),
];

fn has_active_port(paste: &Paste) -> Option<Vec<String>> {
    paste.port_that("is active", |_, port| port.is_active())
}
