//! What keeps GPU buffers from IPC on a host, and from GPUDirect RDMA between hosts.

use weft_settings::Description;

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::host::gpu::{Cuda, Gpu, Mode};
use crate::words::{list, size};

pub const CHECKS: &[Check] =
    &[turned_off, unusable, hidden, compute_mode, no_gpudirect, redirected, translated, small_bar];

/// Where NVIDIA's module for peer memory shows, under its present name and its earlier ones.
const PEER_MEMORY: [&str; 3] = [
    "sys/module/nvidia_peermem",
    "sys/kernel/mm/memory_peers/nv_mem",
    "sys/kernel/mm/memory_peers/nv_mem_nc",
];
/// The first whose RDMA stack takes a dma-buf.
const DMA_BUF_KERNEL: [u32; 2] = [5, 12];
const SMALLEST_GOOD_BAR: u64 = 1 << 30;

fn usable(facts: &Facts) -> impl Iterator<Item = (&Gpu, &Cuda)> {
    facts.report.gpus.iter().filter_map(|gpu| Some((gpu, gpu.cuda.as_ref()?)))
}

/// Those whose data would go straight to an adapter.
fn beside_adapters(facts: &Facts) -> impl Iterator<Item = (&Gpu, &Cuda)> {
    let is_hardware = |name: &str| {
        facts.report.devices.iter().any(|it| it.adapter.name == name && !it.is_software)
    };
    let has_adapter = facts.uses_rdma() && facts.usable_ports().any(|it| is_hardware(it.device));
    usable(facts).filter(move |_| has_adapter)
}

fn turned_off(facts: &Facts) -> Vec<Finding> {
    let mut settings = facts.settings.describe();
    settings.retain(|it| it.name.starts_with("WEFT_GPU") && it.value == "off");
    let finding = |setting: &Description| {
        Finding::new(
            Level::Note,
            "gpu-setting",
            "a setting turns off GPU buffers, or a part of their support",
        )
        .seen(format!("{}=off, from the {}", setting.name, setting.source))
        .fix("unless that is meant, remove it")
    };
    settings.iter().filter(|_| usable(facts).next().is_some()).map(finding).collect()
}

/// A note, since the card may only drive a screen, or belong to another job.
fn unusable(facts: &Facts) -> Vec<Finding> {
    let Some(error) = &facts.gpu.cuda_error else { return Vec::new() };
    let finding = |gpu: &Gpu| {
        let driver = gpu.driver.as_deref().unwrap_or("none");
        let fix = match driver {
            _ if gpu.is_hidden => {
                "ask for a GPU, as with Slurm's --gpus-per-node or Docker's --gpus"
            }
            "nvidia" => {
                "see that `nvidia-smi` works, that libcuda.so.1 matches the kernel's driver, and what CUDA_VISIBLE_DEVICES says"
            }
            _ => "install NVIDIA's driver",
        };
        Finding::new(Level::Note, "gpu-unusable", "the host has a GPU that programs cannot use")
            .seen(format!("GPU {}, with driver {driver}", gpu.slot))
            .cause(error)
            .fix(fix)
    };
    facts.report.gpus.iter().map(finding).collect()
}

/// A job that was given only some of a host's GPUs looks the same, and has nothing to put right.
fn hidden(facts: &Facts) -> Vec<Finding> {
    let level = if facts.gpu.is_bound_per_task { Level::Warning } else { Level::Note };
    let finding = |gpu: &Gpu| {
        Finding::new(level, "gpus-hidden", "some of the host's GPUs are hidden from this process")
            .seen(format!("the device node of GPU {} cannot be opened", gpu.slot))
            .cause("a cgroup or a container hides it. IPC with a rank that uses it fails, so their messages pass through host memory")
            .fix("under Slurm, use --gpus-per-node instead of --gpus-per-task, or add --gres-flags=allow-task-sharing; give a container all of the job's GPUs")
    };
    let has_any = usable(facts).next().is_some();
    facts.report.gpus.iter().filter(|gpu| has_any && gpu.is_hidden).map(finding).collect()
}

fn compute_mode(facts: &Facts) -> Vec<Finding> {
    let finding = |(gpu, cuda): (&Gpu, &Cuda)| {
        let (level, summary, fix) = match cuda.mode {
            Mode::Shared => return None,
            Mode::Exclusive => (
                Level::Note,
                "a GPU takes only one process, so a second rank on it fails to start CUDA",
                "run one rank for each GPU, start MPS, or run `nvidia-smi -c DEFAULT` as root",
            ),
            Mode::Prohibited => {
                (Level::Warning, "a GPU takes no process", "run `nvidia-smi -c DEFAULT` as root")
            }
        };
        let evidence = format!("GPU {} is in {:?} mode", gpu.slot, cuda.mode);
        Some(Finding::new(level, "gpu-compute-mode", summary).seen(evidence).fix(fix))
    };
    usable(facts).filter_map(finding).collect()
}

fn no_gpudirect(facts: &Facts) -> Vec<Finding> {
    let has_peer_memory = PEER_MEMORY.iter().any(|path| facts.root.has(path));
    let kernel = facts.report.kernel.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    let is_old_kernel = kernel.lt(DMA_BUF_KERNEL);
    let finding = |(gpu, cuda): (&Gpu, &Cuda)| {
        let new = |level| {
            let summary =
                "without GPUDirect RDMA, GPU buffers cross the network through host memory";
            Finding::new(level, "no-gpudirect", summary)
        };
        if !cuda.has_gpudirect {
            return Some(new(Level::Note).seen(format!("GPU {} does not offer it", gpu.slot)));
        }
        let lacks = [
            (!cuda.has_dma_buf, "the GPU's driver", "NVIDIA's open kernel modules"),
            (is_old_kernel, "the kernel", "Linux 5.12 or later"),
            (!facts.gpu.verbs_have_dma_buf, "libibverbs", "rdma-core 34 or later"),
        ];
        let (parts, cures): (Vec<_>, Vec<_>) =
            lacks.iter().filter(|(lacks, ..)| *lacks).map(|&(_, part, cure)| (part, cure)).unzip();
        (!has_peer_memory && !parts.is_empty()).then(|| {
            new(Level::Warning)
                .seen(format!("GPU {}", gpu.slot))
                .cause(format!(
                    "nvidia_peermem is not loaded, and there is no dma-buf in {}",
                    list(&parts)
                ))
                .fix(format!(
                    "install {}; or, with MLNX_OFED or DOCA, run `modprobe nvidia_peermem`",
                    list(&cures)
                ))
        })
    };
    beside_adapters(facts).filter_map(finding).collect()
}

fn with_gpudirect(facts: &Facts) -> impl Iterator<Item = &Gpu> {
    beside_adapters(facts).filter(|(_, cuda)| cuda.has_gpudirect).map(|(gpu, _)| gpu)
}

fn redirected(facts: &Facts) -> Vec<Finding> {
    let finding = |gpu: &Gpu| {
        let (ports, adapters) = (list(&gpu.redirecting_ports), list(&gpu.adapters));
        Finding::new(Level::Warning, "pci-acs", "a PCIe switch sends GPUDirect's traffic through the processor")
            .seen(format!("ACS is on in {ports}, between GPU {} and {adapters}", gpu.slot))
            .cause("that is slower than the switch, and may stall")
            .fix("unless virtual machines need it, turn ACS off in the firmware, or run `setpci -s PORT ECAP_ACS+6.w=0` after each boot")
    };
    with_gpudirect(facts).filter(|gpu| !gpu.redirecting_ports.is_empty()).map(finding).collect()
}

/// A note, since some platforms are built to work so.
fn translated(facts: &Facts) -> Vec<Finding> {
    let finding = |gpu: &Gpu| {
        Finding::new(
            Level::Note,
            "iommu",
            "the IOMMU translates a GPU's addresses, which may slow or stop GPUDirect",
        )
        .seen(format!("GPU {}", gpu.slot))
        .fix("if `mpirun --report` says that GPUDirect is off, boot with iommu=pt")
    };
    with_gpudirect(facts).filter(|gpu| gpu.is_translated).map(finding).collect()
}

fn small_bar(facts: &Facts) -> Vec<Finding> {
    let finding = |gpu: &Gpu| {
        let bar = gpu.bar1.filter(|&bytes| bytes < SMALLEST_GOOD_BAR)?;
        Some(
            Finding::new(Level::Warning, "small-bar1", "an adapter can reach little of a GPU's memory at once")
                .seen(format!("GPU {} has a BAR1 of {}", gpu.slot, size(bar)))
                .cause("buffers that do not fit cross the network through host memory")
                .fix("turn on Resizable BAR and Above 4G Decoding in the firmware, if the GPU has a larger BAR1"),
        )
    };
    with_gpudirect(facts).filter_map(finding).collect()
}
