//! `PMI_process_mapping`: which host each rank is on.
//!
//! The text is `(vector,(first host,hosts,ranks on each),...)`. The blocks deal out ranks in order,
//! and start again if ranks are left.

pub(crate) const KEY: &str = "PMI_process_mapping";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_host: u32,
    hosts: u32,
    ranks_each: u32,
}

impl Block {
    fn ranks(self) -> u64 {
        u64::from(self.hosts) * u64::from(self.ranks_each)
    }
}

/// Which host each rank of a job is on. Its size follows the pattern, not the ranks.
#[derive(Clone, Debug)]
pub struct Mapping {
    blocks: Vec<Block>,
    /// The ranks in one pass over the blocks; never zero.
    period: u64,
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
        let blocks: Vec<Block> = list.split("),(").map(block).collect::<Option<_>>()?;
        let period = blocks.iter().try_fold(0u64, |sum, block| sum.checked_add(block.ranks()))?;
        (period > 0).then_some(Self { blocks, period })
    }

    pub fn host_of(&self, rank: u32) -> Option<u32> {
        let mut rank_info = u64::from(rank) % self.period;
        for block in &self.blocks {
            if rank_info < block.ranks() {
                return Some(block.first_host + (rank_info / u64::from(block.ranks_each)) as u32);
            }
            rank_info -= block.ranks();
        }
        None
    }

    /// How many of the first `size` ranks are on the host of `rank`, that one included.
    pub fn local_size(&self, rank: u32, size: u32) -> u32 {
        let host = self.host_of(rank);
        (0..size).filter(|&other| self.host_of(other) == host).count() as u32
    }
}

/// The text for a job whose rank `r` is on `hosts[r]`.
pub(crate) fn describe(hosts: &[u32]) -> String {
    let mut blocks: Vec<Block> = Vec::new();
    for run in hosts.chunk_by(|a, b| a == b) {
        let (first_host, ranks_each) = (run[0], run.len() as u32);
        match blocks.last_mut() {
            Some(last)
                if last.ranks_each == ranks_each && last.first_host + last.hosts == first_host =>
            {
                last.hosts += 1;
            }
            _ => blocks.push(Block { first_host, hosts: 1, ranks_each }),
        }
    }
    let repeats = |period: &usize| blocks.iter().zip(&blocks[*period..]).all(|(a, b)| a == b);
    let period = (1..blocks.len()).find(repeats).unwrap_or(blocks.len());
    let show =
        |block: &Block| format!(",({},{},{})", block.first_host, block.hosts, block.ranks_each);
    format!("(vector{})", blocks[..period].iter().map(show).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_placement_reads_back() {
        for size in 1..=6u32 {
            for code in 0..3u32.pow(size) {
                let hosts: Vec<u32> = (0..size).map(|rank| code / 3u32.pow(rank) % 3).collect();
                let mapping = Mapping::parse(&describe(&hosts)).unwrap();
                let read: Vec<u32> = (0..size).map(|rank| mapping.host_of(rank).unwrap()).collect();
                assert_eq!(read, hosts);
            }
        }
    }

    #[test]
    fn regular_placements_take_one_block() {
        assert_eq!(describe(&[0, 0, 1, 1, 2, 2]), "(vector,(0,3,2))");
        assert_eq!(describe(&[0, 1, 0, 1, 0, 1]), "(vector,(0,2,1))");
    }

    #[test]
    fn slots_without_ranks_are_not_counted() {
        let mapping = Mapping::parse("(vector,(0,4,2))").unwrap();
        assert_eq!([0, 1, 2].map(|rank| mapping.local_size(rank, 3)), [2, 2, 1]);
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
