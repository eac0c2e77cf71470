//! The ranks of a job, or of a part of it, sorted by host.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::mapping::{Block, Mapping};

/// Translates between a rank and its place on its host. Its size, and the time to make it from a
/// [`Mapping`], follow the blocks of that: a regular placement of any size takes a few words.
///
/// Hosts are numbered from 0 in the order of their lowest ranks. A rank's *position* is its index
/// in the list of host 0's ranks, then host 1's, and so on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "(String, u32)", into = "(String, u32)")]
pub struct Layout {
    mapping: Mapping,
    size: u32,
    /// How often the mapping is passed through whole. At least once.
    passes: u32,
    /// Those of the last whole pass and then of the ranks that are left, each with its first rank
    /// counted from the start of that pass.
    blocks: Vec<(u32, Block)>,
    /// They end with one that has no hosts.
    spans: Vec<Span>,
    runs: Vec<Run>,
}

/// Consecutive hosts that are in the same blocks, and so are filled alike.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    first_host: u32,
    first_position: u32,
    first_run: u32,
    ranks_each: u32,
    ranks_each_pass: u32,
}

/// What one block gives each host of a span.
#[derive(Clone, Copy, Debug)]
struct Run {
    block: u32,
    /// The ranks that the blocks before it give that host.
    before: u32,
}

impl Layout {
    /// The first `size` ranks of `mapping`. `None` if `size` is 0.
    pub fn new(mapping: &Mapping, size: u32) -> Option<Self> {
        let mut mapping = Mapping::from_blocks(mapping.cut(size.into()))?;
        let in_order = |seen: u32, block: &Block| {
            (block.first_host <= seen).then_some(seen.max(block.end_host()))
        };
        if mapping.blocks.iter().try_fold(0, in_order).is_none() {
            let runs = |block: &Block| {
                (block.first_host..block.end_host()).zip(std::iter::repeat(block.ranks_each))
            };
            mapping = Mapping::from_runs(renumber(mapping.blocks.iter().flat_map(runs)))?;
        }
        Some(Self::index(mapping, size))
    }

    /// From anything that names the host of each rank. `None` if there are no ranks.
    pub fn from_hosts(hosts: impl IntoIterator<Item = impl Clone + Eq + Hash>) -> Option<Self> {
        let mut size = 0;
        let runs = hosts.into_iter().map(|host| (host, 1)).inspect(|_| size += 1);
        let mapping = Mapping::from_runs(renumber(runs))?.shortened();
        Some(Self::index(mapping, size))
    }

    /// The hosts of `mapping` are in order, and one pass has no more than `size` ranks.
    fn index(mapping: Mapping, size: u32) -> Self {
        let period = mapping.period() as u32;
        let mut next = 0;
        let place = |block: Block| {
            next += block.ranks() as u32;
            (next - block.ranks() as u32, block)
        };
        let all = mapping.blocks.iter().copied().chain(mapping.cut((size % period).into()));
        let blocks: Vec<_> = all.map(place).collect();

        let mut cuts: Vec<_> =
            blocks.iter().flat_map(|(_, block)| [block.first_host, block.end_host()]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let span_at = |host| cuts.partition_point(|&cut| cut < host) as u32;
        let mut pairs = Vec::new();
        for (index, (_, block)) in (0u32..).zip(&blocks) {
            let spans = span_at(block.first_host)..span_at(block.end_host());
            pairs.extend(spans.map(|span| (span, index)));
        }
        pairs.sort_unstable();

        let passes = size / period;
        let (mut spans, mut runs) =
            (Vec::with_capacity(cuts.len()), Vec::with_capacity(pairs.len()));
        let mut span = Span::default();
        for (pairs, &end_host) in pairs.chunk_by(|a, b| a.0 == b.0).zip(&cuts[1..]) {
            for &(_, index) in pairs {
                let (start, block) = blocks[index as usize];
                runs.push(Run { block: index, before: span.ranks_each });
                span.ranks_each += block.ranks_each;
                span.ranks_each_pass += if start < period { block.ranks_each } else { 0 };
            }
            span.ranks_each += (passes - 1) * span.ranks_each_pass;
            spans.push(span);
            span = Span {
                first_host: end_host,
                first_position: span.first_position
                    + (end_host - span.first_host) * span.ranks_each,
                first_run: runs.len() as u32,
                ..Span::default()
            };
        }
        spans.push(span);
        Self { mapping, size, passes, blocks, spans, runs }
    }

    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn hosts(&self) -> u32 {
        self.spans[self.spans.len() - 1].first_host
    }

    /// The fewest and the most ranks on a host.
    pub fn ranks_per_host(&self) -> (u32, u32) {
        let sizes = self.spans[..self.spans.len() - 1].iter().map(|span| span.ranks_each);
        sizes.fold((u32::MAX, 0), |(least, most), size| (least.min(size), most.max(size)))
    }

    /// Whether each host's ranks are consecutive, so that positions are ranks.
    pub fn is_consecutive(&self) -> bool {
        let follows = |pair: &[(u32, Block)]| pair[1].1.first_host + 1 >= pair[0].1.end_host();
        self.hosts() == 1 || (self.passes == 1 && self.blocks.windows(2).all(follows))
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        self.mapping.host_of(rank)
    }

    /// The host of `rank`, which is below [`Self::size`], and its index among the ranks there.
    pub fn locate(&self, rank: u32) -> (u32, u32) {
        let period = self.mapping.period() as u32;
        let pass = (rank / period).min(self.passes - 1);
        let rank = rank - pass * period;
        let index = self.blocks.partition_point(|&(start, _)| start <= rank) - 1;
        let (start, block) = self.blocks[index];
        let host = block.first_host + (rank - start) / block.ranks_each;
        let (span, runs) = self.span_of(host);
        let run = runs[runs.partition_point(|run| (run.block as usize) < index)];
        (host, pass * span.ranks_each_pass + run.before + (rank - start) % block.ranks_each)
    }

    /// The inverse of [`Self::locate`].
    pub fn rank_on(&self, host: u32, local: u32) -> u32 {
        let (span, runs) = self.span_of(host);
        let pass = (local / span.ranks_each_pass).min(self.passes - 1);
        let local = local - pass * span.ranks_each_pass;
        let run = runs[runs.partition_point(|run| run.before <= local) - 1];
        let (start, block) = self.blocks[run.block as usize];
        let first = start + (host - block.first_host) * block.ranks_each;
        pass * self.mapping.period() as u32 + first + (local - run.before)
    }

    /// In ascending order.
    pub fn ranks_on(&self, host: u32) -> impl ExactSizeIterator<Item = u32> + Clone {
        (0..self.span_of(host).0.ranks_each).map(move |local| self.rank_on(host, local))
    }

    pub fn positions_of(&self, host: u32) -> Range<u32> {
        let (span, _) = self.span_of(host);
        let first = span.first_position + (host - span.first_host) * span.ranks_each;
        first..first + span.ranks_each
    }

    pub fn rank_at(&self, position: u32) -> u32 {
        let span = self.spans[self.spans.partition_point(|it| it.first_position <= position) - 1];
        let offset = position - span.first_position;
        self.rank_on(span.first_host + offset / span.ranks_each, offset % span.ranks_each)
    }

    fn span_of(&self, host: u32) -> (Span, &[Run]) {
        let next = self.spans.partition_point(|span| span.first_host <= host);
        let span = self.spans[next - 1];
        (span, &self.runs[span.first_run as usize..self.spans[next].first_run as usize])
    }
}

/// Numbers the hosts of some runs in the order in which they first appear.
fn renumber<H: Clone + Eq + Hash>(
    runs: impl Iterator<Item = (H, u32)>,
) -> impl Iterator<Item = (u32, u32)> {
    let (mut numbers, mut last) = (HashMap::new(), None);
    runs.map(move |(host, ranks)| {
        let next = numbers.len() as u32;
        let known = last.take().filter(|(previous, _)| *previous == host);
        let new = || (host.clone(), *numbers.entry(host).or_insert(next));
        let number = last.insert(known.unwrap_or_else(new)).1;
        (number, ranks)
    })
}

impl From<Layout> for (String, u32) {
    fn from(layout: Layout) -> Self {
        (layout.mapping.to_string(), layout.size)
    }
}

impl TryFrom<(String, u32)> for Layout {
    type Error = &'static str;

    fn try_from((text, size): (String, u32)) -> Result<Self, Self::Error> {
        Mapping::parse(&text).and_then(|it| Self::new(&it, size)).ok_or("not a process mapping")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares every answer with a sorted table.
    fn check(layout: &Layout, hosts: &[u32]) {
        let lowest = |rank: u32| hosts.iter().position(|&host| host == hosts[rank as usize]);
        let mut sorted = Vec::from_iter(0..hosts.len() as u32);
        sorted.sort_by_key(|&rank| lowest(rank));
        let by_host = Vec::from_iter(sorted.chunk_by(|&a, &b| lowest(a) == lowest(b)));
        assert_eq!((layout.size(), layout.hosts()), (hosts.len() as u32, by_host.len() as u32));
        assert_eq!(Vec::from_iter((0..layout.size()).map(|at| layout.rank_at(at))), sorted);
        assert_eq!(layout.is_consecutive(), sorted.is_sorted(), "{hosts:?}");
        for (host, ranks) in (0..).zip(by_host) {
            assert_eq!(Vec::from_iter(layout.ranks_on(host)), ranks, "{hosts:?}");
            let positions = layout.positions_of(host);
            assert_eq!(&sorted[positions.start as usize..positions.end as usize], ranks);
            for (local, &rank) in (0..).zip(ranks) {
                assert_eq!((layout.locate(rank), layout.host_of(rank)), ((host, local), host));
            }
        }
    }

    #[test]
    fn every_small_placement_agrees_with_a_table() {
        for size in 1..=7u32 {
            for code in 0..3u32.pow(size) {
                let hosts = Vec::from_iter((0..size).map(|rank| code / 3u32.pow(rank) % 3));
                check(&Layout::from_hosts(&hosts).unwrap(), &hosts);
            }
        }
    }

    #[test]
    fn a_mapping_may_be_cut_anywhere_and_number_its_hosts_in_any_order() {
        for blocks in
            ["(0,4,2)", "(0,3,1),(1,2,3)", "(5,2,2),(0,1,1)", "(2,2,1),(2,1,1)", "(0,1,2),(0,2,2)"]
        {
            let mapping = Mapping::parse(&format!("(vector,{blocks})")).unwrap();
            for size in 1..30 {
                let hosts = Vec::from_iter((0..size).map(|rank| mapping.host_of(rank)));
                check(&Layout::new(&mapping, size).unwrap(), &hosts);
            }
        }
    }

    #[test]
    fn two_million_ranks_in_blocks_or_cycles_take_a_few_entries() {
        for (ranks_each, last) in [(128, (15_624, 126)), (1, (1150, 122))] {
            let mapping = Mapping::parse(&format!("(vector,(0,16384,{ranks_each}))")).unwrap();
            let layout = Layout::new(&mapping, 1_999_999).unwrap();
            assert_eq!(layout.locate(1_999_998), last);
            assert_eq!(layout.rank_on(last.0, last.1), 1_999_998);
            assert!(layout.blocks.len() + layout.spans.len() + layout.runs.len() <= 8);
        }
    }
}
