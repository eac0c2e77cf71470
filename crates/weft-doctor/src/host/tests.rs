//! The checks, on made-up sysfs trees. The lab tries them on real devices.

use std::fs;

use weft_settings::Settings;
use weft_transport::net::Interface;
use weft_verbs::{Subnet, Sysfs};

use super::facts::Facts;
use super::node::{Needs, Verdict};
use super::{Failure, OpenPort, Opened, Report, checks};

/// A path and its contents on each line. Later lines win, and `->` makes a link.
const INFINIBAND: &str = "
    $D/node_guid 0002:c903:0000:0001
    $D/device/driver -> ../mlx5_core
    $D/device/current_link_width 16
    $D/device/current_link_speed 8.0 GT/s PCIe
    $P/link_layer InfiniBand
    $P/state 4: ACTIVE
    $P/phys_state 5: LinkUp
    $P/rate 100 Gb/sec (4X EDR)
    $P/gids/0 fe80:0000:0000:0000:0002:c903:0000:0001
    $P/pkeys/0 0xffff
    $P/counters/link_downed 2
    $P/counters/port_xmit_packets 900000000
    $P/hw_counters/packet_seq_err 150
    $D/ports/2/link_layer InfiniBand
    $D/ports/2/state 1: DOWN
    $D/ports/2/phys_state 2: Polling
    proc/sys/vm/max_map_count 65530
    dev/infiniband/rdma_cm x";

const LINK_LOCAL_ROCE: &str = "
    $P/link_layer Ethernet
    $P/gid_attrs/types/0 RoCE v2
    $P/gid_attrs/ndevs/0 eth1";

const IPV4: &str = "
    $P/gids/3 0000:0000:0000:0000:0000:ffff:0a01:0001
    $P/gid_attrs/types/3 RoCE v2
    $P/gid_attrs/ndevs/3 eth1";

const SECOND_PORT_IN_THE_SUBNET: &str = "
    $D/ports/2/link_layer Ethernet
    $D/ports/2/state 4: ACTIVE
    $D/ports/2/gids/3 0000:0000:0000:0000:0000:ffff:0a01:0002
    $D/ports/2/gid_attrs/types/3 RoCE v2
    $D/ports/2/gid_attrs/ndevs/3 eth2";

pub fn made_up_tree(files: &[&str]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let lines = files.iter().flat_map(|files| files.lines());
    for (path, text) in lines.filter_map(|line| line.trim().split_once(' ')) {
        let path = root
            .path()
            .join(path.replace("$P", "$D/ports/1").replace("$D", "sys/class/infiniband/dev0"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match text.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None => fs::write(path, format!("{text}\n")).unwrap(),
        }
    }
    root
}

pub(super) fn examine(
    files: &[&str],
    setting: &str,
    change: impl FnOnce(&mut Facts, &Sysfs),
) -> Report {
    let root = made_up_tree(files);
    let sysfs = Sysfs::at(root.path(), Vec::<Subnet>::new());
    let lookup = |name: &str| Some(setting.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    let settings = Settings::from_lookup(&lookup).map_err(|error| error.to_string());
    let mut facts = Facts::new(root.path(), sysfs.inventory(), settings);
    facts.report.counters = weft_counters::Reading::of(root.path(), |_| Vec::new());
    change(&mut facts, &sysfs);
    checks::judge(facts)
}

/// `expected` is the level and id of the only finding, and `words` are in its text.
#[track_caller]
pub(super) fn expect(report: &Report, expected: &str, words: &str) {
    let found: Vec<_> =
        report.findings.iter().map(|one| format!("{} {}", one.level.name(), one.id)).collect();
    assert_eq!(found.join(", "), expected, "{report}");
    let texts = report.findings.iter().flat_map(|finding| finding.rows()).map(|(_, text)| text);
    assert!(texts.collect::<Vec<_>>().join("\n").contains(words), "no `{words}` in {report}");
    assert!(
        report
            .findings
            .iter()
            .all(|one| !one.evidence.is_empty() && (one.fix.is_some() || !one.is_fault()))
    );
}

#[track_caller]
fn expect_of_files(files: &[&str], expected: &str, words: &str) {
    expect(&examine(files, "", |_, _| ()), expected, words);
}

#[test]
fn healthy_hosts_get_no_finding() {
    let ethernet = "sys/bus/pci/devices/0000:01:00.0/class 0x020000\n sys/bus/pci/devices/0000:01:00.0/driver -> ../igb";
    for files in [&[ethernet][..], &[INFINIBAND], &[INFINIBAND, LINK_LOCAL_ROCE, IPV4]] {
        expect_of_files(files, "", "");
    }
    let report = examine(&[], "", |facts, _| facts.report.memlock = Some(64 << 10));
    expect(&report, "", "");
    assert!(!report.uses_rdma);
}

#[test]
fn a_report_lists_ports_and_survives_json() {
    let report = examine(&[INFINIBAND, LINK_LOCAL_ROCE, IPV4], "", |_, _| ());
    let text = report.to_string();
    for line in [
        "dev0, driver mlx5_core",
        "Ethernet, active, 100 Gb/s",
        "GID 3 10.1.0.1, RoCE v2",
        "unused: the link is down",
    ] {
        assert!(text.contains(line), "no `{line}` in {text}");
    }
    let copy: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
    assert_eq!((copy.inventory(), copy.uses_rdma), (report.inventory(), true));
}

#[test]
fn a_device_that_libibverbs_lacks_is_explained() {
    let node = "sys/class/infiniband_verbs/uverbs0/ibdev dev0\n sys/class/infiniband_verbs/uverbs0/abi_version 6";
    let opens = "dev/infiniband/uverbs0 x";
    for (files, words) in [
        (&[INFINIBAND][..], "modprobe ib_uverbs"),
        (&[INFINIBAND, node], "/dev/infiniband/uverbs0"),
        (&[INFINIBAND, node, opens], "no provider for it (kernel driver mlx5_core, ABI 6)"),
        (
            &[INFINIBAND, node, opens, "etc/libibverbs.d/mlx5.driver driver mlx5"],
            "the mlx5 provider of libibverbs does not accept it",
        ),
    ] {
        let report = examine(files, "", |facts, sysfs| {
            facts.found.devices[0].obstacle = Some(sysfs.why_unlisted("dev0"));
            facts.report.devices[0].adapter = facts.found.devices[0].clone();
        });
        expect(&report, "fault device-unusable", words);
    }
}

#[test]
fn hardware_with_no_rdma_device_is_noticed() {
    let card = "sys/bus/pci/devices/0000:01:00.0";
    let driver = format!("{card}/driver -> ../mlx5_core");
    expect_of_files(
        &[&format!("{card}/class 0x020700"), &driver],
        "fault no-rdma-driver",
        "modprobe mlx5_ib",
    );
    expect_of_files(
        &[&format!("{card}/class 0x020000"), &driver],
        "note no-rdma-driver",
        "0000:01:00.0",
    );
    expect_of_files(
        &["sys/class/net/ens192/device/driver -> ../vmxnet3"],
        "note no-rdma-adapter",
        "PVRDMA",
    );
}

#[test]
fn each_way_of_having_no_port_has_its_own_fix() {
    let only_port = "$P/link_layer InfiniBand\n $P/state 1: DOWN\n $P/phys_state 2: Polling";
    for (files, id, words) in [
        ("", "port-down", "physical state 2: Polling"),
        ("$P/phys_state 3: Disabled", "port-down", "ip link set"),
        ("$P/state 2: INIT\n $P/phys_state 5: LinkUp", "no-subnet-manager", "subnet manager"),
        ("$D/node_guid 0000:0000:0000:0000", "unprovisioned-function", "node_guid"),
        ("$P/lid 0xffff\n $D/device/physfn x", "unprovisioned-function", "virt_enabled"),
        (
            "$P/link_layer Ethernet\n $P/phys_state 5: LinkUp\n $D/device/vendor 0x15ad",
            "pvrdma-port-down",
            "VMkernel",
        ),
        ("$P/link_layer Unknown\n $P/state 4: ACTIVE", "no-reliable-connections", "usNIC"),
        ("$P/link_layer Ethernet\n $P/state 4: ACTIVE", "no-address", "namespace"),
        (
            "$D/node_type 4: RNIC\n $P/link_layer Ethernet\n $P/state 4: ACTIVE",
            "no-address",
            "namespace",
        ),
    ] {
        expect_of_files(&[only_port, files], &format!("fault {id}"), words);
    }
    expect(&examine(&[only_port], "WEFT_TRANSPORTS=shm,tcp", |_, _| ()), "note port-down", "");
}

#[test]
fn weak_addresses_and_partitions_are_named() {
    expect_of_files(
        &[INFINIBAND, LINK_LOCAL_ROCE],
        "warning link-local-only",
        "dev0 port 1, on eth1",
    );
    let v1 = "$P/gid_attrs/types/0 IB/RoCE v1\n $P/gid_attrs/types/3 IB/RoCE v1";
    expect_of_files(&[INFINIBAND, LINK_LOCAL_ROCE, IPV4, v1], "note roce-v1-only", "not routed");
    expect_of_files(&[INFINIBAND, "$P/pkeys/0 0x7fff"], "warning partition", "[0x7fff]");
    expect_of_files(&[INFINIBAND, "$P/pkeys/0 0x7fff\n $P/pkeys/1 0x8005"], "", "");
}

#[test]
fn interfaces_in_one_subnet_need_arp_settings() {
    let files = [INFINIBAND, LINK_LOCAL_ROCE, IPV4, SECOND_PORT_IN_THE_SUBNET];
    expect_of_files(&files, "warning shared-subnet", "eth2 (10.1.0.2) shares it with eth1");
    expect_of_files(&[&files.concat(), "proc/sys/net/ipv4/conf/all/arp_ignore 1"], "", "");
}

#[test]
fn bonds_counters_and_kernel_limits_are_read() {
    let bond =
        "sys/class/net/eth1/bonding/mode 802.3ad 4\n sys/class/net/eth1/bonding/slaves p0 p1";
    let mlx4 = "sys/module/mlx4_core/parameters/log_num_mtt 16\n sys/module/mlx4_core/parameters/log_mtts_per_seg 0
                proc/meminfo MemTotal: 67108864 kB";
    for (files, expected, words) in [
        (bond, "note bond", "a bond of p0 p1"),
        ("$P/hw_counters/packet_seq_err 400000", "warning lost-packets", "packet_seq_err 400000"),
        ("$P/hw_counters/out_of_buffer 400000", "note receiver-not-ready", "out_of_buffer 400000"),
        ("$P/counters/link_downed 40", "warning unsteady-link", "link_downed 40"),
        ("$D/device/current_link_width 8", "warning narrow-slot", "8 lanes at 8 GT/s"),
        ("proc/sys/vm/max_map_count 4096", "warning few-mappings", "4096"),
        (mlx4, "warning registration-limit", "of 64 GiB"),
    ] {
        expect_of_files(&[INFINIBAND, LINK_LOCAL_ROCE, IPV4, files], expected, words);
    }
    expect_of_files(
        &[&INFINIBAND.replace("dev/infiniband/rdma_cm x", "")],
        "note no-rdma-cm",
        "rdma_ucm",
    );
}

#[test]
fn a_process_s_limits_are_judged() {
    let with = |change: fn(&mut Facts)| examine(&[INFINIBAND], "", |facts, _| change(facts));
    expect(&with(|facts| facts.report.memlock = Some(64 << 10)), "warning memlock", "64 KiB");
    expect(&with(|facts| facts.report.memlock = Some(8 << 20)), "note memlock", "LimitMEMLOCK");
    expect(&with(|facts| facts.is_fork_safe = false), "note fork", "Linux 5.12");
}

#[test]
fn what_a_device_answers_is_judged() {
    let sound =
        Opened { has_shared_receives: true, queue_pairs: Some(262_144), ..Opened::default() };
    let tried = |opened: Option<Opened>, failure: Option<(&str, i32)>| {
        examine(&[INFINIBAND], "", |facts, _| {
            (facts.cores, facts.report.memlock) = (32, Some(1 << 30));
            facts.report.devices[0].opened = opened;
            facts.report.devices[0].failure =
                failure.map(|(call, errno)| Failure { call: call.to_owned(), errno });
        })
    };
    expect(&tried(Some(sound.clone()), None), "", "");
    for (opened, expected, words) in [
        (
            Opened { free_contexts: Some(4), ..sound.clone() },
            "warning few-contexts",
            "4 contexts, on a host with 32 CPUs",
        ),
        (
            Opened { has_shared_receives: false, ..sound.clone() },
            "note no-shared-receive-queue",
            "dev0",
        ),
        (
            Opened { queue_pairs: Some(2048), ..sound.clone() },
            "note few-queue-pairs",
            "may take 32",
        ),
    ] {
        expect(&tried(Some(opened), None), expected, words);
    }
    for (call, errno, id) in [
        ("ibv_open_device", libc::ENOMEM, "contexts-exhausted"),
        ("ibv_open_device", libc::EIO, "device-not-opened"),
        ("ibv_create_qp", libc::EOPNOTSUPP, "no-reliable-connections"),
        ("ibv_create_qp", libc::EINVAL, "queue-refused"),
        ("ibv_reg_mr", libc::ENOMEM, "memlock"),
    ] {
        let opened = (call != "ibv_open_device").then(|| sound.clone());
        expect(&tried(opened, Some((call, errno))), &format!("fault {id}"), call);
    }
}

#[test]
fn settings_that_cannot_work_are_faults() {
    let roce = [INFINIBAND, LINK_LOCAL_ROCE, IPV4];
    for (files, setting, id) in [
        (&roce[..], "WEFT_RDMA_GID_INDEX=7", "ruled-out"),
        (&roce, "WEFT_RDMA_DEVICE=mlx5_9", "ruled-out"),
        (&roce, "WEFT_TRANSPORTS=ib", "invalid-setting"),
    ] {
        let name = setting.split('=').next().unwrap();
        expect(&examine(files, setting, |_, _| ()), &format!("fault {id}"), name);
    }
    expect(&examine(&[], "WEFT_TRANSPORTS=shm,rdma", |_, _| ()), "fault no-transport", "add tcp");
}

#[test]
fn settings_are_checked_against_what_the_host_has() {
    let roce = [INFINIBAND, LINK_LOCAL_ROCE, IPV4];
    let interface = |(name, ip): (&str, &str)| Interface {
        name: name.to_owned(),
        ip: ip.parse().unwrap(),
        prefix_len: 24,
        speed: 0,
        is_down: name == "eth2",
    };
    let on_host = |files: &[&str], setting| {
        examine(files, setting, |facts, _| {
            let addresses = [("lo", "127.0.0.1"), ("eth1", "10.1.0.1"), ("eth2", "10.2.0.1")];
            facts.interfaces = addresses.map(interface).into();
            facts.cores = 128;
            (facts.report.open_files, facts.report.memlock) = (Some(1024), Some(256 << 20));
        })
    };
    for (files, setting, level, words) in [
        (&[][..], "WEFT_TCP_INTERFACE=ib0", "fault", "are eth1, eth2 and lo"),
        (&[], "WEFT_TCP_INTERFACE=10.9.0.0/16", "fault", "=10.9.0.0/16, and"),
        (&[], "WEFT_TCP_INTERFACE=^eth1,eth2", "fault", "WEFT_TCP_INTERFACE"),
        (&[], "WEFT_TCP_INTERFACE=eth2", "fault", "eth2 has no link"),
        (&[], "WEFT_TCP_INTERFACE=eth1,ib0", "warning", "there is no ib0"),
        (&[], "WEFT_TCP_INTERFACE=lo", "note", "WEFT_TCP_INTERFACE=lo"),
        (&[], "WEFT_RDMA_DEVICE=mlx5_0", "fault", "WEFT_RDMA_DEVICE=mlx5_0, and"),
        (&roce, "WEFT_RDMA_DEVICE=dev0,dev1", "warning", "there is no dev1"),
        (&roce, "WEFT_RDMA_DEVICE=dev0:1,dev0:2", "warning", "dev0:2 has no usable port"),
        (&[INFINIBAND], "WEFT_RDMA_GID_INDEX=3", "warning", "no port is on RoCE"),
        (&[], "WEFT_RDMA_PKEY=0x8005", "warning", "no port is on InfiniBand"),
        (&[], "WEFT_TCP_PORTS=600-2000", "fault", "below 1024"),
        (&[], "WEFT_TCP_PORTS=50000-50099", "warning", "128 CPUs"),
        (&[], "WEFT_REMOTE_SHELL=no-such-shell -x", "fault", "cannot be run"),
        (&[], "WEFT_FC=/no/such/gfortran", "warning", "cannot be run"),
        (&[], "WEFT_NAME_DIRECTORY=/dev/null", "fault", "Not a directory"),
        (&[], "WEFT_COHERENT_DIRECTORIES=/:/no/such", "warning", "/no/such gives"),
        (&[], "WEFT_CONNECTIONS=1000", "warning", "1024 files"),
    ] {
        expect(&on_host(files, setting), &format!("{level} unmet-setting"), words);
    }
    for setting in [
        "WEFT_TCP_INTERFACE=10.1.0.0/16",
        "WEFT_TCP_INTERFACE=^docker0",
        "WEFT_RDMA_DEVICE=dev0",
        "WEFT_RDMA_DEVICE=^dev7",
        "WEFT_RDMA_GID_INDEX=3",
        "WEFT_TCP_PORTS=50000-50999",
        "WEFT_REMOTE_SHELL=sh -c",
        "WEFT_RDMA_SHARED_BUFFERS=16384",
    ] {
        expect(&on_host(&roce, setting), "", "");
    }
    let tight = |facts: &mut Facts, _: &Sysfs| facts.report.memlock = Some(8 << 20);
    let report = examine(&roce, "WEFT_RDMA_SHARED_BUFFERS=16384", tight);
    expect(&report, "warning unmet-setting, note memlock", "may lock 8 MiB");
    let without_cm = INFINIBAND.replace("dev/infiniband/rdma_cm x", "");
    let report = examine(&[&without_cm], "WEFT_RDMA_CONNECT=rdmacm", |_, _| ());
    expect(&report, "warning no-rdma-cm", "rdma_ucm");
}

#[test]
fn a_node_is_held_to_what_the_site_requires() {
    let judge = |files: &[&str], setting, needs: &str| {
        let mut verdict = None;
        examine(files, setting, |facts, _| {
            facts.report.memlock = Some(8 << 30);
            let port = OpenPort {
                number: 1,
                lid: 0,
                mtu: 1024,
                message_bytes: 0,
                needs_route_header: false,
            };
            for device in &mut facts.report.devices {
                device.opened = Some(Opened { ports: vec![port.clone()], ..Opened::default() });
            }
            verdict = Some(needs.parse::<Needs>().unwrap().judge(facts));
        });
        verdict.unwrap()
    };
    let roce = [INFINIBAND, LINK_LOCAL_ROCE, IPV4, "sys/class/net/eth1/mtu 1500"];
    for needs in ["ports=1", "rate=100, mtu=1024,memlock=8G", "mtu=1500"] {
        assert_eq!(judge(&roce, "", needs), Verdict::Fit("ok: 1 port, memlock 8 GiB".into()));
    }
    for (files, setting, needs, reason) in [
        (&roce[..], "", "ports=2", "dev0:2 is down; 1 of 2 ports"),
        (&roce, "", "rate=200", "dev0:2 is down; dev0:1 at 100 Gb/s, not 200; 0 of 1 port"),
        (&roce, "", "mtu=4096", "dev0:1 MTU 1024, not 4096; dev0:2 is down; 0 of 1 port"),
        (&roce, "", "mtu=9000", "dev0:1 MTU 1500, not 9000; dev0:2 is down; 0 of 1 port"),
        (&roce, "", "memlock=unlimited", "memlock is 8 GiB, not unlimited"),
        (
            &roce,
            "WEFT_RDMA_DEVICE=dev0:2",
            "ports=1",
            "dev0:2 is down; dev0:1 is ruled out by a setting; 0 of 1 port",
        ),
        (&[], "", "ports=1,memlock=9G", "no RDMA device; 0 of 1 port; memlock is 8 GiB, not 9 GiB"),
    ] {
        assert_eq!(judge(files, setting, needs), Verdict::Unfit(reason.into()));
    }
    for needs in
        ["", "ports", "ports=0", "port=1", "rate=200G", "rate=nan", "mtu=1,mtu=2", "memlock=x"]
    {
        assert!(needs.parse::<Needs>().is_err(), "{needs}");
    }
}
