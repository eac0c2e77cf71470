//! `weft doctor --from`, on the reports in `reports/`. They are made up, around real messages.

use std::path::Path;

use weft_doctor::paste::{Explanation, MAX_BYTES, Refusal, explain};
use weft_doctor::{Finding, Level};

/// A report, its faults and warnings, and words that the first one's advice must have.
const REPORTS: [(&str, &str, &str); 19] = [
    ("case_a", "contexts-exhausted Likely", "btl_openib_if_include qedr0:1."),
    ("case_b", "receive-queues Likely, failover-crash Likely", "P,128,64,32,32,32:S,2048"),
    ("case_c", "virtual-route-header Likely", "--mca pml ucx"),
    ("case_d", "unknown-hca Likely", "MV2_FORCE_HCA_TYPE"),
    ("case_d_port_down", "pvrdma-port-down Likely, unknown-hca Likely", "VMkernel"),
    ("case_e", "roce-route-header Likely", "btl_openib_cpc_include rdmacm"),
    ("container_abi", "kernel-abi Certain", "inside the container"),
    ("healthy", "", ""),
    ("ibstat_function", "unprovisioned-function Likely", "node_guid"),
    ("ibstat_no_manager", "no-subnet-manager Likely", "opensm"),
    ("ibstatus_down", "port-down Certain", "cable"),
    ("mpich_no_provider", "no-fabric-provider Likely", "FI_PROVIDER"),
    ("mvapich_vmxnet3", "no-rdma-adapter Likely", "PVRDMA"),
    ("nccl_link_local", "wrong-gid Likely", "NCCL_IB_GID_INDEX"),
    ("rdma_link_no_manager", "no-subnet-manager Likely", "opensm"),
    ("ucx_docker", "local-bridge Likely", "set UCX_NET_DEVICES to"),
    ("ucx_link_local", "wrong-gid Likely", "UCX_IB_GID_INDEX"),
    ("ucx_memlock", "memlock Certain", "LimitMEMLOCK"),
    ("unequal_mtus", "unequal-mtus Likely", "MV2_DEFAULT_MTU"),
];

fn report(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/reports/{name}.txt")),
    )
    .unwrap()
}

fn explained(text: &str) -> Explanation {
    explain(text.as_bytes()).unwrap()
}

fn verdict(explanation: &Explanation) -> String {
    let serious = explanation.findings.iter().filter(|finding| finding.level != Level::Note);
    let name = |finding: &Finding| format!("{} {:?}", finding.id, finding.confidence.unwrap());
    serious.map(name).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_report_gets_its_cause_and_a_fix_for_its_library_and_for_weft() {
    for (name, expected, words) in REPORTS {
        let explanation = explained(&report(name));
        assert!(explanation.recognised, "{name}");
        assert_eq!(verdict(&explanation), expected, "{name}: {explanation}");
        let first = explanation.findings.first().map(Finding::to_string).unwrap_or_default();
        assert!(first.contains(words), "{name}: {first}");
        assert!(
            explanation.findings.iter().all(|one| one.advice.last().unwrap().software == "Weft")
        );
    }
}

#[test]
fn single_messages_get_their_cause() {
    let dump = |word| {
        format!(
            "mlx5: n1: got completion with error:\n{} 0000{word} 0a000123 000025d2",
            "00000000 ".repeat(13)
        )
    };
    for (message, id) in [
        (
            "libibverbs.so.1: cannot open shared object file: No such file or directory",
            "library-missing",
        ),
        (
            "libibverbs: Warning: no userspace device-specific driver found for /sys/class/infiniband_verbs/uverbs0",
            "provider-missing",
        ),
        (
            "ibv_exp_query_device: invalid comp_mask !!! (comp_mask = 0x40 valid_mask = 0x1)",
            "library-mismatch",
        ),
        ("UCX  ERROR ibv_open_device(mlx5_0) failed: Operation not permitted", "device-node"),
        ("UCX  ERROR ibv_open_device(mlx5_0) failed: Cannot allocate memory", "contexts-exhausted"),
        (
            "UCX  WARN  network device 'mlx5_9:1' is not available, please use one or more of: 'lo'(tcp)",
            "wrong-device-name",
        ),
        (
            "UCX  ERROR no active messages transport to <no debug data>: self/memory - Destination is unreachable",
            "no-transport",
        ),
        ("UCX  ERROR ibv_create_srq() failed: Operation not supported", "no-shared-receive-queue"),
        (
            "UCX  ERROR iface=0x1: failed to create UD QP TX wr:256 sge:2 inl:64: Invalid argument",
            "queue-limits",
        ),
        ("UCX  ERROR mlx5dv_create_cq(cqe=4096) failed: Cannot allocate memory", "memlock"),
        (
            "UCX  ERROR ibv_reg_mr(address=0x1, length=9, access=0xf) failed: Bad address",
            "read-only-buffer",
        ),
        (
            "UCX  ERROR ibv_create_ah(dlid=49152 sl=0 dgid=::ffff:192.0.2.1 sgid_index=1) on roce0 failed: Invalid argument",
            "wrong-gid",
        ),
        (
            "UCX  ERROR mlx5dv_devx_obj_create(QP) failed on mlx5_0, syndrome 0x1: Remote I/O error",
            "firmware-refusal",
        ),
        (
            "Failed to create a completion queue (CQ):\nHostname: n1\nError: Cannot allocate memory\nthere are UD-capable Verbs devices",
            "memlock",
        ),
        (
            "n1:rank0: PSM3 can't open nic unit: -1\nOFI endpoint open failed (ofi_init.c:9:create_vni_context:Cannot allocate memory)",
            "psm3-chosen",
        ),
        (
            "hfi_userinit: mmap of rcvhdrq at 1 failed: Resource temporarily unavailable\nPSM2 can't open hfi unit",
            "memlock",
        ),
        ("rdma_iba_hca_init(1636)..: cannot create cq", "memlock"),
        (
            "ulimit -l unlimited\nibv_reg_mr(length=9) failed: Cannot allocate memory",
            "registration-limit",
        ),
        (
            "error obtaining device attributes for mlx5_0 errno says Cannot allocate memory",
            "library-mismatch",
        ),
        (
            "error registering openib memory of size 4096 errno says Cannot allocate memory",
            "memlock",
        ),
        (
            "ibv_create_srq() failed: Operation not supported\nFailed to create UCP worker",
            "no-shared-receive-queue",
        ),
        ("Would MVAPICH2 work on VMXNET3?", "no-rdma-adapter"),
        ("Can't find PKEY INDEX according to given PKEY", "partition"),
        (
            "error polling LP CQ with status RETRY EXCEEDED ERROR status number 12 for wr_id 1",
            "retries-exceeded",
        ),
        (
            "with status RECEIVER NOT READY RETRY EXCEEDED ERROR status number 13 for wr_id 1",
            "receiver-not-ready",
        ),
        ("Error name: RDMA_CM_EVENT_ADDR_ERROR", "rdmacm-failed"),
        ("NCCL INFO NET/IB : No device found.", "nccl-on-sockets"),
        ("NCCL WARN Bootstrap : no socket interface found\nncclSystemError", "no-interface"),
        ("NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "memlock"),
        ("NCCL WARN Call to ibv_reg_mr failed with error Bad address", "read-only-buffer"),
        (
            "NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out, on dev",
            "wrong-gid",
        ),
        ("NCCL WARN Call to ibv_modify_qp failed with error Invalid argument", "rtr-failed"),
        ("NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)", "link-event"),
        ("NCCL WARN NET/IB : Got async event : port error", "link-event"),
        (
            "NCCL WARN socketStartConnect: Connect to 192.0.2.7<4000> failed : No route",
            "connect-failed",
        ),
        ("NCCL WARN Connect to 192.168.122.1<4000> failed : Connection refused", "local-bridge"),
        ("NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x", "small-shm"),
        ("NCCL WARN socketProgress: Connection closed by remote peer n2<4000>", "nccl-failed"),
        ("connect(fd=9, dest_addr=192.0.2.7:4000) failed: Connection refused", "connect-failed"),
        (&dump("8a12"), "invalid-request"),
        (&dump("8813"), "memory-access"),
        (&dump("9999"), "completion-error"),
    ] {
        let ids: Vec<_> =
            explained(message).findings.into_iter().map(|finding| finding.id).collect();
        assert_eq!(ids, [id], "{message}");
    }
}

#[test]
fn the_messages_of_libfabric_s_providers_get_their_cause() {
    let messages = report("fabric_messages");
    for case in messages.split("== ").skip(1) {
        let (expected, message) = case.split_once('\n').unwrap();
        let explanation = explained(message);
        assert_eq!(verdict(&explanation), expected, "{message}");
        assert!(explanation.findings.iter().all(|it| it.cause.is_some() && it.fix.is_some()));
    }
}

#[test]
fn a_status_means_the_same_in_any_program_s_words() {
    for (status, name, words, id) in [
        (1, "IBV_WC_LOC_LEN_ERR", "local length error", "local-length"),
        (2, "IBV_WC_LOC_QP_OP_ERR", "local QP operation error", "local-error"),
        (4, "IBV_WC_LOC_PROT_ERR", "local protection error", "memory-access"),
        (5, "IBV_WC_WR_FLUSH_ERR", "Work Request Flushed Error", "flushed"),
        (7, "IBV_WC_BAD_RESP_ERR", "bad response error", "completion-error"),
        (9, "IBV_WC_REM_INV_REQ_ERR", "remote invalid request error", "invalid-request"),
        (10, "IBV_WC_REM_ACCESS_ERR", "remote access error", "memory-access"),
        (11, "IBV_WC_REM_OP_ERR", "remote operation error", "remote-error"),
        (12, "IBV_WC_RETRY_EXC_ERR", "transport retry counter exceeded", "retries-exceeded"),
        (13, "IBV_WC_RNR_RETRY_EXC_ERR", "RNR retry counter exceeded", "receiver-not-ready"),
    ] {
        let nccl = "NCCL WARN NET/IB : Got completion from peer 192.0.2.59<44206> with";
        for message in [
            format!("{nccl} status={status} opcode=129 len=65536 vendor err 129"),
            format!("{nccl} error {status}, opcode 0, len 0, vendor err 129"),
            format!("{nccl} status={name}({status}) opcode=IBV_WC_SEND(0) vendor_err=129"),
            format!(
                "error polling LP CQ with status SOME ERROR status number {status} for wr_id 1"
            ),
            format!("Got completion with error {status}, vendor code=0x81, dest rank=1"),
            format!("Msg from 1: wc.status={status}, wc.wr_id=0x1"),
            format!("Failed status {status}: wr_id 0 syndrom 0x81"),
            format!("Failed status {words} ({status}) for wr_id 2"),
            format!("a path failed: {}", weft_verbs::Status(status)),
        ] {
            let ids: Vec<_> = explained(&message).findings.into_iter().map(|it| it.id).collect();
            assert_eq!(ids, [id], "{message}");
        }
    }
    for other in ["slurmd exited with status=1/FAILURE", "it failed with error 12", "wc.status=120"]
    {
        assert!(!explained(other).recognised, "{other}");
    }
}

#[test]
fn rdma_link_is_read_in_its_old_and_new_forms() {
    for listing in [
        "link mlx4_0/1 subnet_prefix fe80:0000:0000:0000 lid 7 sm_lid 1 lmc 0 state ACTIVE physical_state LINK_UP
         link mlx4_0/2 state DOWN physical_state DISABLED netdev eth2",
        "1/1: mlx4_0/1: subnet_prefix fe80:0000:0000:0000 lid 7 sm_lid 1 lmc 0 state ACTIVE physical_state LINK_UP
         1/2: mlx4_0/2: state DOWN physical_state DISABLED netdev eth2",
    ] {
        let devices = explained(listing).devices;
        let shown: Vec<_> = devices.iter().map(ToString::to_string).collect();
        assert_eq!(shown, ["mlx4_0: port 1 active, InfiniBand; port 2 down, RoCE"]);
        assert_eq!((devices[0].ports[0].lid, devices[0].ports[0].manager_lid), (Some(7), Some(1)));
    }
}

/// The ways in which mail programs put a reply together with the mail before it.
fn threads(old: &str, new: &str) -> [String; 7] {
    let quoted = prefixed("> ", old);
    let html = |text: &str| text.replace('\n', "<br>");
    [
        format!("{new}\nOn Monday, you wrote:\n{quoted}"),
        format!("On Monday, you wrote:\n\n{quoted}\n{new}"),
        format!("{}\n{}\nAny idea?", prefixed("> > ", old), prefixed("> ", new)),
        format!("{new}\n-----Original Message-----\n{old}"),
        format!("{new}\n________\nFrom: a user\nSent: Monday\n\n{old}"),
        format!("{new}\nOn Monday, you wrote:\n\n{old}"),
        format!("<div>{}</div><blockquote type=cite>{}</blockquote>", html(new), html(old)),
    ]
}

fn ids(text: &str) -> String {
    let findings = explained(text).findings;
    let shown = findings.iter().map(|finding| format!("{:?} {}", finding.level, finding.id));
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn the_newest_listing_of_a_thread_decides() {
    let devinfo = |guid: u8, state: &str| {
        format!(
            "hca_id: mlx5_0\n transport: InfiniBand (0)\n node_guid: 0002:c903:0000:00{guid:02}\n \
             port: 1\n state: PORT_{state}\n link_layer: InfiniBand\n"
        )
    };
    let link = |state: &str| format!("link mlx5_0/1 lid 3 state {state} physical_state LINK_UP\n");
    let error = "there are no active ports detected\n";
    let (down, active) = (devinfo(1, "DOWN"), devinfo(1, "ACTIVE"));
    for (old, new, expected) in [
        (down.clone(), active.clone(), "Note port-was-down"),
        (link("DOWN"), link("ACTIVE"), "Note port-was-down"),
        (down.clone(), link("ACTIVE"), "Note port-was-down"),
        (format!("{error}{down}"), active.clone(), "Note port-was-down"),
        (down.clone(), format!("{error}{active}"), "Fault no-active-port, Note port-was-down"),
        (active.clone(), down.clone(), "Fault port-down"),
        (link("ACTIVE"), link("DOWN"), "Fault port-down"),
        (devinfo(2, "DOWN"), active.clone(), "Fault port-down"),
    ] {
        for thread in threads(&old, &new) {
            assert_eq!(ids(&thread), expected, "{thread}");
        }
    }
    assert_eq!(ids(&format!("{down}After a new cable:\n{active}")), "Note port-was-down");
    assert_eq!(ids(&(link("DOWN") + "The other host:\n" + &link("ACTIVE"))), "Fault port-down");
}

#[test]
fn what_follows_from_a_fault_is_its_evidence() {
    let text = "link mlx5_0/1 state DOWN physical_state DISABLED netdev eth2
        NCCL WARN NET/IB : Got completion from peer n2<1> with status=12 opcode=0 len=0
        NCCL WARN NET/IB : Got completion from peer n2<2> with status=5 opcode=0 len=0
        ncclRemoteError: A call failed";
    assert_eq!(ids(text), "Fault port-down");
    let evidence = explained(text).findings[0].evidence.join(" ");
    for words in ["is down", "status=12", "status=5", "ncclRemoteError"] {
        assert!(evidence.contains(words), "{evidence}");
    }
}

fn qos(command: &str, trust: &str, enabled: &str) -> String {
    let line = |priority: u8| {
        let values: String =
            (0..8).rev().map(|low| format!("{:02},", 8 * priority + low)).collect();
        format!("\tprio:{priority} dscp:{values}\n")
    };
    let map = "dscp2prio mapping:\n".to_owned() + &(0..8).map(line).collect::<String>();
    format!(
        "# mlnx_qos -i ens1np0 {command}\nDCBX mode: OS controlled\nPriority trust state: {trust}\n{}\
         Cable len: 7\nPFC configuration:\n\tpriority    0   1   2   3   4   5   6   7\n\
         \tenabled     {enabled}   \n\tbuffer      0   0   0   1   0   0   0   0\n\
         tc: 0 ratelimit: unlimited, tsa: vendor\n\t priority:  1\n",
        if trust == "dscp" { &map } else { "" }
    )
}

fn counters(discards: u64) -> String {
    format!(
        "# ethtool -S ens1np0\nNIC statistics:\n     rx_packets: 70\n     rx0_bytes: 9000\n     \
         rx_packets_phy: 50000000\n     rx_discards_phy: {discards}\n     rx_prio3_pause: 0\n"
    )
}

#[test]
fn flow_control_and_counters_are_judged_as_on_a_live_host() {
    let (third, fourth) = ("0   0   0   1   0   0   0   0", "0   0   0   0   1   0   0   0");
    let (sound, untrusted) = (qos("", "dscp", third), qos("", "pcp", third));
    let filtered = "$ ethtool -S ens1np0 | grep disc\n     rx_discards_phy: 81234\n";
    for (text, expected, words) in [
        (sound.clone() + &counters(3), "", "ens1np0: PFC on for priority 3"),
        (counters(81_234), "Warning lost-packets", "ens1np0: rx_discards_phy 81234, in 50000000"),
        (filtered.to_owned(), "Warning lost-packets", "ens1np0: rx_discards_phy 81234"),
        (untrusted.clone(), "Warning lossy-class", "mlnx_qos -i ens1np0"),
        (qos("", "dscp", fourth), "Warning lossy-class", "priority 4"),
        (qos("", "dscp", fourth) + "UCX_IB_TRAFFIC_CLASS=136", "", "priority 4"),
        (sound.clone() + "NCCL INFO Using network IB", "Warning lossy-class", "NCCL_IB_TC"),
        (sound.clone() + "NCCL INFO NCCL_IB_TC set by environment to 106.", "", "priority 3"),
        (untrusted.clone() + &counters(81_234), "Warning lossy-class", "rx_discards_phy 81234"),
        (untrusted.clone() + &qos("--trust dscp", "dscp", third), "", "priority 3"),
    ] {
        for text in
            [prefixed("> ", &text), prefixed("node7: ", &text), text.replace('\n', " "), text]
        {
            let explanation = explained(&text);
            assert_eq!(ids(&text), expected, "{text}\n{explanation}");
            assert!(
                explanation.recognised && explanation.to_string().contains(words),
                "{explanation}"
            );
        }
    }
    for thread in threads(&(untrusted.clone() + &counters(81_234)), &(sound.clone() + &counters(0)))
    {
        assert_eq!(ids(&thread), "", "{thread}");
    }
    assert!(ids(&(sound + &untrusted)).contains("unequal-flow-control"));
}

#[test]
fn listings_are_read_whole() {
    let devices = |name| {
        explained(&report(name)).devices.iter().map(|one| one.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(
        devices("case_b"),
        [
            "mlx4_0 (vendor 0x02c9, part 4099): port 1 active, InfiniBand, MTU 4096; port 2 active, RoCE, MTU 1024"
        ]
    );
    assert_eq!(
        devices("ibstat_no_manager"),
        ["mlx5_0: port 1 initializing, InfiniBand", "mlx5_1: port 1 down, InfiniBand"]
    );
    let gids = &explained(&report("case_d")).devices[0].ports[0].gids;
    assert_eq!(
        gids.iter().map(|gid| gid.to_string()).collect::<Vec<_>>(),
        ["fe80::250:56ff:fe8a:1b2c", "::ffff:192.0.2.11"]
    );
}

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

/// Breaks lines with no regard for words, as a narrow terminal does.
fn folded(text: &str, width: usize) -> String {
    let pieces = text.lines().flat_map(|line| line.as_bytes().chunks(width));
    pieces.map(|piece| String::from_utf8_lossy(piece) + "\n").collect()
}

#[test]
fn the_way_a_report_was_passed_on_changes_nothing() {
    for (name, ..) in REPORTS {
        let text = report(name);
        let escaped = |text: &str| {
            text.replace('&', "&amp;")
                .replace('>', "&gt;")
                .replace('\'', "&#39;")
                .replace('\t', "&nbsp;")
        };
        let quoted = prefixed("> > ", &text);
        let texts = [
            ("quoted", quoted.clone()),
            ("quoted and joined", quoted.replace('\n', " ")),
            ("joined with no space", text.replace('\n', "")),
            ("a word a line", text.replace([' ', '\t'], "\n")),
            ("folded and quoted", prefixed(">> ", &folded(&text, 13))),
            ("blank lines and CRLF", text.replace('\n', "\r\n\r\n")),
            ("typeset", text.replace(' ', "\u{a0}").replace('\'', "’")),
            ("HTML", format!("<pre>{}</pre>", escaped(&quoted).replace('\n', "<br />\n"))),
            ("escaped twice", escaped(&escaped(&quoted))),
            (
                "quoted-printable",
                format!(
                    "quoted-printable\n{}",
                    text.replace('=', "=3D").replace('\t', "=09").replace("or", "o=\nr")
                ),
            ),
            ("quoted-printable, no header", text.replace('=', "=3D").replace('\t', "=09")),
            ("after what looks like an escape", format!("at=09:12 n=1\n{text}")),
            ("coloured", text.replace(": ", ":\x1b[1;31m ")),
            ("in a JSON string", text.replace('\n', "\\n").replace('\t', "\\t")),
            ("repeated in a reply", format!("{text}\nOn Monday, you wrote:\n{quoted}")),
            ("byte order mark", format!("\u{feff}{text}")),
        ];
        let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
            format!("{mark}{text}").encode_utf16().flat_map(unit).collect()
        };
        let encoded: [(&str, Vec<u8>); 4] = [
            ("UTF-16LE", utf16("\u{feff}", u16::to_le_bytes)),
            ("UTF-16BE", utf16("\u{feff}", u16::to_be_bytes)),
            ("after a hole", [&[0; 4096], text.as_bytes()].concat()),
            ("Latin-1", [b"Gr\xfc\xdfe\n", text.as_bytes()].concat()),
        ];
        let expected = explained(&text);
        for (way, bytes) in
            texts.map(|(way, text)| (way, text.into_bytes())).into_iter().chain(encoded)
        {
            assert_eq!(explain(&bytes).as_ref(), Ok(&expected), "{name}, {way}");
        }
        for prefix in ["node7: ", "[1,0]<stderr>:", "2024-03-01T10:00:00Z "] {
            assert_eq!(
                verdict(&explained(&prefixed(prefix, &text))),
                verdict(&expected),
                "{name}, after {prefix}"
            );
        }
    }
}

#[test]
fn advice_names_the_only_port_and_its_gid() {
    let listing = report("case_d").split_once("$ ").unwrap().1.to_owned();
    let text =
        explained(&format!("UCX ERROR ibv_create_ah() failed: Connection timed out\n{listing}"))
            .to_string();
    assert!(text.contains("UCX_NET_DEVICES=vmw_pvrdma0:1 UCX_IB_GID_INDEX=1"), "{text}");
}

#[test]
fn a_dead_port_is_a_fault_only_on_a_host_with_no_other() {
    let (sound, dead) =
        (report("healthy"), report("case_a").split_off(report("case_a").rfind("hca_id").unwrap()));
    assert_eq!(verdict(&explained(&format!("{sound}{dead}"))), "");
    assert_eq!(verdict(&explained(&format!("{sound}b$ ibv_devinfo\n{dead}"))), "port-down Certain");
}

#[test]
fn less_evidence_gives_less_confidence() {
    let error = "error modifing QP to RTR errno says Invalid argument";
    assert_eq!(verdict(&explained(&format!("process 3: {error}"))), "roce-route-header Possible");
    assert_eq!(verdict(&explained(&format!("On RoCE: {error}"))), "roce-route-header Likely");
    assert_eq!(
        verdict(&explained(&format!("connect_udcm.c:1] {error}"))),
        "virtual-route-header Possible"
    );
    let both_fabrics = report("case_b").split_off(report("case_b").find("hca_id").unwrap());
    assert_eq!(
        verdict(&explained(&format!("{error}\n{both_fabrics}"))),
        "roce-route-header Likely, mixed-fabrics Possible"
    );
    let without_qelr =
        report("case_a").replace("qelr_alloc_context: Failed to allocate context for device.", "");
    assert_eq!(verdict(&explained(&without_qelr)), "contexts-exhausted Possible");
}

#[test]
fn a_warning_that_stopped_the_job_is_a_fault() {
    let levels = |text: &str| {
        explained(text).findings.iter().map(|finding| finding.level).collect::<Vec<_>>()
    };
    let policy =
        "for Open MPI 4.0 and later, infiniband ports on a device\nare not used by default.";
    assert_eq!(levels(policy), [Level::Warning]);
    assert_eq!(
        levels(&format!(
            "{policy}\nAt least one pair of MPI processes are unable to reach each other"
        )),
        [Level::Fault]
    );
}

#[test]
fn other_text_is_not_recognised() {
    for text in [
        "Segmentation fault (core dumped)",
        "Fatal error in PMPI_Send: Invalid rank, error stack:",
        "Open MPI over InfiniBand is slow for us. Which port: 1 or 2? What state: is it in?",
    ] {
        let explanation = explained(text);
        assert!(
            !explanation.recognised && explanation.to_string().starts_with("nothing recognised"),
            "{text}"
        );
    }
}

#[test]
fn what_is_not_a_report_is_refused() {
    assert_eq!(explain(b" \r\n"), Err(Refusal::Empty));
    assert_eq!(explain(&vec![b'x'; MAX_BYTES + 1]), Err(Refusal::TooLarge));
    assert_eq!(explain(&[0; 4096]), Err(Refusal::Binary));
    let unmarked: Vec<_> = report("healthy").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(explain(&unmarked), Err(Refusal::Binary));
    let noise: Vec<_> = (0..4096u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    assert_eq!(explain(&noise), Err(Refusal::Binary));
}

#[test]
fn a_report_may_be_cut_off_anywhere() {
    for name in ["rdma_link_no_manager", "ibstatus_down", "ibstat_function", "case_d"] {
        let text = report(name);
        for cut in (1..text.len() - 2).step_by(7) {
            assert!(
                explain(&text.as_bytes()[..cut]).is_ok()
                    && explain(&text.as_bytes()[cut..]).is_ok(),
                "{name} at {cut}"
            );
        }
    }
}
