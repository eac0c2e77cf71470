//! The host's NVIDIA GPUs, as the PCI bus and the CUDA driver tell of them.

pub(super) mod cuda;
mod pci;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::tree::Tree;
pub use cuda::{Cuda, Mode};
pub use pci::Distance;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    /// Such as `0000:3b:00.0`.
    pub slot: String,
    /// The kernel's driver.
    pub driver: Option<String>,
    /// What CUDA says, if this process may use the GPU.
    pub cuda: Option<Cuda>,
    /// Whether a cgroup or a container keeps this process from its device node.
    pub is_hidden: bool,
    /// The bytes of its memory that other devices can address at once.
    pub bar1: Option<u64>,
    /// Whether the IOMMU translates its addresses.
    pub is_translated: bool,
    /// The nearest of the usable RDMA adapters.
    pub adapters: Vec<String>,
    pub distance: Option<Distance>,
    /// The switch ports on the way to those adapters that send its traffic through the processor.
    /// Only root can read this.
    pub redirecting_ports: Vec<String>,
}

/// What the GPUs have in common.
#[derive(Default)]
pub(super) struct Support {
    /// Why CUDA lists no GPU.
    pub cuda_error: Option<String>,
    pub verbs_have_dma_buf: bool,
    /// Whether Slurm was asked to give each task GPUs of its own.
    pub is_bound_per_task: bool,
}

/// Fills in the report's GPUs, once its adapters have been tried.
pub(super) fn gather(facts: &mut Facts, listed: Result<BTreeMap<String, Cuda>, String>) {
    facts.gpu.cuda_error = listed.as_ref().err().cloned();
    let (mut listed, bus) = (listed.unwrap_or_default(), facts.root.at("sys/bus/pci/devices"));
    // A container may have GPUs and no PCI tree.
    let mut slots = bus.names();
    slots.retain(|slot| pci::is_nvidia_gpu(&bus.at(slot)) && !listed.contains_key(slot));
    slots.extend(listed.keys().cloned());
    slots.sort();
    let usable = facts.report.devices.iter().filter(|it| it.usable_ports().next().is_some());
    let adapters: Vec<_> = (usable.filter(|device| !device.is_software))
        .map(|device| &*device.adapter.name)
        .map(|name| (name, facts.device_files(name).at("device")))
        .collect();
    let gpu = |slot: String| {
        let (card, cuda) = (bus.at(&slot), listed.remove(&slot));
        let nearest = pci::nearest(&card, &adapters);
        Gpu {
            driver: card.driver(),
            is_hidden: cuda.is_none() && is_hidden(&facts.root, &slot),
            bar1: pci::bar1(&card),
            is_translated: card.text("iommu_group/type").is_some_and(|it| it.starts_with("DMA")),
            adapters: nearest.adapters,
            distance: nearest.distance,
            redirecting_ports: nearest.redirecting_ports,
            cuda,
            slot,
        }
    };
    facts.report.gpus = slots.into_iter().map(gpu).collect();
}

/// `CUDA_VISIBLE_DEVICES` leaves the node open, and so leaves IPC working.
fn is_hidden(root: &Tree, slot: &str) -> bool {
    let information = root.text(&format!("proc/driver/nvidia/gpus/{slot}/information"));
    let minor = information.iter().flat_map(|text| text.lines());
    let minor = { minor }.find_map(|line| line.strip_prefix("Device Minor:"));
    minor.is_some_and(|minor| !root.opens(&format!("dev/nvidia{}", minor.trim())))
}
