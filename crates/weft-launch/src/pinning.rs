//! Binding to CPUs that the user has named by number.

use serde::{Deserialize, Serialize};

use crate::hosts::excerpt;
use crate::request::Binding;
use crate::topology::Topology;

/// What a number in a list of CPUs counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counted {
    /// The kernel's CPUs, as Hydra and Intel MPI have it.
    Cpus,
    /// The usable cores in the order of the topology, as Open MPI has it.
    Cores,
    /// The same within this package.
    CoresOf(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CpuRange {
    pub counted: Counted,
    /// The first and the last. `None` stands for all.
    pub ends: Option<(u32, u32)>,
}

/// CPUs or cores, in the user's order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuList(pub(crate) Vec<CpuRange>);

impl CpuList {
    /// Reads `0,4-7` or `*`.
    pub fn parse(text: &str, counted: Counted) -> Result<Self, String> {
        let range = |item: &str| {
            if item == "*" {
                return Some(CpuRange { counted, ends: None });
            }
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last).then_some(CpuRange { counted, ends: Some((first, last)) })
        };
        let ranges: Option<_> = text.split(',').map(str::trim).map(range).collect();
        ranges.map(Self).ok_or_else(|| format!("`{}` is not a list such as 0,4-7", excerpt(text)))
    }

    /// Reads a rankfile's `0-2`, `PACKAGE:0-2` or `0:1;1:*`.
    pub fn parse_slots(text: &str) -> Result<Self, String> {
        let mut ranges = Vec::new();
        for part in text.split(';') {
            let (counted, cores) = match part.split_once(':') {
                None => (Counted::Cores, part),
                Some((package, cores)) => match package.trim_start_matches(['S', 's']).parse() {
                    Ok(package) => (Counted::CoresOf(package), cores),
                    Err(_) => return Err(format!("`{}` is no package's number", excerpt(package))),
                },
            };
            ranges.extend(Self::parse(cores, counted)?.0);
        }
        Ok(Self(ranges))
    }
}

/// The CPUs that the user has chosen on each host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pinning {
    #[default]
    None,
    /// The job uses only these. Its ranks share them, unless a binding divides them.
    Within(CpuList),
    /// The ranks of a host take these in turn, and begin again at the end.
    InTurn(CpuList),
    /// A list for each rank of a host. Further ranks are not bound.
    ByLocalRank(Vec<CpuList>),
    /// A list for each rank of the job.
    ByRank(Vec<CpuList>),
}

/// The CPUs of each rank, none if it is unbound, and why the binding could not be followed.
type Shares = (Vec<Vec<usize>>, Option<String>);

impl Pinning {
    /// The ranks that this host has room for, when nobody has said.
    pub(crate) fn slots(&self, topology: Topology, binding: Binding) -> usize {
        match self {
            // A list that this host cannot follow is reported when the ranks start.
            Self::Within(list) | Self::InTurn(list) => match topology.select(list, binding) {
                Ok(units) => topology.narrowed(&units.concat()).slots(binding),
                Err(_) => 1,
            },
            _ => topology.slots(binding),
        }
    }

    /// Binds `ranks`, which are those of one host. An error names a CPU that it lacks.
    pub(crate) fn divide(
        &self,
        topology: Topology,
        ranks: &[u32],
        binding: Binding,
    ) -> Result<Shares, String> {
        let whole = |list: Option<&CpuList>| match list {
            Some(list) => topology.select(list, binding).map(|units| units.concat()),
            None => Ok(Vec::new()),
        };
        let or_else = |shares: Result<Option<_>, String>, shared: Vec<usize>| {
            let remark = shares.as_ref().err().cloned();
            (shares.ok().flatten().unwrap_or_else(|| vec![shared; ranks.len()]), remark)
        };
        let shares: Result<_, _> = match self {
            Self::None => return Ok(or_else(topology.divide(ranks.len(), binding), Vec::new())),
            Self::Within(list) => {
                let cpus = whole(Some(list))?;
                let is_divided = Binding { counts_threads: false, ..binding } != Binding::default();
                let binding = if is_divided { binding } else { Binding::NONE };
                return Ok(or_else(topology.narrowed(&cpus).divide(ranks.len(), binding), cpus));
            }
            Self::InTurn(list) => {
                let units = topology.select(list, binding)?;
                let turns = units.chunks(binding.width.unwrap_or(1).max(1) as usize).cycle();
                Ok(turns.take(ranks.len()).map(<[_]>::concat).collect())
            }
            Self::ByLocalRank(lists) => (0..ranks.len()).map(|at| whole(lists.get(at))).collect(),
            Self::ByRank(lists) => ranks.iter().map(|&it| whole(lists.get(it as usize))).collect(),
        };
        Ok((shares?, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::{Extent, Level};
    use crate::topology::tests::machine;

    fn shares(pinning: Pinning, ranks: &[u32], binding: Binding) -> Vec<Vec<usize>> {
        pinning.divide(machine(0..16), ranks, binding).unwrap().0
    }

    #[test]
    fn a_rankfile_counts_cores_on_the_host_or_in_a_package() {
        let lists = ["1", "1:0-1", "0:3;1:3", "S1:*"].map(|it| CpuList::parse_slots(it).unwrap());
        assert_eq!(
            shares(Pinning::ByRank(lists.into()), &[0, 1, 2, 3], Binding::default()),
            [&[1, 9][..], &[4, 12, 5, 13], &[3, 11, 7, 15], &[4, 12, 5, 13, 6, 14, 7, 15]]
        );
    }

    #[test]
    fn a_list_is_shared_or_divided_or_taken_in_turn() {
        let cores = || CpuList::parse("5,2", Counted::Cores).unwrap();
        let (default, ranks) = (Binding::default(), [7, 8]);
        assert_eq!(shares(Pinning::Within(cores()), &ranks, default), [[5, 13, 2, 10]; 2]);
        let to_core = Binding { extent: Extent::Part(Level::Core), ..default };
        assert_eq!(shares(Pinning::Within(cores()), &ranks, to_core), [[2, 10], [5, 13]]);
        assert_eq!(shares(Pinning::InTurn(cores()), &ranks, default), [[5, 13], [2, 10]]);
        let cpus = CpuList::parse("9,0", Counted::Cpus).unwrap();
        assert_eq!(shares(Pinning::InTurn(cpus), &[0, 1, 2], default), [[9], [0], [9]]);
        assert_eq!(Pinning::Within(cores()).slots(machine(0..16), default), 2);
    }

    #[test]
    fn what_the_host_lacks_is_an_error() {
        for (list, words) in [
            (CpuList::parse("16", Counted::Cpus), "CPU 16 is not"),
            (CpuList::parse_slots("7-8"), "no core 8"),
            (CpuList::parse_slots("1:4"), "no core 4"),
            (CpuList::parse_slots("2:0"), "no package 2"),
        ] {
            let pinning = Pinning::ByLocalRank(vec![list.unwrap()]);
            let error = pinning.divide(machine(0..16), &[0], Binding::default()).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
        for text in ["", "1,", "2-1", "-1", "a", "1:2:3"] {
            assert!(CpuList::parse_slots(text).is_err(), "{text}");
        }
    }
}
