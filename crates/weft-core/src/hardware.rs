//! Which part of its host this process is confined to, from its CPU affinity and sysfs.

use std::fs;
use std::path::Path;

use weft_limits::Affinity;

use crate::info::Info;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    L1Cache,
    Core,
    Thread,
}

/// Largest first.
pub const RESOURCES: [Resource; 8] = {
    use Resource::*;
    [Machine, Package, NumaNode, L3Cache, L2Cache, L1Cache, Core, Thread]
};

/// For each kind of hardware, whether this process is confined to one instance of it. The keys are
/// values for `mpi_hw_resource_type`.
pub fn hardware_resources() -> Info {
    RESOURCES.iter().map(|kind| (kind.name(), kind.instance().is_some().to_string())).collect()
}

impl Resource {
    /// The standard wants a URI. The types are hwloc's, which programs already know.
    pub fn name(self) -> &'static str {
        match self {
            Self::Machine => "weft://Machine",
            Self::Package => "weft://Package",
            Self::NumaNode => "weft://NUMANode",
            Self::L3Cache => "weft://L3Cache",
            Self::L2Cache => "weft://L2Cache",
            Self::L1Cache => "weft://L1Cache",
            Self::Core => "weft://Core",
            Self::Thread => "weft://PU",
        }
    }

    /// Takes any provider or none, and any case, so that names meant for other MPIs work too.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.rsplit("://").next()?.to_ascii_lowercase().as_str() {
            "mpi_shared_memory" | "machine" | "node" | "host" => Self::Machine,
            "package" | "socket" => Self::Package,
            "numanode" | "numa" => Self::NumaNode,
            "l3cache" => Self::L3Cache,
            "l2cache" => Self::L2Cache,
            "l1cache" => Self::L1Cache,
            "core" => Self::Core,
            "pu" | "hwthread" => Self::Thread,
            _ => return None,
        })
    }

    /// The one instance on this host that the calling thread can run on, by its lowest CPU.
    pub fn instance(self) -> Option<u32> {
        if self == Self::Machine {
            return Some(0);
        }
        let allowed = Affinity::current().ok()?.cpus().into_iter().map(|cpu| cpu as u32);
        self.holding(Path::new("/sys/devices/system/cpu"), &allowed.collect::<Vec<_>>())
    }

    fn holding(self, sysfs: &Path, cpus: &[u32]) -> Option<u32> {
        let list = self.siblings(sysfs, *cpus.first()?)?;
        let spans = list.trim().split(',').map(|span| {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
        });
        let spans: Vec<_> = spans.collect::<Option<_>>()?;
        let confined = cpus.iter().all(|cpu| spans.iter().any(|span| span.contains(cpu)));
        confined.then(|| *spans[0].start())
    }

    /// The kernel's list of the CPUs that share this resource with `cpu`.
    fn siblings(self, sysfs: &Path, cpu: u32) -> Option<String> {
        let folder = sysfs.join(format!("cpu{cpu}"));
        let read = |folder: &Path, file: &str| fs::read_to_string(folder.join(file)).ok();
        let entries = |folder: &Path| Some(fs::read_dir(folder).ok()?.flatten().map(|e| e.path()));
        let cache = |level: &str| {
            let index = entries(&folder.join("cache"))?.find(|index| {
                read(index, "level").is_some_and(|found| found.trim() == level)
                    && read(index, "type").is_some_and(|found| found.trim() != "Instruction")
            })?;
            read(&index, "shared_cpu_list")
        };
        match self {
            Self::Machine => read(sysfs, "possible"),
            Self::Package => read(&folder, "topology/core_siblings_list"),
            // Of a CPU's entries only the link to its node holds this file.
            Self::NumaNode => entries(&folder)?.find_map(|entry| read(&entry, "cpulist")),
            Self::L3Cache => cache("3"),
            Self::L2Cache => cache("2"),
            Self::L1Cache => cache("1"),
            Self::Core => read(&folder, "topology/thread_siblings_list"),
            Self::Thread => Some(cpu.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_an_instance_only_if_all_its_cpus_are_inside() {
        let sysfs = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("topology/core_siblings_list", "0-7,16-23\n"),
            ("topology/thread_siblings_list", "5,21\n"),
            ("node1/cpulist", "4-7,20-23\n"),
            ("cache/index2/level", "2\n"),
            ("cache/index2/type", "Unified\n"),
            ("cache/index2/shared_cpu_list", "4-5,20-21\n"),
        ] {
            let path = sysfs.path().join("cpu5").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let instances = |cpus: &[u32]| RESOURCES.map(|kind| kind.holding(sysfs.path(), cpus));
        assert_eq!(
            instances(&[5, 21])[1..],
            [Some(0), Some(4), None, Some(4), None, Some(5), None]
        );
        assert_eq!(instances(&[5, 16])[1..], [Some(0), None, None, None, None, None, None]);
        assert_eq!(instances(&[5])[7], Some(5));
    }

    #[test]
    fn names_are_read_back() {
        assert_eq!(RESOURCES.map(|kind| Resource::named(kind.name())), RESOURCES.map(Some));
        assert_eq!(Resource::named("hwloc://NUMANode"), Some(Resource::NumaNode));
        assert_eq!(Resource::named("gpu"), None);
    }
}
