//! `PMI_process_mapping`, which PMIx calls the ANL map: which host each rank is on.
//!
//! The text is `(vector,(first host,hosts,ranks on each),...)`. The blocks deal out ranks in order,
//! and start again if ranks are left.

use std::fmt;

pub(crate) const KEY: &str = "PMI_process_mapping";

/// Consecutive ranks, in equal runs on consecutive hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub first_host: u32,
    pub hosts: u32,
    pub ranks_each: u32,
}

impl Block {
    pub fn ranks(self) -> u64 {
        u64::from(self.hosts) * u64::from(self.ranks_each)
    }

    pub fn end_host(self) -> u32 {
        self.first_host + self.hosts
    }

    /// Whether it is what is left of `whole` when the ranks run out.
    fn is_start_of(self, whole: Self) -> bool {
        self.hosts <= whole.hosts && Self { hosts: whole.hosts, ..self } == whole
    }
}

/// Which host each rank of a job is on. Its size follows the pattern, not the ranks.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// None is empty, and there is at least one.
    pub(crate) blocks: Vec<Block>,
    /// The ranks in one pass over the blocks, up to the end of each.
    ends: Vec<u64>,
}

impl Mapping {
    pub fn parse(text: &str) -> Option<Self> {
        let list = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
        let block = |text: &str| {
            let numbers: Option<Vec<u32>> = text.split(',').map(|n| n.parse().ok()).collect();
            let [first_host, hosts, ranks_each] = numbers?.try_into().ok()?;
            first_host.checked_add(hosts)?;
            Some(Block { first_host, hosts, ranks_each })
        };
        Self::from_blocks(list.split("),(").map(block).collect::<Option<_>>()?)
    }

    pub(crate) fn from_blocks(mut blocks: Vec<Block>) -> Option<Self> {
        blocks.retain(|block| block.ranks() > 0);
        let mut sum = 0u64;
        let end = |block: &Block| sum.checked_add(block.ranks()).inspect(|&end| sum = end);
        let ends: Vec<u64> = blocks.iter().map(end).collect::<Option<_>>()?;
        (!blocks.is_empty()).then_some(Self { blocks, ends })
    }

    /// From the host and the length of each run of ranks. `None` if there are none.
    pub(crate) fn from_runs(runs: impl Iterator<Item = (u32, u32)>) -> Option<Self> {
        let mut blocks: Vec<Block> = Vec::new();
        let mut runs = runs.peekable();
        while let Some((first_host, mut ranks_each)) = runs.next() {
            while let Some((_, more)) = runs.next_if(|&(host, _)| host == first_host) {
                ranks_each += more;
            }
            match blocks.last_mut() {
                Some(last) if (last.ranks_each, last.end_host()) == (ranks_each, first_host) => {
                    last.hosts += 1;
                }
                _ => blocks.push(Block { first_host, hosts: 1, ranks_each }),
            }
        }
        Self::from_blocks(blocks)
    }

    /// Drops the blocks that repeat earlier ones. It stays the same for the ranks of one pass.
    pub(crate) fn shortened(self) -> Self {
        let (&last, others) = self.blocks.split_last().expect("a mapping has a block");
        let repeats = |&count: &usize| {
            last.is_start_of(others[others.len() - count])
                && others.iter().zip(&others[count..]).all(|(a, b)| a == b)
        };
        let count = (1..self.blocks.len()).find(repeats).unwrap_or(self.blocks.len());
        Self { blocks: self.blocks[..count].to_vec(), ends: self.ends[..count].to_vec() }
    }

    /// The ranks in one pass over the blocks.
    pub(crate) fn period(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        let rank = u64::from(rank) % self.period();
        let index = self.ends.partition_point(|&end| end <= rank);
        let block = self.blocks[index];
        let offset = rank - (self.ends[index] - block.ranks());
        block.first_host + (offset / u64::from(block.ranks_each)) as u32
    }

    /// The blocks of the first `ranks` ranks of one pass.
    pub(crate) fn cut(&self, mut ranks: u64) -> Vec<Block> {
        let mut blocks = Vec::new();
        for &block in &self.blocks {
            let (taken, each) = (ranks.min(block.ranks()), u64::from(block.ranks_each));
            let whole = Block { hosts: (taken / each) as u32, ..block };
            let rest =
                Block { first_host: whole.end_host(), hosts: 1, ranks_each: (taken % each) as u32 };
            blocks.extend([whole, rest].into_iter().filter(|block| block.ranks() > 0));
            ranks -= taken;
        }
        blocks
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("(vector")?;
        for Block { first_host, hosts, ranks_each } in &self.blocks {
            write!(formatter, ",({first_host},{hosts},{ranks_each})")?;
        }
        formatter.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(hosts: &[u32]) -> String {
        Mapping::from_runs(hosts.iter().map(|&host| (host, 1))).unwrap().shortened().to_string()
    }

    #[test]
    fn every_small_placement_reads_back() {
        for size in 1..=6u32 {
            for code in 0..3u32.pow(size) {
                let hosts: Vec<u32> = (0..size).map(|rank| code / 3u32.pow(rank) % 3).collect();
                let mapping = Mapping::parse(&describe(&hosts)).unwrap();
                let read: Vec<u32> = (0..size).map(|rank| mapping.host_of(rank)).collect();
                assert_eq!(read, hosts);
            }
        }
    }

    #[test]
    fn regular_placements_take_one_block() {
        assert_eq!(describe(&[0, 0, 1, 1, 2, 2]), "(vector,(0,3,2))");
        assert_eq!(describe(&[0, 1, 0, 1, 0, 1]), "(vector,(0,2,1))");
        assert_eq!(describe(&[0, 1, 2, 0, 1, 2, 0]), "(vector,(0,3,1))");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "(vector)", "(vector,(0,0,0))", "(vector,(1,2))", "(vector,(4294967295,2,1))"]
        {
            assert!(Mapping::parse(text).is_none(), "{text}");
        }
    }
}
