//! GPUs on made-up sysfs trees.

use std::path::Path;

use weft_settings::Settings;
use weft_verbs::{Subnet, Sysfs};

use super::{Cuda, Distance, Mode, gather};
use crate::host::facts::Facts;
use crate::host::tests::expect;
use crate::host::{Report, checks, made_up_tree};

const SWITCH: &str = "sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0";
const SLOTS: [&str; 2] = ["0000:03:00.0", "0000:81:00.0"];

fn card(bridge: &str, slot: &str, node: u32, class: &str) -> String {
    let card = format!("{bridge}/{slot}");
    format!(
        "{card}/numa_node {node}\n {card}/vendor 0x10de\n {card}/class {class}
         {card}/driver -> ../nvidia\n sys/bus/pci/devices/{slot} -> ../../../../{card}\n"
    )
}

fn adapter(name: &str, bridge: &str, slot: &str, node: u32) -> String {
    let (device, port) = (format!("sys/class/infiniband/{name}"), "ports/1");
    card(bridge, slot, node, "0x020700")
        + &format!(
            "{device}/device -> ../../../../{bridge}/{slot}
             {device}/node_guid 0002:c903:0000:0001
             {device}/{port}/link_layer InfiniBand
             {device}/{port}/state 4: ACTIVE
             {device}/{port}/gids/0 fe80:0000:0000:0000:0002:c903:0000:0001
             {device}/{port}/pkeys/0 0xffff
             dev/infiniband/rdma_cm x\n"
        )
}

/// The first GPU shares a switch with an adapter. The second is on the other NUMA node.
fn host() -> String {
    card(&format!("{SWITCH}/0000:02:00.0"), SLOTS[0], 0, "0x030200")
        + &card("sys/devices/pci0000:80/0000:80:01.0", SLOTS[1], 1, "0x030200")
        + &adapter("near", &format!("{SWITCH}/0000:02:04.0"), "0000:04:00.0", 0)
        + &adapter("other", "sys/devices/pci0000:40/0000:40:01.0", "0000:41:00.0", 0)
}

type Listed = Result<std::collections::BTreeMap<String, Cuda>, String>;

fn examine(files: &[&str], change: impl FnOnce(&mut Facts, &mut Listed, &Path)) -> Report {
    let root = made_up_tree(files);
    let inventory = Sysfs::at(root.path(), Vec::<Subnet>::new()).inventory();
    let mut facts = Facts::new(root.path(), inventory, Ok(Settings::default()));
    (facts.report.kernel, facts.gpu.verbs_have_dma_buf) = ("6.1.0-59-amd64".to_owned(), true);
    let (name, mode) = ("H100".to_owned(), Mode::Shared);
    let cuda = Cuda { name, memory: 80 << 30, mode, has_gpudirect: true, has_dma_buf: true };
    let mut listed = Ok(SLOTS.iter().map(|slot| (slot.to_string(), cuda.clone())).collect());
    change(&mut facts, &mut listed, root.path());
    gather(&mut facts, listed);
    checks::judge(facts)
}

fn first(listed: &mut Listed) -> &mut Cuda {
    listed.as_mut().unwrap().get_mut(SLOTS[0]).unwrap()
}

#[test]
fn a_host_with_no_gpu_says_nothing_of_them() {
    let passed_through = card("sys/devices/pci0000:00", SLOTS[0], 0, "0x030200");
    let files = passed_through.replace("nvidia", "vfio-pci");
    let report = examine(&[&files], |_, listed, _| *listed = Err("no device".to_owned()));
    let all = format!("{report}{}", serde_json::to_string(&report).unwrap());
    assert!(!all.to_lowercase().contains("gpu"), "{all}");
}

#[test]
fn each_gpu_has_its_nearest_adapters() {
    let nearest = |report: &Report| {
        Vec::from_iter(report.gpus.iter().map(|it| (it.adapters.join(" "), it.distance.unwrap())))
    };
    let report = examine(&[&host()], |_, _, _| ());
    expect(&report, "", "");
    let near = ("near".to_owned(), Distance::Switch);
    assert_eq!(nearest(&report), [near.clone(), ("near other".into(), Distance::Interconnect)]);
    let lines = "GPU        0000:03:00.0, H100, 80 GiB\n  nearest  near, on the same PCIe switch\n";
    assert!(report.to_string().contains(lines), "{report}");

    let third = adapter("third", "sys/devices/pci0000:c0/0000:c0:01.0", "0000:c1:00.0", 1);
    let report = examine(&[&host(), &third], |_, _, _| ());
    assert_eq!(nearest(&report), [near, ("third".into(), Distance::Processor)]);
}

#[test]
fn gpudirect_needs_peer_memory_or_all_three_parts_of_dma_buf() {
    type Change = fn(&mut Facts, &mut Listed, &Path);
    let changes: [(Change, _); 3] = [
        (|_, listed, _| first(listed).has_dma_buf = false, "open kernel modules"),
        (|facts, _, _| facts.report.kernel = "5.4.0-216".to_owned(), "Linux 5.12"),
        (|facts, _, _| facts.gpu.verbs_have_dma_buf = false, "rdma-core 34"),
    ];
    for (change, cure) in changes {
        expect(&examine(&[&host()], change), "warning no-gpudirect", cure);
        expect(&examine(&[&host(), "sys/module/nvidia_peermem/version 580"], change), "", "");
        // With no adapter, nothing is lost.
        expect(&examine(&[], change), "", "");
    }
    let report = examine(&[&host()], |_, listed, _| first(listed).has_gpudirect = false);
    expect(&report, "note no-gpudirect", "0000:03:00.0 does not offer it");
}

#[test]
fn acs_counts_where_it_redirects_between_a_gpu_and_its_adapter() {
    let with = |port: &str, control: u8, len: usize| {
        let mut config = vec![0; 4096];
        // Error reporting comes first, and links to ACS, which links to itself.
        config[0x100..0x104].copy_from_slice(&0x1481_0001_u32.to_le_bytes());
        config[0x148..0x14c].copy_from_slice(&0x1481_000d_u32.to_le_bytes());
        config[0x14e] = control;
        examine(&[&host()], |_, _, root| {
            std::fs::write(root.join(SWITCH).join(port).join("config"), &config[..len]).unwrap()
        })
    };
    let evidence = "ACS is on in 0000:02:04.0, between GPU 0000:03:00.0 and near";
    expect(&with("0000:02:04.0", 0x1d, 4096), "warning pci-acs", evidence);
    expect(&with("0000:02:04.0", 0x01, 4096), "", "");
    // All that a user other than root may read.
    expect(&with("0000:02:04.0", 0x1d, 64), "", "");
    // The root port is not on the way.
    expect(&with("..", 0x1d, 4096), "", "");
}

#[test]
fn a_translating_iommu_and_a_small_bar_are_found() {
    let gpu = "sys/bus/pci/devices/0000:03:00.0";
    let iommu = |kind| examine(&[&host(), &format!("{gpu}/iommu_group/type {kind}")], |_, _, _| ());
    expect(&iommu("DMA-FQ"), "note iommu", "iommu=pt");
    expect(&iommu("identity"), "", "");
    let bar = |last: u64| {
        let text = format!("0xf0000000 0xf0ffffff 0x40200\n0x2000000000 {last:#x} 0x14220c\n");
        examine(&[&host()], |_, _, root| {
            std::fs::write(root.join(gpu).join("resource"), text).unwrap()
        })
    };
    expect(&bar(0x20_0fff_ffff), "warning small-bar1", "a BAR1 of 256 MiB");
    expect(&bar(0x3f_ffff_ffff), "", "");
}

#[test]
fn a_gpu_is_hidden_only_if_its_node_cannot_be_opened() {
    let minor = "proc/driver/nvidia/gpus/0000:81:00.0/information Device Minor: \t 1";
    let without_second = |node, is_bound| {
        examine(&[&host(), minor, node], |facts, listed, _| {
            listed.as_mut().unwrap().remove(SLOTS[1]);
            facts.gpu.is_bound_per_task = is_bound;
        })
    };
    expect(&without_second("", true), "warning gpus-hidden", "allow-task-sharing");
    expect(&without_second("", false), "note gpus-hidden", "GPU 0000:81:00.0");
    expect(&without_second("dev/nvidia1 x", true), "", "");
}

#[test]
fn gpus_that_take_few_processes_or_none_are_told_of() {
    let report = examine(&[&host()], |_, listed, _| first(listed).mode = Mode::Exclusive);
    expect(&report, "note gpu-compute-mode", "MPS");
    let report = examine(&[&host()], |_, listed, _| first(listed).mode = Mode::Prohibited);
    expect(&report, "warning gpu-compute-mode", "nvidia-smi -c DEFAULT");
    let files = host().replace("nvidia", "nouveau");
    let report = examine(&[&files], |_, listed, _| *listed = Err("no libcuda".to_owned()));
    expect(&report, "note gpu-unusable", "install NVIDIA's driver");
}

#[test]
fn a_setting_that_turns_a_path_off_is_named_where_there_is_a_gpu() {
    let lookup = |name: &str| (name == "WEFT_GPU_IPC").then(|| "off".to_owned());
    let with = |has_gpus: bool| {
        examine(&[], |facts, listed, _| {
            facts.settings = Settings::from_lookup(&lookup).unwrap();
            listed.as_mut().unwrap().retain(|_, _| has_gpus);
        })
    };
    expect(&with(true), "note gpu-setting", "WEFT_GPU_IPC=off, from the variable WEFT_GPU_IPC");
    expect(&with(false), "", "");
}
