//! Libraries, providers and device nodes.

use super::{RULE, Rule};
use crate::finding::Confidence::{Certain, Possible};
use crate::finding::Level::{Note, Warning};
use crate::paste::Software::{Mpich, Mvapich, OpenMpi, Ucx};

const NO_DEVICE: &[&str] =
    &["no-device", "nccl-on-sockets", "no-fabric-provider", "no-transport", "hca-not-opened"];

const VMXNET3: Rule = Rule {
    id: "no-rdma-adapter",
    summary: "the virtual machine's network adapter has no RDMA",
    signs: &["VMXNET3"],
    when: |paste| {
        // PVRDMA's Ethernet half is a VMXNET3 too.
        let has_device = !paste.listings.is_empty() || paste.text.has("vmw_pvrdma");
        paste.says(NO_DEVICE_SIGNS).filter(|_| !has_device)
    },
    explains: NO_DEVICE,
    cause: "VMXNET3 is plain Ethernet, so no RDMA device appears",
    fix: "give the virtual machine a PVRDMA adapter, an SR-IOV function or a whole card; or run over TCP",
    advice: &[(Mvapich, "for TCP, use a build configured with --with-device=ch3:nemesis")],
    weft: "uses TCP there, with no settings",
    ..RULE
};

pub const RULES: &[Rule] = &[
    Rule {
        id: "library-missing",
        confidence: Certain,
        summary: "an RDMA library is not installed",
        signs: &[
            "libibverbs.so.1: cannot open shared object file",
            "librdmacm.so.1: cannot open shared object file",
            "libibumad.so.3: cannot open shared object file",
            "libibmad.so.5: cannot open shared object file",
            "libibverbs.so: cannot open shared object file",
            "librdmacm.so: cannot open shared object file",
            "libibumad.so: cannot open shared object file",
            "libibmad.so: cannot open shared object file",
            "Failed to locate underlying libraries using dlopen",
            "Error opening libibverbs.so",
        ],
        explains: NO_DEVICE,
        cause: "the MPI was built with RDMA, and this host or container lacks the library that it names",
        fix: "on every host, install libibverbs1, ibverbs-providers, librdmacm1 and libibumad3 \
              (Debian, Ubuntu), or libibverbs, librdmacm and libibumad (RHEL). A name that ends in \
              .so comes with the development package",
        advice: &[
            (OpenMpi, "with no RDMA hardware, leave the component out: --mca btl ^openib"),
            (Mvapich, "MV2_LIBIBVERBS_PATH names a library in an unusual place"),
        ],
        weft: "loads the libraries only where there is a device, and names a missing one",
        ..RULE
    },
    Rule {
        id: "library-mismatch",
        confidence: Certain,
        summary: "the RDMA libraries come from different releases",
        signs: &[
            "version `IBVERBS_ … not found",
            "version `RDMACM_ … not found",
            "version `MLX5_ … not found",
            "version IBVERBS_ … not defined",
            "undefined symbol: ibv_",
            "undefined symbol: verbs_",
            "ibv_exp_query_device: invalid comp_mask",
        ],
        explains: &[
            "provider-missing",
            "no-device",
            "no-fabric-provider",
            "no-transport",
            "device-setup",
        ],
        cause: "something was built against another libibverbs than the one that was loaded, as when \
                a vendor's OFED, a conda environment or a container is mixed with the system's packages",
        fix: "take libibverbs and its providers from one release, and check LD_LIBRARY_PATH; \
              rebuild the MPI if it was built against another",
        weft: "is not linked to libibverbs, and uses the host's own; that and its providers must still match",
        ..RULE
    },
    Rule {
        id: "library-mismatch",
        summary: "Open MPI could not query the device through this libibverbs",
        signs: &["error obtaining device attributes for"],
        explains: &["device-setup"],
        cause: "some releases call Mellanox OFED's experimental query in a way that other versions of it refuse",
        fix: "build a newer Open MPI against the installed libibverbs",
        advice: &[(OpenMpi, "or leave the component out: --mca pml ucx --mca btl ^openib")],
        weft: "uses only the portable verbs",
        ..RULE
    },
    Rule {
        id: "kernel-abi",
        confidence: Certain,
        summary: "the provider does not match the kernel's driver",
        signs: &[
            "does not support the kernel ABI of",
            "kernel ABI version … doesn't match library version",
        ],
        explains: &[
            "provider-missing",
            "no-device",
            "no-fabric-provider",
            "no-transport",
            "hca-not-opened",
        ],
        cause: "a vendor's kernel module is paired with the distribution's provider, or the reverse. \
                In a container the module is the host's and the provider is the image's",
        fix: "install the provider that came with the kernel module, also inside the container",
        weft: "needs the same provider. Until then it uses another device or TCP, and gives the kernel's ABI number",
        ..RULE
    },
    Rule {
        id: "provider-missing",
        confidence: Certain,
        summary: "libibverbs has no provider for the device",
        signs: &[
            "no userspace device-specific driver found",
            "couldn't open config directory … libibverbs.d",
        ],
        explains: NO_DEVICE,
        cause: "the kernel drives the device, but the library that programs need for it is missing",
        fix: "install ibverbs-providers (Debian, Ubuntu) or libibverbs (RHEL), or the vendor's \
              provider; it must be named in /etc/libibverbs.d",
        weft: "needs the same provider. Until then it uses another device or TCP, and says so once",
        ..RULE
    },
    Rule {
        id: "provider-missing",
        level: Warning,
        confidence: Certain,
        summary: "libibverbs cannot load a provider",
        signs: &["couldn't load driver"],
        cause: "/etc/libibverbs.d names a provider that is missing, or is from another release of \
                rdma-core. That matters only if it is the one for your device",
        fix: "install the providers from the same release as libibverbs, or remove the stale .driver file",
        weft: "`weft doctor` on that host says whether a device is affected",
        ..RULE
    },
    Rule {
        id: "device-node",
        summary: "the process may not open the device's node",
        signs: &[
            "ibv_open_device … failed: Permission denied",
            "ibv_open_device … failed: Operation not permitted",
            "ibv_open_device … failed: No such file or directory",
            "error obtaining device context for … errno says Permission denied",
            "error obtaining device context for … errno says No such file",
            "error obtaining device context for … errno says Operation not permitted",
            "/dev/infiniband … Permission denied",
            "/dev/infiniband … No such file or directory",
            "/dev/infiniband … Operation not permitted",
        ],
        explains: &[
            "device-not-opened",
            "no-device",
            "no-active-port",
            "device-setup",
            "hca-not-opened",
        ],
        cause: "/dev/infiniband/uverbsN is missing or forbidden, as in a container that was not given it",
        fix: "give the container the nodes (--device /dev/infiniband, or an RDMA device plug-in). On \
              a host, run `modprobe ib_uverbs rdma_ucm -a` and install rdma-core's udev rules",
        weft: "skips a device that it cannot open, and names the node and the reason",
        ..RULE
    },
    Rule {
        id: "no-verbs-module",
        summary: "the kernel offers no RDMA interface to programs",
        signs: &[
            "Failed to get IB devices list: Function not implemented",
            "couldn't read uverbs ABI version",
            "librdmacm: couldn't read ABI version",
            "librdmacm: Warning: couldn't read ABI version",
            "unable to get RDMA device list",
            "can't init UMAD library",
            "Failed to get IB devices list",
        ],
        explains: NO_DEVICE,
        cause: "ib_uverbs or rdma_ucm is not loaded. That is normal on a host with no RDMA hardware",
        fix: "with hardware, run `modprobe -a ib_uverbs rdma_ucm ib_umad`, and install rdma-core so that it happens at boot",
        advice: &[(OpenMpi, "with no hardware, leave the component out: --mca btl ^openib")],
        weft: "uses TCP without a word where there is no device, and names the module where there is one",
        ..RULE
    },
    VMXNET3,
    Rule {
        level: Note,
        summary: "a VMXNET3 adapter has no RDMA, and so is no way round this",
        when: |paste| (!paste.software.is_empty()).then(Vec::new),
        explains: &[],
        ..VMXNET3
    },
    Rule {
        id: "no-device",
        summary: "the library found no RDMA device",
        signs: NO_DEVICE_SIGNS,
        explains: &["hca-not-opened", "no-transport", "no-fabric-provider"],
        cause: "the host has no RDMA hardware, or its driver is not loaded, or a container was not given the device",
        fix: "if /sys/class/infiniband is empty, load the adapter's RDMA driver (such as mlx5_ib). If \
              not, check /dev/infiniband and the providers (ibverbs-providers on Debian)",
        advice: &[
            (OpenMpi, "with no hardware it goes on over TCP; --mca btl ^openib stops the message"),
            (
                Mvapich,
                "the default build needs a device; for TCP, configure with --with-device=ch3:nemesis",
            ),
        ],
        weft: "`weft doctor` on that host tells these apart. With no hardware, Weft uses TCP and says nothing",
        ..RULE
    },
    Rule {
        id: "wrong-device-name",
        confidence: Certain,
        summary: "a setting names a device or port that this host cannot use",
        signs: &[
            "One or more nonexistent OpenFabrics devices/ports",
            "network device … is not available, please use one or more of",
            "network devices … are not available, please use one or more of",
            "WARN device … is not available",
            "either does not exist on this machine",
            "Requested IB device not found",
            "IB device … wasn't found",
            "IB device can't be found",
        ],
        explains: &["no-transport", "hca-not-opened", "no-device"],
        cause: "names differ between hosts and change with udev's rules; a port that is down, or \
                that the build has no support for, counts as missing too",
        fix: "take the name of an active port from `ibv_devinfo` on that host, or drop the setting",
        advice: &[
            (OpenMpi, "check btl_openib_if_include and btl_openib_if_exclude"),
            (Mvapich, "check MV2_IBA_HCA"),
            (
                Ucx,
                "UCX_NET_DEVICES takes a device and a port, as in mlx5_0:1; `ucx_info -d` lists those that this build can use",
            ),
        ],
        weft: "needs no device to be named: it chooses for each pair of hosts",
        ..RULE
    },
    Rule {
        id: "no-transport",
        summary: "UCX has no transport that can reach the peer",
        signs: &[
            "no usable transports/devices",
            "no active messages transport to",
            "no remote registered memory access transport to",
            "no auxiliary transport to",
            "WARN transport … is not available",
            "WARN transports … are not available",
            "failed: Destination is unreachable",
            "UCX … Destination is unreachable",
        ],
        explains: &[
            "unreachable-peer",
            "no-messaging-layer",
            "no-fabric-provider",
            "ucx-failed",
            "endpoint-not-opened",
        ],
        cause: "UCX_TLS or UCX_NET_DEVICES rules out what the hosts share, or this UCX was built \
                without verbs, or one host has no active port",
        fix: "compare `ucx_info -d` on both hosts",
        advice: &[
            (
                Ucx,
                "unset UCX_TLS and UCX_NET_DEVICES; rc needs ud beside it. If no rc_verbs is listed, install a UCX built with verbs",
            ),
            (
                Mpich,
                "Intel MPI's mlx provider wants dc, which old cards lack: set UCX_TLS=rc,ud,sm,self or FI_PROVIDER=verbs",
            ),
        ],
        weft: "agrees on a path for each pair of hosts, and says which were tried if it comes to TCP",
        ..RULE
    },
    Rule {
        id: "no-fabric-provider",
        summary: "libfabric has no provider that fits",
        signs: &[
            "OFI addrinfo() failed",
            "OFI fi_getinfo() fail",
            "OFI call getinfo failed",
            "OFI getinfo() failed",
            "fi_getinfo: -61",
            "fi_getinfo … ret=-61",
            "fi_getinfo … failed … No data available",
            "fi_getinfo: No data available",
        ],
        cause: "FI_PROVIDER names one that is not installed or finds no device here. The verbs \
                provider also needs an active port with an IP address",
        fix: "run `fi_info -l` and `fi_info -p NAME` on that host, and once more with FI_LOG_LEVEL=info. For efa and cxi, take the vendor's own libfabric",
        advice: &[(
            Mpich,
            "unset FI_PROVIDER, or set it to verbs or tcp. For Intel MPI, source its vars.sh, which sets FI_PROVIDER_PATH",
        )],
        weft: "needs libfabric only on EFA, Slingshot and Omni-Path, and no IP address on InfiniBand",
        ..RULE
    },
    Rule {
        id: "no-messaging-layer",
        confidence: Possible,
        summary: "Open MPI could not use the layer that it was asked for",
        signs: &[
            "No components were able to be opened in the pml framework",
            "PML ucx cannot be selected",
            "selected pml … but peer",
            "Failed to create UCP worker",
            "A requested component was not found … Component: openib",
            "Framework: btl … Component: openib",
            "Framework: pml … Component: ucx",
        ],
        explains: &["unreachable-peer"],
        cause: "on some host the component is not built or finds no device that it likes. Open MPI 5 \
                has no openib, and its UCX layer takes only NVIDIA's cards unless told otherwise",
        fix: "check `ompi_info` and `ibv_devinfo` on every host",
        advice: &[(
            OpenMpi,
            "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any; for TCP, --mca pml ob1 --mca btl tcp,vader,self",
        )],
        weft: "takes the same flags, and uses RDMA for each pair of hosts that has it",
        ..RULE
    },
];

const NO_DEVICE_SIGNS: &[&str] = &[
    "No IB devices found",
    "No IB device found",
    "No HCAs found on the system",
    "HCA not found on the system",
    "unable to find any relevant network interfaces",
    "was unable to find any HCAs",
];
