//! The cores that this process may use, and their division among ranks.

use std::collections::BTreeMap;
use std::path::Path;

use weft_limits::Affinity;

use crate::pinning::{Counted, CpuList, CpuRange};
use crate::request::{Binding, Extent, Level, Spread};

/// A hardware thread and the parts that it is in. Sorting keeps the threads of each part together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    package: usize,
    numa: usize,
    cache: usize,
    core: usize,
    number: usize,
}

impl Cpu {
    fn part(&self, level: Level) -> usize {
        match level {
            Level::Thread => self.number,
            Level::Core => self.core,
            Level::Cache => self.cache,
            Level::Numa => self.numa,
            Level::Package => self.package,
        }
    }
}

/// The CPUs within the affinity mask. The kernel keeps that mask inside the cgroup's CPU set.
#[derive(Debug)]
pub(crate) struct Topology {
    cpus: Vec<Cpu>,
    /// How many CPUs' worth of time the cgroup allows.
    quota: Option<usize>,
}

impl Topology {
    pub fn detect() -> Self {
        let allowed = Affinity::current().map(|mask| mask.cpus()).unwrap_or_default();
        // The standard library reads the quota of either version of cgroups.
        let quota = std::thread::available_parallelism().ok().map(usize::from);
        let quota = quota.filter(|&quota| quota < allowed.len());
        Self { quota, ..Self::read(Path::new("/sys/devices/system/cpu"), allowed.into_iter()) }
    }

    /// Where sysfs says nothing, each CPU counts as a core, and each package is all one.
    fn read(root: &Path, allowed: impl Iterator<Item = usize>) -> Self {
        let cpu = |number| {
            let folder = root.join(format!("cpu{number}"));
            let first_number = |file: &str| {
                let text = std::fs::read_to_string(folder.join(file)).ok()?;
                text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
            };
            let node = |entry: std::fs::DirEntry| {
                entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()
            };
            let package = first_number("topology/physical_package_id").unwrap_or(0);
            Cpu {
                package,
                numa: folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .find_map(node)
                    .unwrap_or(package),
                cache: first_number("cache/index3/shared_cpu_list").unwrap_or(package),
                // A core is named by its first thread, because `core_id` repeats in some packages.
                core: first_number("topology/thread_siblings_list").unwrap_or(number),
                number,
            }
        };
        let mut cpus: Vec<_> = allowed.map(cpu).collect();
        cpus.sort_unstable();
        Self { cpus, quota: None }
    }

    pub fn count(&self, level: Level) -> usize {
        parts(&self.cpus, level).len()
    }

    /// The ranks that this host has room for, when nobody has said.
    pub fn slots(&self, binding: Binding) -> usize {
        let units = self.count(unit(binding)).min(self.quota.unwrap_or(usize::MAX));
        (units / binding.width.unwrap_or(1) as usize).max(1)
    }

    /// The same host, with only these CPUs.
    pub fn narrowed(&self, numbers: &[usize]) -> Self {
        let cpus = self.cpus.iter().filter(|cpu| numbers.contains(&cpu.number));
        Self { cpus: cpus.copied().collect(), quota: self.quota }
    }

    /// The CPUs of each item of `list`. An error says what this host lacks.
    pub fn select(&self, list: &CpuList, binding: Binding) -> Result<Vec<Vec<usize>>, String> {
        let mut units = Vec::new();
        for &CpuRange { counted, ends } in &list.0 {
            let ends = ends.map(|(first, last)| (first as usize, last as usize));
            units.extend(match counted {
                Counted::Cpus => self.cpus_between(ends.unwrap_or((0, usize::MAX)))?,
                Counted::Cores => units_between(&self.cpus, unit(binding), ends)?,
                Counted::CoresOf(number) => {
                    let packages = parts(&self.cpus, Level::Package);
                    let package = packages.get(number as usize).ok_or_else(|| {
                        format!(
                            "there is no package {number} among the {} that the job may use",
                            packages.len()
                        )
                    })?;
                    units_between(package, unit(binding), ends)?
                }
            });
        }
        Ok(units)
    }

    /// A range may have holes, since a batch job seldom has the whole host.
    fn cpus_between(&self, (first, last): (usize, usize)) -> Result<Vec<Vec<usize>>, String> {
        let numbers = self.cpus.iter().map(|cpu| cpu.number);
        let mut found: Vec<_> =
            numbers.filter(|it| (first..=last).contains(it)).map(|it| vec![it]).collect();
        found.sort_unstable();
        match found.is_empty() {
            true => Err(format!(
                "CPU {first} is not one of the {} that the job may use",
                self.cpus.len()
            )),
            false => Ok(found),
        }
    }

    /// The CPUs of each rank. `Ok(None)` leaves them to the kernel as was asked, and an error says
    /// why they have to be.
    pub fn divide(
        &self,
        ranks: usize,
        binding: Binding,
    ) -> Result<Option<Vec<Vec<usize>>>, String> {
        let is_default = binding == Binding::default();
        if binding.extent == Extent::All || ranks == 0 || (is_default && ranks == 1) {
            return Ok(None);
        }
        // Containers with quotas share all cores, and would all choose the same ones.
        if let Some(quota) = self.quota.filter(|_| is_default) {
            return Err(format!("the cgroup allows the time of {quota} CPUs, on any of them"));
        }
        let units = self.count(unit(binding));
        let widths = match (binding.width, binding.extent) {
            (Some(width), _) => width.max(1) as usize..=width.max(1) as usize,
            (None, Extent::Share) => 1..=units / ranks,
            (None, _) => 1..=1,
        };
        let level = self.level_to_spread_over(ranks, binding);
        // A width that was asked for is given even if it has to straddle.
        let shares = [level, None].into_iter().find_map(|level| {
            widths.clone().rev().find_map(|width| self.map(ranks, width, level, binding))
        });
        let mut shares = shares.ok_or_else(|| {
            let name = if unit(binding) == Level::Thread { "hardware threads" } else { "cores" };
            format!("{ranks} ranks need {} {name}, and there are {units}", ranks * widths.start())
        })?;
        if let Some(level) = binding.numbered_over {
            shares = round_the_parts(shares, level);
        }
        let numbers = |share: Vec<Cpu>| {
            let whole_part = |cpu: &&Cpu| match binding.extent {
                Extent::Part(level) => share.iter().any(|own| own.part(level) == cpu.part(level)),
                _ => share.contains(cpu),
            };
            self.cpus.iter().filter(whole_part).map(|cpu| cpu.number).collect()
        };
        Ok(Some(shares.into_iter().map(numbers).collect()))
    }

    /// `None` packs the ranks from the first core on.
    fn level_to_spread_over(&self, ranks: usize, binding: Binding) -> Option<Level> {
        match (binding.spread, binding.extent) {
            (Some(spread), _) => Some(spread.over),
            (None, Extent::Part(Level::Thread | Level::Core)) => None,
            (None, Extent::Part(level)) => Some(level),
            // No share straddles two nodes, where half of a rank's memory would be far away, unless
            // that would leave a node idle.
            (None, _) => [Level::Package, Level::Numa]
                .into_iter()
                .filter(|&level| self.count(level) <= ranks)
                .max_by_key(|&level| self.count(level)),
        }
    }

    /// Shares of `width` units that each lie within one part, with the parts used evenly.
    fn map(
        &self,
        ranks: usize,
        width: usize,
        level: Option<Level>,
        binding: Binding,
    ) -> Option<Vec<Vec<Cpu>>> {
        let domains =
            level.map_or_else(|| vec![self.cpus.clone()], |level| parts(&self.cpus, level));
        let mut places = Vec::new();
        for (domain, cpus) in domains.iter().enumerate() {
            let units = parts(cpus, unit(binding));
            let shares = units.chunks_exact(width).map(<[_]>::concat);
            places.extend(shares.enumerate().map(|(turn, share)| (turn, domain, share)));
        }
        let each = binding.spread.and_then(|spread| spread.ranks_each).unwrap_or(1).max(1) as usize;
        places.sort_by_key(|&(turn, domain, _)| (turn / each, domain));
        places.truncate(ranks);
        // Neighbouring ranks talk the most, so they stay together unless the user has spread them.
        if !matches!(binding.spread, Some(Spread { ranks_each: None, is_in_order: false, .. })) {
            places.sort_by_key(|&(turn, domain, _)| (domain, turn));
        }
        (places.len() == ranks).then(|| places.into_iter().map(|place| place.2).collect())
    }
}

/// The CPUs of the cores or threads that have these places among `cpus`, or of all.
fn units_between(
    cpus: &[Cpu],
    unit: Level,
    ends: Option<(usize, usize)>,
) -> Result<Vec<Vec<usize>>, String> {
    let units = parts(cpus, unit);
    let (first, last) = ends.unwrap_or((0, units.len().saturating_sub(1)));
    let found = units.get(first..=last).filter(|found| !found.is_empty()).ok_or_else(|| {
        format!("there is no core {last} among the {} that the job may use", units.len())
    })?;
    Ok(found.iter().map(|unit| unit.iter().map(|cpu| cpu.number).collect()).collect())
}

/// Orders shares so that each part has one in turn.
fn round_the_parts(mut shares: Vec<Vec<Cpu>>, level: Level) -> Vec<Vec<Cpu>> {
    shares.sort_unstable();
    let mut turns = BTreeMap::new();
    let with_turn = |share: Vec<Cpu>| {
        (*turns.entry(share[0].part(level)).and_modify(|turn| *turn += 1).or_insert(0), share)
    };
    let mut shares: Vec<_> = shares.into_iter().map(with_turn).collect();
    shares.sort_unstable();
    shares.into_iter().map(|(_, share)| share).collect()
}

/// What a binding's width counts.
fn unit(binding: Binding) -> Level {
    let by_thread = binding.spread.is_some_and(|spread| spread.over == Level::Thread);
    if by_thread || binding.counts_threads || binding.extent == Extent::Part(Level::Thread) {
        Level::Thread
    } else {
        Level::Core
    }
}

/// `cpus` by their parts, in the order in which those first appear.
fn parts(cpus: &[Cpu], level: Level) -> Vec<Vec<Cpu>> {
    let (mut parts, mut places) = (Vec::<Vec<Cpu>>::new(), BTreeMap::new());
    for cpu in cpus {
        let place = *places.entry(cpu.part(level)).or_insert(parts.len());
        parts.resize_with(parts.len().max(place + 1), Vec::new);
        parts[place].push(*cpu);
    }
    parts
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Two packages of two nodes of two cores. CPUs 0 to 7 are the cores, and n + 8 is the twin of n.
    pub fn machine(allowed: impl Iterator<Item = usize>) -> Topology {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..16 {
            let (core, folder) = (cpu % 8, root.path().join(format!("cpu{cpu}")));
            std::fs::create_dir_all(folder.join("topology")).unwrap();
            std::fs::create_dir(folder.join(format!("node{}", core / 2))).unwrap();
            let write = |file, text| std::fs::write(folder.join(file), text).unwrap();
            write("topology/thread_siblings_list", format!("{core},{}\n", core + 8));
            write("topology/physical_package_id", format!("{}\n", core / 4));
        }
        Topology::read(root.path(), allowed)
    }

    /// The cores of each rank, such as `01 23`.
    fn cores(ranks: usize, binding: Binding) -> String {
        let shares = machine(0..16).divide(ranks, binding).unwrap().unwrap();
        let digits = |share: &Vec<usize>| {
            assert!(share.iter().all(|cpu| share.contains(&(cpu ^ 8))), "{share:?}");
            share.iter().filter(|&&cpu| cpu < 8).map(usize::to_string).collect::<String>()
        };
        shares.iter().map(digits).collect::<Vec<_>>().join(" ")
    }

    fn to(level: Level) -> Binding {
        Binding { extent: Extent::Part(level), ..Binding::default() }
    }

    #[test]
    fn shares_are_whole_cores_and_use_every_node() {
        assert_eq!(cores(2, Binding::default()), "0123 4567");
        assert_eq!(cores(3, Binding::default()), "01 23 45");
        assert_eq!(cores(4, Binding::default()), "01 23 45 67");
        assert_eq!(cores(5, Binding::default()), "0 1 2 4 6");
    }

    #[test]
    fn ranks_get_the_part_that_was_asked_for() {
        assert_eq!(cores(3, to(Level::Core)), "0 1 2");
        assert_eq!(cores(2, Binding { width: Some(3), ..to(Level::Core) }), "012 345");
        assert_eq!(cores(2, Binding { width: Some(0), ..to(Level::Core) }), "0 1");
        assert_eq!(cores(2, to(Level::Numa)), "01 23");
        assert_eq!(cores(3, to(Level::Package)), "0123 0123 4567");
        assert_eq!(
            machine(0..16).divide(3, to(Level::Thread)),
            Ok(Some(vec![vec![0], vec![8], vec![1]]))
        );
    }

    #[test]
    fn ranks_go_round_the_parts_or_fill_them() {
        let over =
            |ranks_each| Some(Spread { over: Level::Package, ranks_each, is_in_order: false });
        assert_eq!(cores(4, Binding { spread: over(None), ..to(Level::Core) }), "0 4 1 5");
        assert_eq!(cores(4, Binding { spread: over(Some(3)), ..to(Level::Core) }), "0 1 2 4");
        assert_eq!(cores(4, Binding { spread: over(None), ..Binding::default() }), "01 45 23 67");
        let in_order = over(None).map(|spread| Spread { is_in_order: true, ..spread });
        assert_eq!(cores(4, Binding { spread: in_order, ..to(Level::Core) }), "0 1 4 5");
    }

    #[test]
    fn ranks_are_numbered_round_the_parts_that_they_were_mapped_to() {
        let binding = Binding { numbered_over: Some(Level::Package), ..to(Level::Core) };
        assert_eq!(cores(6, binding), "0 4 1 5 2 3");
    }

    #[test]
    fn the_affinity_mask_is_respected() {
        let shares = machine([3, 4, 11].into_iter()).divide(2, to(Level::Core));
        assert_eq!(shares, Ok(Some(vec![vec![3, 11], vec![4]])));
    }

    #[test]
    fn a_lone_rank_a_crowd_and_a_job_with_a_quota_are_unbound() {
        let machine = machine(0..16);
        assert_eq!(machine.divide(1, Binding::default()), Ok(None));
        assert_eq!(machine.divide(2, Binding::NONE), Ok(None));
        for binding in [Binding::default(), to(Level::Core)] {
            assert_eq!(
                machine.divide(9, binding).unwrap_err(),
                "9 ranks need 9 cores, and there are 8"
            );
        }
        assert_eq!(machine.slots(Binding { counts_threads: true, ..Binding::NONE }), 16);
        let limited = Topology { quota: Some(2), ..machine };
        assert_eq!(limited.slots(Binding::default()), 2);
        assert!(limited.divide(2, Binding::default()).unwrap_err().contains("cgroup"));
    }
}
