//! The hosts' GPUs, with the hosts that are alike together.

use std::collections::BTreeMap;

use super::Report;
use crate::words::list;

impl Report {
    /// Such as `4 x NVIDIA H100 on a and b`. There are no lines if no host has a GPU.
    pub(super) fn gpu_lines(&self) -> Vec<String> {
        let mut groups: BTreeMap<(&str, usize), Vec<&str>> = BTreeMap::new();
        for host in &self.hosts {
            let mut counts = BTreeMap::new();
            for gpu in host.report.iter().flat_map(|report| &report.gpus) {
                let name = gpu.cuda.as_ref().map_or("unavailable GPU", |cuda| &cuda.name);
                *counts.entry(name).or_default() += 1;
            }
            counts.into_iter().for_each(|kind| groups.entry(kind).or_default().push(&host.name));
        }
        let line =
            |((name, count), hosts): (_, Vec<_>)| format!("{count} x {name} on {}", list(&hosts));
        groups.into_iter().map(line).collect()
    }
}
