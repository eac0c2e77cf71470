//! The counters of a whole host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::counts::Counts;
use crate::ethtool;
use crate::names::kind;

/// By place: an RDMA port such as `mlx5_0 port 1`, or an Ethernet interface beneath one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading(pub BTreeMap<String, Counts>);

impl Reading {
    /// Needs no privileges, and opens no device. Many counters cost a command to the firmware.
    pub fn of_this_host() -> Self {
        Self::of(Path::new("/"), |interface| ethtool::statistics(interface).unwrap_or_default())
    }

    /// `statistics` gives what `ethtool -S` lists.
    pub fn of(root: &Path, statistics: impl Fn(&str) -> Vec<(String, u64)>) -> Self {
        let (mut places, mut interfaces) = (BTreeMap::new(), BTreeSet::new());
        let devices = root.join("sys/class/infiniband");
        for device in names_in(&devices) {
            let ports = devices.join(&device).join("ports");
            for number in names_in(&ports) {
                let port = ports.join(&number);
                let counts = ["counters", "hw_counters"].map(|folder| read_all(&port.join(folder)));
                places
                    .insert(format!("{device} port {number}"), Counts::from_iter(counts.concat()));
                // RoCE's first GID is that of the port's own interface, or of its bond.
                let interface = fs::read_to_string(port.join("gid_attrs/ndevs/0"));
                interfaces
                    .extend(interface.iter().flat_map(|it| physical_interfaces(root, it.trim())));
            }
        }
        for interface in interfaces {
            let counts = statistics(&interface).into_iter().collect();
            places.insert(interface, counts);
        }
        places.retain(|_, counts| !counts.is_empty());
        Self(places)
    }

    /// Reads this host again. `None` if it has no counters.
    pub fn growth_until_now(&self) -> Option<Self> {
        (!self.0.is_empty()).then(|| Self::of_this_host().since(self))
    }

    /// The places where something has grown.
    pub fn since(&self, earlier: &Self) -> Self {
        let growth = |(place, counts): (&String, &Counts)| {
            let grown = counts.since(earlier.0.get(place)?);
            (!grown.is_empty()).then(|| (place.clone(), grown))
        };
        Self(self.0.iter().filter_map(growth).collect())
    }
}

/// What carries the frames of a VLAN or a bond. Any other interface is its own.
pub fn physical_interfaces(root: &Path, interface: &str) -> Vec<String> {
    let files = names_in(&root.join("sys/class/net").join(interface));
    let lower = files.iter().filter_map(|file| file.strip_prefix("lower_"));
    let found: Vec<_> = lower.flat_map(|lower| physical_interfaces(root, lower)).collect();
    if found.is_empty() { vec![interface.to_owned()] } else { found }
}

fn read_all(folder: &Path) -> Vec<(String, u64)> {
    let read = |name: String| {
        let value = fs::read_to_string(folder.join(&name)).ok()?.trim().parse().ok()?;
        Some((name, value))
    };
    names_in(folder).into_iter().filter(|name| kind(name).is_some()).filter_map(read).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    fn read(files: &[(&str, &str)], pauses: u64) -> Reading {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = path.replace("$P", "sys/class/infiniband/mlx5_bond_0/ports/1");
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let statistics = |interface: &str| {
            let pauses = if interface == "p1" { pauses } else { 0 };
            vec![("rx_prio3_pause".to_owned(), pauses), ("rx_bytes".to_owned(), 9 * pauses)]
        };
        Reading::of(root.path(), statistics)
    }

    #[test]
    fn growth_covers_the_port_and_the_members_of_its_bond() {
        let bond = [
            ("$P/gid_attrs/ndevs/0", "bond0"),
            ("sys/class/net/bond0/lower_p0", ""),
            ("sys/class/net/bond0/lower_p1", ""),
            ("$P/counters/symbol_error", "N/A (no PMA)"),
            ("$P/hw_counters/lifespan", "12"),
        ];
        let at = |errors, packets, reset, pauses| {
            let counters = [
                ("$P/hw_counters/packet_seq_err", errors),
                ("$P/counters/port_xmit_packets", packets),
                ("$P/hw_counters/out_of_buffer", reset),
            ];
            read(&[&bond[..], &counters].concat(), pauses)
        };
        let before = at("5", "1000", "70", 1);
        assert_eq!(Vec::from_iter(before.0.keys()), ["mlx5_bond_0 port 1", "p0", "p1"]);
        let Reading(growth) = at("12", "4000", "3", 41).since(&before);
        assert_eq!(Vec::from_iter(growth.keys()), ["mlx5_bond_0 port 1", "p1"]);
        let port = &growth["mlx5_bond_0 port 1"];
        assert_eq!(Vec::from_iter(port.events()), [(Kind::SequenceErrors, "packet_seq_err", 7)]);
        assert_eq!(port.packets(), 3000);
        assert_eq!(Vec::from_iter(growth["p1"].events()), [(Kind::Pauses, "rx_prio3_pause", 40)]);
    }

    #[test]
    fn a_host_without_rdma_has_none() {
        assert_eq!(read(&[("sys/class/net/p1/mtu", "1500")], 5), Reading::default());
    }
}
