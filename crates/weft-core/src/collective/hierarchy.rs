//! How the ranks of a team are spread over hosts.

use std::ops::Range;

use weft_pmi::Layout;

/// The ranks of a team sorted by host, as one of them sees it. It holds nothing for each rank.
///
/// Hosts are numbered in the order of their lowest ranks. A rank's *position* is its index in the
/// list of host 0's ranks, then host 1's, and so on. A *lane* is one rank from each host. Lanes
/// are spread evenly over a host's ranks, and so over its adapters.
pub struct Hierarchy {
    layout: Layout,
    pub(super) me: Location,
    /// The ranks on this host, on the host with the fewest, and on that with the most.
    pub(super) neighbours: usize,
    pub(super) narrowest: usize,
    pub(super) widest: usize,
}

/// Where a rank is: its host, and its index among that host's ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub host: usize,
    pub local: usize,
}

impl Hierarchy {
    pub(super) fn new(layout: Layout, rank: usize) -> Self {
        let ((host, local), (least, most)) = (layout.locate(rank as u32), layout.ranks_per_host());
        Self {
            me: Location { host: host as usize, local: local as usize },
            neighbours: layout.positions_of(host).len(),
            narrowest: least as usize,
            widest: most as usize,
            layout,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.layout.size() as usize
    }

    pub(super) fn hosts(&self) -> usize {
        self.layout.hosts() as usize
    }

    /// Whether host order is rank order, which an operation that does not commute needs.
    pub(super) fn is_consecutive(&self) -> bool {
        self.layout.is_consecutive()
    }

    pub(super) fn location(&self, rank: usize) -> Location {
        let (host, local) = self.layout.locate(rank as u32);
        Location { host: host as usize, local: local as usize }
    }

    pub(super) fn rank_on(&self, host: usize, local: usize) -> usize {
        self.layout.rank_on(host as u32, local as u32) as usize
    }

    pub(super) fn rank_at(&self, position: usize) -> usize {
        self.layout.rank_at(position as u32) as usize
    }

    pub(super) fn positions_of(&self, host: usize) -> Range<usize> {
        let positions = self.layout.positions_of(host as u32);
        positions.start as usize..positions.end as usize
    }

    /// The indices on `host` from that of `lane`'s rank up to that of the next lane's.
    pub(super) fn span_of_lane(&self, host: usize, lane: usize, lanes: usize) -> Range<usize> {
        let ranks = self.positions_of(host).len();
        lane * ranks / lanes..(lane + 1) * ranks / lanes
    }

    pub(super) fn rank_in_lane(&self, host: usize, lane: usize, lanes: usize) -> usize {
        self.rank_on(host, self.span_of_lane(host, lane, lanes).start)
    }

    /// The lane that this rank is in, or else the nearest before it.
    pub(super) fn nearest_lane(&self, lanes: usize) -> usize {
        ((self.me.local + 1) * lanes - 1) / self.neighbours
    }

    pub(super) fn own_lane(&self, lanes: usize) -> Option<usize> {
        Some(self.nearest_lane(lanes))
            .filter(|lane| lane * self.neighbours / lanes == self.me.local)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_has_one_rank_on_every_host() {
        let hosts = [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 0, 0, 0];
        let view = |rank| Hierarchy::new(Layout::from_hosts(hosts).unwrap(), rank);
        for lanes in 1..=3 {
            for rank in 0..hosts.len() {
                let view = view(rank);
                let listed =
                    (0..lanes).find(|&lane| view.rank_in_lane(view.me.host, lane, lanes) == rank);
                assert_eq!(view.own_lane(lanes), listed);
                let span = view.span_of_lane(view.me.host, view.nearest_lane(lanes), lanes);
                assert!(span.contains(&view.me.local));
            }
        }
    }
}
