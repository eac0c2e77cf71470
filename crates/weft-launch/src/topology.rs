//! The cores that this process may use, and their division among ranks.

use std::collections::BTreeMap;
use std::path::Path;

use rustix::thread::CpuSet;

use crate::request::Binding;

/// For each package, its cores; for each core, its hardware threads within the affinity mask.
/// The kernel keeps that mask inside the cgroup's CPU set.
#[derive(Debug)]
pub(crate) struct Topology(Vec<Vec<Vec<usize>>>);

impl Topology {
    pub fn detect() -> Self {
        let mask = rustix::thread::sched_getaffinity(None).unwrap_or_default();
        let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
        Self::read(Path::new("/sys/devices/system/cpu"), allowed)
    }

    /// Where sysfs says nothing, each CPU counts as a core.
    fn read(root: &Path, allowed: impl Iterator<Item = usize>) -> Self {
        let mut packages: BTreeMap<usize, BTreeMap<usize, Vec<usize>>> = BTreeMap::new();
        for cpu in allowed {
            let first_number = |file: &str| {
                let text =
                    std::fs::read_to_string(root.join(format!("cpu{cpu}/topology/{file}"))).ok()?;
                text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
            };
            // A core is named by its first thread, because `core_id` repeats within some packages.
            let core = first_number("thread_siblings_list").unwrap_or(cpu);
            let package = first_number("physical_package_id").unwrap_or(0);
            packages.entry(package).or_default().entry(core).or_default().push(cpu);
        }
        Self(packages.into_values().map(|cores| cores.into_values().collect()).collect())
    }

    pub fn cores(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// The CPUs of each rank. `None` leaves all of them to the kernel.
    pub fn divide(&self, ranks: usize, binding: Binding) -> Option<Vec<Vec<usize>>> {
        let widest = match binding {
            Binding::Share if ranks > 1 => self.cores() / ranks,
            Binding::Core => 1,
            Binding::Share | Binding::None => return None,
        };
        // No share straddles two packages, where half of a rank's memory would be far away.
        (1..=widest).rev().find_map(|width| {
            let shares = self.0.iter().flat_map(|cores| cores.chunks_exact(width));
            let shares: Vec<_> = shares.take(ranks).map(<[_]>::concat).collect();
            (shares.len() == ranks).then_some(shares)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of three cores, whose CPUs alternate; CPU n + 6 is the twin of CPU n.
    fn machine(allowed: impl Iterator<Item = usize>) -> Topology {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..12 {
            let folder = root.path().join(format!("cpu{cpu}/topology"));
            std::fs::create_dir_all(&folder).unwrap();
            let siblings = format!("{},{}\n", cpu % 6, cpu % 6 + 6);
            std::fs::write(folder.join("thread_siblings_list"), siblings).unwrap();
            std::fs::write(folder.join("physical_package_id"), format!("{}\n", cpu % 2)).unwrap();
        }
        Topology::read(root.path(), allowed)
    }

    #[test]
    fn shares_are_whole_cores_of_one_package() {
        let machine = machine(0..12);
        assert_eq!(
            machine.divide(2, Binding::Share).unwrap(),
            [[0, 6, 2, 8, 4, 10], [1, 7, 3, 9, 5, 11]]
        );
        assert_eq!(machine.divide(3, Binding::Share).unwrap(), [[0, 6], [2, 8], [4, 10]]);
        assert_eq!(machine.divide(2, Binding::Core).unwrap(), [[0, 6], [2, 8]]);
    }

    #[test]
    fn the_affinity_mask_is_respected() {
        assert_eq!(
            machine([3, 4, 9].into_iter()).divide(2, Binding::Core).unwrap(),
            [vec![4], vec![3, 9]]
        );
    }

    #[test]
    fn a_lone_rank_and_a_crowd_are_unbound() {
        for (ranks, binding) in
            [(1, Binding::Share), (7, Binding::Share), (7, Binding::Core), (2, Binding::None)]
        {
            assert_eq!(machine(0..12).divide(ranks, binding), None);
        }
    }
}
