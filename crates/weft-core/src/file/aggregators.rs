//! The order in which a file's ranks become aggregators: one from each host, then another.

use weft_pmi::Layout;

use crate::Result;
use crate::collective::{Exchange, Team, widen};

/// Its size follows the hosts.
pub(super) struct Aggregators {
    layout: Layout,
    /// The hosts with the most ranks first, so that those with a rank left for a turn come first.
    hosts: Box<[u32]>,
    /// How many aggregators come before each turn.
    turns: Box<[u32]>,
    /// This rank's place in the order.
    pub own_index: usize,
}

impl Aggregators {
    /// Collective. It has one host only if all ranks can share memory.
    pub async fn find(team: &Team, exchange: &Exchange<'_>) -> Result<Self> {
        let (process, group) = (team.process(), team.local());
        let host = process.locality.host_id;
        if !exchange.is_small() {
            let [least, greatest] = exchange.allreduce_value([host; 2], widen).await?;
            let map =
                process.locality.host_map.as_ref().filter(|_| group.is_within(process.size()));
            let layout = match least == greatest {
                true => Layout::from_hosts(std::iter::repeat_n(host, group.size())),
                false => map.map(|map| map.layout(group)).filter(|layout| layout.hosts() > 1),
            };
            if let Some(layout) = layout {
                return Ok(Self::new(layout, team.rank()));
            }
        }
        let layout = Layout::from_hosts(exchange.allgather_value(host).await?);
        Ok(Self::new(layout.expect("a team has a rank"), team.rank()))
    }

    fn new(layout: Layout, rank: usize) -> Self {
        let ranks_on = |host: &u32| layout.ranks_on(*host).len();
        let mut hosts: Box<[u32]> = (0..layout.hosts()).collect();
        hosts.sort_by_key(|host| std::cmp::Reverse(ranks_on(host)));
        let mut next = 0;
        let start = |turn| {
            let taking_part = hosts.partition_point(|host| ranks_on(host) > turn) as u32;
            next += taking_part;
            next - taking_part
        };
        let turns: Box<[u32]> = (0..ranks_on(&hosts[0])).map(start).collect();
        let (host, local) = layout.locate(rank as u32);
        let place = hosts.iter().position(|&other| other == host).expect("every host is listed");
        Self { own_index: turns[local as usize] as usize + place, layout, hosts, turns }
    }

    pub fn hosts(&self) -> usize {
        self.hosts.len()
    }

    /// `index` is below the number of ranks.
    pub fn rank(&self, index: usize) -> usize {
        let turn = self.turns.partition_point(|&start| start as usize <= index) - 1;
        self.layout.rank_on(self.hosts[index - self.turns[turn] as usize], turn as u32) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_an_aggregator_before_any_has_two() {
        let of = |rank| Aggregators::new(Layout::from_hosts([0, 1, 1, 1, 2, 0]).unwrap(), rank);
        let order = [0, 1, 2, 3, 4, 5].map(|index| of(0).rank(index));
        assert_eq!(order, [1, 0, 4, 2, 5, 3]);
        assert_eq!(order.map(|rank| of(rank).own_index), [0, 1, 2, 3, 4, 5]);
    }
}
