//! What this host has, and what is wrong with it.
//!
//! [`facts`] gathers, and [`checks`] judge. The inventory, and the reasons why a device or a port
//! cannot be used, come from the functions that the transport calls.

pub mod fabric;
pub mod gpu;
pub mod node;

mod checks;
mod facts;
mod libraries;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod trial;

use serde::{Deserialize, Serialize};
use weft_counters::Reading;
use weft_verbs::inventory::{Adapter, Inventory, Port};

use crate::finding::Finding;
use crate::lossless::Flow;
use facts::Facts;
pub use libraries::Library;
#[cfg(test)]
pub(crate) use tests::made_up_tree;
pub(crate) use tree::Tree;
pub use trial::{Failure, OpenPort, Opened};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub host: String,
    pub kernel: String,
    /// Whether some port or fabric is usable, and the settings allow RDMA.
    pub uses_rdma: bool,
    pub devices: Vec<Device>,
    #[serde(default, skip_serializing_if = "fabric::Fabric::is_empty")]
    pub fabric: fabric::Fabric,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<gpu::Gpu>,
    /// Weft's traffic on each cable of the RoCE ports.
    pub flow_control: Vec<Flow>,
    /// Since boot.
    pub counters: Reading,
    /// The speed of the fastest interface that TCP may use, or 0 if it is unknown.
    pub tcp_megabits: u32,
    /// The bytes that a rank may pin, unless that is unlimited.
    pub memlock: Option<u64>,
    /// The hard limit on open files, unless that is unlimited.
    pub open_files: Option<u64>,
    pub libraries: Vec<Library>,
    /// The providers that libibverbs is told to load.
    pub providers: Vec<String>,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    /// As the transport sees it, under the settings.
    #[serde(flatten)]
    pub adapter: Adapter,
    pub driver: Option<String>,
    pub firmware: Option<String>,
    /// Whether it is Soft-RoCE or Soft-iWARP.
    pub is_software: bool,
    /// What the device answered, if it could be opened.
    pub opened: Option<Opened>,
    /// The call that failed when the doctor tried the device.
    pub failure: Option<Failure>,
}

/// Needs no privileges. Opens each usable device for a moment, and starts the CUDA driver if there is one.
pub fn examine() -> Report {
    checks::judge(Facts::of_this_host())
}

impl Device {
    pub(crate) fn usable_ports(&self) -> impl Iterator<Item = &Port> {
        trial::usable_ports(&self.adapter).filter(|_| self.failure.is_none())
    }
}

impl Report {
    pub(crate) fn inventory(&self) -> Inventory {
        Inventory { devices: self.devices.iter().map(|device| device.adapter.clone()).collect() }
    }
}
