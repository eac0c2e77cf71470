//! `weft doctor --from`, on the reports in `reports/`. They are made up, around real messages.

use std::path::Path;

use weft_doctor::paste::{Explanation, MAX_BYTES, Refusal, explain};
use weft_doctor::{Finding, Level};

/// A report, its faults and warnings, and words that the first one's advice must have.
const REPORTS: [(&str, &str, &str); 16] = [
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
    for name in ["ibstatus_down", "ibstat_function", "case_d"] {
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
