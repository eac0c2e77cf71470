//! Memory, queues and other things that run out.

use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::Warning;
use crate::paste::Paste;
use crate::paste::Software::{Mpich, Mvapich, OpenMpi, Ucx};

const MEMLOCK: Rule = Rule {
    id: "memlock",
    summary: "the limit on locked memory is too low",
    explains: &[
        "device-setup",
        "registration-limit",
        "queue-pairs-exhausted",
        "queue-limits",
        "endpoint-not-opened",
        "no-messaging-layer",
        "no-connection-scheme",
        "unreachable-peer",
        "psm-contexts",
        "fabric-not-available",
        "ud-out-of-band",
        "ucx-failed",
    ],
    cause: "queues and registered buffers count against `ulimit -l`. Ranks inherit it from sshd, the \
            batch daemon or the container, so a login shell may show another value",
    fix: "set `* - memlock unlimited` in /etc/security/limits.conf, LimitMEMLOCK=infinity in the \
          systemd unit of slurmd or the like, or --ulimit memlock=-1 for Docker. Check with \
          `mpirun sh -c 'ulimit -l'`",
    weft: "raises the soft limit, shrinks its buffers to fit, and copies what it cannot register",
    ..RULE
};

const NO_MEMORY: &[&str] = &[
    "ibv_reg_mr … failed: Cannot allocate memory",
    "ibv_exp_reg_mr … failed: Cannot allocate memory",
    "_create_cq … failed: Cannot allocate memory",
    "Failed to create a completion queue (CQ) … Cannot allocate memory",
    "Failed to register memory region (MR)",
    "Function: ibv_create_ … Cannot allocate memory",
    "hfi_userinit: mmap of … failed: Resource temporarily unavailable",
    "OFI … failed ( … :Cannot allocate memory)",
    "ibv_create_srq … failed: Cannot allocate memory",
    "mlx5dv_devx_umem_reg … failed: Cannot allocate memory",
    "failed to create UD QP … Cannot allocate memory",
    "Unable to create send CQ … Cannot allocate memory",
    "Unable to create recv CQ … Cannot allocate memory",
    "Unable to alloc send buffer MR",
    "error creating cq, errno says Cannot allocate memory",
    "error registering memory region, errno says Cannot allocate memory",
    "error pinning openib memory errno says Cannot allocate memory",
    "error registering openib memory",
    "priority cq … errno says Cannot allocate memory",
    "allocate some locked memory",
    "failed to register memory in the driver",
    "Cannot register vbuf region",
    "vbuf pool allocation failed",
    "VBUF region allocation failed",
    "cannot create cq",
    "Couldn't allocate MR",
    "Couldn't register MR",
    "OFI memory registration failed",
    "Unable to register MR … Cannot allocate memory",
    "cannot allocate memory for EFA's RX packet pool",
    "Cannot allocate memory … Failure to post internal receive buffers",
    "ibv_reg_mr failed",
    "ibv_reg_mr_iova2 failed",
    "ibv_create_cq failed with error Cannot allocate memory",
];

pub const RULES: &[Rule] = &[
    Rule {
        confidence: Certain,
        signs: &["Please set max locked memory (ulimit -l)", "RLIMIT_MEMLOCK is … bytes"],
        ..MEMLOCK
    },
    Rule {
        signs: NO_MEMORY,
        when: |paste| paste.says(UNLIMITED).is_none().then(|| low_limit(paste).unwrap_or_default()),
        ..MEMLOCK
    },
    Rule { level: Warning, when: low_limit, explains: &[], ..MEMLOCK },
    Rule {
        id: "registration-limit",
        level: Warning,
        confidence: Certain,
        summary: "the driver can register only part of the memory",
        signs: &["allow registering part of your physical memory"],
        cause: "mlx4's translation tables are too small for this host",
        fix: "raise mlx4_core's log_num_mtt until 2^(log_num_mtt + log_mtts_per_seg) pages are twice the memory",
        weft: "copies what it cannot register",
        ..RULE
    },
    Rule {
        id: "registration-limit",
        confidence: Possible,
        summary: "memory could not be registered, though its limit is said to be unlimited",
        signs: NO_MEMORY,
        when: |paste| paste.says(UNLIMITED),
        explains: &["device-setup", "no-messaging-layer"],
        cause: "the ranks have a lower limit than the shell; or a cache of registrations has filled \
                vm.max_map_count or the card's tables",
        fix: "check the ranks' own limit with `mpirun sh -c 'ulimit -l'`. Then raise vm.max_map_count, and log_num_mtt on mlx4",
        advice: &[
            (OpenMpi, "--mca mpi_leave_pinned 0"),
            (Mvapich, "MV2_USE_LAZY_MEM_UNREGISTER=0"),
            (Mpich, "FI_MR_CACHE_MAX_COUNT=0"),
            (Ucx, "UCX_RCACHE_MAX_REGIONS=1000"),
        ],
        weft: "copies what it cannot register",
        ..RULE
    },
    Rule {
        id: "read-only-buffer",
        summary: "a buffer could not be registered for writing",
        signs: &[
            "ibv_reg_mr … failed: Bad address",
            "ibv_exp_reg_mr … failed: Bad address",
            "ibv_reg_mr … failed with error Bad address",
        ],
        explains: &["memlock", "registration-limit"],
        cause: "the buffer is read-only, is a mapped file or GPU memory, or is shorter than the count says",
        fix: "check the count, or send from a copy in ordinary memory. GPU memory needs the peer-memory module (nvidia_peermem)",
        weft: "registers what it sends for reading only, and copies if that fails. That includes CUDA memory",
        ..RULE
    },
    Rule {
        id: "queue-pairs-exhausted",
        summary: "there is no room for another queue pair",
        signs: &[
            "A process failed to create a queue pair",
            "failed to create RC QP … Cannot allocate memory",
            "error creating qp … Cannot allocate memory",
            "ibv_create_qp … Cannot allocate memory",
            "Fail to create qp on rank",
            "Failed to create qp for rank",
        ],
        cause: "a full mesh takes local ranks times remote ranks of them on each host, and their memory \
                counts against `ulimit -l`. In a small job it is that limit",
        fix: "check `ulimit -l` inside the job, and compare the mesh with max_qp in `ibv_devinfo -v`",
        advice: &[
            (OpenMpi, "list fewer queues in btl_openib_receive_queues, or use --mca pml ucx"),
            (Mvapich, "MV2_USE_UD_HYBRID=1"),
            (Ucx, "UCX_TLS=dc,ud,sm,self"),
        ],
        weft: "sends datagrams, and connects only busy pairs, within half of the queue pairs",
        ..RULE
    },
    Rule {
        id: "queue-limits",
        summary: "the device refused a queue of the size that was asked for",
        signs: &[
            "failed to create RC QP … Invalid argument",
            "failed to create UD QP … Invalid argument",
            "error creating qp … Invalid argument",
            "ibv_create_qp … Invalid argument",
            "failed to create qp: Invalid argument",
            "_create_cq … failed: Invalid argument",
            "failed on ibv_cmd_create_qp with 22",
            "create an internal queue",
            "but maximum the HCA supports is",
        ],
        explains: &[
            "device-setup",
            "no-messaging-layer",
            "endpoint-not-opened",
            "queue-pairs-exhausted",
            "ucx-failed",
        ],
        cause: "the library's inline size, queue depth or number of buffers in a request is above this device's limit",
        fix: "compare them with max_qp_wr, max_sge and max_cqe in `ibv_devinfo -v`; no field gives the inline limit",
        advice: &[
            (
                OpenMpi,
                "--mca btl_openib_max_inline_data 0 --mca btl_openib_receive_queues P,65536,256,192,128",
            ),
            (Mvapich, "MV2_MAX_INLINE_SIZE=0, and lower the setting that it names"),
            (Mpich, "FI_VERBS_INLINE_SIZE=0 FI_VERBS_TX_SIZE=128 FI_VERBS_RX_SIZE=128"),
            (Ucx, "UCX_IB_TX_MIN_INLINE=0 UCX_IB_TX_MIN_SGE=1 UCX_IB_RX_QUEUE_LEN=512"),
        ],
        weft: "steps down until the device accepts",
        ..RULE
    },
    Rule {
        id: "fork",
        level: Warning,
        confidence: Certain,
        summary: "a rank called fork while it had registered memory",
        signs: &[
            "\"fork()\" system call to create a child process",
            "yet a fork() has been issued",
            "fork()-safety requested",
            "fork() support was requested",
            "ibv_fork_init() failed",
        ],
        cause: "before Linux 5.12, a write after `fork` parts a process from the pages that the device \
                uses. `system` and `popen` can fork too",
        fix: "run a newer kernel, or set RDMAV_FORK_SAFE=1",
        advice: &[
            (OpenMpi, "once that is done, --mca mpi_warn_on_fork 0"),
            (Ucx, "UCX_IB_FORK_INIT=yes"),
        ],
        weft: "is safe to fork with no settings",
        ..RULE
    },
    Rule {
        id: "stale-registration",
        level: Warning,
        summary: "the library cannot see when memory is unmapped",
        signs: &[
            "Error in initializing MVAPICH2 ptmalloc library",
            "without InfiniBand registration cache support",
            "UCX is unable to handle VM_UNMAP event",
            "failed to install … memory events",
            "could not create UCP registration cache",
        ],
        cause: "another allocator or hook has displaced its own. Its cache of registrations is then \
                off, which is slow, or stale, which gives wrong data",
        advice: &[
            (OpenMpi, "--mca opal_common_ucx_opal_mem_hooks 1"),
            (
                Mvapich,
                "load libmpi before any other allocator (LD_PRELOAD), or set MV2_USE_LAZY_MEM_UNREGISTER=0",
            ),
            (Ucx, "UCX_RCACHE_ENABLE=n is safe, and slower"),
        ],
        weft: "has no hooks: the kernel tells it what is unmapped",
        ..RULE
    },
    Rule {
        id: "small-shm",
        summary: "NCCL could not make its shared memory",
        signs: &["Error while creating shared memory segment", "failed to extend /dev/shm/nccl"],
        cause: "/dev/shm is full, or has a container's default of 64 MB. This is not about RDMA",
        fix: "start the container with --shm-size=1g or more; in Kubernetes, mount an emptyDir of the medium Memory there",
        weft: "needs no room in /dev/shm",
        ..RULE
    },
    Rule {
        id: "cross-memory-denied",
        summary: "ranks of one host may not read each other's memory",
        signs: &["Read -1, expected … errno = 1", "process_vm_readv … Operation not permitted"],
        cause: "a container or Yama forbids process_vm_readv. This is not about RDMA",
        fix: "give the container CAP_SYS_PTRACE, or turn the single copy off",
        advice: &[
            (
                OpenMpi,
                "--mca btl_vader_single_copy_mechanism none; from version 5, --mca smsc ^cma",
            ),
            (Mvapich, "MV2_SMP_USE_CMA=0"),
            (Ucx, "UCX_TLS=^cma"),
        ],
        weft: "copies through shared memory there, with no settings",
        ..RULE
    },
];

const UNLIMITED: &[&str] = &[
    "Memlock limit: unlimited",
    "(kbytes, -l) unlimited",
    "ulimit -l unlimited",
    "ulimit -l is unlimited",
];

/// From Open MPI's own message, or from `ulimit -a`.
fn low_limit(paste: &Paste) -> Option<Vec<String>> {
    let after = |phrase| paste.text.all().after(phrase)?.number();
    let kibibytes =
        after("Memlock limit:").map(|bytes| bytes / 1024).or_else(|| after("(kbytes, -l)"))?;
    (kibibytes <= 65_536).then(|| vec![format!("the limit is {kibibytes} KiB")])
}
